"""Note what is raised in a test's threads, where pytest would only warn of it, or never learn of it."""

import threading
from concurrent.futures import Future
from typing import Any

import pytest

from ascend_matrix_plugin.shared import observations


class Threads:
    def __init__(self, plugins: pytest.PytestPluginManager) -> None:
        # What futures hold, and nobody has asked them for.
        self._unfetched: list[BaseException] = []
        self._fetched: set[type] = set()
        plugins.set_blocked("threadexception")
        threading.excepthook = self._ended_a_thread
        set_exception, result, exception = Future.set_exception, Future.result, Future.exception

        def holding(future: Future[Any], error: BaseException) -> None:
            self._unfetched.append(error)
            set_exception(future, error)

        def fetching(plain: Any) -> Any:
            def fetch(future: Future[Any], timeout: float | None = None) -> Any:
                __tracebackhide__ = True
                try:
                    return plain(future, timeout)
                finally:
                    if future.done() and not future.cancelled():
                        self._fetched.add(type(exception(future)))

            return fetch

        methods = {"set_exception": holding, "result": fetching(result), "exception": fetching(exception)}
        for name, method in methods.items():
            setattr(Future, name, method)

    def _ended_a_thread(self, ended: threading.ExceptHookArgs) -> None:
        threading.__excepthook__(ended)
        if ended.exc_value is not None and ended.exc_type is not SystemExit:
            observations.current().fail(ended.exc_value)
            observations.tell_parent()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        # The test may yet ask a future that a fixture made.
        if call.when == "setup":
            return
        # By class: a pool's `map` raises the first error alone, and the test that expects it expects the others too.
        for error in self._unfetched:
            if type(error) not in self._fetched:
                observations.current().fail(error)
        self._unfetched, self._fetched = [], set()
