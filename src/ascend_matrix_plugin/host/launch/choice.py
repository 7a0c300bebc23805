"""Lets a piece of code run on one executor, whatever the settings say."""

from collections.abc import Iterator
from contextlib import contextmanager

_forced: list[str] = []


@contextmanager
def forced(executor: str) -> Iterator[None]:
    _forced.append(executor)
    try:
        yield
    finally:
        _forced.pop()


def chosen(by_settings: str) -> str:
    return _forced[-1] if _forced else by_settings
