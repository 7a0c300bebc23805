import json
import re

import pytest

from ascend_matrix.report.html.log_pages import write_log_pages
from ascend_matrix.report.write import write_reports
from selftests.support.records import HOSTILE, case, cell, run

LOG = """\
=== ERRORS ===
____ ERROR collecting tests/test_c.py ____
ImportError while importing test module '/project/tests/test_c.py'.
____ ERROR at setup of TestB.test_b[a::b] ____
E   a fixture failed
=== FAILURES ===
____ test_same ____
tests/test_b.py:3: in test_same
_ _ _ _ _ _ _ _
____ test_same ____
tests/test_a.py:3: in test_same
____ tests/test_a.py ____
worker 'gw0' crashed while running 'tests/test_a.py::test_crash'
"""


def pages_of(tmp_path, text, *tests, logs="logs"):
    (tmp_path / "out/logs").mkdir(parents=True)
    (tmp_path / "out/logs/pytest.log").write_bytes(text)
    return write_log_pages(cell(*tests, logs=logs), tmp_path / "out")


def test_each_failure_has_an_anchor_at_its_own_heading(tmp_path):
    tests = [
        case("tests/test_a.py::test_fine"),
        case("tests/test_a.py::test_same", "failed"),
        case("tests/test_b.py::test_same", "failed"),
        case("tests/test_b.py::TestB::test_b[a::b]", "error"),
        case("tests/test_a.py::test_crash", "crashed", kind="crash"),
        case("tests/test_c.py", "error", kind="collection"),
    ]
    (page,) = pages_of(tmp_path, LOG.encode(), *tests)
    text = (tmp_path / "out" / page).read_text()
    assert page == "./logs/pytest.html"
    assert re.findall('<pre id="(.+?)">', text.replace(' id=""', "")) == [tests[place].id for place in (5, 3, 2, 1, 4)]
    assert "".join(re.findall("<pre.*?>(.*?)</pre>", text, re.DOTALL)).replace("&#x27;", "'") == LOG


def test_a_log_stays_text(tmp_path):
    (page,) = pages_of(tmp_path, HOSTILE.encode(errors="surrogateescape"))
    assert not re.search("<script|<img|\x1b", (tmp_path / "out" / page).read_text())


@pytest.mark.parametrize("logs", ["../outside", "linked", "absent", "a\0b"])
def test_nothing_outside_the_folder_is_read_or_written(tmp_path, logs):
    for folder in ("outside", "out/linked"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "outside/pytest.log").write_text("private")
    (tmp_path / "out/linked/pytest.log").symlink_to(tmp_path / "outside/pytest.log")
    assert pages_of(tmp_path, b"", logs=logs) == []
    assert not list(tmp_path.rglob("*.html"))


def test_the_page_holds_no_kernel_from_outside_the_folder(tmp_path):
    note = {"event": "kernel", "id": "1", "name": "secret_kernel", "file": "a.py", "line": 1, "accepted": True}
    for folder in ("outside", "out/inside"):
        (tmp_path / folder / "pass-0001").mkdir(parents=True)
        (tmp_path / folder / "pass-0001/1.kernels").write_text(json.dumps(note))
    for logs, shown in (("inside", True), ("../outside", False)):
        write_reports(run(cell(case(), logs=logs)), tmp_path / "out")
        assert ("secret_kernel" in (tmp_path / "out/index.html").read_text()) is shown
