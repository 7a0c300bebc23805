"""Hand the stacks to `nox -j`."""

import collections
import os
import sys
from collections.abc import Callable
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ascend_matrix.errors import UsageError
from ascend_matrix.files import replace_file
from ascend_matrix.run.budget import sessions_at_once
from ascend_matrix.run.processes import ended_within, supervised
from ascend_matrix.run.request import RunRequest

NOX_LOG = Path("logs", "nox.log")
REQUEST_FILE = Path("logs", "request.json")
_REQUEST = TypeAdapter(RunRequest)


def dump_request(request: RunRequest) -> bytes:
    return _REQUEST.dump_json(request, indent=1)


def store_request(request: RunRequest, out: Path) -> None:
    replace_file(out / REQUEST_FILE, dump_request(request))


def stored_request(out: Path) -> RunRequest:
    try:
        return _REQUEST.validate_json((out / REQUEST_FILE).read_bytes())
    except (OSError, ValidationError):
        raise UsageError(f"{out} holds no run that can be continued. Name its results folder with --out.") from None


def _order(request: RunRequest) -> list[int]:
    """Stacks of one release share compiled kernels, so the first of each release goes before any second."""
    wanted = {cell.stack.id for cell in request.cells}
    seen: collections.Counter[str] = collections.Counter()
    turns = {}
    for number, stack in enumerate(request.stacks):
        if stack.id in wanted:
            turns[number] = seen[stack.pins.triton_ascend]
            seen[stack.pins.triton_ascend] += 1
    return sorted(turns, key=turns.__getitem__)


def run_sessions(request: RunRequest, out: Path, keep_going: Callable[[], bool]) -> None:
    store_request(request, out)
    env = {name: value for name, value in os.environ.items() if not name.startswith("NOX")}
    env |= {"ASCEND_MATRIX_OUT": str(out), "ASCEND_MATRIX_STACKS": " ".join(map(str, _order(request)))}
    noxfile = Path(__file__).with_name("stack_sessions.py")
    command = [sys.executable, "-m", "nox", "-f", str(noxfile), "-j", str(sessions_at_once(request)), "--nocolor"]
    with supervised([*command, "--envdir", str(out / "logs")], out / NOX_LOG, env) as process:
        while not ended_within(process, 0.25) and keep_going():
            pass
