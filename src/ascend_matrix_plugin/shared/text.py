"""How much of a test's text is kept in the results. The whole of it stays in pytest.log."""

from typing import Any

MAX_MESSAGE = 4_000
MAX_DETAIL = 16_000


def encodable(value: Any) -> Any:
    """`value` with lone surrogates, as in an undecodable file name, spelled out. xdist dies of them."""
    if isinstance(value, dict):
        return {key: encodable(inner) for key, inner in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(encodable, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def shortened(text: str, limit: int) -> str:
    """Keep both ends: a compiler names its cause last."""
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[...]\n{text[-limit // 2 :]}"
