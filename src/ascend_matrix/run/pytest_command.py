"""The command line and the environment of a cell's pytest."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ascend_matrix.envs import bytecode
from ascend_matrix.index import VENDOR_INDEX
from ascend_matrix.plan.suite import Suite
from ascend_matrix_plugin.shared.cell_spec import CellSpec

# With these, the caller's shell would decide what is tested. TRITON_INTERPRET would even skip the compilers.
_NEVER_INHERITED = ("TRITON_", "PYTEST_", "PYTHONOPTIMIZE", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", VENDOR_INDEX)
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_TAKES_A_PATH_LIKE_VALUE = ("-k", "-m", "-c", "-p", "-o", "--ignore", "--ignore-glob", "--deselect")


def arguments(suite: Suite, spec: Path, workers: int, user_args: Sequence[str]) -> list[str]:
    own = ["-p", "ascend_matrix_plugin.entry", f"--ascend-cell={spec}", "--continue-on-collection-errors"]
    if workers:
        # `loadfile` can hang or drop tests after a crash. Beyond these restarts, the runner starts pytest anew.
        own += ["-n", str(workers), "--dist=load", f"--max-worker-restart={4 * workers}"]
    # A suite's own -x would end the cell at its first known failure or missing API.
    own += ["--maxfail=0", "--tb=short", "-o", f"cache_dir={spec.parent / 'pytest-cache'}"]
    if suite.is_bundled:
        own += ["-c", os.devnull, f"--rootdir={suite.root}", f"--confcutdir={suite.root}"]
    paths = [
        _in_suite(argument, before, suite) if before not in _TAKES_A_PATH_LIKE_VALUE else None
        for before, argument in zip(["", *user_args], user_args, strict=False)
    ]
    targets = [] if any(paths) else [str(suite.path)]
    return [*own, *targets, *(a or b for a, b in zip(paths, user_args, strict=True))]


def shared_imports(spec: CellSpec, llvmlite: str) -> list[str]:
    """What the keeper imports once for all cells. A device's libraries start threads, which no fork may lose."""
    if spec.workers or not spec.evidence.on_cpu:
        return []
    return ["pytest", "filelock", "torch", f"{llvmlite}.binding", *([] if spec.outside_suite else ["scipy.special"])]


def _in_suite(argument: str, before: str, suite: Suite) -> str | None:
    """A test id or path among the user's arguments, made absolute. It then takes the place of the whole suite."""
    file, separator, name = argument.partition("::")
    may_be_a_value = before.startswith("-") and "=" not in before and not (file.endswith(".py") or "/" in file)
    if not file or argument.startswith("-") or may_be_a_value:
        return None
    # A test file may be a link to a place outside the suite.
    paths = [Path(os.path.normpath(suite.root / file)), Path(file).resolve()]
    found = next((path for path in paths if os.path.exists(path) and path.is_relative_to(suite.root)), None)  # noqa: PTH110
    return f"{found}{separator}{name}" if found else None


def environment(
    base: Mapping[str, str], variables: Mapping[str, str | None], folders: Sequence[Path], threads: int, full: bool
) -> dict[str, str]:
    settings: dict[str, str | None] = {k: v for k, v in base.items() if not k.startswith(_NEVER_INHERITED)}
    search_path = [*map(str, folders), variables.get("PYTHONPATH"), base.get("PYTHONPATH")]
    settings |= dict.fromkeys(variables)
    settings |= dict.fromkeys(_THREAD_VARIABLES, str(threads))
    settings |= {
        # Workers that collect in different orders abort the run.
        "PYTHONHASHSEED": "0",
        "PYTHONPYCACHEPREFIX": str(bytecode.prefix()),
        "PYTHONUNBUFFERED": "1",
        "ASCEND_MATRIX_FULL": "1" if full else None,
        **{name: value for name, value in variables.items() if value is not None},
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
    }
    return {name: value for name, value in settings.items() if value is not None}
