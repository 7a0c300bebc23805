import os
import stat
from contextlib import ExitStack

import pytest

from ascend_matrix.errors import LabError
from ascend_matrix.lab.chips import find_chips
from ascend_matrix.lab.leases import lease
from ascend_matrix_plugin.shared import npu_smi
from selftests.support.fake_host import set_health


@pytest.fixture
def borrow(tmp_path, monkeypatch):
    monkeypatch.setattr(npu_smi, "_SECONDS_BETWEEN_LOOKS", 0)
    return lambda most, **options: lease(find_chips(os.environ), most, tmp_path / "locks", **options)


def physical(held):
    return [chip.physical_id for chip in held.chips]


def test_containers_that_number_a_chip_differently_do_not_share_it(see_chips, borrow):
    see_chips([0, 1, 2, 3])
    with borrow(3) as first:
        see_chips([2, 3])
        with borrow(2) as second:
            assert (physical(first), physical(second)) == ([0, 1, 2], [3])
            assert second.environ["ASCEND_RT_VISIBLE_DEVICES"] == "1"


def test_a_cell_waits_for_a_chip_and_says_so(see_chips, borrow):
    see_chips([7])
    said = []
    with ExitStack() as first:
        first.enter_context(borrow(1))
        with borrow(1, say=lambda text: (said.append(text), first.close())) as second:
            assert physical(second) == [7]
    assert len(said) == 1
    assert "waiting for a free chip" in said[0]


def test_other_users_can_lock_in_a_folder_that_we_made(see_chips, borrow, tmp_path):
    see_chips([0])
    with borrow(1):
        assert stat.S_IMODE((tmp_path / "locks").stat().st_mode) == 0o777
        assert stat.S_IMODE((tmp_path / "locks" / "davinci0.lock").stat().st_mode) == 0o666


def test_an_unusable_lock_folder_is_a_fault_of_the_lab(see_chips, borrow, tmp_path):
    see_chips([0])
    (tmp_path / "locks").write_text("a file")
    with pytest.raises(LabError, match="Name another --lock-dir"), borrow(1):
        pass


def test_a_chip_that_stays_unhealthy_leaves_the_pool_until_it_recovers(see_chips, borrow, tmp_path):
    see_chips([0, 1])
    with borrow(2) as held:
        assert held.faults() == ()
        set_health(tmp_path, 0, "Alarm")
        (fault,) = held.faults()
        assert "chip 0 (Ascend910B4) has the health 'Alarm'" in fault
        assert (physical(held), held.environ["ASCEND_RT_VISIBLE_DEVICES"], held.faults()) == ([1], "1", (fault,))
    with borrow(2) as held:
        assert physical(held) == [1]
        assert "was not used" in held.faults()[0]
    set_health(tmp_path, 0, "OK")
    with borrow(2) as held:
        assert physical(held) == [0, 1]


def test_a_passing_alarm_costs_no_chip(see_chips, borrow, tmp_path, monkeypatch):
    see_chips([0])
    with borrow(1) as held:
        set_health(tmp_path, 0, "Alarm")
        monkeypatch.setattr(npu_smi, "time", type("Clock", (), {"sleep": lambda _: set_health(tmp_path, 0, "OK")}))
        assert (held.faults(), physical(held)) == ((), [0])


def test_nobody_waits_for_chips_that_are_all_unhealthy(see_chips, borrow, tmp_path):
    see_chips([0])
    set_health(tmp_path, 0, "Critical")
    with pytest.raises(LabError, match=r"no chip is healthy: chip 0 .* 'Critical'"), borrow(1):
        pass
