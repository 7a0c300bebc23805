"""Which package index uv is pointed at. The nox sessions use this too, so it needs the standard library alone."""

import configparser
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ascend_matrix.errors import UsageError
from ascend_matrix.files import read_toml

VENDOR_INDEX = "ASCEND_MATRIX_VENDOR_INDEX"
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|KEY)(_|$)", re.IGNORECASE)


def own_index() -> dict[str, str]:
    """uv ignores pip's settings, but someone who set up only pip must not be sent to another index."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    uv_is_set_up = {"UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_CONFIG_FILE"} & set(os.environ)
    folders = (str(config), *(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc")
    if uv_is_set_up or any(_chooses_an_index(Path(folder, "uv", "uv.toml")) for folder in folders):
        return {}
    pip = configparser.RawConfigParser(strict=False)
    pip.optionxform = lambda optionstr: optionstr.lower().replace("_", "-")  # type: ignore[method-assign]
    files = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", Path.home() / ".pip/pip.conf", config / "pip/pip.conf"]
    try:
        pip.read(map(str, [*files, os.environ.get("PIP_CONFIG_FILE", "")]), encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UsageError(f"pip's settings cannot be read: {without_secrets(str(error))}. Mend pip.conf.") from None
    named = (pip.get(section, "index-url", fallback="") for section in ("install", "global"))
    index = os.environ.get("PIP_INDEX_URL") or next(filter(None, named), None)
    return {"UV_DEFAULT_INDEX": index} if index else {}


def _chooses_an_index(settings: Path) -> bool:
    table = read_toml(settings) if os.access(settings, os.R_OK) else {}
    return not {"index", "index-url", "no-index"}.isdisjoint({*table, *table.get("pip", ())})


def without_secrets(text: str) -> str:
    """Drop the user, password and query of every address in `text`."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(https?://[^\s?]+)\?[^\s)`'\"]+", r"\1", text)


def variables_without_secrets(variables: Mapping[str, str | None]) -> dict[str, str | None]:
    return {
        name: value and ("(hidden)" if _SECRET_NAME.search(name) else without_secrets(value))
        for name, value in variables.items()
    }
