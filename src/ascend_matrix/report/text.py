"""Wording that all reports share, and the one place where users' text is made safe to show."""

import re
from collections.abc import Iterable, Mapping

# Controls, marks that reorder a line, and code points that XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Spell out each character that a terminal or a parser would act on."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def shorten(text: str, limit: int) -> str:
    """Keep both ends: an error's name is at one, and its cause often at the other."""
    return text if len(text) <= limit else f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], limit: int) -> str:
    names = list(names)
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def counted(counts: Mapping[str, int]) -> list[str]:
    return [f"{count:,} {word}" for word, count in counts.items()]


def spaced(word: str) -> str:
    return word.replace("_", " ")


def one_line(text: str) -> str:
    return " ".join(text.split())
