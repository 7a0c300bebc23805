"""The runner's side of the keeper: the process in a stack from which its cells' pytests are forked."""

import contextlib
import json
import select
import socket
import subprocess
from collections.abc import Mapping
from pathlib import Path

import psutil

from ascend_matrix.run.processes import ended_within, supervised
from ascend_matrix_plugin.cell_spec import Order

# Only Triton reads these, and each fork imports Triton for itself.
_OF_A_FORK = "TRITON_"
_SECONDS_TO_LEAVE = 10


class Launcher(contextlib.ExitStack):
    """Starts one pytest at a time. A keeper serves for as long as all else that it was started with stays the same."""

    _started_with: object = None
    _keeper: "subprocess.Popen[bytes]"
    _channel: socket.socket

    def start(
        self,
        python: Path,
        cwd: Path,
        env: Mapping[str, str],
        spec: Path,
        arguments: list[str],
        log: Path,
        imports: list[str],
    ) -> None:
        shared = {name: value for name, value in env.items() if not name.startswith(_OF_A_FORK)}
        if self._started_with != (python, cwd, shared, imports) or self._keeper.poll() is not None:
            self.close()
            self._channel, theirs = socket.socketpair()
            self.enter_context(self._channel)
            with theirs:
                command = (python, "-m", "ascend_matrix_plugin.keeper")
                self._keeper = self.enter_context(supervised(command, log, shared, cwd, stdin=theirs.fileno()))
            self.callback(self._stop)
            self._started_with = python, cwd, shared, imports
        variables = {name: value for name, value in env.items() if name not in shared}
        order = Order(spec=str(spec), arguments=arguments, log=str(log), variables=variables, imports=imports)
        with contextlib.suppress(ConnectionError):
            self._channel.sendall(json.dumps(vars(order)).encode() + b"\n")

    def status_within(self, seconds: float) -> int | None:
        """Pytest's exit status, once it and all that it started have ended."""
        if not select.select([self._channel], [], [], seconds)[0]:
            return None
        with contextlib.suppress(ConnectionError):
            if answer := self._channel.recv(16):
                return int(answer)
        return self._keeper.wait()

    def descendants(self) -> set[int]:
        return {child.pid for child in psutil.Process(self._keeper.pid).children(recursive=True)}

    def _stop(self) -> None:
        self._started_with = None
        self._keeper.terminate()
        ended_within(self._keeper, _SECONDS_TO_LEAVE)
