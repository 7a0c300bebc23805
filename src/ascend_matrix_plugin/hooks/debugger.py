"""pdb for a cell, whose own input is empty and whose output goes to a log. It talks to the runner's terminal."""

import faulthandler
import os
import pdb
import sys
import traceback
from typing import Any

# The numbers of the descriptors that hold the runner's input and output.
TERMINAL = "ASCEND_MATRIX_TERMINAL"


class Debugger(pdb.Pdb):
    _dismissed = False

    def __init__(self, **options: Any) -> None:
        reading, writing = map(int, os.environ[TERMINAL].split())
        self._input = open(reading, "rb", buffering=0, closefd=False)  # noqa: SIM115
        screen = open(writing, "w", encoding="utf-8", errors="backslashreplace", buffering=1, closefd=False)  # noqa: SIM115
        keyboard: Any = self
        super().__init__(stdin=keyboard, stdout=screen, **options)

    def readline(self) -> str:
        """Unbuffered, so that what is typed ahead is left for the next failure's debugger."""
        return self._input.readline().decode(errors="replace")

    def interaction(self, frame: Any, failure: Any) -> None:
        if Debugger._dismissed:
            return
        # A person at the prompt is no test that hangs.
        faulthandler.cancel_dump_traceback_later()
        error = getattr(sys, "last_value", None)
        if frame is None and error:
            self.message("".join(traceback.format_exception_only(error)).rstrip())
        super().interaction(frame, failure)

    def precmd(self, line: str) -> str:
        """Quitting would end pytest before the test has a result, so it lets the run finish undisturbed."""
        if line.strip() in ("q", "quit", "exit", "EOF"):
            Debugger._dismissed = True
            return "continue"
        return super().precmd(line)
