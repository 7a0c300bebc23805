import importlib
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ascend_matrix_plugin.shared.cache import BoundedCache, Cache, digest, source_digest


def test_of_many_who_ask_at_once_one_makes_it(tmp_path):
    made = []

    def ask(_):
        return Cache(tmp_path).fetch("kind", digest("key"), lambda: made.append(1) or {"value": 1})

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(8))) == [{"value": 1}] * 8
    assert made == [1]


@pytest.mark.parametrize("damage", [lambda text: text[:20], lambda text: text.replace("first", "other"), lambda _: "7"])
def test_a_damaged_entry_is_made_again(damage, tmp_path):
    cache = Cache(tmp_path)
    cache.fetch("kind", digest("key"), lambda: "first")
    (entry,) = tmp_path.rglob("*.json")
    entry.write_text(damage(entry.read_text()))

    assert cache.fetch("kind", digest("key"), lambda: "second") == "second"


def test_a_tool_that_changes_gets_another_digest(tmp_path):
    cache, tool = Cache(tmp_path / "cache"), tmp_path / "tool"
    tool.write_text("one")
    before = cache.file_digest(tool)
    tool.write_text("three")

    assert cache.file_digest(tool) != before


def test_a_package_s_digest_follows_every_file_in_it(tmp_path, monkeypatch):
    inner = tmp_path / "keyed" / "deeper" / "part.py"
    inner.parent.mkdir(parents=True)
    (tmp_path / "keyed" / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)

    def digest_with(text):
        inner.write_text(text)
        package = importlib.import_module("keyed")
        del sys.modules["keyed"]
        return source_digest(package)

    assert digest_with("one = 1") == digest_with("one = 1") != digest_with("one = 2")


def test_a_bounded_cache_keeps_to_its_size_and_keeps_what_is_used(tmp_path):
    cache, first = BoundedCache(tmp_path, 1 << 20), digest(0)
    for number in range(400):
        cache.put(digest(number), bytes(10_000))
        assert cache.get(first) == bytes(10_000)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 1 << 20
    assert cache.get(digest(1)) is None


@pytest.mark.parametrize("damage", [lambda entry: entry[:-1], lambda entry: entry.replace(b"v", b"w"), lambda _: b""])
def test_a_damaged_entry_of_a_bounded_cache_is_missing(damage, tmp_path):
    cache = BoundedCache(tmp_path, 1 << 20)
    cache.put(digest("key"), b"value")
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))

    assert cache.get(digest("key")) is None
