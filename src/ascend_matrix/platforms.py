"""Where the Ascend wheels run."""

import platform
import sys

from ascend_matrix.errors import UsageError

ARCHITECTURES = ("x86_64", "aarch64")


def require_linux() -> None:
    if sys.platform != "linux" or platform.machine() not in ARCHITECTURES:
        raise UsageError(
            f"The Ascend wheels exist only for Linux on x86_64 and aarch64, and this is {platform.system()} on "
            f"{platform.machine()}. Run in a container, from your project's folder:\n"
            '  docker run --rm -it -v "${PWD}:/project" -v ascend-matrix:/root/.cache -w /project python:3.11 '
            'sh -c "pip install nox uv && nox -s matrix"'
        )


def refuse_windows() -> None:
    """macOS can still plan, lock and read results. On Windows, not even our modules load."""
    if sys.platform == "win32":
        require_linux()
