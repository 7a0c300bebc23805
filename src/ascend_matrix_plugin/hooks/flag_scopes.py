"""Keep a change to a variant's variable with the file, fixture or test that made it.

Suites set these at the top of a file, or delete them after a test. The rest of the cell would then run in another
variant than the one that it is reported under.
"""

import os
from collections.abc import Generator, Iterable

import pytest

from ascend_matrix_plugin.shared.variables import Variables, set_variables


class FlagScopes:
    def __init__(self, variables: Iterable[str]) -> None:
        self._variables = {*variables, "TRITON_INTERPRET", "TRITON_CACHE_DIR"}
        self._of_cell: Variables = {}
        self._of_imports: dict[object, Variables] = {}
        self._of_fixtures: dict[object, Variables] = {}

    def _now(self) -> Variables:
        return {name: os.environ.get(name) for name in self._variables}

    def _changed_since(self, before: Variables) -> Variables:
        return {name: value for name, value in self._now().items() if value != before[name]}

    def _enter(self, node: pytest.Item | pytest.Collector) -> None:
        for parent in node.listchain():
            set_variables(self._of_imports.get(parent, {}))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        outside = self._now()
        self._enter(collector)
        inside = self._now()
        report = yield
        # pytest may collect a folder twice, and loads its conftest.py only once.
        self._of_imports.setdefault(collector, self._changed_since(inside))
        set_variables(outside)
        return report

    def pytest_collection_finish(self) -> None:
        self._of_cell = self._now()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: object) -> Generator[None, object, object]:
        before = self._now()
        value = yield
        self._of_fixtures[fixturedef] = self._changed_since(before)
        return value

    def pytest_fixture_post_finalizer(self, fixturedef: object) -> None:
        self._of_fixtures.pop(fixturedef, None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        set_variables(self._of_cell)
        self._enter(item)
        for values in self._of_fixtures.values():
            set_variables(values)
