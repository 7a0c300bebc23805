import pytest

from selftests.support import fake_host


@pytest.fixture
def see_chips(tmp_path, monkeypatch):
    """Put this process in a container of the host `tmp_path` that has these physical chips."""

    def enter(physical_ids, family="910B"):
        monkeypatch.delenv("ASCEND_RT_VISIBLE_DEVICES", raising=False)
        monkeypatch.setenv("PATH", fake_host.container(tmp_path, physical_ids, family)["PATH"])

    return enter
