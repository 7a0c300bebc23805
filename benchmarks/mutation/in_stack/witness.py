"""A pytest plugin that says, apart from the product's records, whether a planted fault changed any result.

It hashes every tensor that a test reads through `test_common.as_numpy`.
"""

import hashlib
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """Collecting the whole suite would take longer than a mutant's tests."""
    files = os.environ.get("TRITON_MUTANT_TESTS", "").split()
    return (files and collection_path.match("test_*.py") and collection_path.name not in files) or None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    as_numpy, digest = sys.modules["test_common"].as_numpy, hashlib.sha256()
    users = [
        vars(module)
        for module in [*sys.modules.values()]
        if getattr(module, "__dict__", {}).get("as_numpy") is as_numpy
    ]

    def hashed(tensor: Any) -> Any:
        values = as_numpy(tensor)
        digest.update(repr(values.tolist()).encode())
        return values

    for names in users:
        names["as_numpy"] = hashed
    try:
        return (yield)
    finally:
        for names in users:
            names["as_numpy"] = as_numpy
        with Path(os.environ["TRITON_MUTANT_WITNESS"]).open("a", encoding="utf-8") as stream:
            print(digest.hexdigest(), item.nodeid.rpartition("/")[2], file=stream)
