"""A stand-in for `npu-smi`, in the layouts that users have posted for each chip family.

It shows one container: `container.json` beside it has the family and the physical ids. Health belongs to the host.
"""

import json
import sys
from pathlib import Path

CONTAINER = json.loads(Path(sys.argv[0]).with_name("container.json").read_text())
FAMILY, PHYSICAL_IDS = CONTAINER["family"], CONTAINER["physical_ids"]
CHIPS_ON_A_CARD = 2 if FAMILY in ("A3", "310P") else 1
NAME = {"910B": "910B4", "A3": "Ascend910", "950": "Ascend950PR", "310P": "310P3"}[FAMILY]
RULE = "+===========================+===============+====================================================+"


def row(*cells):
    print("\t" + "".join(f"{cell:<31}" for cell in cells))


def mapping():
    if FAMILY == "950":
        row("NPU ID", "Slot ID", "Chip ID", "Chip Phy-ID", "Chip Name")
        for physical in PHYSICAL_IDS:
            row(physical, physical, 0, physical, NAME)
        return
    a3 = FAMILY == "A3"
    row("NPU ID", "Chip ID", "Chip Logic ID", *["Chip Phy-ID"] * a3, "Chip Name")
    if a3:
        row(-1, 0, "-", "-", "Mcu")
    for logical, physical in enumerate(PHYSICAL_IDS):
        card, chip = divmod(physical, CHIPS_ON_A_CARD)
        row(card, chip, logical, *[physical] * a3, NAME if a3 else f"Ascend {NAME}")
        if chip == CHIPS_ON_A_CARD - 1:
            row(card, CHIPS_ON_A_CARD, "-", *["-"] * a3, "Mcu")


def table():
    print("| npu-smi 25.3.rc1                 Version: 25.3.rc1                                             |")
    print("| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|")
    print("| Chip                      | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |")
    for physical in PHYSICAL_IDS:
        card, chip = divmod(physical, CHIPS_ON_A_CARD)
        state = Path(CONTAINER["host"], f"{physical}.health")
        health = state.read_text() if state.exists() else "OK"
        ids = f"{chip:<6}{physical if CHIPS_ON_A_CARD > 1 else ''}"
        print(RULE)
        print(f"| {card:<6}{NAME:<20}| {health:<14}| 82.6        32                0    / 0             |")
        print(f"| {ids:<26}| 0000:00:00.0  | 0           0    / 0          56523/ 65536         |")
    print(RULE)
    print("| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |")
    print("| 0       0                 | 4242          | python                   | 110                     |")


match sys.argv[1:], FAMILY:
    case ["info"], _:
        table()
    case ["info", "-m"], _:
        mapping()
    case (["info", "-t", "board", "-i", _, "-c", _], "A3") | (["info", "-t", "board", "-i", _], "950"):
        print(f"\t{'NPU Name':<31}: {9391 if FAMILY == 'A3' else 9579}\n\t{'Chip Name':<31}: {NAME}")
    case _:
        print("Error parameter")
        sys.exit(215)
