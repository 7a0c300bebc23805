import json
import os
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
from uv import find_uv_bin

from ascend_matrix.checks.environment import inspect_environment
from ascend_matrix.checks.ownership import check_files
from ascend_matrix.checks.remedies import TORCH_CPU_ADDRESS
from ascend_matrix.cli import main
from ascend_matrix.index import VENDOR_INDEX, own_index
from ascend_matrix.plan.declared import described
from ascend_matrix.results.advise.advice import advise
from ascend_matrix.results.judge.expectations import Expectation
from ascend_matrix.results.record.records import Evidence, Provenance, Severity
from ascend_matrix.results.record.store import save_run
from selftests.support.recordings import default_recording
from selftests.support.records import PINS, case, cell, run, unstarted

RANKS = ["npu", "host", "declared", "downstream", "inferred"]


@pytest.fixture(autouse=True)
def recording(monkeypatch):
    """test_recorded_builds.py has the stacks that are not default ones."""
    recording = default_recording()
    monkeypatch.setattr("ascend_matrix.commands.suggest.load_recording", lambda: recording)
    return recording


@pytest.fixture
def suggest(capsys):
    def call(*args):
        main(["suggest", "--json", "--limit", "0", *map(str, args)])
        return json.loads(capsys.readouterr().out)

    return call


@pytest.mark.parametrize(
    ("args", "best"),
    [
        (["--cann", "8.5", "--torch", "2.7.1+cpu"], ("3.2.0", "2.7.1.post2", "8.5.0", "3.11", "host")),
        (["--cann", "8.3.rc1", "--torch", "2.7.1"], ("3.2.0rc4", "2.7.1", "8.3.RC1", "3.11", "host")),
        (["--cann", "8.5", "--python", "3.10"], ("3.2.0", "2.6.0.post5", "8.5.0", "3.10", "declared")),
        (["--cann", "9.2.0"], ("3.6.0", "2.10.0.post7", "9.2.0", "3.11", "declared")),
        (["--cann", "9.2.1"], ("3.6.0.post2", "2.10.0.post7", "9.2.1", "3.11", "downstream")),
        (["--torch_npu", "2.7.1.POST4"], ("3.2.1", "2.7.1.post4", "9.0.0", "3.11", "declared")),
        (["--triton-ascend", "3.2.0", "--torch", "2.9"], ("3.2.0", "2.9.0", "8.5.1", "3.11", "downstream")),
        (["--python", "3.13"], ("3.6.0", "2.10.0.post7", "9.2.0", "3.13", "declared")),
        (["--cann", "8.5.2", "--torch", "2.7.1"], ("3.2.0", "2.7.1.post2", "8.5.2", "3.11", "inferred")),
    ],
)
def test_any_component_can_be_the_start(suggest, args, best):
    stacks = suggest(*args)["stacks"]
    assert (*map(stacks[0]["pins"].get, ("triton_ascend", "torch_npu", "cann", "python")), stacks[0]["basis"]) == best
    assert [one["basis"] for one in stacks] == sorted((one["basis"] for one in stacks), key=RANKS.index)


@pytest.mark.parametrize(
    ("name", "short", "found"),
    [
        ("cann", "8.3", "8.3.RC1"),
        ("cann", "8", "8.5.0"),
        ("torch", "2.7", "2.7.1"),
        ("torch", "v2.7+cpu", "2.7.1"),
        ("torch_npu", "2.6", "2.6.0.post5"),
        ("triton_ascend", "3.2", "3.2.0"),
        ("python", "3", "3.11"),
    ],
)
def test_a_short_version_means_its_whole_line(suggest, name, short, found):
    first = suggest(f"--{name}", short)["stacks"][0]
    assert (first["pins"][name], first["basis"]) == (found, "host")


def test_a_line_ends_at_a_dot(suggest):
    assert {one["pins"]["torch"] for one in suggest("--torch", "2.1")["stacks"]} == {"2.1.0"}


def test_known_faults_leave_a_feature_usable_and_are_named(suggest):
    first = suggest("--needs", "tl.dot")["stacks"][0]
    assert (first["pins"], first["needs"]["tl.dot"]["mark"]) == (suggest()["stacks"][0]["pins"], "faults")
    assert "dot-ignores-padding" in [fault.get("id") for fault in first["faults"]]


def test_a_needed_feature_comes_with_the_way_round_each_of_its_faults(capsys):
    assert main(["suggest", "--needs", "libdevice.gamma"]) == 0
    assert "above 25.8.\n    Way round: From 20 on, use Stirling's formula." in capsys.readouterr().out


def test_a_pass_without_a_compiler_does_not_stand_for_what_a_compiler_breaks(suggest, tmp_path):
    def stack(torch, test, **fields):
        pins = replace(PINS, torch=torch, torch_npu=torch, cann="8.5.1")
        known = [Expectation(tests=("broken",), reason="traced")]
        return cell(case(), test, stack=torch, pins=pins, expectations=known, **fields)

    for layer, suggested in (("compiler", 0), ("lowering", 1)):
        deep = stack("2.9.0", case("broken", "failed", feature="tl.b", layer=layer))
        shallow = stack("2.8.0", case("sound", feature="tl.b"), compiler=None)
        save_run(run(deep, shallow), tmp_path)
        assert len(suggest("--needs=tl.b", "--results", tmp_path)["stacks"]) == suggested


def test_measured_results_outrank_and_overrule_declarations(suggest, tmp_path):
    def pins(torch, torch_npu):
        return replace(PINS, torch=torch, torch_npu=torch_npu)

    cells = (
        cell(case(), case("b"), stack="host", pins=pins("2.9.0", "2.9.0")),
        cell(case(), stack="npu", evidence=Evidence.NPU, pins=pins("2.8.0", "2.8.0.post2")),
        cell(case(outcome="failed"), stack="failed"),
        unstarted(stack="absent", pins=pins("2.6.0", "2.6.0.post5")),
        cell(case(), stack="candidate", release="3.3.0", provenance=Provenance(wheel="triton_ascend-3.3.0.whl")),
        cell(case(), stack="blind", pins=pins("2.8.0", "2.8.0.post1")),
    )
    save_run(run(*cells), tmp_path)
    answer = suggest("--cann", "8.5.0", "--results", tmp_path)
    ranked = [(one["basis"], one["pins"]["torch_npu"]) for one in answer["stacks"][:3]]
    assert ranked == [("npu", "2.8.0.post2"), ("host", "2.9.0"), ("host", "2.6.0.post5")]
    assert [bool(one["recorded"]) for one in answer["stacks"][:3]] == [False, False, True]
    assert "no NPU" in answer["stacks"][1]["why"]
    rejected = {one["pins"]["torch_npu"]: one["why"] for one in answer["rejected"]}
    assert "`fail`" in rejected["2.7.1.post2"]
    assert "aclOpExecutor" in rejected["2.8.0.post1"]


def test_where_nothing_fits_it_says_why_and_what_would(capsys):
    assert main(["suggest", "--cann", "9.0.0", "--triton-ascend", "3.2.0"]) == 1
    said = capsys.readouterr().out
    assert "RT_LIMIT_TYPE_SIMT_WARP_STACK_SIZE" in said
    assert "With only CANN 9.0.0 fixed, the best is triton-ascend 3.2.1" in said


@pytest.mark.parametrize("args", [["--cann", "latest"], ["--torch", ">=2.6"], ["--python", "three"], ["--limit", "-1"]])
def test_a_bad_value_is_named(capsys, args):
    assert main(["suggest", *args]) == 2
    assert " ".join(args) in capsys.readouterr().err


def test_the_commands_name_each_index_and_leave_no_blank(suggest, monkeypatch):
    monkeypatch.delenv(VENDOR_INDEX, raising=False)
    commands = suggest("--cann", "9.0.0")["stacks"][0]["install"]
    assert commands[1].endswith(" --index-url=https://download.pytorch.org/whl/cpu")
    assert commands[-1].endswith("==3.2.1 --extra-index-url=https://mirrors.huaweicloud.com/ascend/repos/pypi")
    assert "$" not in "".join(commands)
    assert "==3.6.0 --extra-index-url=https://" in suggest("--triton-ascend", "3.6.0")["stacks"][0]["install"][-1]
    monkeypatch.setenv(VENDOR_INDEX, "https://me:secret@index.invalid/simple")
    answer = suggest("--cann", "9.0.0")
    assert "secret" not in json.dumps(answer)
    option = answer["stacks"][0]["install"][-1].split()[-1]
    echoed = subprocess.check_output(["bash", "-c", f"echo {option}"], text=True)
    assert echoed == "--extra-index-url=https://me:secret@index.invalid/simple\n"


def test_the_default_answer_is_one_stack_in_full_and_a_line_for_each_other(capsys, recording):
    assert main(["suggest"]) == 0
    said = capsys.readouterr().out
    ranked = advise(recording.cells)
    assert said.startswith(f"Best: {described(ranked[0].cell.pins)}")
    assert said.count("-m venv") == 1
    assert said.count(f"recorded {recording.origins[ranked[0].cell.stack].date}, host evidence") == len(ranked)
    assert said.index("silently wrong (") < said.index("precompiled header") < said.index("To install")
    assert sys.prefix not in said
    assert len(said.splitlines()) <= 45


@pytest.fixture
def results(tmp_path):
    """Two stacks that have tl.a, tl.b, tl.c and tl.math.b in different states, on a CANN that was not recorded."""

    def stack(torch, variant="baseline", **features):
        tests = [
            case(f"{name}{number}", outcome, feature=f"tl.{name.replace('_', '.')}")
            for name, outcomes in features.items()
            for number, outcome in enumerate(outcomes.split())
        ]
        pins = replace(PINS, torch=torch, torch_npu=torch, cann="8.5.1")
        known = [Expectation(tests=("*",), reason="traced")]
        return cell(*tests, stack=torch, variant=variant, pins=pins, expectations=known)

    cells = (
        stack("2.9.0", a="passed passed failed", b="failed failed failed", c="unavailable", math_b="passed passed"),
        stack("2.9.0", "flagged", c="passed"),
        stack("2.8.0", a="passed", b="passed", c="unavailable"),
    )
    save_run(run(*cells), tmp_path)
    return ["--cann", "8.5.1", "--results", str(tmp_path)]


@pytest.mark.parametrize(
    ("needs", "torches"),
    [
        (["tl.a"], ["2.9.0", "2.8.0"]),
        (["triton.language.B"], ["2.8.0"]),
        (["c"], ["2.9.0"]),
        (["tl.b", "tl.c"], []),
        (["tl.extra.ascend.libdevice.gamma"], []),
    ],
)
def test_needs_keeps_only_stacks_where_it_was_measured_to_work(suggest, results, needs, torches):
    answer = suggest(*results, *(f"--needs={name}" for name in needs))
    assert [one["pins"]["torch"] for one in answer["stacks"]] == torches


def test_needs_says_why_a_stack_is_left_out_and_under_which_flag_it_works(results, capsys):
    assert main(["suggest", *results, "--needs", "tl.c"]) == 0
    said = capsys.readouterr().out
    assert "tl.c works: 1 of its 1 tests passed under flagged only" in said
    assert "It lacks tl.c." in said
    assert main(["suggest", *results, "--needs", "tl.c", "--needs", "tl.b"]) == 1
    assert "tl.b fails: 0 of its 3 tests passed" in capsys.readouterr().out


@pytest.mark.parametrize(("typed", "hint"), [("b", "tl.b or tl.math.b"), ("libdevice.gama", "libdevice.gamma")])
def test_a_feature_that_is_unknown_or_ambiguous_is_refused(results, capsys, typed, hint):
    assert main(["suggest", *results, "--needs", typed]) == 2
    assert f"Did you mean {hint}" in capsys.readouterr().err


def test_the_install_commands_build_the_stack(suggest, matched, tmp_path):
    best = suggest("--cann", "8.5.0", "--torch", "2.7.1", "--needs", "libdevice.gamma")["stacks"][0]
    # uv takes the same arguments, and has these wheels in its cache, which pip would download again.
    uv = shlex.quote(find_uv_bin())
    script = "\n".join(best["install"]).replace("ascend-env/bin/python -m pip", f"VIRTUAL_ENV=ascend-env {uv} pip")
    script = script.replace("python3.11 -m venv", f"{uv} venv --python 3.11")
    # No test contacts PyTorch's index or the vendor's.
    script = script.replace(f" --index-url={TORCH_CPU_ADDRESS}", "")
    assert "://" not in script
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=os.environ | own_index(), check=True, capture_output=True)
    built = inspect_environment(tmp_path / "ascend-env")
    assert built.pins("8.5.0") == matched.pins("8.5.0")
    assert check_files(built).severity is Severity.OK
