"""The tests that a run executes, and what they need installed."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ascend_matrix.files import bundled


@dataclass(frozen=True, kw_only=True)
class Suite:
    # A folder or one file.
    path: Path
    # The working folder of pytest, from which paths in `install` start too.
    project: Path
    # Requirements and project folders that belong in the lock, and those of this run alone.
    install: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    # Requirements that replace what other packages ask of the same package.
    overrides: tuple[str, ...] = ()
    # Modules that need a native NPU library, which the host executor replaces.
    stand_in_modules: tuple[str, ...] = ()

    @property
    def root(self) -> Path:
        """Test ids are relative to this folder."""
        inside_bundled = self.path.is_relative_to(bundled_suite())
        return bundled_suite() if inside_bundled else self.path if self.path.is_dir() else self.path.parent

    @property
    def is_bundled(self) -> bool:
        return self.root == bundled_suite()

    def revision(self) -> str:
        """A hash of the suite's Python files, or of all its files if it has none. It is the same on every machine."""
        digest = hashlib.sha256()
        # The folder of a lone file may be anything, such as a home folder, so only its top level counts.
        found = list(files_in(self.root) if self.is_bundled or self.path.is_dir() else self.root.glob("*.py"))
        # Doctests and notebooks are no Python files.
        paths = [self.path, *([path for path in found if path.suffix == ".py"] or found)]
        files = {str(path.relative_to(self.root)): path for path in paths if path.is_file()}
        if self.is_bundled:
            files["../test_common.py"] = bundled() / "test_common.py"
        for name, path in sorted(files.items()):
            digest.update(os.fsencode(name) + hashlib.sha256(path.read_bytes()).digest())
        return digest.hexdigest()[:16]

    def commit(self) -> str | None:
        if not shutil.which("git"):
            return None
        command = ["git", "-C", str(self.root), "log", "-1", "--format=%H", "--", "."]
        return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout.strip() or None


def bundled_suite() -> Path:
    return (bundled() / "tests").resolve()


def files_in(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = [name for name in subfolders if not (name.startswith(".") or is_output(Path(folder, name)))]
        yield from (Path(folder, name) for name in names)


def is_output(folder: Path) -> bool:
    """Bytecode, an environment or a run's results, which lie among a project's files but are none of them."""
    signs = ("pyvenv.cfg", "conda-meta", "logs/notes.log")
    return folder.name == "__pycache__" or any((folder / sign).exists() for sign in signs)
