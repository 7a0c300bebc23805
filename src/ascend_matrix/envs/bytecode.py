"""Python's bytecode for the stacks, kept outside their environments and shared between them."""

import contextlib
import os
import shutil
from pathlib import Path

from ascend_matrix.envs.requirements import local_path
from ascend_matrix.files import home
from ascend_matrix.plan.suite import Suite


def prefix() -> Path:
    """The value for PYTHONPYCACHEPREFIX, which also keeps suites and users' environments free of our files."""
    return home() / "bytecode"


def _mirror(path: Path) -> Path:
    return prefix() / path.relative_to(path.anchor)


def share(site: Path) -> None:
    """Compiling torch takes longer than installing it. Python checks each file's size and time before reuse."""
    _mirror(site).mkdir(parents=True, exist_ok=True)
    for info in site.glob("*.dist-info"):
        # Only an index's release is the same under one name everywhere. triton-ascend is laid over upstream triton.
        if info.name.startswith("triton-") or (info / "direct_url.json").exists():
            continue
        files = (line.partition(",")[0] for line in (info / "RECORD").read_text(encoding="utf-8").splitlines())
        for package in {file.partition("/")[0] for file in files if file.endswith(".py")} - {".."}:
            if (site / package).is_dir() and not (_mirror(site) / package).exists():
                shared = prefix() / "shared" / info.stem / package
                shared.mkdir(parents=True, exist_ok=True)
                (_mirror(site) / package).symlink_to(shared)


def forget(environment: Path) -> None:
    shutil.rmtree(_mirror(environment), ignore_errors=True)


def drop_stale_bytecode(suite: Suite) -> None:
    """Judge the suite's and the project's by the time of the source's last change, which nothing can set back."""
    installed = (local_path(entry, suite.project) for entry in (*suite.install, *suite.extra))
    for root in {suite.root, suite.project, *filter(None, installed)}:
        mirror = prefix() / root.relative_to(root.anchor)
        for folder, subfolders, names in os.walk(mirror):
            subfolders[:] = [name for name in subfolders if name != "site-packages"]
            for name in names:
                compiled, source = (
                    Path(folder, name),
                    root / os.path.relpath(folder, mirror) / f"{name.split('.')[0]}.py",
                )
                with contextlib.suppress(FileNotFoundError):
                    if source.stat().st_ctime_ns >= compiled.stat().st_mtime_ns:
                        compiled.unlink()
