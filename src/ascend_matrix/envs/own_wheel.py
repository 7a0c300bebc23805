"""This very runner, in forms that another machine can install. It is on no index, so its name would not do."""

import base64
import hashlib
import importlib.metadata
import io
import json
import zipfile
from pathlib import Path

import ascend_matrix_plugin
from ascend_matrix.files import PACKAGE, bundled, replace_file

NAME = "ascend-matrix"
_BUNDLED = ("tests", "constraints", "test_common.py", "matrix.toml", "expectations.toml")
_WHEEL = b"Wheel-Version: 1.0\nGenerator: ascend-matrix\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def own_files() -> dict[str, Path]:
    """The runner's files by their names in a wheel, be it installed or a checkout."""
    roots = {"ascend_matrix": PACKAGE, "ascend_matrix_plugin": Path(ascend_matrix_plugin.__file__).parent}
    roots |= {f"ascend_matrix/bundled/{name}": bundled() / name for name in _BUNDLED}
    return {
        (name / path.relative_to(root)).as_posix(): path
        for name, root in roots.items()
        for path in (root, *sorted(root.rglob("*")))
        if path.is_file() and path.suffix != ".pyc"
    }


def own_wheel(folder: Path) -> Path:
    """Write the runner's wheel into `folder`. The same files always give the same bytes."""
    distribution = importlib.metadata.distribution(NAME)
    stem = f"ascend_matrix-{distribution.version}"
    files = {name: path.read_bytes() for name, path in sorted(own_files().items())}
    for name in ("METADATA", "entry_points.txt"):
        files[f"{stem}.dist-info/{name}"] = (distribution.read_text(name) or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL
    record = [f"{name},sha256={_record_hash(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{stem}.dist-info/RECORD"] = "".join([*record, f"{stem}.dist-info/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    path = folder / f"{stem}-py3-none-any.whl"
    replace_file(path, packed.getvalue())
    return path


def _record_hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


def own_address() -> str | None:
    """Where the runner was installed from (PEP 610), if another machine can reach that."""
    origin = json.loads(importlib.metadata.distribution(NAME).read_text("direct_url.json") or "{}")
    if not origin or origin["url"].startswith("file:"):
        return None
    vcs = origin.get("vcs_info")
    return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else str(origin["url"])
