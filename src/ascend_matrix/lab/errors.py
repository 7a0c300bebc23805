"""What is wrong with the machine, as opposed to the stack."""


class LabError(Exception):
    """This machine cannot run the cell. The message is the cell's `not_run` reason."""


class ChipsBusy(LabError):
    """The chips are there, but another container has them. That is no reason to settle for weaker evidence."""
