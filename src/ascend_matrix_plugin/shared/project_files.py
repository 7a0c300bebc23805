"""Note the project's files, so that results of two versions are never mixed.

Each result names those that the tests imported or read. A subprocess may read any other, so a run also notes them all.
"""

import contextlib
import hashlib
import itertools
import json
import os
import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from ascend_matrix_plugin.shared.cell_spec import CellSpec

# Of a larger file, such as a model's weights, the size and this much count.
_MOST_BYTES = 1 << 24
_RECORD = Path("logs", "project.json")
# The working folder may be anything, such as a home folder.
MOST_FILES = 20_000
_MOST_BYTES_READ_AHEAD = 1 << 20
# Logs, which may be those of this very command, and what Python and editors leave.
_NO_PART = (".log", "nohup.out", ".pyc", ".swp", "~")
# pytest reads these wherever they appear, so it matters too that a folder has none.
_READ_UNASKED = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
INSTALLED = frozenset({"site-packages", "dist-packages"})


def fingerprint(path: Path) -> str:
    """The same for one content on every machine."""
    if not path.is_file():
        return "absent"
    with path.open("rb") as file:
        return hashlib.sha256(b"%d " % path.stat().st_size + file.read(_MOST_BYTES)).hexdigest()[:16]


def note_project(roots: Sequence[Path], out: Path, apart: Sequence[Path] = ()) -> bool:
    """Note in `out` each file under `roots` but those `apart`. Returns False if there were more than `MOST_FILES`."""
    paths = (path for root in roots for path in _files_in(root, out) if path not in apart)
    files = list(itertools.islice(paths, MOST_FILES + 1))
    above_code = {folder for path in files if path.suffix == ".py" for folder in path.parents}
    folders = sorted(folder for folder in above_code if any(map(folder.is_relative_to, roots)))
    unasked = [folder / name for folder in folders for name in _READ_UNASKED if folder / name not in apart]
    states = {str(path): _state(path) for path in (*files, *unasked)}
    (out / _RECORD).write_text(json.dumps(states), encoding="ascii")
    return len(files) <= MOST_FILES


def changed_file(out: Path) -> Path | None:
    """A file that differs from what `note_project` found. Results of an earlier release have no such note."""
    noted = json.loads((out / _RECORD).read_bytes()) if (out / _RECORD).exists() else {}
    last_result = max((events.stat().st_mtime_ns for events in out.rglob("*.jsonl")), default=0)
    for name, state in noted.items():
        path = Path(name)
        # Tests rewrite what they wrote in an earlier run. Unlike its other times, this one cannot be set back.
        by_a_test = path.suffix != ".py" and path.exists() and path.stat().st_ctime_ns <= last_result
        if not by_a_test and _state(path) != state:
            return path
    return None


def _files_in(root: Path, out: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        is_results = "logs" in subfolders and ("results.json" in names or Path(folder, _RECORD).exists())
        if Path(folder) != root and (Path(folder) == out or "pyvenv.cfg" in names or is_results):
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if not name.endswith(_NO_PART))


def _state(path: Path) -> str:
    try:
        status = path.stat()
        # A folder of data sets must not delay every run.
        is_large = status.st_size > _MOST_BYTES_READ_AHEAD
        return f"{status.st_size} {status.st_mtime_ns}" if is_large else fingerprint(path)
    except OSError:
        return "absent"


def _as_prefixes(*folders: str | Path) -> tuple[str, ...]:
    return tuple(f"{os.path.normpath(folder)}/" for folder in folders)


class ProjectFiles:
    """Modules count wherever they lie, outside the environment. Data counts in the suite and beside such modules."""

    def __init__(self, spec: CellSpec) -> None:
        self._root = spec.suite_root
        libraries = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
        ours = Path(__file__).parents[2], Path(spec.events).parent, os.environ["TRITON_CACHE_DIR"]
        # torch writes modules into the run's temporary folder, which is gone when the run is resumed.
        scratch = [] if Path(spec.suite_root).is_relative_to(tempfile.gettempdir()) else [tempfile.gettempdir()]
        self._foreign = _as_prefixes(*libraries, *ours, *scratch)
        self._places = set(_as_prefixes(spec.suite_root))
        self._modules: set[str] = set()
        self._read: set[str] = set()
        # Files that were noted already, and those that the tests wrote themselves.
        self._settled: set[str] = set()
        sys.addaudithook(self._audit)

    def _audit(self, event: str, details: tuple[Any, ...]) -> None:
        if event == "open":
            self._note(details[0], self._settled if details[2] & (os.O_WRONLY | os.O_RDWR) else self._read)
        elif event == "os.rename":
            self._note(details[1], self._settled)

    def _note(self, path: object, files: set[str]) -> None:
        if isinstance(path, str | Path):
            with contextlib.suppress(OSError):
                files.add(os.path.abspath(path))  # noqa: PTH100

    def new(self) -> dict[str, str]:
        """The files since the last call, by their paths from the suite's root."""
        modules = sys.modules.copy()
        code: set[str] = set()
        for name in modules.keys() - self._modules:
            # By its type and its dict, since any attribute would wake a lazy module.
            if issubclass(type(modules[name]), ModuleType):
                self._note(object.__getattribute__(modules[name], "__dict__").get("__file__"), code)
        self._modules.update(modules)
        code = set(filter(self._is_own, code - self._settled))
        self._places.update(_as_prefixes(*(Path(path).parent for path in code)))
        read, self._read, places = self._read - self._settled, set(), tuple(self._places)
        found = code | {path for path in read if path.startswith(places) and self._is_own(path)}
        self._settled |= found
        return {os.path.relpath(path, self._root): fingerprint(Path(path)) for path in sorted(found)}

    def _is_own(self, path: str) -> bool:
        if path.startswith(self._foreign) or INSTALLED.intersection(path.split("/")) or not Path(path).is_file():
            return False
        # Libraries keep their caches in hidden folders.
        return not any(part.startswith(".") and part != ".." for part in os.path.relpath(path, self._root).split("/"))
