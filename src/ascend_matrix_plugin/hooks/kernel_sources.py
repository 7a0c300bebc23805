"""Where a project's kernels are, read from its source: a module that no test imports has kernels too."""

import ast
import contextlib
import os
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ascend_matrix_plugin.shared.cell_spec import CellSpec

_INSTALLED = ("site-packages", "dist-packages")


class Places:
    """Names files the same on every machine."""

    def __init__(self, spec: CellSpec) -> None:
        self.suite = Path(spec.suite_root)
        self.project = Path.cwd() if spec.outside_suite else self.suite.parent

    def relative(self, file: str | Path) -> str:
        path = Path(file)
        installed = [folder for folder in path.parents if folder.name in _INSTALLED]
        roots = (root for root in (*installed, self.project, self.suite.parent) if path.is_relative_to(root))
        if root := next(roots, None):
            return str(path.relative_to(root))
        # Libraries write the kernels that they generate there.
        return str("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path)

    def own_files(self) -> Iterator[Path]:
        """The suite, and each imported package that is not installed. The working folder itself may be anything."""
        foreign = Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]
        modules = [vars(module) for name, module in list(sys.modules.items()) if "." not in name and module is not None]
        files = [Path(file) for module in modules if isinstance(file := module.get("__file__"), str)]
        own = [
            file for file in files if not (set(file.parts) & set(_INSTALLED) or any(map(file.is_relative_to, foreign)))
        ]
        yield from (file for file in own if file.suffix == ".py")
        for root in (self.suite, *(file.parent for file in own if file.name == "__init__.py")):
            for folder, subfolders, names in os.walk(root):
                subfolders[:] = [name for name in subfolders if _holds_source(Path(folder, name))]
                yield from (Path(folder, name) for name in names if name.endswith(".py"))


def _holds_source(folder: Path) -> bool:
    return not (folder.name.startswith(".") or folder.name in _INSTALLED or (folder / "pyvenv.cfg").exists())


def defined_kernels(places: Places) -> Iterator[dict[str, Any]]:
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
