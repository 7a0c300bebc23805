"""The files that a node needs, as it shares no disk with us. It keeps each at its own path, under a new root."""

import contextlib
import fcntl
import hashlib
import itertools
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from ascend_matrix.envs.own_wheel import own_files
from ascend_matrix.envs.requirements import local_paths
from ascend_matrix.envs.trim import in_use_lock
from ascend_matrix.errors import UsageError
from ascend_matrix.files import PACKAGE, home, replace_file
from ascend_matrix.plan.suite import Suite, is_output
from ascend_matrix.run.request import RunRequest

MAX_BYTES = 1_000_000_000
# pytest reads these from the folders above a suite too.
_PYTEST_FILES = ("conftest.py", "__init__.py", "pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_SIGNS_OF_A_PROJECT = ("matrix.toml", "pyproject.toml", "setup.py", ".git")


@dataclass(frozen=True, kw_only=True)
class Shipment:
    # An absolute path, with its permissions and content.
    files: dict[str, tuple[int, bytes]]
    # The folder from which the shipped runner is imported, and the one that it runs in.
    runner: Path
    cwd: Path


def pack(request: RunRequest) -> Shipment:
    """The runner goes too, so that every node runs the same code and the same bundled suite."""
    of_stacks = [path for cell in request.cells for path in (cell.stack.wheel, cell.stack.lock) if path]
    sizes: dict[Path, int] = {}
    total = 0
    for path in itertools.chain(own_files().values(), of_stacks, _files_of(request.suite)):
        if path not in sizes and path.is_file():
            total += sizes.setdefault(path, path.stat().st_size)
        if total > MAX_BYTES:
            raise UsageError(
                f"The files to send to the nodes pass the limit of {MAX_BYTES / 1e9:g} GB; the largest is "
                f"{max(sizes, key=sizes.__getitem__)}. Move what the tests do not need, or have git ignore it."
            )
    files = {str(path): (path.stat().st_mode & 0o777, path.read_bytes()) for path in sorted(sizes)}
    return Shipment(files=files, runner=PACKAGE.parent, cwd=Path.cwd())


def _files_of(suite: Suite) -> Iterator[Path]:
    local = local_paths((*suite.install, *suite.extra), suite.project)
    if not suite.is_bundled:
        # In a folder of tests, what git ignores may well be their data.
        yield from _walk(suite.root, _ignored_by_git(suite.root) if suite.root == suite.project else set())
        yield from (folder / name for folder in suite.root.parents for name in _PYTEST_FILES)
        # The working folder of a run with --suite may be anything, such as a home folder.
        if suite.root.is_relative_to(suite.project) and any((suite.project / n).exists() for n in _SIGNS_OF_A_PROJECT):
            local.append(suite.project)
    for path in dict.fromkeys(local):
        yield from _walk(path, _ignored_by_git(path)) if path.is_dir() else [path]


def _walk(root: Path, ignored: set[Path]) -> Iterator[Path]:
    def wanted(path: Path) -> bool:
        return not (path.name.startswith(".") or path in ignored or is_output(path))

    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if wanted(Path(folder, name))]
        yield from filter(wanted, (Path(folder, name) for name in names))


def _ignored_by_git(folder: Path) -> set[Path]:
    if not shutil.which("git"):
        return set()
    command = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    listed = subprocess.run(command, cwd=folder, capture_output=True).stdout
    return {folder / os.fsdecode(name) for name in listed.split(b"\0") if name}


def under(root: Path, path: str | Path) -> Path:
    return root / Path(path).relative_to("/")


@contextlib.contextmanager
def unpacked(shipment: Shipment) -> Iterator[Path]:
    """A root that holds the shipment while the block lasts.

    Roots are few and are used again, because an environment is kept only as long as its project's path stays.
    """
    contents = {name: [mode, hashlib.sha256(content).hexdigest()] for name, (mode, content) in shipment.files.items()}
    folder = home() / "shipped"
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        with FileLock(folder / "choosing.lock"):
            for number in itertools.count(1):
                root, listing = folder / str(number), folder / f"{number}.json"
                in_use = held.enter_context(in_use_lock(root).open("a"))
                present = json.loads(listing.read_bytes()) if listing.exists() else {}
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(in_use, (fcntl.LOCK_SH if present == contents else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                    break
            # Until it is filled, the listing matches no shipment and names every file that may be there.
            replace_file(listing, json.dumps(dict.fromkeys(present | contents)))
            _fill(root, shipment, stale=present.keys() - contents.keys())
            replace_file(listing, json.dumps(contents))
            fcntl.flock(in_use, fcntl.LOCK_SH)
            os.utime(in_use.fileno())
        yield root


def _fill(root: Path, shipment: Shipment, stale: set[str]) -> None:
    for name in stale:
        under(root, name).unlink(missing_ok=True)
    for name, (mode, content) in shipment.files.items():
        path = under(root, name)
        # An untouched file keeps its bytecode.
        if not path.exists() or path.read_bytes() != content:
            replace_file(path, content)
        path.chmod(mode)
    under(root, shipment.cwd).mkdir(parents=True, exist_ok=True)


def relocated(request: RunRequest, root: Path) -> RunRequest:
    """The request as a node must read it, with its files under `root`."""
    suite = replace(request.suite, path=under(root, request.suite.path))

    def moved(texts: tuple[str, ...], inside: str | Path) -> tuple[str, ...]:
        return tuple(str(under(root, text)) if Path(text).is_relative_to(inside) else text for text in texts)

    under(root, suite.project).mkdir(parents=True, exist_ok=True)
    return replace(
        request,
        stacks=tuple(
            replace(stack, wheel=stack.wheel and under(root, stack.wheel), lock=stack.lock and under(root, stack.lock))
            for stack in request.stacks
        ),
        suite=replace(
            suite,
            project=under(root, suite.project),
            install=moved(suite.install, "/"),
            extra=moved(suite.extra, "/"),
        ),
        pytest_args=moved(request.pytest_args, "/" / suite.root.relative_to(root)),
        # A lab's hosts keep CANN in different places, and the option names them all.
        cann_prefixes=tuple(prefix for prefix in request.cann_prefixes if prefix.is_dir()),
    )
