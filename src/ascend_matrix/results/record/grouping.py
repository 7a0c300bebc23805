"""Grouping that keeps the order of first appearance."""

from collections.abc import Callable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def fold(items: Iterable[_Item], key: Callable[[_Item], object]) -> list[list[_Item]]:
    return list(grouped(items, key).values())
