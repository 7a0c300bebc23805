"""The only files of ours that a stack can import: the plugin, and the fallback `test_common`."""

import functools
import os
import shutil
import tempfile
from pathlib import Path

import ascend_matrix_plugin
from ascend_matrix.files import bundled, digest_of, home


@functools.cache
def exposed_folder() -> Path:
    """A copy named by its content, so that an upgrade in mid-run changes nothing under a running cell."""
    plugin = Path(ascend_matrix_plugin.__file__).parent
    paths = [path for path in plugin.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    files = {str(path.relative_to(plugin.parent)): path.read_bytes() for path in sorted(paths)}
    files["test_common.py"] = (bundled() / "test_common.py").read_bytes()
    folder = home() / "plugin" / digest_of(files)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        try:
            draft.rename(folder)
        except OSError:
            # Another process was quicker.
            shutil.rmtree(draft)
    # Its time tells trimming when it was last used.
    os.utime(folder)
    return folder
