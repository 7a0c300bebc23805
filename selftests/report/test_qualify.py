"""`qualify` on real wheels."""

import json

from ascend_matrix.files import bundled, read_toml

SUITE = """
import triton.language.extra.ascend.libdevice as libdevice

def test_atan():
    assert libdevice.atan

def test_gamma():
    assert libdevice.gamma
"""


def test_a_release_that_lacks_gamma_does_not_ship(cli, tmp_path):
    (tmp_path / "test_names.py").write_text(SUITE)
    first_stack = next(iter(read_toml(bundled() / "matrix.toml")["stacks"]))
    sides = "--candidate", "3.2.0rc4", "--baseline", "3.2.0"
    cell = "--stack", first_stack, "--variant", "baseline", "--evidence", "host", "--cpus", "1"
    done = cli("qualify", *sides, *cell, "--suite", ".", "--out", "out", cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    assert "do not ship 3.2.0rc4 against 3.2.0" in done.stdout
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert [(reason["kind"], reason["test"]) for reason in results["gate"]["reasons"]] == [
        ("regressed", "test_names.py::test_gamma"),
        ("evidence", None),
    ]
    assert "triton-ascend 3.2.0 -> 3.2.0rc4" in results["diff"]["components"][0]
    assert (tmp_path / "out" / results["cells"][0]["logs"] / "pytest.log").exists()
