"""Note each kernel that a cell compiles or refuses, for the view by kernel. Also list those that it never does."""

import ast
import contextlib
import gzip
import json
import os
import sys
import sysconfig
import warnings
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from ascend_matrix_plugin.hooks.outcomes import NOTICED
from ascend_matrix_plugin.hooks.selection import Selection
from ascend_matrix_plugin.shared.cache import digest
from ascend_matrix_plugin.shared.cell_spec import CellSpec
from ascend_matrix_plugin.shared.chips import memory_bytes
from ascend_matrix_plugin.shared.project_files import INSTALLED
from ascend_matrix_plugin.shared.text import encodable
from ascend_matrix_plugin.triton import overflows
from ascend_matrix_plugin.triton.compilation import Compilation, Compile, at_each_launch, constants_of, listeners

# Each search compiles several times, within the test's time limit.
_SEARCHES_PER_TEST = 3


class KernelNotes:
    def __init__(self, spec: CellSpec, selection: Selection) -> None:
        self._spec, self._selection = spec, selection
        self._places = _Places(spec)
        self._written: set[str] = set()
        # The running test's kernels: by id, the digest under which the host counts their traffic.
        self._used: dict[str, str | None] = {}
        # An autotuner may refuse dozens of configurations of one kernel, and only the first gets a search.
        self._searched: set[str] = set()
        listeners.append(self._note)

    def _file(self, suffix: str) -> Path:
        return Path(self._spec.events, f"{os.getpid()}.{suffix}")

    def _write(self, event: str, **fields: Any) -> None:
        with self._file("kernels").open("a", encoding="ascii") as notes:
            notes.write(json.dumps(encodable({"event": event, **fields})) + "\n")

    def pytest_collection_finish(self) -> None:
        if os.environ.get("PYTEST_XDIST_WORKER", "gw0") == "gw0":
            self._write("project", defined=list(_defined_kernels(self._places)))

    def _note(self, source: Any, compilation: Compilation, compiled: Any, compile_again: Compile) -> None:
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
        counted_as = self._used[key] = compilation.digest
        room = self._room(source, compilation, compile_again)
        if key not in self._written or room.get("fitting"):
            self._written.add(key)
            self._write("kernel", id=key, **note, **room, kept_at=self._keep(stages))
        if compiled is not None:
            at_each_launch(compiled, lambda: self._used.update({key: counted_as}))

    def _room(self, source: Any, compilation: Compilation, compile_again: Compile) -> dict[str, Any]:
        """The figures of another memory than the unified buffer stay in the refusal."""
        overflow = compilation.overflow
        if overflow is None:
            capacity = None if compilation.ub_bits is None else 8 * memory_bytes(self._spec.chip)["UB"]
            return {"ub_bits": compilation.ub_bits, "ub_capacity_bits": capacity}
        room: dict[str, Any] = {"overflow": True, "memory": overflow.memory}
        if overflow.memory == "UB":
            room |= {"ub_bits": overflow.needed, "ub_capacity_bits": overflow.capacity}
        if source.name not in self._searched and len(self._searched) < _SEARCHES_PER_TEST:
            self._searched.add(source.name)
            room["fitting"] = overflows.advise(source, overflow, compile_again)
        return room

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


class _Places:
    """Names files the same on every machine."""

    def __init__(self, spec: CellSpec) -> None:
        self.suite = Path(spec.suite_root)
        self.project = Path.cwd() if spec.outside_suite else self.suite.parent

    def relative(self, file: str | Path) -> str:
        path = Path(file)
        # Inductor names its files by their content, in a folder that is new in each run.
        if path.is_relative_to(os.environ.get("TORCHINDUCTOR_CACHE_DIR") or os.devnull):
            return "<torch.compile>"
        installed = [folder for folder in path.parents if folder.name in INSTALLED]
        for root in (*installed, self.project, self.suite.parent):
            if path.is_relative_to(root):
                return str(path.relative_to(root))
        # Libraries write the kernels that they generate there.
        return str("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path)

    def own_files(self) -> Iterator[Path]:
        """The suite, and each imported package that is not installed. The working folder itself may be anything."""
        foreign = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]
        modules = [vars(module) for name, module in list(sys.modules.items()) if "." not in name and module is not None]
        files = [Path(module["__file__"]) for module in modules if isinstance(module.get("__file__"), str)]
        own = [
            file for file in files if not (set(file.parts) & set(INSTALLED) or any(map(file.is_relative_to, foreign)))
        ]
        yield from (file for file in own if file.suffix == ".py")
        for root in (self.suite, *(file.parent for file in own if file.name == "__init__.py")):
            for folder, subfolders, names in os.walk(root):
                subfolders[:] = [name for name in subfolders if _holds_source(Path(folder, name))]
                yield from (Path(folder, name) for name in names if name.endswith(".py"))


def _holds_source(folder: Path) -> bool:
    return not (folder.name.startswith(".") or folder.name in INSTALLED or (folder / "pyvenv.cfg").exists())


def _defined_kernels(places: _Places) -> Iterator[dict[str, Any]]:
    """The `jit` functions that can be launched: they write memory or ask for their program, and none calls them."""
    functions = [(path, function) for path in sorted(set(places.own_files())) for function in _jitted(path)]
    names = [_names_in(function) for _, function in functions]
    called = set().union(*(used - {function.name} for (_, function), used in zip(functions, names, strict=True)))
    for (path, function), used in zip(functions, names, strict=True):
        acts = any(name in ("store", "program_id") or name.startswith("atomic_") for name in used)
        if acts and function.name not in called:
            yield {"name": function.name, "file": places.relative(path), "line": function.decorator_list[0].lineno}


def _jitted(path: Path) -> list[ast.FunctionDef]:
    # A file that cannot be read is pytest's to report, if a test needs it.
    with contextlib.suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        source = path.read_bytes()
        nodes = ast.walk(ast.parse(source)) if b"triton" in source and b"jit" in source else ()
        return [node for node in nodes if isinstance(node, ast.FunctionDef) and any(map(_is_jit, node.decorator_list))]
    return []


def _is_jit(decorator: ast.expr) -> bool:
    return ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator) in ("triton.jit", "jit")


def _names_in(function: ast.FunctionDef) -> set[str]:
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    return read | {node.attr for node in nodes if isinstance(node, ast.Attribute)}
