"""Note each kernel that a cell compiles or refuses, for the view by kernel. `results/kernels.py` reads the notes."""

import contextlib
import functools
import gzip
import importlib
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from ascend_matrix_plugin.hooks import kernel_sources
from ascend_matrix_plugin.hooks.native_stderr import reasons_added
from ascend_matrix_plugin.hooks.outcomes import NOTICED
from ascend_matrix_plugin.hooks.selection import Selection
from ascend_matrix_plugin.shared.cache import digest
from ascend_matrix_plugin.shared.cell_spec import CellSpec
from ascend_matrix_plugin.shared.chips import memory_bytes
from ascend_matrix_plugin.shared.observations import ExecutorFault
from ascend_matrix_plugin.shared.text import encodable
from ascend_matrix_plugin.triton import overflows
from ascend_matrix_plugin.triton.compilation import Compilation, constants_of, kept_stages

# Each search compiles several times, within the test's time limit.
_SEARCHES_PER_TEST = 3


@contextlib.contextmanager
def _as_our_own() -> Iterator[None]:
    """An error here would otherwise read as the compiler's."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        raise ExecutorFault(f"noting a kernel failed with {error!r}") from error


class KernelNotes:
    def __init__(self, spec: CellSpec, selection: Selection) -> None:
        self._spec, self._selection = spec, selection
        self._places = kernel_sources.Places(spec)
        self._written: set[str] = set()
        # The running test's kernels: by id, the digest under which the host counts their traffic.
        self._used: dict[str, str | None] = {}
        # An autotuner may refuse dozens of configurations of one kernel, and only the first gets a search.
        self._searched: set[str] = set()

    def _file(self, suffix: str) -> Path:
        return Path(self._spec.events, f"{os.getpid()}.{suffix}")

    def _write(self, event: str, **fields: Any) -> None:
        with self._file("kernels").open("a", encoding="ascii") as notes:
            notes.write(json.dumps(encodable({"event": event, **fields})) + "\n")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        # xdist's controller seldom has the stack, and runs no kernel.
        if triton := sys.modules.get("triton"):
            triton.compile = self._noting(triton.compile)  # type: ignore[attr-defined]
            # A kernel takes `compile` from a module that differs between releases, and keeps it in this attribute.
            importlib.import_module("triton.runtime.jit").JITFunction.compile = property(
                lambda kernel: vars(kernel)["compile"],
                lambda kernel, plain: vars(kernel).update(compile=self._noting(plain)),
            )

    def _noting(self, plain: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(plain)
        def compile(src: Any, *more: Any, **how: Any) -> Any:
            __tracebackhide__ = True
            # A file of IR has no function.
            if not hasattr(src, "fn"):
                return plain(src, *more, **how)
            return self._compile(src, lambda source: plain(source, *more, **how))

        return compile

    def pytest_collection_finish(self) -> None:
        if os.environ.get("PYTEST_XDIST_WORKER", "gw0") == "gw0":
            self._write("project", defined=list(kernel_sources.defined_kernels(self._places)))

    def _compile(self, source: Any, plain: Callable[[Any], Any]) -> Any:
        __tracebackhide__ = True
        with kept_stages() as kept:
            try:
                with reasons_added():
                    compiled = plain(source)
            except Exception as error:
                with _as_our_own():
                    self._note(source, Compilation.refused(error, kept), plain)
                raise
        with _as_our_own():
            accepted = Compilation.accepted(compiled)
            key, describe = self._note(source, accepted), compiled.launch_metadata

        # Every way to launch a compiled kernel calls this, whichever cache it came from.
        def launch_metadata(*arguments: Any) -> Any:
            self._used[key] = accepted.digest
            return describe(*arguments)

        compiled.launch_metadata = launch_metadata
        return compiled

    def _note(self, source: Any, compilation: Compilation, compile_again: Callable[[Any], Any] | None = None) -> str:
        function, stages = source.fn, compilation.stages
        note = {
            "name": function.fn.__name__,
            "file": self._places.relative(function.fn.__code__.co_filename),
            "line": function.starting_line_number,
            "constants": constants_of(source),
            "signature": {str(name): str(kind) for name, kind in source.signature.items() if kind != "constexpr"},
            "accepted": compilation.refusal is None,
            "refusal": compilation.refusal or "",
            "stages": {stage: digest(text) for stage, text in stages.items()},
        }
        key = digest(note)[:16]
        self._used[key] = compilation.digest
        buffer: dict[str, Any] = {"ub_bits": compilation.ub_bits, "ub_capacity_bits": self._capacity(compilation)}
        if compile_again and (overflow := overflows.overflow_of(compilation)):
            buffer |= overflow.fields
            if source.name not in self._searched and len(self._searched) < _SEARCHES_PER_TEST:
                self._searched.add(source.name)
                buffer["fitting"] = overflows.advise(source, overflow, compile_again)
        if key not in self._written or buffer.get("fitting"):
            self._written.add(key)
            self._write("kernel", id=key, **note, **buffer, kept_at=self._keep(stages))
        return key

    def _capacity(self, compilation: Compilation) -> int | None:
        return None if compilation.ub_bits is None else 8 * memory_bytes(self._spec.chip)["UB"]

    def _keep(self, stages: dict[str, str]) -> tuple[int, int]:
        with self._file("ir.gz").open("ab") as kept:
            return kept.tell(), kept.write(gzip.compress(json.dumps(stages).encode(), compresslevel=4, mtime=0))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._used, self._searched = {}, set()
        handled = yield
        if self._used:
            traffic = dict(item.stash[NOTICED].traffic) if NOTICED in item.stash else {}
            # Two kernels that compile to the same code share one count, which must not be given twice.
            kernels = {key: traffic.pop(counted_as or "", Counter()) for key, counted_as in self._used.items()}
            self._write("use", test=self._selection.id_of(item), kernels=kernels)
        return handled
