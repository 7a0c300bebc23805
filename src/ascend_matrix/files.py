"""Where our files live, and how they are read and replaced."""

import hashlib
import os
import sys
import uuid
from pathlib import Path
from typing import Any

from ascend_matrix.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_TOML_BYTES = 1_000_000
PACKAGE = Path(__file__).parent
parse_toml = tomllib.loads


def bundled() -> Path:
    """The folder with the shipped suite, matrix and locks: inside an installed wheel, else the checkout."""
    inside_wheel = PACKAGE / "bundled"
    return inside_wheel if inside_wheel.is_dir() else PACKAGE.parents[1]


def home() -> Path:
    """The folder of environments, tools and caches, which all runs of one user share."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return user_path(os.environ.get("ASCEND_MATRIX_HOME") or f"{cache}/ascend-matrix").absolute()


def user_path(text: str) -> Path:
    """A shell leaves the ~ of `--out=~/x` alone. Path.expanduser would raise on ~name, which may be a file's."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def near(path: Path) -> Path:
    """From the working folder where possible: a colleague, or a CI job, has the project in another place."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise UsageError(f"{path} is larger than the limit of {MAX_TOML_BYTES:,} bytes. Is it the right file?")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Mend that place.") from error


def replace_file(path: Path, content: str | bytes) -> None:
    """Write `path` so that a reader, a kill or a full disk sees the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def digest_of(*values: object) -> str:
    """A short name for plain values, the same in every process."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:12]
