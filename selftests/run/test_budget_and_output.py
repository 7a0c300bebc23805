import os

import pytest

from ascend_matrix.errors import UsageError
from ascend_matrix.run.output import claimed
from ascend_matrix.run.schedule import cpus_here


@pytest.mark.parametrize(("quota", "cpus"), [("50000 100000", 1), ("max 100000", len(os.sched_getaffinity(0)))])
def test_a_containers_quota_limits_the_budget(tmp_path, quota, cpus):
    (tmp_path / "cpu.max").write_text(quota + "\n")
    assert cpus_here(tmp_path / "cpu.max") == cpus


def test_a_users_own_files_are_not_moved(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UsageError, match=r"index\.html that no run wrote"), claimed(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["index.html"]


def test_a_copy_that_made_a_folder_of_the_latest_link_is_explained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results/latest").mkdir(parents=True)
    with pytest.raises(UsageError, match="results/latest is a folder"), claimed(None):
        pass
    assert [path.name for path in (tmp_path / "results").iterdir()] == ["latest"]
