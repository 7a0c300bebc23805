"""Runs inside a stack: the pytest plugin and the host executor. It never imports the runner."""
