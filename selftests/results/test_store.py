import json
import math
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest

from ascend_matrix.cli import main
from ascend_matrix.errors import UsageError
from ascend_matrix.plan.policy import Policy
from ascend_matrix.report.write import write_reports
from ascend_matrix.results.compare.gate import Side, qualify
from ascend_matrix.results.judge.expectations import load_expectations
from ascend_matrix.results.judge.verdicts import judge
from ascend_matrix.results.record import store
from ascend_matrix.results.record.records import Verdict
from ascend_matrix.results.record.store import results_schema, save_run
from selftests.support.records import HOSTILE, case, cell, run
from selftests.support.sample_run import ASIN, run_saying, sample_run

# As the first release wrote and read them. Never regenerate these: later releases must go on reading them.
FORMAT_1 = Path(__file__).with_name("format_1")


def saved(result, folder):
    store.save_run(result, folder)
    return json.loads((folder / "results.json").read_bytes(), parse_constant=pytest.fail)


@pytest.mark.parametrize("result", [sample_run(), run_saying(HOSTILE)], ids=["sample", "hostile"])
def test_a_run_comes_back_as_it_was_and_fits_the_schema(result, tmp_path):
    result = qualify(Side("a", result), Side("b", sample_run()), Policy())
    jsonschema.validate(saved(result, tmp_path), results_schema())
    assert store.load_run(tmp_path) == store.load_run(tmp_path / "results.json") == result


def test_a_cell_with_nan_comes_back(tmp_path):
    (tmp_path / "cell.json").write_bytes(store.dump_cell(cell(case(accuracy=(replace(ASIN, max_ulp=math.nan),))).raw()))
    assert math.isnan(store.load_raw_cell(tmp_path / "cell.json").tests[0].accuracy[0].max_ulp)


def test_the_contracts_fields_are_always_written(tmp_path):
    document = saved(run(cell(case(), compiler=None)), tmp_path)
    (written,) = document["cells"]
    assert (document["schema_version"], document["gate"], written["compiler"], written["warnings"]) == (
        1,
        None,
        None,
        [],
    )
    assert written["tests"][0].keys() == {"id", "feature", "outcome", "verdict", "message"}
    del written["tests"][0]["message"]
    assert not jsonschema.Draft202012Validator(results_schema()).is_valid(document)


@pytest.mark.parametrize(
    ("damage", "told"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: '{"tests": []}', "not the results.json"),
        (lambda text: text.replace('"schema_version":1', '"schema_version":2'), "upgrade"),
        (lambda text: text.replace('"passed"', '"fine"'), r"cells\.0\.tests\.0\.outcome.*'fine'"),
    ],
)
def test_a_damaged_file_is_refused_with_its_cause(damage, told, tmp_path):
    store.save_run(sample_run(), tmp_path)
    file = tmp_path / "results.json"
    file.write_text(damage(file.read_text()))
    with pytest.raises(UsageError, match=told):
        store.load_run(tmp_path)


def test_format_1_is_still_read_judged_and_drawn(tmp_path):
    stored = store.load_run(FORMAT_1)
    expectations = load_expectations(FORMAT_1 / "expectations.toml")
    assert any(test.verdict is Verdict.KNOWN for one in stored.cells for test in one.tests)
    for one in stored.cells:
        again = judge(one.raw(), expectations)
        assert (again.status, [test.verdict for test in again.tests]) == (one.status, [t.verdict for t in one.tests])
    write_reports(stored, tmp_path)
    assert "libdevice.asin" in (tmp_path / "table.md").read_text()


def test_the_first_releases_record_of_a_running_cell_is_still_read(tmp_path):
    written = json.loads((FORMAT_1 / "results.json").read_bytes())["cells"][0]
    for status, stopped in (("pass", None), ("broken", "broken")):
        (tmp_path / "cell.json").write_text(json.dumps(written | {"status": status, "tests": []}))
        assert store.load_raw_cell(tmp_path / "cell.json").stopped == stopped


def test_the_view_by_kernel_names_the_memory_that_overflowed(tmp_path, capsys):
    note = {"event": "kernel", "file": "k.py", "line": 1, "accepted": False, "overflow": True, "refusal": "no room"}
    notes = [note | {"id": memory, "name": memory, "memory": memory} for memory in ("L1", "L0C")]
    (tmp_path / "logs" / "pass-1").mkdir(parents=True)
    (tmp_path / "logs" / "pass-1" / "1.kernels").write_text("\n".join(map(json.dumps, notes)))
    save_run(run(cell(case(), logs="logs")), tmp_path)
    assert main(["kernels", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    assert "it overflows L1: no room" in said and "it overflows L0C: no room" in said
