"""The catalogue of the stacks' faults, which faults.toml holds."""

from enum import Enum
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import Field

from ascend_matrix.plan.toml_tables import Table, Text, Texts, load_tables
from ascend_matrix.results.judge.patterns import Scope

CATALOGUE = Path(__file__).with_name("faults.toml")


class Harm(str, Enum):
    """Worst first."""

    WRONG = "silently wrong"
    REFUSED = "refused"
    INEXACT = "last digits"


class Fault(Scope):
    """One fault. Its scope says which stacks have it."""

    id: str = Field(pattern=r"^[a-z0-9-]+$")
    title: Text
    # Who can mend it: AscendNPU-IR for `compiler`, and triton-ascend for `lowering`.
    layer: Literal["compiler", "lowering"]
    harm: Harm = Field(strict=False)
    # When it strikes.
    condition: Text
    example: str = ""
    workaround: str = ""
    # The first release that was measured without it: of CANN for a compiler's fault, else of triton-ascend.
    gone_in: str = ""
    # Words for `-k` that select its bundled tests.
    reproducer: Texts = ()
    # The addresses of reports from a chip, and of the vendor's fixes.
    confirmed_by: Texts = ()

    @property
    def remedy(self) -> str:
        component = "CANN" if self.layer == "compiler" else "triton-ascend"
        upgrade = f"It is gone in {component} {self.gone_in}." if self.gone_in else ""
        return f"{self.workaround} {upgrade}".strip()

    @property
    def needs_compiled_code(self) -> bool:
        """A compiler's wrong result shows only where its output runs: on `hivm`, or on a chip."""
        return self.layer == "compiler" and self.harm is not Harm.REFUSED


class _File(Table):
    fault: list[Fault]


@cache
def catalogue() -> dict[str, Fault]:
    return {fault.id: fault for fault in load_tables(CATALOGUE, _File).fault}
