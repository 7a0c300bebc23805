"""The only files of ours that a stack can import: the plugin, and the fallback `test_common`."""

import functools
from pathlib import Path

import ascend_matrix_plugin
from ascend_matrix.envs.shared_installs import made_once
from ascend_matrix.files import bundled, digest_of, home, replace_file


@functools.cache
def exposed_folder() -> Path:
    """A copy named by its content, so that an upgrade in mid-run changes nothing under a running cell."""
    plugin = Path(ascend_matrix_plugin.__file__).parent
    paths = [path for path in plugin.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    files = {str(path.relative_to(plugin.parent)): path.read_bytes() for path in sorted(paths)}
    files["test_common.py"] = (bundled() / "test_common.py").read_bytes()

    def fill(draft: Path) -> None:
        for name, content in files.items():
            replace_file(draft / name, content)

    return made_once(home() / "plugin" / digest_of(files), fill)
