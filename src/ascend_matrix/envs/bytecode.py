"""Python's bytecode for the stacks, kept outside their environments and shared between them."""

import shutil
from pathlib import Path

from ascend_matrix.files import home


def prefix() -> Path:
    """The value for PYTHONPYCACHEPREFIX, which also keeps suites and users' environments free of our files."""
    return home() / "bytecode"


def _mirror(path: Path) -> Path:
    return prefix() / path.relative_to(path.anchor)


def share(site: Path) -> None:
    """Compiling torch takes longer than installing it. Python checks each file's size and time before reuse."""
    _mirror(site).mkdir(parents=True, exist_ok=True)
    for info in site.glob("*.dist-info"):
        package = info.stem.partition("-")[0]
        # Only an index's release is the same under one name everywhere. triton-ascend is laid over `triton`.
        is_released = package != "triton" and not (info / "direct_url.json").exists()
        if is_released and (site / package).is_dir() and not (_mirror(site) / package).exists():
            shared = prefix() / "shared" / info.stem
            shared.mkdir(parents=True, exist_ok=True)
            (_mirror(site) / package).symlink_to(shared)


def forget(environment: Path) -> None:
    shutil.rmtree(_mirror(environment), ignore_errors=True)
