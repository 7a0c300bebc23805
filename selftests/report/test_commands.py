"""The verbs that work on results folders."""

import json
import platform
from dataclasses import replace

import jsonschema
import pytest

from ascend_matrix.cli import main
from ascend_matrix.envs.candidates import best_wheel, wheels_in
from ascend_matrix.files import bundled, read_toml
from ascend_matrix.results.advise.advice import advise
from ascend_matrix.results.judge.merge import select_cells
from ascend_matrix.results.record.records import Provenance
from ascend_matrix.results.record.store import load_run, save_run
from selftests.support.recordings import default_recording
from selftests.support.records import case, cell, run
from selftests.support.sample_run import sample_run, upgrade_run

CONFIG = """
[stacks.s]
python = "3.11"
triton-ascend = "3.2.0"
torch = "2.7.1"
torch-npu = "2.7.1.post2"
cann = "8.5.0"
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a verb in a folder that holds the results `both`, `new` and `old`. Gives the status and the words."""
    monkeypatch.chdir(tmp_path)
    for name, stacks in {"both": [], "new": ["ta3.2.0"], "old": ["ta3.2.0rc4"]}.items():
        result = select_cells(sample_run(), stacks)
        save_run(result, tmp_path / name)
        for logs in filter(None, (one.logs for one in result.cells)):
            (tmp_path / name / logs).mkdir(parents=True)
            (tmp_path / name / logs / "pytest.log").write_text(logs)
    (tmp_path / "matrix.toml").write_text(CONFIG)
    (tmp_path / "host.toml").write_text(CONFIG + '[policy]\nmin-evidence = "host"')

    def call(line):
        status = main(line.split())
        return status, " ".join("".join(capsys.readouterr()).split())

    return call


def test_report_draws_again_and_leaves_the_record_alone(command, tmp_path):
    record = tmp_path / "both/results.json"
    record.write_text(record.read_text().replace("{", '{"from_a_later_release":1,', 1))
    before = record.read_bytes()
    assert command("report both")[0] == command("report both --out copy")[0] == 0
    assert record.read_bytes() == before
    for name in ("table.md", "junit.xml"):
        assert (tmp_path / "both" / name).read_bytes() == (tmp_path / "copy" / name).read_bytes()


@pytest.mark.parametrize("sides", ["new old", "both:ta3.2.0 both:TA3.2.0RC4", "ta3.2.0 ta3.2.0rc4 --results both"])
def test_diff_of_two_runs_or_two_stacks(command, sides):
    status, words = command(f"diff {sides}")
    assert status == 0
    assert "libdevice.gamma: was passed, now unavailable (1 test in 2 cells)" in words
    assert "still failing - grid:" in words


def test_qualify_judges_stored_results(command, tmp_path):
    assert command("qualify --config host.toml --candidate old --baseline new --out verdict")[0] == 1
    gate = json.loads((tmp_path / "verdict/results.json").read_text())["gate"]
    assert gate["ship"] is False
    assert {reason["test"] for reason in gate["reasons"]} == {"test_gamma.py::test_gamma", "test_asin.py::test_asin"}
    status, words = command("qualify --config host.toml --candidate new --baseline old")
    assert (status, "host evidence only: no NPU ran it. Known to be incompatible: ta3.2.0." in words) == (0, True)
    status, words = command("qualify --candidate new --baseline new")
    assert (status, "the policy asks for npu evidence" in words) == (1, True)


def test_merge_brings_the_logs_along(command, tmp_path):
    assert command("merge new old --out joined")[0] == 0
    logs = [(tmp_path / "joined" / one.logs / "pytest.log").read_text() for one in load_run(tmp_path / "joined").cells]
    assert logs == [one.logs for one in sample_run().cells[:4]]


def test_merge_fails_on_what_is_missing_and_copies_nothing_from_outside(command, tmp_path):
    save_run(run(cell(case(), logs="../new"), planned=("s/baseline", "s/other"), shard="1/2"), tmp_path / "shard")
    status, words = command("merge shard --out joined")
    assert (status, "Missing: 1 planned cell: s/other" in words) == (1, True)
    assert not list((tmp_path / "joined/logs").iterdir())


def test_different_builds_of_a_wheel_are_neither_merged_nor_shipped(command, tmp_path):
    for name in "ab":
        built = replace(cell(case()), variant=name, provenance=Provenance(wheel_hashes={"triton-ascend": name}))
        save_run(run(built), tmp_path / name)
    status, words = command("merge a b")
    assert (status, "2 different builds of triton-ascend 3.2.0" in words) == (2, True)
    status, words = command("qualify --config host.toml --candidate a --candidate b --baseline a --baseline b")
    assert (status, "mixed builds" in words) == (1, True)


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("report nowhere", "Cannot read nowhere"),
        ("diff new both:ta9", "Choose from: ta3.2.0,"),
        ("diff new nowhere", "nowhere is no results folder"),
        ("merge new old --out old", "both read and written"),
        ("qualify --candidate 3.2.0 --baseline nowhere", "neither a version nor a wheel"),
        ("qualify --candidate . --baseline old", "neither results.json nor a wheel"),
        ("qualify --candidate 3.2.0 --candidate new --baseline old", "Only results folders"),
        ("qualify --candidate new --baseline old --variant typo", "not a known variant of new"),
        ("qualify --candidate new", "Give both"),
        ("qualify --resume --out old", "no `qualify` to continue"),
        ("bisect 3.2.0", "at least two builds"),
        ("bisect 3.2.0 typo", "neither a version nor a wheel"),
        ("bisect 3.2.0 3.2.1 --regressed-in old", "No test regressed in old"),
    ],
)
def test_wrong_usage_is_refused_before_anything_is_written(command, tmp_path, line, told):
    status, words = command(line)
    assert (status, told in words) == (2, True), words
    assert not (tmp_path / "results").exists()
    assert load_run(tmp_path / "old").cells


def test_a_folder_of_wheels_is_matched_by_tag(command, tmp_path):
    def wheel(python, platform_tag, version="3.2.1"):
        path = tmp_path / f"triton_ascend-{version}-{python}-{python}-{platform_tag}.whl"
        path.touch()
        return path

    wheel("cp311", "manylinux_2_17_s390x")
    assert "No wheel in . fits" in command("qualify --candidate . --baseline old")[1]
    wheel("cp310", f"manylinux_2_17_{platform.machine()}")
    fitting = wheel("cp311", f"manylinux_2_17_{platform.machine()}")
    (tmp_path / "numpy-2.0-py3-none-any.whl").touch()
    assert best_wheel(wheels_in(tmp_path), "3.11.7") == fitting
    wheel("cp311", "linux_x86_64", version="3.2.2")
    assert "Keep one version" in command("qualify --candidate . --baseline old")[1]


def test_propose_prints_entries(command, tmp_path):
    save_run(run(cell(case(outcome="failed"))), tmp_path / "failing")
    assert '[[failure]] test = "test_a.py::test_a" triton-ascend = "3.2.0"' in command("propose failing")[1]
    assert "nothing to propose" in command("propose both")[1]


def test_the_schemas_fit_the_shipped_files(command, tmp_path):
    jsonschema.validate(read_toml(bundled() / "matrix.toml"), json.loads(command("schema matrix.toml")[1]))
    jsonschema.validate(
        json.loads((tmp_path / "both/results.json").read_text()), json.loads(command("schema results")[1])
    )


def test_a_bare_schema_is_that_of_the_results(command):
    assert command("schema") == command("schema results")


def test_diff_has_regressions_and_fixes_before_buffers(command, tmp_path):
    save_run(upgrade_run(tmp_path / "up", regresses=True), tmp_path / "up")
    words = command("diff up:old up:new")[1]
    assert words.startswith("Changes from up:old to up:new")
    assert words.index("1 regressed,") < words.index("regressed -") < words.index("fixed -") < words.index("buffer -")


def test_diff_of_shipped_stacks_needs_no_run(command, tmp_path):
    stacks = {advice.verdict.value: advice.cell.stack for advice in reversed(advise(default_recording().cells))}
    line = f"diff {stacks['use with care']} {stacks['avoid'].upper()}"
    status, words = command(line)
    assert (status, "From the shipped results" in words, " fixed, " in words, "Avoid [1]" in words) == (0, *[True] * 3)
    assert command(f"{line} --out drawn")[0] == 0
    assert command(f"{line} --results both")[0] == 2
    # A run that holds only one of the two is not mixed with the shipped results.
    save_run(run(cell(case(), stack=stacks["avoid"])), tmp_path / "results/latest")
    assert command(line) == (status, words)
    assert "The shipped results have: " in command("diff typo other")[1]


@pytest.mark.parametrize(
    "sides", ["up --against OLD", "up --against up:old", "up:new --against Old", "up --against was"]
)
def test_kernels_takes_the_forms_that_diff_takes(command, tmp_path, sides):
    save_run(upgrade_run(tmp_path / "up"), tmp_path / "up")
    save_run(select_cells(upgrade_run(tmp_path / "was"), ["old"]), tmp_path / "was")
    status, words = command(f"kernels {sides}")
    assert (status, "changed: unified buffer 849,344 -> 1,305,472 bits" in words) == (0, True), words
