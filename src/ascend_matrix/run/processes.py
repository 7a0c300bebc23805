"""Start processes that cannot outlive us, and end whole trees of them."""

import contextlib
import json
import multiprocessing
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil

from ascend_matrix_plugin.shared.cell_spec import Order
from ascend_matrix_plugin.shared.lifeline import end_with_parent
from ascend_matrix_plugin.shared.releases import BLOCKS_PARALLEL


@contextlib.contextmanager
def supervised(
    command: Sequence[str | Path],
    log: Path,
    env: Mapping[str, str],
    cwd: Path | None = None,
    stdin: int = subprocess.DEVNULL,
    pass_fds: Sequence[int] = (),
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `command` in a session of its own. On leaving, nothing that it started is alive."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=output,
            stderr=subprocess.STDOUT,
            pass_fds=pass_fds,
            start_new_session=True,
            preexec_fn=end_with_parent,
        )
    try:
        yield process
    finally:
        _end_tree(process.pid, running=process.poll() is None)
        process.wait()


@contextlib.contextmanager
def forked(work: Callable[[], None], log: Path) -> Iterator[BaseProcess]:
    """Like `supervised`, for a function of ours. A fork need not import the runner again."""

    def begin() -> None:
        os.setsid()
        end_with_parent()
        for kind in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(kind, signal.SIG_DFL)
        sys.stdout = sys.stderr = log.open("a", encoding="utf-8")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for descriptor in (1, 2):
            os.dup2(sys.stderr.fileno(), descriptor)
        work()

    process = multiprocessing.get_context("fork").Process(target=begin)
    process.start()
    assert process.pid
    try:
        yield process
    finally:
        _end_tree(process.pid, running=process.is_alive())
        # It may not have got as far as a group of its own.
        process.kill()
        process.join()


def ended_within(process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _end_tree(leader: int, running: bool) -> None:
    groups = [leader]
    if running:
        for descendant in psutil.Process(leader).children(recursive=True):
            with contextlib.suppress(ProcessLookupError):
                groups.append(os.getpgid(descendant.pid))
    # Parents first: one that saw its child die would record a crash that never was.
    for group in dict.fromkeys(groups):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


# These differ between a stack's cells, and are read at each launch. Triton reads some others as it is imported.
_OF_A_FORK = ("TRITON_CACHE_DIR", BLOCKS_PARALLEL)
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
        chip: str | None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        shared = {name: value for name, value in env.items() if name not in _OF_A_FORK}
        if self._started_with != (python, cwd, shared, imports, chip) or self._keeper.poll() is not None:
            self.close()
            self._channel, theirs = socket.socketpair()
            self.enter_context(self._channel)
            with theirs:
                command = (python, "-m", "ascend_matrix_plugin.hooks.keeper")
                self._keeper = self.enter_context(supervised(command, log, shared, cwd, theirs.fileno(), pass_fds))
            self.callback(self._stop)
            self._started_with = python, cwd, shared, imports, chip
        variables = {name: value for name, value in env.items() if name not in shared}
        order = Order(
            spec=str(spec), arguments=arguments, log=str(log), variables=variables, imports=imports, chip=chip
        )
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
