"""The report as it is printed."""
