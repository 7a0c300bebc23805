"""Someone who has set up only pip stays on its index."""

import pytest

from ascend_matrix.errors import UsageError
from ascend_matrix.index import own_index

MIRROR = "file:///mirror/simple"


@pytest.fixture
def pip_conf(tmp_path, monkeypatch):
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_CONFIG_FILE", "PIP_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("ascend_matrix.index._chooses_an_index", lambda settings: False)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    return tmp_path / "pip.conf"


@pytest.mark.parametrize(
    "text",
    [
        f"[global]\nindex-url = file:///first\nindex_url = {MIRROR}",
        f"[install]\nIndex-URL = {MIRROR}\n[global]\nindex-url = file:///other",
    ],
)
def test_the_index_is_found_wherever_pip_finds_it(pip_conf, text):
    pip_conf.write_text(text)
    assert own_index() == {"UV_DEFAULT_INDEX": MIRROR}


def test_broken_settings_are_explained_without_their_password(pip_conf):
    pip_conf.write_text("index-url = file://me:secret@/mirror")
    with pytest.raises(UsageError, match=r"pip\.conf") as refusal:
        own_index()
    assert "secret" not in str(refusal.value)
