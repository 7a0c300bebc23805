"""Where a project keeps its tests and its code, and what it lists for them. Nothing of it is run."""

import ast
import configparser
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ascend_matrix.errors import UsageError
from ascend_matrix.files import read_toml
from ascend_matrix.plan.tables import as_list

_COMPILING_BACKENDS = re.compile("scikit_build|mesonpy|maturin")
# In order of preference.
_FOR_TESTS = ("test", "tests", "testing", "dev")
_USUAL_FOLDERS = ("tests", "test", "*/tests", "*/test", "src/*/tests")
_PYTEST_SECTIONS = {"pytest.ini": "pytest", "tox.ini": "pytest", "setup.cfg": "tool:pytest"}
# Where pyproject.toml lists extras: as the standard has it, and as build backends have their dynamic ones.
_TABLES_OF_EXTRAS = (
    "project.optional-dependencies",
    "tool.setuptools.dynamic.optional-dependencies",
    "tool.hatch.metadata.hooks.requirements_txt.optional-dependencies",
    "tool.poetry.extras",
)


def pyproject_in(folder: Path) -> dict[str, Any]:
    return read_toml(folder / "pyproject.toml") if (folder / "pyproject.toml").exists() else {}


def setup_in(folder: Path) -> ast.Module:
    """Its setup.py, which is not run, since it may build or download."""
    path = folder / "setup.py"
    try:
        return ast.parse(path.read_bytes() if path.is_file() else b"", path)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid Python: {error}. Mend that place.") from error


def extensions_in(folder: Path) -> Iterator[str]:
    """The compiled modules that its setup.py names."""
    for node in ast.walk(setup_in(folder)):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("Extension"):
            for name in (*node.args[:1], *(keyword.value for keyword in node.keywords if keyword.arg == "name")):
                if isinstance(name, ast.Constant) and all(map(str.isidentifier, str(name.value).split("."))):
                    yield str(name.value)


def is_compiled(folder: Path) -> bool:
    backend = str(table(pyproject_in(folder), "build-system").get("build-backend"))
    return bool(_COMPILING_BACKENDS.match(backend)) or "ext_modules" in ast.dump(setup_in(folder))


def own_packages() -> list[str]:
    """As entries of `suite.install` that put them on the import path."""
    found = (path.parent for pattern in ("*/__init__.py", "src/*/__init__.py") for path in Path().glob(pattern))
    return sorted(f"./{path}" for path in found if path.name not in (*_FOR_TESTS, "docs", "examples", "benchmarks"))


def table(document: Any, name: str) -> Mapping[str, Any]:
    for key in name.split("."):
        document = document.get(key, {})
        if not isinstance(document, dict):
            raise UsageError(f"In pyproject.toml, {name} is not a table. Mend it.")
    return dict(document)


def section(path: Path, name: str) -> Mapping[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UsageError(f"{path} cannot be read: {error}. Mend that place.") from error
    return parser[name] if parser.has_section(name) else {}


def find_tests(pyproject: Mapping[str, Any]) -> Path | None:
    settings = [section(Path(file), name) for file, name in _PYTEST_SECTIONS.items()]
    # pytest prefers pytest.ini to pyproject.toml, and that to the others.
    settings[1:1] = table(pyproject, "tool.pytest.ini_options"), table(pyproject, "tool.pytest")
    named = [Path(path) for one in settings for path in _words(one.get("testpaths", []))]
    usual = [path for pattern in _USUAL_FOLDERS for path in sorted(Path().glob(pattern)) if path.is_dir()]
    found = [path for path in named if path.exists()] or usual
    if found:
        return found[0]
    return Path() if any(Path().glob("test_*.py")) else None


def _words(value: Any) -> list[str]:
    try:
        return shlex.split(value) if isinstance(value, str) else list(map(str, as_list(value)))
    except ValueError as error:
        raise UsageError(f"pytest's testpaths, {value!r}, cannot be read: {error}. Mend it.") from error


def is_package(pyproject: Mapping[str, Any]) -> bool:
    return bool({"project", "build-system"} & pyproject.keys()) or Path("setup.py").exists()


def packages_below() -> list[Path]:
    files = (f"{folders}/{name}" for folders in ("*", "*/*") for name in ("pyproject.toml", "setup.py"))
    found = {path.parent for pattern in files for path in Path().glob(pattern)}
    return sorted(path for path in found if not path.parts[0].startswith("."))


def find_needs(pyproject: Mapping[str, Any]) -> list[str]:
    package = is_package(pyproject)
    extra = _for_tests(_extras(pyproject)) if package else None
    needs = [f".[{extra}]" if extra else "."] if package else []
    groups = table(pyproject, "dependency-groups")
    group = _for_tests(groups)
    if group and not extra:
        needs += _in_group(groups, group, seen=set())
    for_tests = [Path(f"requirements-{name}.txt") for name in _FOR_TESTS]
    listed = [Path("requirements.txt")] * (not package) + for_tests * (not extra)
    return needs + [path.name for path in listed if path.exists()]


def _extras(pyproject: Mapping[str, Any]) -> list[str]:
    names = [name for key in _TABLES_OF_EXTRAS for name in table(pyproject, key)]
    dynamic = as_list(table(pyproject, "project").get("dynamic", []))
    if "project" in pyproject and "optional-dependencies" not in dynamic:
        return names
    return [*names, *section(Path("setup.cfg"), "options.extras_require"), *_keys_in_setup()]


def _keys_in_setup() -> Iterator[str]:
    """The keys of the dictionaries in a setup.py that has extras."""
    tree = setup_in(Path())
    if "extras_require" not in ast.dump(tree):
        return
    commands = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.keyword) and node.arg == "cmdclass"}
    for node in ast.walk(tree):
        keys: Iterable[object] = ()
        if isinstance(node, ast.Dict) and id(node) not in commands:
            keys = node.keys
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            keys = [node.slice]
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "dict" and id(node) not in commands:
            yield from (keyword.arg for keyword in node.keywords if keyword.arg)
        yield from (str(key.value) for key in keys if isinstance(key, ast.Constant))


def _for_tests(names: Collection[str]) -> str | None:
    return next((name for wanted in _FOR_TESTS for name in names if name.lower() == wanted), None)


def _in_group(groups: Mapping[str, Any], name: str, seen: set[str]) -> Iterator[str]:
    seen.add(name)
    for entry in as_list(groups.get(name, [])):
        if not isinstance(entry, dict):
            yield str(entry)
        elif str(entry.get("include-group")) not in seen:
            yield from _in_group(groups, str(entry.get("include-group")), seen)
