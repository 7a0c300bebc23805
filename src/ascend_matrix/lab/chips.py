"""The chips of this machine, and the names of chips."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ascend_matrix.errors import ChipsBusy, LabError, UsageError
from ascend_matrix_plugin.shared import npu_smi
from ascend_matrix_plugin.shared.npu_smi import VISIBLE_DEVICES, NpuSmiError, Slot

DEVICE_FOLDER = Path("/dev")
# What drivers for overseas markets call the 910B and the 310P.
_OVERSEAS = {r"(alan[ _-]?)?a2g": "910B", r"(alan[ _-]?)?i2$": "310P"}
_NAME = re.compile(r"(?:ascend[ _-]?)?(?P<model>[1-9]\d\d[a-z0-9]{0,8})(?P<bin>[-_][a-z0-9]{1,8})?", re.I | re.ASCII)
_FAMILIES = ("Ascend310", "Ascend310B", "Ascend910", "Ascend910B", "Ascend910C", "Ascend950")
_NO_310P = "triton-ascend does not support the 310P. It needs a 910B (A2), an A3 or a 950"
_IDS = ("NPU ID", "Chip ID", "Chip Logic ID", "Chip Phy-ID")


@dataclass(frozen=True, slots=True, kw_only=True)
class Chip:
    # Its number in ASCEND_RT_VISIBLE_DEVICES. Every container counts from 0.
    logical_id: int
    # The N of /dev/davinciN, the same in every container.
    physical_id: int
    soc: str
    slot: Slot

    def __str__(self) -> str:
        return f"chip {self.physical_id} ({self.soc})"


def normal_chip_name(text: str) -> str:
    """A chip's name as the compilers spell it. Whether a compiler knows the chip is for that compiler to say."""
    name = _spelled(text)
    if name and name.startswith("Ascend310P"):
        raise UsageError(f"Cannot compile for {name}: {_NO_310P}.")
    if name is None or name in _FAMILIES:
        raise UsageError(
            f"{text!r} is not the name of one chip. Write it like Ascend910B4, Ascend910_9391 or Ascend950PR_9579."
        )
    return name


def find_chips(environ: Mapping[str, str]) -> tuple[Chip, ...]:
    """The chips that a process with `environ` may use. Raises LabError, with the reason, rather than return none."""
    try:
        rows = _mapping(npu_smi.ask(environ, "-m"))
        if not rows:
            raise LabError("No NPU: `npu-smi info -m` lists no chip. A container needs --device /dev/davinciN.")
        numbers = _device_numbers(rows, environ)
        visible = _visible(environ.get(VISIBLE_DEVICES), len(rows))
        return tuple(_chip(index, numbers[index], rows[index], environ) for index in visible)
    except NpuSmiError as error:
        if re.search(r"device is used|ret is -8020", error.output):
            raise ChipsBusy(
                f"The chips are busy: the driver has given one of them to another container ({error}). Run again "
                "once that container has ended, or give this one only chips that no other has."
            ) from error
        raise LabError(f"No NPU: {error}.") from error


def driver_version() -> str | None:
    try:
        found = re.search(r"Version:\s*([^\s|]+)", npu_smi.ask(os.environ))
    except NpuSmiError:
        return None
    return found[1] if found else None


def _spelled(text: str) -> str | None:
    for overseas, usual in _OVERSEAS.items():
        text = re.sub(f"^{overseas}", usual, text.strip(), flags=re.IGNORECASE)
    found = _NAME.fullmatch(text)
    return f"Ascend{found['model'].upper()}{(found['bin'] or '').lower()}" if found else None


def _mapping(table: str) -> list[dict[str, str]]:
    """The compute chips of `npu-smi info -m`, in the runtime's order. The columns differ by family and driver."""
    columns: list[str] = []
    rows = []
    for line in table.splitlines():
        # A cell may hold one space.
        cells = [" ".join(cell.split()) for cell in re.split(r"\s{2,}|\t", line.strip())]
        if {"NPU ID", "Chip ID", "Chip Name"} <= set(cells):
            columns = cells
        elif len(cells) == len(columns):
            row = dict(zip(columns, cells, strict=True))
            if all(row.get(name, "0").isdecimal() for name in _IDS) and row["Chip Name"].lower() != "mcu":
                rows.append(row)
    if not rows and re.search(r"^\s*\d.*(ascend|alan)", table, re.IGNORECASE | re.MULTILINE):
        raise LabError(f"`npu-smi info -m` has a layout that we do not know. Please report it: {table.strip()!r:.300}")
    return sorted(rows, key=lambda row: int(row.get("Chip Logic ID", row["NPU ID"])))


def _slot(row: Mapping[str, str]) -> Slot:
    return int(row["NPU ID"]), int(row["Chip ID"])


def _device_numbers(rows: Sequence[Mapping[str, str]], environ: Mapping[str, str]) -> list[int]:
    """Each chip's N in /dev/davinciN. The NPU ID will not do: on a PCIe card it is the slot."""
    names = (node.name.removeprefix("davinci") for node in DEVICE_FOLDER.glob("davinci*"))
    present = sorted(int(name) for name in names if name.isdecimal())
    if len(present) == len(rows):
        # The driver numbers chips and their nodes in the same order.
        return present
    by_slot = {}
    for number in present:
        # It refuses the node of a chip that is not ours.
        with contextlib.suppress(NpuSmiError, KeyError):
            answer = npu_smi.ask(environ, "-t", "phyid-remap", "-p", str(number))
            by_slot[_slot(dict(re.findall(r"(NPU ID|Chip ID)\s*:\s*(\d+)", answer)))] = number
    return [by_slot.get(_slot(row), int(row.get("Chip Phy-ID", row["NPU ID"]))) for row in rows]


def _chip(logical_id: int, physical_id: int, row: Mapping[str, str], environ: Mapping[str, str]) -> Chip:
    soc = _spelled(row["Chip Name"]) or row["Chip Name"]
    if soc.startswith("Ascend310P"):
        raise LabError(f"This machine has an {soc}: {_NO_310P}.")
    if soc == "Ascend910" or soc.startswith("Ascend950"):
        # These name only their family; the board has the rest. A 950 takes no -c.
        on_card = ("-c", row["Chip ID"]) if soc == "Ascend910" else ()
        board = npu_smi.ask(environ, "-t", "board", "-i", row["NPU ID"], *on_card)
        model = re.search(r"^\s*NPU Name\s*:\s*(\w+)", board, re.MULTILINE)
        if model:
            soc = f"{soc}_{model[1].lower()}"
    return Chip(logical_id=logical_id, physical_id=physical_id, soc=soc, slot=_slot(row))


def _visible(setting: str | None, count: int) -> list[int]:
    """The logical ids that `setting` selects. Where the runtime would silently drop chips, say so instead."""
    if setting is None:
        return list(range(count))
    ids = [int(number) for number in re.findall(r"[0-9]{1,9}", setting)]
    if not setting:
        trap = "an empty list hides every chip"
    elif not re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9})*,?", setting):
        trap = "the runtime stops reading at the first character that is not part of a comma-separated number"
    elif ids != sorted(set(ids)):
        trap = "ids that do not strictly ascend hide every chip"
    elif ids[-1] >= count:
        trap = (
            f"the ids here run from 0 to {count - 1}, and the runtime drops the others. "
            "They are logical: a container counts its chips from 0, whichever /dev/davinciN it has"
        )
    else:
        return ids
    valid = sorted({number for number in ids if number < count}) or range(count)
    raise LabError(f"{VISIBLE_DEVICES} is {setting!r}: {trap}. Unset it, or set it to {','.join(map(str, valid))}.")
