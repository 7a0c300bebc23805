"""How a function of the stack is wrapped."""

import functools
from collections.abc import Callable
from typing import Any


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` is called with the function that it replaces, and then with that function's arguments."""
    plain = getattr(owner, name)

    @functools.wraps(plain)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return wrapper(plain, *args, **kwargs)

    setattr(owner, name, wrapped)
