"""The catalogue of the stacks' faults, which faults.toml holds."""

from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from ascend_matrix.plan.pins import Pins
from ascend_matrix.plan.toml_tables import Table, Text, Texts, load_tables
from ascend_matrix.results.judge.patterns import Scope
from ascend_matrix.results.record.records import CellFacts, Evidence

CATALOGUE = Path(__file__).with_name("faults.toml")
_COMPONENTS = {"compiler": "CANN", "lowering": "triton-ascend", "inductor": "torch_npu"}


class Harm(str, Enum):
    """Worst first."""

    WRONG = "silently wrong"
    REFUSED = "refused"
    INEXACT = "last digits"


class Sign(Table):
    """How a kernel's TTIR shows that it can meet a fault. Each is a regular expression over an operation's line."""

    operation: Text
    # The operation that made one of its operands.
    takes: str = ""
    # An operation that this operand depends on. An argument's line is its name alone.
    made_from: str = ""
    # An operation that takes its result.
    feeds: str = ""
    # An operation that depends on its result, other than through an address.
    reaches: str = ""
    # An operation anywhere in the kernel that shows that the workaround was applied.
    unless: str = ""


class Fault(Scope):
    """One fault. Its scope says which stacks have it."""

    id: str = Field(pattern=r"^[a-z0-9-]+$")
    title: Text
    # Who can mend it: AscendNPU-IR for `compiler`, triton-ascend for `lowering`, and torch_npu for `inductor`.
    layer: Literal["compiler", "lowering", "inductor"]
    harm: Harm = Field(strict=False)
    # When it strikes.
    condition: Text
    example: str = ""
    workaround: str = ""
    # For a silently wrong fault that has no workaround: what was tried in vain.
    tried: str = ""
    # The fewest lines that show it, and the same with the workaround. The page of faults explains their names.
    kernel: Text = ""
    rewrite: Text = ""
    # The id of the bundled test that runs the workaround.
    proof: str = ""
    # Left out where it would raise many false alarms.
    sign: Sign | None = None
    # The first release that was measured without it, of the component that holds its layer.
    gone_in: str = ""
    # Words for `-k` that select its bundled tests.
    reproducer: Texts = ()
    # The addresses of reports from a chip, and of the vendor's fixes.
    confirmed_by: Texts = ()
    # The id of a fault that strikes first. A stack that has it never gets as far as this one.
    hidden_by: str = ""

    def covers_versions(self, pins: Pins | None, compiler: str | None = None) -> bool:
        is_hidden = self.hidden_by and catalogue()[self.hidden_by].covers_versions(pins, compiler)
        return not is_hidden and super().covers_versions(pins, compiler)

    @property
    def remedy(self) -> str:
        upgrade = f"It is gone in {_COMPONENTS[self.layer]} {self.gone_in}." if self.gone_in else ""
        way_round = f"No way round was found. {self.tried}" if self.tried else self.workaround
        return f"{way_round} {upgrade}".strip()

    @property
    def needs_compiled_code(self) -> bool:
        """A compiler's wrong result shows only where its output runs: on `hivm`, or on a chip."""
        return self.layer == "compiler" and self.harm is not Harm.REFUSED


class _File(Table):
    fault: list[Fault]


@cache
def catalogue() -> dict[str, Fault]:
    return {fault.id: fault for fault in load_tables(CATALOGUE, _File).fault}


def signs_in(cell: CellFacts) -> list[dict[str, Any]]:
    """What the plugin needs to name the cell's faults in a user's kernels."""
    return [
        {
            "sign": fault.sign.model_dump(),
            "layer": fault.layer,
            "refused": fault.harm is Harm.REFUSED,
            "warning": f"can meet the known fault `{fault.id}`: {fault.title}. When: {fault.condition} "
            f"Way round: {fault.remedy}",
        }
        for fault in catalogue().values()
        if fault.sign and fault.covers(cell) and cell.evidence is not Evidence.CUDA
    ]
