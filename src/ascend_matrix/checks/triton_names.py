"""The Triton modules and names that torch_npu's Python code counts on."""

import ast
import warnings
from collections.abc import Iterator
from pathlib import Path


def referred_to(package: Path) -> dict[str, str]:
    """Dotted Triton name -> the first file of `package` that uses it with no `try` around it."""
    names: dict[str, str] = {}
    for file in sorted(package.rglob("*.py")):
        source = file.read_bytes()
        if b"import triton" in source or b"from triton" in source:
            for name in _names_in(source):
                names.setdefault(name, str(file.relative_to(package.parent)))
    return names


def _names_in(source: bytes) -> list[str]:
    try:
        # The vendor's invalid escape sequences are not our user's concern.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = list(_unguarded(ast.parse(source)))
    except SyntaxError:
        # Written for a newer Python than the runner's.
        return []
    names, modules = [], {}
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
            for alias in node.names:
                top = alias.name.partition(".")[0]
                modules[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names += [f"{node.module}.{alias.name}".removesuffix(".*") for alias in node.names]
    names += [
        f"{modules[node.value.id]}.{node.attr}"
        for node in nodes
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Load)
        and isinstance(node.value, ast.Name)
        and node.value.id in modules
    ]
    return [name for name in names if name.startswith("triton.")]


def _unguarded(node: ast.AST) -> Iterator[ast.AST]:
    if not (isinstance(node, ast.Try) and node.handlers):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _unguarded(child)
