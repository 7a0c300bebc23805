"""Reports for other programs and for release notes."""
