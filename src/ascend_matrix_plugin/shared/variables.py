"""The one place that changes this process's environment variables."""

import contextlib
import os
from collections.abc import Iterator, Mapping

# None stands for a variable that is not set.
Variables = Mapping[str, str | None]


def set_variables(values: Variables) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextlib.contextmanager
def with_variables(values: Variables) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    set_variables(values)
    try:
        yield
    finally:
        set_variables(before)


def is_on(name: str) -> bool:
    """As triton-ascend reads its switches."""
    return os.environ.get(name, "").lower() in ("1", "true")
