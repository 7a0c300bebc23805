"""What the verbs for this project's own development share."""

import subprocess
import sys

from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled


def run_module(*arguments: str) -> int:
    if not (bundled() / "selftests").is_dir():
        raise UsageError("This verb works on the source. Clone the repository, and run it there through nox.")
    return subprocess.run([sys.executable, "-m", *arguments], cwd=bundled()).returncode
