"""Give tests their ids, and run only those that the runner asks for."""

import hashlib
import os
import random
import sys
import zlib
from collections import defaultdict
from collections.abc import Generator
from pathlib import Path

import pytest

from ascend_matrix_plugin.shared.cell_spec import CellSpec

_FILTERS = {
    "-k": "keyword",
    "-m": "markexpr",
    "--deselect": "deselect",
    "--ignore": "ignore",
    "--ignore-glob": "ignore_glob",
}


class Selection:
    def __init__(self, spec: CellSpec) -> None:
        self._spec = spec
        self._done = set(spec.done)
        self._only = None if spec.only is None else set(spec.only)
        # None if pytest gave up before it had collected everything, as it does under -x.
        self.collected: list[pytest.Item] | None = None
        # How many tests the options, a plugin or a conftest.py dropped, and the suite's own such options.
        self.deselected = 0
        self.filters: list[str] = []
        # Before the first conftest.py.
        self._seed("")

    def _seed(self, name: str) -> None:
        """Parameters that are drawn at random are then the same in every cell and worker, and in a file run alone."""
        if self._spec.outside_suite:
            seed = zlib.crc32(os.fsencode(name))
            random.seed(seed)
            # xdist's controller collects nothing, and has loaded neither.
            if "numpy" in sys.modules:
                sys.modules["numpy"].random.seed(seed)
            if "torch" in sys.modules:
                sys.modules["torch"].manual_seed(seed)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self._seed(self.id_of(collector))

    def pytest_configure(self, config: pytest.Config) -> None:
        asked = config._parser.parse_known_args(list(config.invocation_params.args))
        for option, name in _FILTERS.items():
            own = _values(getattr(asked, name))
            self.filters += [f"{option} {value}" for value in _values(config.getoption(name)) if value not in own]

    def _file(self, path: Path) -> str:
        return os.path.relpath(path, self._spec.suite_root)

    def id_of(self, node: pytest.Item | pytest.Collector) -> str:
        """Relative to the suite's root, wherever pytest put its rootdir."""
        _, separator, name = node.nodeid.partition("::")
        return self._file(node.path) + separator + name

    def feature_of(self, node: pytest.Item | pytest.Collector) -> str:
        marker = node.get_closest_marker("feature")
        return str(marker.args[0]) if marker and marker.args else self._file(node.path)

    def wants(self, node: pytest.Item | pytest.Collector) -> bool:
        """A class, file or folder that could not be collected before stands for all that is in it."""
        if self._only is None or self.id_of(node) in self._only:
            return True
        return isinstance(node.parent, pytest.Collector) and self.wants(node.parent)

    def _sampled(self, items: list[pytest.Item], size: int) -> list[pytest.Item]:
        """By a hash of the id: the same cases on every stack and machine, and not only the smallest shapes."""
        functions = defaultdict(list)
        for item in items:
            functions[item.parent, item.name.partition("[")[0]].append(item)

        def turn(item: pytest.Item) -> tuple[bool, bytes]:
            skipped = not self._spec.run_skipped and item.get_closest_marker("skip") is not None
            return skipped, hashlib.sha256(ascii(self.id_of(item)).encode()).digest()

        kept = {item for cases in functions.values() for item in sorted(cases, key=turn)[:size]}
        return [item for item in items if item in kept]

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        # A file with a result of its own could not be imported, and may have killed the worker that tried.
        return True if self._file(collection_path) in self._done else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        before = len(items)
        yield
        self.deselected = max(0, before - len(items))
        chosen = items if self._spec.sample is None else self._sampled(items, self._spec.sample)
        self.collected = [item for item in chosen if self.wants(item)]
        items[:] = [item for item in self.collected if self.id_of(item) not in self._done]
        if self._spec.run_skipped:
            for node in {node for item in items for node in item.listchain()}:
                node.own_markers[:] = [mark for mark in node.own_markers if not _is_plain_skip(mark)]


def _values(given: str | list[str] | None) -> list[str]:
    return [given] if given and isinstance(given, str) else list(given or ())


def _is_plain_skip(mark: pytest.Mark) -> bool:
    return mark.name in ("skip", "skipif") and not str(mark.kwargs.get("reason", "")).startswith("unavailable: ")
