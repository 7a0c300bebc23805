"""The errors that a user sees as a message, without a traceback."""


class UsageError(Exception):
    """Wrong usage or configuration. The message says what, where and what to do; the exit status is 2."""


class LabError(Exception):
    """This machine cannot run the cell. The message is the cell's `not_run` reason."""


class ChipsBusy(LabError):
    """The chips are there, but another container has them. That is no reason to settle for weaker evidence."""
