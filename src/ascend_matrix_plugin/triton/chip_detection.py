"""Tells a release whether its chip is a 950. From 3.2.1 it asks the machine, and not the driver that we replace."""

import importlib.util
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from ascend_matrix_plugin.shared.chips import is_950

_DETECTOR = "triton.tools.get_ascend_devices"
_ANSWER = "is_compile_on_910_95"


def answer_before_import(chip: str) -> None:
    """3.2.1 and 3.2.2 look at the PCI bus and at npu-smi while `triton` is imported, and copy the answer at once."""
    triton = importlib.util.find_spec("triton")
    folders = triton.submodule_search_locations if triton else None
    found = PathFinder.find_spec(_DETECTOR, [str(Path(folder, "tools")) for folder in folders or ()])
    if found:
        detector = sys.modules[_DETECTOR] = importlib.util.module_from_spec(found)
        setattr(detector, _ANSWER, is_950(chip))


def answer_in_backend(chip: str, utils: dict[str, Any]) -> None:
    """3.6 asks CANN's `acl` module when it first needs to know, and keeps the answer."""
    if f"_{_ANSWER}" in utils:
        utils[f"_{_ANSWER}"] = is_950(chip)
