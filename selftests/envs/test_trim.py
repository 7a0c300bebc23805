import os
import time

import pytest

from ascend_matrix.envs import trim
from ascend_matrix.errors import UsageError
from selftests.support.fake_host import write

DAY = 24 * 3600


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("ASCEND_MATRIX_HOME", str(tmp_path))
    return tmp_path


def last_used(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


def environment(home, name, days, shares=None):
    file = write(home / "envs" / name / "lib" / "own", "x" * 1000)
    if shares:
        os.link(shares, file.with_name("shared"))
    last_used(write(trim.in_use_lock(file.parents[1]), ""), days)
    return file.parents[1]


def trimmed_to(size, monkeypatch):
    said = []
    monkeypatch.setenv(trim.MAX_GB, f"{size / 1e9} GB")
    trim.trim_daily(said.append)
    return said


def test_the_longest_unused_go_until_the_rest_fits_and_shared_files_count_once(home, monkeypatch):
    torch = write(home / "outside" / "torch", "x" * 5000)
    folders = [environment(home, str(days), days, torch) for days in (9, 3, 7, 5)]
    old, new = (write(home / "host" / "compiled" / name, "x" * 100) for name in ("old", "new"))
    last_used(old, 8)
    last_used(new, 4)
    assert "old environments" in trimmed_to(7100, monkeypatch)[0]
    assert [path.exists() for path in (*folders, old, new, torch)] == [False, True, False, True, False, True, True]
    assert trimmed_to(0, monkeypatch) == [] and folders[1].exists()


def test_what_is_in_use_or_was_used_lately_stays_whatever_the_size(home, monkeypatch):
    busy, idle, yesterday, just_ended = (environment(home, str(n), days) for n, days in enumerate((9, 9, 1.9, 9)))
    tools = [write(home / "tools" / name / "program", "x").parent for name in ("old", "fresh")]
    last_used(tools[0], 9)
    read_today = write(home / "bytecode" / "module.pyc", "x")
    os.utime(read_today, (time.time(), time.time() - 9 * DAY))
    with trim.held(just_ended):
        last_used(trim.in_use_lock(just_ended), 9)
    with trim.held(busy):
        last_used(trim.in_use_lock(busy), 9)
        trimmed_to(0, monkeypatch)
    assert [path for path in (busy, idle, yesterday, just_ended, *tools, read_today) if not path.exists()] == [
        idle,
        tools[0],
    ]


@pytest.mark.parametrize("size", ["lots", "-1", "nan"])
def test_a_size_that_is_none_is_refused(home, monkeypatch, size):
    monkeypatch.setenv(trim.MAX_GB, size)
    with pytest.raises(UsageError, match="number of gigabytes"):
        trim.trim_daily(print)
