"""What a Python file can load, and what importing it can do to others. It is read, not run, and doubt counts as yes."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_DOTTED = re.compile(r"([^\W\d]\w*(?:\.\w+)*)(?::[\w.]+)?")
# These import the module that their first argument names.
_IMPORTERS = ("import_module", "__import__", "importorskip", "resolve_name")
# These run code that no import statement names.
_LOADS_ANYTHING = re.compile(
    r"(builtins\.)?(exec|eval)$|os\.(system|popen|exec|spawn|posix_spawn)|sys\.(executable|meta_path|path_hooks)"
    r"|(subprocess|runpy|pkgutil|pydoc|imp|zipimport|doctest|pexpect|lazy_loader|asyncio\.create_subprocess\w+)\b"
    r"|(pickle|cloudpickle|dill|joblib|torch|torch\.hub)\.loads?$|torch\.distributed\.(run|launch)"
    r"|(.*\.)?(spec_from_\w+|module_from_spec|\w*FileLoader|_?Lazy(Loader|Module)|entry_points|pytester|testdir)$"
)
# As a decorator, a base class or a call, these hand what they are given to nobody else.
_KEEPS_TO_ITSELF = re.compile(
    r"(triton|pytest|functools|itertools|dataclasses|typing|typing_extensions|enum|abc|contextlib|collections|math"
    r"|pathlib|numpy|os\.path|sys\.path|unittest\.(TestCase|skip\w*)|logging\.getLogger|torch\.(nn|amp|autograd))\b"
    r"|torch\.(no_grad|inference_mode|enable_grad|compile|device|tensor|manual_seed)$"
    r"|(staticmethod|classmethod|property|object|\w*Error|Exception|print|range|len|min|max|sorted|zip|enumerate"
    r"|bool|int|float|str|list|tuple|dict|set|frozenset|isinstance|hasattr)$"
)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Import:
    # With the leading dots of a relative import. It may end in the name of an attribute, or in `*`.
    name: str
    # What the file calls it.
    alias: str = ""


@dataclass(frozen=True)
class Effect:
    """Something that runs on import and may reach other modules, such as the registration of an operator."""

    line: int
    code: str
    # The variables that it mentions.
    names: frozenset[str]


class Source:
    """Raises SyntaxError for what this Python cannot read."""

    def __init__(self, content: bytes) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._tree = ast.parse(content)
        except (ValueError, RecursionError) as error:
            raise SyntaxError(str(error)) from error
        self.content = content
        self.statements = list(_statements(self._tree))
        self._by_kind = _by_kind(self._tree)
        self.imports = [one for node in self._nodes(ast.Import, ast.ImportFrom) for one in _imports(node)]
        self._meanings = {one.alias: one.name for one in self.imports if one.alias}
        self.texts = {node.value for node in self._nodes(ast.Constant) if isinstance(node.value, str)}

    def _nodes(self, *kinds: type[ast.AST]) -> list[Any]:
        return [node for kind in kinds for node in self._by_kind[kind]]

    def _dotted(self, node: ast.AST) -> str:
        """`tl.load` is `triton.language.load`. What is not a chain of names begins with `?`."""
        if isinstance(node, ast.Attribute):
            return f"{self._dotted(node.value)}.{node.attr}"
        return self._meanings.get(node.id, node.id) if isinstance(node, ast.Name) else "?"

    def modules(self) -> set[str]:
        """All that may name a module: imports at any depth, attributes of what was imported, and strings."""
        chains = (self._dotted(node) for node in self._nodes(ast.Attribute))
        imported = {one.name for one in self.imports}
        roots = tuple(f"{name}." for name in imported)
        written = (found[1] for text in self.texts if (found := _DOTTED.fullmatch(text)))
        return {*imported, *written, *(chain for chain in chains if chain.startswith(roots))}

    def loads_anything(self) -> bool:
        plain = {id(node.func) for node in self._nodes(ast.Call) if _names_a_module(node)}
        names = {(self._dotted(node), id(node) in plain) for node in self._nodes(ast.Name, ast.Attribute)}
        return any(
            _LOADS_ANYTHING.match(name) or (name.rpartition(".")[2] in _IMPORTERS and not is_plain)
            for name, is_plain in names
        )

    def has_tests(self) -> bool:
        return any(node.name.lower().startswith("test") for node in self._nodes(*_FUNCTIONS, ast.ClassDef))

    def defined(self) -> set[str]:
        names = {node.name for node in self._nodes(*_FUNCTIONS, ast.ClassDef)}
        return names | {node.id for node in self._nodes(ast.Name) if isinstance(node.ctx, ast.Store)}

    def effects(self) -> Iterator[Effect]:
        return self._effects(self._tree, guards="")

    def _effects(self, node: ast.AST, guards: str) -> Iterator[Effect]:
        """`guards` are the conditions and loops around it, which decide whether it happens."""
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            node = ast.Module(node.orelse, [])
        if isinstance(node, ast.stmt | ast.expr) and self._reaches_out(node):
            names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
            yield Effect(node.lineno, guards + ast.dump(node), frozenset({*names, getattr(node, "name", "")}))
        elif not isinstance(node, (*_FUNCTIONS, ast.Lambda)):
            guards += "".join(ast.dump(part) for field in ("test", "iter") if (part := getattr(node, field, None)))
            for child in ast.iter_child_nodes(node):
                yield from self._effects(child, guards)

    def _reaches_out(self, node: ast.AST) -> bool:
        receivers: list[ast.expr] = []
        if isinstance(node, ast.Assign | ast.Delete):
            parts = (part for target in node.targets for part in ast.walk(target))
            return any(isinstance(part, ast.Attribute | ast.Subscript) for part in parts)
        if isinstance(node, ast.AugAssign | ast.AnnAssign):
            is_imported = isinstance(node.target, ast.Name) and node.target.id in self._meanings
            return is_imported or not isinstance(node.target, ast.Name)
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            receivers += node.decorator_list
        if isinstance(node, ast.ClassDef):
            receivers += [*node.bases, *(keyword.value for keyword in node.keywords)]
        if isinstance(node, ast.Call):
            receivers.append(node)
        names = [self._dotted(one.func if isinstance(one, ast.Call) else one) for one in receivers]
        return any("register" in name or not _KEEPS_TO_ITSELF.match(name) for name in names)


def _by_kind(tree: ast.AST) -> dict[type, list[Any]]:
    nodes = defaultdict(list)
    for node in ast.walk(tree):
        nodes[type(node)].append(node)
    return nodes


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    """Those of the top level, with conditions and `try` opened."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If | ast.Try | ast.ExceptHandler):
            yield from _statements(child)
        elif isinstance(child, ast.stmt):
            yield child


def _imports(node: ast.AST) -> Iterator[Import]:
    if isinstance(node, ast.Import):
        for one in node.names:
            top = one.name.partition(".")[0]
            yield from [Import(one.name, one.asname)] if one.asname else [Import(one.name), Import(top, top)]
    elif isinstance(node, ast.ImportFrom):
        start = "." * node.level + (f"{node.module}." if node.module else "")
        yield from (Import(start + one.name, one.asname or one.name) for one in node.names)


def _names_a_module(call: ast.Call) -> bool:
    first = call.args[0] if call.args else None
    is_plain = isinstance(first, ast.Constant) and bool(_DOTTED.fullmatch(str(first.value)))
    return is_plain and len(call.args) == 1 and all(keyword.arg != "fromlist" for keyword in call.keywords)
