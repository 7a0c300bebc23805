"""What must hold of this machine before anything is downloaded."""

import platform
import shutil
import sys
from pathlib import Path

from ascend_matrix.envs.lock import ARCHITECTURES
from ascend_matrix.errors import UsageError


def require_linux() -> None:
    if sys.platform != "linux" or platform.machine() not in ARCHITECTURES:
        raise UsageError(
            f"The Ascend wheels exist only for Linux on x86_64 and aarch64, and this is {platform.system()} on "
            f"{platform.machine()}. Run in a container, from your project's folder:\n"
            '  docker run --rm -it -v "${PWD}:/project" -v ascend-matrix:/root/.cache -w /project python:3.11 '
            'sh -c "pip install nox uv && nox -s matrix"'
        )


def free_gigabytes(path: Path) -> float:
    existing = next(folder for folder in (path, *path.parents) if folder.exists())
    return shutil.disk_usage(existing).free / 1e9
