"""The files in `in_stack/` need torch and triton-ascend, so they run in the first stack."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

FOLDER = Path(__file__).parent / "in_stack"
# The Ascend compiler refuses some generated kernels, and has no part in their numbers.
OPTIONS = {"generated": ["--ascend-compiler=none"], "numerics": [], "faults": [], "device": []}


@pytest.mark.parametrize("name", OPTIONS)
def test_on_the_host_executor(name, host_pytest, tmp_path):
    report = tmp_path / "junit.xml"

    done = host_pytest(FOLDER / f"{name}.py", *OPTIONS[name], f"--confcutdir={FOLDER}", "-rs", f"--junitxml={report}")

    assert done.returncode == 0, done.stdout + done.stderr
    # A kernel that the executor cannot run shows as a skip.
    assert ElementTree.parse(report).find("testsuite").get("skipped") == "0", done.stdout
