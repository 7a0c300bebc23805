"""Draw a run for people and for CI."""
