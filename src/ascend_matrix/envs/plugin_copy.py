"""The only files of ours that a stack can import: the plugin, the fallback `test_common`, and a second llvmlite."""

import functools
import re
import shutil
from pathlib import Path

import ascend_matrix_plugin
from ascend_matrix.envs.own_needs import LLVMLITE
from ascend_matrix.envs.shared_installs import INSTALL_INTO, made_once
from ascend_matrix.envs.uv import uv
from ascend_matrix.files import bundled, digest_of, home, replace_file

# Where a suite has another llvmlite, as numba brings, ours goes by this name, and one process holds both.
SECOND_LLVMLITE = "ascend_matrix_llvmlite"


def _renamed(source: bytes, llvmlite: str) -> bytes:
    return re.sub(rb"\bllvmlite\b", llvmlite.encode(), source)


@functools.cache
def exposed_folder(llvmlite: str = LLVMLITE.name) -> Path:
    """A copy named by its content, so that an upgrade in mid-run changes nothing under a running cell."""
    plugin = Path(ascend_matrix_plugin.__file__).parent
    paths = [path for path in plugin.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    files = {str(path.relative_to(plugin.parent)): _renamed(path.read_bytes(), llvmlite) for path in sorted(paths)}
    files["test_common.py"] = (bundled() / "test_common.py").read_bytes()

    def fill(draft: Path) -> None:
        for name, content in files.items():
            replace_file(draft / name, content)

    return made_once(home() / "plugin" / digest_of(files), fill)


def second_llvmlite(python: Path, python_version: str) -> Path:
    """A folder for the import path, from which it imports as SECOND_LLVMLITE."""

    def fill(draft: Path) -> None:
        uv(*INSTALL_INTO, draft, "--python", python, "--no-deps", str(LLVMLITE))
        for path in (draft / LLVMLITE.name).rename(draft / SECOND_LLVMLITE).rglob("*.py"):
            # Replaced, not written to: it may be a link into uv's cache.
            replace_file(path, _renamed(path.read_bytes(), SECOND_LLVMLITE))
        # The suite must find only its own release's metadata.
        shutil.rmtree(next(draft.glob("*.dist-info")))

    return made_once(home() / "tools" / f"libraries-{digest_of(python_version, str(LLVMLITE), SECOND_LLVMLITE)}", fill)
