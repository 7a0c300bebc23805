"""The errors that a user sees as a message, without a traceback."""


class UsageError(Exception):
    """Wrong usage or configuration. The message says what, where and what to do; the exit status is 2."""
