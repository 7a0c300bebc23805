"""Runs inside a stack: the pytest plugin and the host executor. It never imports the runner.

PYTEST_DONT_REWRITE: a cell imports it before pytest starts.
"""
