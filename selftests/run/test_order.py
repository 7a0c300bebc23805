"""The order of a run's cells, their CPUs, and the time that is left."""

import random
import shutil
from itertools import pairwise
from types import SimpleNamespace

import pytest

from ascend_matrix.cli import main
from ascend_matrix.files import bundled
from ascend_matrix.plan.cells import plan_cells
from ascend_matrix.plan.config import load_config
from ascend_matrix.plan.variants import BUILT_IN
from ascend_matrix.run import progress, schedule
from ascend_matrix.run.order import Order, row_of
from ascend_matrix.run.progress import Spent, time_left
from selftests.support.projects import FIRST, cells_in, one_cell, stack_toml, write_suite

STACKS = load_config(bundled() / "matrix.toml").chosen((), False)
CELLS = plan_cells(STACKS, BUILT_IN)
NOTES_ITS_KEEPER = """
import os, pathlib
def test_a():
    with pathlib.Path(__file__).with_name("keepers").open("a") as keepers:
        print(os.getppid(), file=keepers)
"""


@pytest.mark.parametrize("cpus", [1, 2, 3, 16])
@pytest.mark.parametrize("seed", range(5))
def test_baselines_go_first_every_cell_runs_once_and_the_budget_is_filled_but_kept(cpus, seed):
    chance, order, begun = random.Random(seed), Order(plan_cells(STACKS, BUILT_IN[::-1]), cpus), []
    while len(begun) < len(CELLS):
        while turn := order.take(set(map(row_of, begun))):
            begun.append(turn.cell)
        used = [turn.cpus for turn in order.running.values()]
        idle_rows = [cell for cell in CELLS if cell not in begun and row_of(cell) not in order.running]
        assert min(used) >= 1 and (sum(used) == cpus if idle_rows else sum(used) <= cpus)
        del order.running[chance.choice(list(order.running))]
    assert [cell.variant.name for cell in begun[: len(STACKS)]] == ["baseline"] * len(STACKS)
    assert sorted(cell.name for cell in begun) == sorted(cell.name for cell in CELLS)


def test_cells_that_would_compile_the_same_do_not_start_together_and_the_long_ones_lead():
    order = Order(plan_cells([STACKS[4], *STACKS[:3]], BUILT_IN), cpus=2)
    first, second = order.take(()).cell, order.take(()).cell
    assert (first.stack, second.stack.pins.cann != first.stack.pins.cann) == (STACKS[0], True)


def test_the_time_left_follows_the_cells_so_far():
    cells = plan_cells(STACKS[:2], BUILT_IN)
    assert time_left(cells, {cells[0].name: Spent(9, 0.01)}, cpus=2) == ""
    spent = {cells[0].name: Spent(60, 1), cells[4].name: Spent(30, 0.5)}
    assert time_left(cells, spent, cpus=2) == "up to 4 min left"
    spent |= {cells[4].name: Spent(60, 1), cells[1].name: Spent(10, 1)}
    assert [time_left(cells, spent, cpus) for cpus in (1, 8)] == ["about 50 s left", "about 30 s left"]


@pytest.mark.parametrize(("most_waiting", "keepers"), [(6, [0, 1, 0, 1]), (0, [0, 1, 1, 2])])
def test_a_stack_imports_torch_once_unless_memory_is_short(stack_python, tmp_path, monkeypatch, most_waiting, keepers):
    monkeypatch.setattr(schedule, "_MOST_WAITING_SESSIONS", most_waiting)
    monkeypatch.setattr(schedule, "_FREE_BYTES_FOR_EACH", 1)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(bundled() / "constraints", "constraints")
    shutil.copy(f"constraints/{FIRST}.txt", "constraints/twin.txt")
    (tmp_path / "matrix.toml").write_text(stack_toml() + stack_toml("twin"))
    suite = write_suite(tmp_path / "suite", test_a=NOTES_ITS_KEEPER)
    main(["matrix", "--variant=extern-libs", "--variant=baseline", "--cpus=1", "--suite=suite", "--out=out"])
    noted = (suite / "keepers").read_text().split()
    assert [list(dict.fromkeys(noted)).index(keeper) for keeper in noted] == keepers
    assert [test["outcome"] for cell in cells_in(tmp_path / "out") for test in cell["tests"]] == ["passed"] * 4


def test_a_brief_suite_does_without_xdist_until_it_grows(cli, stack_python, tmp_path):
    source = """
    import os, pytest
    @pytest.mark.parametrize("number", range({}))
    def test_a(number):
        assert "PYTEST_XDIST_WORKER" in os.environ
    """
    with_xdist = []
    for count in (1, 9, 9):
        suite = write_suite(tmp_path / "suite", test_a=source.format(count))
        cli(*one_cell(suite, tmp_path / "out", "--cpus=2"))
        with_xdist.append(cells_in(tmp_path / "out")[0]["tests"][0]["outcome"] == "passed")
    assert with_xdist == [True, False, True]


def test_without_a_terminal_a_slow_run_is_never_silent_for_long(tmp_path, monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: now, process_time=lambda: 0)
    monkeypatch.setattr(progress, "time", clock)
    (tmp_path / "logs").mkdir()
    now, spoke_at = 0, [0]
    request = SimpleNamespace(cells=CELLS, cpus=2, verbose=False, debugging=False)
    with progress.Display(request, tmp_path, judged=None) as display:
        for now in range(0, 3600, 5):
            display.update()
            if f"0 of {len(CELLS)} cells done" in capsys.readouterr().err:
                spoke_at.append(now)
    silences = [after - before for before, after in pairwise([*spoke_at, now])]
    assert max(silences) < 300 and len(silences) < 20
