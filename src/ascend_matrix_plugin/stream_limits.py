"""How much of a test's text is kept in the results. The whole of it stays in pytest.log."""

MAX_MESSAGE = 4_000
MAX_DETAIL = 16_000


def shortened(text: str, limit: int) -> str:
    """Keep both ends: a compiler names its cause last."""
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[...]\n{text[-limit // 2 :]}"
