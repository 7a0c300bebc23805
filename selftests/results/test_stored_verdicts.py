"""What `qualify` and `merge` make of results.json as it lies on disk, whoever wrote it."""

import json
from pathlib import Path

import pytest

from ascend_matrix.cli import main
from selftests.support.projects import FIRST, STACK, stack_toml

PASS = {"id": "t.py::add", "feature": "tl.add", "outcome": "passed", "verdict": "ok", "launches": 1}
PASSES = [PASS | {"id": f"t.py::add[{number}]"} for number in range(5)]
FAILURE = PASS | {"id": "t.py::asin", "outcome": "failed", "kind": "mismatch", "verdict": "unexpected"}


def cell(build, tests=PASSES, provenance=None, **fields):
    record = {"suite": "bundled", "suite_revision": "1", "full": True, "wheel_hashes": {"triton-ascend": build}}
    place = {"stack": FIRST, "variant": "baseline", "chip": "Ascend910B4", "arch": "x86_64"}
    pins = {name.replace("-", "_"): version for name, version in STACK.items()}
    usual = {"evidence": "host", "compiler": "1.0.0", "status": "pass", "pins": pins, "tests": tests}
    return place | usual | {"provenance": record | (provenance or {})} | fields


def store(name, *cells):
    Path(name).mkdir(exist_ok=True)
    Path(name, "results.json").write_text(json.dumps({"schema_version": 1, "cells": cells}))


@pytest.fixture
def qualify(tmp_path, monkeypatch):
    """Gives the exit status and the gate."""
    monkeypatch.chdir(tmp_path)

    def call(baseline, candidate, *options, policy=""):
        Path("matrix.toml").write_text(f'{stack_toml()}[policy]\nmin-evidence = "host"\n{policy}')
        store("old", *baseline)
        store("new", *candidate)
        status = main(["qualify", "--baseline=old", "--candidate=new", "--out=out", *options])
        return status, None if status == 2 else json.loads(Path("out/results.json").read_bytes())["gate"]

    return call


def kinds(reasons):
    return {reason["kind"] for reason in reasons}


def test_a_known_failure_that_got_worse_does_not_ship(qualify):
    def asin(error):
        return FAILURE | {"verdict": "known", "failure": {"wrong_values": 9, "total_values": 99, "worst_error": error}}

    status, gate = qualify([cell("a", [PASS, asin(3e-4)])], [cell("b", [PASS, asin(1000)])])
    assert (status, kinds(gate["reasons"])) == (1, {"worsened"})
    assert "0.0003, now 1000" in gate["reasons"][0]["message"]


def test_passes_that_launched_no_kernel_do_not_ship(qualify):
    idle = PASS | {"launches": 0}
    status, gate = qualify([cell("a", [idle])], [cell("b", [idle])])
    assert (status, kinds(gate["reasons"])) == (1, {"no_kernel"})
    status, gate = qualify([cell("a", [idle, *PASSES])], [cell("b", [idle, *PASSES])])
    assert (status, "1 of them passed with no kernel" in gate["headline"]) == (0, True)


@pytest.mark.parametrize(
    ("baseline", "candidate", "kind", "told"),
    [
        (cell("a"), cell("b"), "partial_matrix", "Compared 5 of 5 tests in 1 of 4 cells."),
        (cell("a", PASSES[:3], filtered=True), cell("b"), "filtered", "Compared 3 of 5 tests"),
        (cell("a", provenance={"full": False}), cell("b"), "default_size", "default size"),
        (cell("a"), cell("a"), "same_build", "same build"),
        (cell("a"), cell("b", provenance={"suite_revision": "2"}), "other_suite", "different revisions"),
        (*(cell(build, [PASS, FAILURE], status="fail") for build in "ab"), "failing_cell", "fails on both sides"),
    ],
)
def test_the_headline_says_how_little_was_compared_and_the_policy_can_block_it(
    qualify, baseline, candidate, kind, told
):
    status, gate = qualify([baseline], [candidate])
    assert (status, told in gate["headline"], kind in kinds(gate["warnings"])) == (0, True, True)
    status, gate = qualify([baseline], [candidate], policy=f'block = "{kind.upper().replace("_", "-")}"')
    assert (status, kinds(gate["reasons"])) == (1, {kind})
    assert qualify([baseline], [candidate], policy="full = true")[0] == (kind in ("filtered", "default_size"))


def test_what_the_command_line_asks_for_is_demanded_of_folders(qualify):
    def both(*options, policy="", **provenance):
        sides = ([cell(build, provenance=provenance, variant=name) for name in ("baseline", "x")] for build in "ab")
        return qualify(*sides, *options, policy=policy)[0]

    assert (both("--full"), both("--full", full=False)) == (0, 1)
    assert (both("--evidence=host"), both("--evidence=npu")) == (0, 1)
    assert (both("--variant=x"), both("--variant=x", policy=f'required = "{FIRST}"')) == (0, 1)
    for typo in ("--variant=typo", "--stack=typo", "--chip=Ascend910B1"):
        assert both("--variant=baseline", f"--stack={FIRST}", typo) == 2
    assert both(policy='block = "typo"') == 2


def test_the_verdict_names_the_file_and_what_changed_in_it(qualify):
    files = {"a": {"t/x.py": "1", "t/same.py": "1", "t/old.py": "1"}, "b": {"t/x.py": "2", "t/same.py": "1"}}
    for side, build in (("old", "a"), ("new", "b")):
        Path(side, "logs").mkdir(parents=True)
        Path(side, "logs/build.json").write_text(json.dumps(files[build]))
    wheel = {"wheel": "w.whl", "wheel_sha256": "f" * 64}
    _, gate = qualify([cell("a", logs="logs")], [cell("b", logs="logs", provenance=wheel)])
    assert gate["wheels"] == [{"side": "candidate", "name": "w.whl", "sha256": "f" * 64}]
    (build,) = json.loads(Path("out/results.json").read_bytes())["diff"]["builds"]
    assert (build["changed"], build["added"], build["removed"]) == (["t/x.py"], [], ["t/old.py"])


def test_passes_from_project_code_that_has_changed_are_not_merged(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, kernels in (("one", "1"), ("same", "1"), ("edited", "2")):
        store(name, cell("a", variant=name, provenance={"project_files": {"../kernels.py": kernels, name: "0"}}))
    assert (main(["merge", "one", "same"]), main(["merge", "one", "edited"])) == (0, 2)
    assert "revisions of ../kernels.py" in capsys.readouterr().err
