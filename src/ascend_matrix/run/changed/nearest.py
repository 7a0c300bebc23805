"""The test files that most directly use what changed. It is a guess by names, so it only decides what runs first."""

import ast
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from ascend_matrix.run.changed.graph import Graph
from ascend_matrix.run.changed.sources import Source

# From a kernel's helper to the kernel, its wrapper, an operator, and a layer.
_MOST_STEPS = 6
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# A name, and the file that a user of it must load. A name under which something is registered has none.
_Name = tuple[str, Path | None]


def nearest_tests(graph: Graph, path: Path, earlier: bytes, is_test: Callable[[Path], bool]) -> set[Path]:
    """`earlier` is what the changed file held before."""
    source = graph.sources.get(path)
    if is_test(path) or source is None:
        return set(filter(is_test, [path]))
    names = {name for statement in _changed(source, earlier) for name in _provided(statement, path)}
    seen = set(names)
    for _ in range(_MOST_STEPS):
        users = list(_users(graph, names))
        tests = {file for file, _ in users if is_test(file)}
        if tests:
            return tests
        names = {name for file, statement in users for name in _provided(statement, file)} - seen
        seen |= names
    return set(filter(is_test, graph.loading([path])))


def _changed(source: Source, earlier: bytes) -> list[ast.stmt]:
    try:
        before = set(map(ast.dump, Source(earlier).statements))
    except SyntaxError:
        before = set()
    return [statement for statement in source.statements if ast.dump(statement) not in before]


def _provided(statement: ast.stmt, file: Path) -> Iterator[_Name]:
    """What it defines, what it patches, and the names that it may register something under."""
    parts: list[ast.AST] = [statement]
    if isinstance(statement, _DEFINITIONS):
        yield statement.name, file
        parts = list(statement.decorator_list)
    for node in (node for part in parts for node in ast.walk(part)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id, file
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.attr, None
        elif isinstance(node, ast.Call) and re.search("register|library|custom_op|impl", ast.unparse(node.func)):
            given = (*node.args, *(keyword.value for keyword in node.keywords))
            texts = (one.value for one in given if isinstance(one, ast.Constant) and isinstance(one.value, str))
            yield from ((text.rpartition("::")[2], None) for text in list(texts)[:1])


def _users(graph: Graph, names: set[_Name]) -> Iterator[tuple[Path, ast.stmt]]:
    loading = {owner: set(graph.loading([owner])) for _, owner in names if owner}
    for file, source in graph.sources.items():
        visible = {name for name, owner in names if owner is None or file in loading[owner]}
        if source and any(name.encode() in source.content for name in visible):
            # A function of its own may have the same name.
            own = {one.name for one in source.statements if isinstance(one, _DEFINITIONS)}
            visible -= {name for name in own if (name, file) not in names}
            visible |= {one.alias for one in source.imports if one.name.rpartition(".")[2] in visible}
            yield from ((file, one) for one in source.statements if not visible.isdisjoint(_mentioned(one)))


def _mentioned(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name | ast.Attribute):
            yield node.id if isinstance(node, ast.Name) else node.attr
