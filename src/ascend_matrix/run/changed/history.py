"""Ask git what differs from the commit at which the work branched off a ref."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ascend_matrix.errors import UsageError


def _git(folder: Path, *arguments: str) -> "subprocess.CompletedProcess[bytes]":
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)


def _line(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")


@dataclass(frozen=True)
class History:
    root: Path
    base: str

    def changed(self) -> list[Path]:
        """In commits, the index or the working tree. A file that was renamed counts under both names."""
        return self._listed("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", self.base, "--")

    def untracked(self) -> list[Path]:
        return self._listed("ls-files", "-z", "--others", "--exclude-standard")

    def earlier(self, path: Path) -> bytes:
        """Empty for a new file."""
        return _git(self.root, "cat-file", "blob", f"{self.base}:{path.relative_to(self.root)}").stdout

    def _listed(self, *arguments: str) -> list[Path]:
        done = _git(self.root, *arguments)
        if done.returncode:
            raise UsageError(f"git cannot list the changes: {_line(done.stderr)}. Mend that, or drop --changed.")
        return [self.root / os.fsdecode(name) for name in done.stdout.split(b"\0") if name]


def history_since(ref: str, folder: Path) -> History:
    if not shutil.which("git"):
        raise UsageError("--changed needs git, which is not on PATH. Install it, or drop --changed.")
    top = _git(folder, "rev-parse", "--show-toplevel")
    if top.returncode:
        raise UsageError(f"--changed needs the suite, {folder}, to be in a git repository. {_line(top.stderr)}")
    root = Path(_line(top.stdout)).resolve()
    commit = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    base = commit if commit.returncode else _git(root, "merge-base", _line(commit.stdout), "HEAD")
    if not base.returncode:
        return History(root, _line(base.stdout))
    trouble = f"git knows no commit {ref!r}" if commit.returncode else f"{ref} and HEAD have no commit in common"
    if _line(_git(root, "rev-parse", "--is-shallow-repository").stdout) == "true":
        raise UsageError(
            f"--changed: {trouble} in this shallow clone. Run `git fetch --unshallow`, or give actions/checkout "
            "`fetch-depth: 0`."
        )
    raise UsageError(f"--changed: {trouble}. Name the branch that you started from, such as origin/main.")
