"""Hand the stacks to `nox -j`."""

import collections
import importlib.metadata
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ascend_matrix.errors import UsageError
from ascend_matrix.files import replace_file
from ascend_matrix.index import variables_without_secrets, without_secrets
from ascend_matrix.run.budget import sessions_at_once
from ascend_matrix.run.processes import ended_within, supervised
from ascend_matrix.run.request import RunRequest

NOX_LOG = Path("logs", "nox.log")
REQUEST_FILE = Path("logs", "request.json")
# A session leaves it beside its request, once it knows that nox runs it as asked.
STARTED_FILE = "started"
_TESTED_NOX = "2026.8.10"
_REQUEST = TypeAdapter(RunRequest)


def dump_request(request: RunRequest) -> bytes:
    return _REQUEST.dump_json(request, indent=1)


def store_request(request: RunRequest, out: Path) -> None:
    """For --resume and --failed. Results get published, so this copy has no secrets."""
    public = replace(
        request,
        variants=tuple(replace(one, env=variables_without_secrets(one.env)) for one in request.variants),
        suite=replace(
            request.suite,
            install=tuple(map(without_secrets, request.suite.install)),
            extra=tuple(map(without_secrets, request.suite.extra)),
        ),
        pytest_args=tuple(map(without_secrets, request.pytest_args)),
    )
    replace_file(out / REQUEST_FILE, dump_request(public))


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
    jobs = sessions_at_once(request)
    command = [sys.executable, "-m", "nox", "-f", str(noxfile), "-j", str(jobs), "--nocolor"]
    with tempfile.TemporaryDirectory(prefix="ascend-matrix-") as private:
        replace_file(private / REQUEST_FILE, dump_request(request))
        env |= {"ASCEND_MATRIX_REQUEST_IN": private, "ASCEND_MATRIX_PARALLEL_FOR": str(os.getpid()) if jobs > 1 else ""}
        with supervised([*command, "--envdir", str(out / "logs")], out / NOX_LOG, env) as process:
            while not ended_within(process, 0.25) and keep_going():
                pass
            if process.returncode is not None and not Path(private, STARTED_FILE).exists():
                raise UsageError(_nox_has_changed(out / NOX_LOG))


def _nox_has_changed(log: Path) -> str:
    said = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-3:]
    return "\n".join(
        [
            f"nox {importlib.metadata.version('nox')} started no stack as asked. Its -j is experimental and may have "
            f"changed: upgrade ascend-matrix, or install nox=={_TESTED_NOX}. {log} ends:",
            *said,
        ]
    )
