"""Look up names as people type them, and make folder names of them."""

import difflib
import re
from collections.abc import Mapping
from typing import TypeVar

from ascend_matrix.errors import UsageError
from ascend_matrix.files import digest_of

T = TypeVar("T")


def _folded(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def pick(name: str, choices: Mapping[str, T], what: str) -> T:
    matches = [name] if name in choices else [known for known in choices if _folded(known) == _folded(name)]
    if len(matches) == 1:
        return choices[matches[0]]
    close = difflib.get_close_matches(name, choices, n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise UsageError(f"{name!r} is not a known {what}. {hint}Choose from: {', '.join(choices)}.")


def file_name(name: str) -> str:
    """`name` itself where that is safe in a path and a link, else a safe form that no other name shares."""
    safe = re.sub(r"[^A-Za-z0-9._+-]|^[.-]", "_", name)[:80]
    return name if name and safe == name else f"{safe}-{digest_of(name)}"
