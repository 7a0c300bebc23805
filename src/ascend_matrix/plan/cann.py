"""CANN versions, which PEP 440 cannot order: `8.3.RC1` is a regular release, and `8.0.T63` does not parse."""

import re
from dataclasses import dataclass, field

_SPELLING = re.compile(
    r"v?(?P<major>\d+)\.(?P<minor>\d+)(?:\.?(?P<series>rc|t)(?P<number>\d+)|\.(?P<patch>\d+))?"
    r"(?:\.(?P<fix>\d+))?(?:[.-]?(?P<stage>alpha|beta)\.?(?P<build>\d+))?",
    re.IGNORECASE,
)
_SERIES_ORDER = {"t": 0, "rc": 1, "": 2}
_STAGE_ORDER = {"alpha": 0, "beta": 1, "": 2}


@dataclass(frozen=True, order=True)
class CannVersion:
    rank: tuple[int, ...]
    text: str = field(compare=False)

    @classmethod
    def parse(cls, text: str) -> "CannVersion":
        """Read any of the vendor's spellings, in any letter case. `8.5` means `8.5.0`."""
        found = _SPELLING.fullmatch(text.strip())
        if not found:
            raise ValueError(f"{text!r} is not a CANN version. Write it like 8.5.0, 8.3.RC1 or 9.0.0-beta.2")
        series, stage = (found["series"] or "").lower(), (found["stage"] or "").lower()
        major, minor = int(found["major"]), int(found["minor"])
        number = int(found["number"] or found["patch"] or 0)
        fix, build = int(found["fix"] or 0), int(found["build"] or 0)
        suffix = {"alpha": f".alpha{build:03}", "beta": f"-beta.{build}", "": ""}[stage]
        return cls(
            (major, minor, _SERIES_ORDER[series], number, fix, _STAGE_ORDER[stage], build),
            f"{major}.{minor}.{series.upper()}{number}{f'.{fix}' if fix else ''}{suffix}",
        )

    def __str__(self) -> str:
        return self.text
