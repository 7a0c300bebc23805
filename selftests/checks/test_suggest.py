import json
import os
import subprocess
from dataclasses import replace

import pytest

from ascend_matrix.checks.environment import inspect_environment
from ascend_matrix.checks.ownership import check_files
from ascend_matrix.cli import main
from ascend_matrix.index import VENDOR_INDEX, own_index
from ascend_matrix.results.records import Evidence, Provenance, Severity
from ascend_matrix.results.store import save_run
from selftests.support.records import PINS, case, cell, run, unstarted

RANKS = ["npu", "host", "declared", "downstream", "inferred"]


@pytest.fixture
def suggest(capsys):
    def call(*args):
        main(["suggest", "--json", "--limit", "0", *map(str, args)])
        return json.loads(capsys.readouterr().out)

    return call


@pytest.mark.parametrize(
    ("args", "best"),
    [
        (["--cann", "8.5", "--torch", "2.7.1+cpu"], ("3.2.0", "2.7.1.post2", "8.5.0", "3.11", "declared")),
        (["--cann", "8.3.rc1", "--torch", "2.7.1"], ("3.2.0rc4", "2.7.1", "8.3.RC1", "3.11", "declared")),
        (["--torch_npu", "2.7.1.POST4"], ("3.2.1", "2.7.1.post4", "9.0.0", "3.11", "declared")),
        (["--triton-ascend", "3.2.0", "--torch", "2.9"], ("3.2.0", "2.9.0", "8.5.1", "3.11", "downstream")),
        (["--python", "3.13"], ("3.2.2", "2.7.1.post8", "9.1.0", "3.13", "declared")),
        (["--cann", "8.5.2", "--torch", "2.7.1"], ("3.2.0", "2.7.1.post2", "8.5.2", "3.11", "inferred")),
    ],
)
def test_any_component_can_be_the_start(suggest, args, best):
    stacks = suggest(*args)["stacks"]
    assert (*map(stacks[0]["pins"].get, ("triton_ascend", "torch_npu", "cann", "python")), stacks[0]["basis"]) == best
    assert [one["basis"] for one in stacks] == sorted((one["basis"] for one in stacks), key=RANKS.index)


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
    assert ranked == [("npu", "2.8.0.post2"), ("host", "2.9.0"), ("declared", "2.6.0.post5")]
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


def test_a_release_on_the_vendors_index_asks_for_the_setting(suggest, monkeypatch):
    monkeypatch.delenv(VENDOR_INDEX, raising=False)
    command = suggest("--cann", "9.0.0")["stacks"][0]["install"][-1]
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert done.returncode
    assert f"{VENDOR_INDEX}: set it to the index" in done.stderr
    monkeypatch.setenv(VENDOR_INDEX, "https://me:secret@index.invalid/simple")
    assert "secret" not in json.dumps(suggest("--cann", "9.0.0"))


def test_the_install_commands_build_the_stack(suggest, matched, tmp_path):
    best = suggest("--cann", "8.5.0", "--torch", "2.7.1")["stacks"][0]
    script = "\n".join(best["install"])
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=os.environ | own_index(), check=True, capture_output=True)
    built = inspect_environment(tmp_path / "ascend-env")
    assert built.pins("8.5.0") == matched.pins("8.5.0")
    assert check_files(built).severity is Severity.OK
