"""Where a project keeps its tests, and what they need installed: the guesses that `init` writes down."""

import ast
import configparser
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ascend_matrix.errors import UsageError
from ascend_matrix.plan.tables import as_list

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


def _table(document: Any, name: str) -> Mapping[str, Any]:
    for key in name.split("."):
        document = document.get(key, {})
        if not isinstance(document, dict):
            raise UsageError(f"In pyproject.toml, {name} is not a table. Mend it.")
    return dict(document)


def _section(path: Path, name: str) -> Mapping[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UsageError(f"{path} cannot be read: {error}. Mend that place.") from error
    return parser[name] if parser.has_section(name) else {}


def find_tests(project: Path, pyproject: Mapping[str, Any]) -> Path | None:
    settings = [_section(project / file, section) for file, section in _PYTEST_SECTIONS.items()]
    # pytest prefers pytest.ini to pyproject.toml, and that to the others.
    settings[1:1] = _table(pyproject, "tool.pytest.ini_options"), _table(pyproject, "tool.pytest")
    named = [project / path for table in settings for path in _words(table.get("testpaths", []))]
    usual = [path for pattern in _USUAL_FOLDERS for path in sorted(project.glob(pattern)) if path.is_dir()]
    if found := [path for path in named if path.exists()] or usual:
        return found[0]
    return project if any(project.glob("test_*.py")) else None


def _words(value: Any) -> list[str]:
    try:
        return shlex.split(value) if isinstance(value, str) else list(map(str, as_list(value)))
    except ValueError as error:
        raise UsageError(f"pytest's testpaths, {value!r}, cannot be read: {error}. Mend it.") from error


def is_package(project: Path, pyproject: Mapping[str, Any]) -> bool:
    return bool({"project", "build-system"} & pyproject.keys()) or (project / "setup.py").exists()


def packages_below(project: Path) -> list[Path]:
    files = (f"{folders}/{name}" for folders in ("*", "*/*") for name in ("pyproject.toml", "setup.py"))
    found = {path.parent for pattern in files for path in project.glob(pattern)}
    return sorted(path for path in found if not path.relative_to(project).parts[0].startswith("."))


def find_needs(project: Path, pyproject: Mapping[str, Any]) -> list[str]:
    package = is_package(project, pyproject)
    extra = _for_tests(_extras(project, pyproject)) if package else None
    needs = [f".[{extra}]" if extra else "."] if package else []
    groups = _table(pyproject, "dependency-groups")
    if not extra and (group := _for_tests(groups)):
        needs += _in_group(groups, group, seen=set())
    for_tests = [project / f"requirements-{name}.txt" for name in _FOR_TESTS]
    listed = [project / "requirements.txt"] * (not package) + for_tests * (not extra)
    return needs + [path.name for path in listed if path.exists()]


def _extras(project: Path, pyproject: Mapping[str, Any]) -> list[str]:
    names = [name for table in _TABLES_OF_EXTRAS for name in _table(pyproject, table)]
    dynamic = as_list(_table(pyproject, "project").get("dynamic", []))
    if "project" in pyproject and "optional-dependencies" not in dynamic:
        return names
    return [*names, *_section(project / "setup.cfg", "options.extras_require"), *_keys_in_setup(project / "setup.py")]


def _keys_in_setup(path: Path) -> Iterator[str]:
    """The keys of the dictionaries in a setup.py that has extras. It is not run, since it may build or download."""
    source = path.read_bytes() if path.is_file() else b""
    if b"extras_require" not in source:
        return
    try:
        tree = ast.parse(source, path)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid Python: {error}. Mend that place.") from error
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
        elif (included := str(entry.get("include-group"))) not in seen:
            yield from _in_group(groups, included, seen)
