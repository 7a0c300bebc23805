"""Runs the Ascend compiler, and keeps what it produced."""
