import os

import pytest

from ascend_matrix.errors import ChipsBusy, LabError, UsageError
from ascend_matrix.lab import chips as chips_module
from ascend_matrix.lab.chips import driver_version, find_chips, normal_chip_name
from ascend_matrix_plugin.shared import npu_smi
from selftests.support.fake_host import set_health, write

FAMILIES = {"910B": "Ascend910B4", "A3": "Ascend910_9391", "950": "Ascend950PR_9579"}


def visible(setting):
    return [
        (chip.logical_id, chip.physical_id) for chip in find_chips({**os.environ, npu_smi.VISIBLE_DEVICES: setting})
    ]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_container_counts_from_zero_and_knows_each_chips_health(see_chips, tmp_path, family):
    see_chips([4, 5, 10, 11], family)
    set_health(tmp_path, 5, "Critical")
    set_health(tmp_path, 10, "Warning")
    chips = find_chips(os.environ)
    assert [(chip.logical_id, chip.physical_id) for chip in chips] == [(0, 4), (1, 5), (2, 10), (3, 11)]
    assert {chip.soc for chip in chips} == {FAMILIES[family]}
    assert npu_smi.unhealthy(os.environ, [chip.slot for chip in chips]) == {chips[1].slot: "Critical"}
    assert driver_version() == "25.3.rc1"


@pytest.mark.parametrize(
    ("physical_ids", "family", "reason"), [([0, 1], "310P", "does not support the 310P"), ([], "910B", "lists no chip")]
)
def test_a_machine_with_no_usable_chip_says_why(see_chips, physical_ids, family, reason):
    see_chips(physical_ids, family)
    with pytest.raises(LabError, match=reason):
        find_chips(os.environ)


def test_a_driver_that_fails_is_quoted(tmp_path, monkeypatch):
    write(tmp_path / "npu-smi", "#!/bin/sh\necho dcmi module initialize failed; exit 187").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LabError, match="exited with 187: dcmi module initialize failed"):
        find_chips(os.environ)
    assert driver_version() is None


def test_a_chip_that_another_container_has_is_busy_and_not_missing(tmp_path, monkeypatch):
    said = "dcmi model initialized failed, because the device is used. ret is -8020"
    write(tmp_path / "npu-smi", f"#!/bin/sh\necho {said}; exit 172").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ChipsBusy, match=r"^The chips are busy.* another container"):
        find_chips(os.environ)


@pytest.fixture
def cards(tmp_path, monkeypatch):
    """A host with a card in each slot, given as its N in /dev/davinciN. Its /dev may hold the nodes of others."""

    def install(name, slots, others=()):
        table = ["\tNPU ID   Chip ID   Chip Logic ID   Chip Name"]
        for logical, slot in enumerate(slots):
            table += [f"\t{slot}  0  {logical}  {name}", f"\t{slot}  1  -  Mcu"]
        answers = {"-m": "\n".join(table)}
        answers |= {f"-t phyid-remap -p {n}": f"\tNPU ID   :{slot}\n\tChip ID   :0" for slot, n in slots.items()}
        cases = "".join(f'"info {asked}") echo "{answer}";;\n' for asked, answer in answers.items())
        write(tmp_path / "npu-smi", f'#!/bin/sh\ncase "$*" in\n{cases}*) exit 215;; esac').chmod(0o755)
        for number in (*slots.values(), *others, "_manager"):
            write(tmp_path / "dev" / f"davinci{number}", "")
        monkeypatch.setattr(chips_module, "DEVICE_FOLDER", tmp_path / "dev")
        return find_chips({"PATH": str(tmp_path)})

    return install


@pytest.mark.parametrize("others", [(), (0, 5)])
def test_a_pcie_cards_slot_is_not_its_device_number(cards, others):
    found = cards("Ascend 910B4", {9: 2, 8: 10}, others)
    assert [(chip.logical_id, chip.physical_id, chip.slot) for chip in found] == [(0, 2, (9, 0)), (1, 10, (8, 0))]


def test_a_new_column_is_passed_over_and_a_new_layout_is_named(monkeypatch):
    table = "NPU ID   Die ID   Chip ID   Chip Name   State\r\n3   0   0   Ascend 910B3   on\r\n"
    monkeypatch.setattr(npu_smi, "ask", lambda *_: table)
    assert [(chip.slot, chip.soc) for chip in find_chips({})] == [((3, 0), "Ascend910B3")]
    table = table.replace("NPU ID", "Card")
    with pytest.raises(LabError, match="a layout that we do not know"):
        find_chips({})


def test_the_names_of_overseas_drivers_are_translated(cards):
    assert [chip.soc for chip in cards("Alan A2G3", {0: 0})] == ["Ascend910B3"]
    with pytest.raises(LabError, match="does not support the 310P"):
        cards("Alan I2", {0: 0})


def test_the_visible_devices_select_by_logical_id(see_chips):
    see_chips([4, 5, 6])
    assert visible("0,2") == visible("0,2,") == [(0, 4), (2, 6)]


@pytest.mark.parametrize(
    ("setting", "trap", "mended"),
    [
        ("", "empty list hides every chip", "0,1,2"),
        ("1,0", "strictly ascend", "0,1"),
        ("0,0", "strictly ascend", "0"),
        ("0, 1", "stops reading", "0,1"),
        ("all", "stops reading", "0,1,2"),
        ("4,5", "a container counts its chips from 0", "0,1,2"),
    ],
)
def test_each_silent_trap_of_the_visible_devices_is_explained(see_chips, setting, trap, mended):
    see_chips([4, 5, 6])
    with pytest.raises(LabError, match=f"{trap}.* set it to {mended}\\.$"):
        visible(setting)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("ascend910b4", "Ascend910B4"),
        (" Ascend 910b2c", "Ascend910B2C"),
        ("alan a2g4-1", "Ascend910B4-1"),
        ("910B4-1", "Ascend910B4-1"),
        ("ASCEND910_957B", "Ascend910_957b"),
        ("ascend950pr_9579", "Ascend950PR_9579"),
        ("Ascend910B9", "Ascend910B9"),
    ],
)
def test_chip_names_are_spelled_as_the_compilers_do(typed, name):
    assert normal_chip_name(typed) == name


@pytest.mark.parametrize("typed", ["", "H100", "910B", "A3", "Ascend910B4 --help", "../910B4", "310p3"])
def test_what_is_no_supported_chip_is_refused(typed):
    with pytest.raises(UsageError, match="310P" if typed == "310p3" else "not the name of one chip"):
        normal_chip_name(typed)


def test_only_the_driver_can_say_that_a_chip_is_busy(tmp_path, monkeypatch):
    folder = tmp_path / "the device is used"
    write(folder / "npu-smi", "not a program").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    with pytest.raises(LabError, match=r"^No NPU.*the device is used"):
        find_chips(os.environ)


def test_busy_chips_are_known_after_a_long_banner(tmp_path, monkeypatch):
    write(tmp_path / "npu-smi", f"#!/bin/sh\necho {'=' * 400} ret is -8020; exit 172").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ChipsBusy):
        find_chips(os.environ)
