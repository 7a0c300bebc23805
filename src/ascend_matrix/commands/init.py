"""`init`: write noxfile.py and matrix.toml for the project in the working folder, guessing its tests and needs."""

import argparse
import ast
import configparser
import json
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2

from ascend_matrix.envs.own_wheel import own_address, own_wheel
from ascend_matrix.errors import UsageError
from ascend_matrix.files import PACKAGE, bundled, read_toml, replace_file
from ascend_matrix.plan.config import load_config
from ascend_matrix.plan.tables import as_list
from ascend_matrix.terminal import say

_WORKFLOW = Path(".github/workflows/ascend-matrix.yml")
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--github", action="store_true", help=f"also write {_WORKFLOW}, which needs no NPU")
    parser.add_argument("--suite", type=Path, metavar="PATH", help="your tests; default: pytest's testpaths, or tests/")
    parser.epilog = "A file that exists is never changed."


def run(args: argparse.Namespace) -> int:
    config, noxfile = Path("matrix.toml"), Path("noxfile.py")
    if _is_free(config):
        _write(config, "matrix.toml", **_settings(args.suite))
    if _is_free(noxfile):
        _write(noxfile, "noxfile.py")
    elif b"ascend_matrix" not in noxfile.read_bytes():
        say("For the sessions, add to it:\n  from ascend_matrix.sessions import register\n  register(__file__)")
    if args.github and _is_free(_WORKFLOW):
        _write(_WORKFLOW, "workflow.yml", source=own_address() or _vendored())
    say("Next: `nox -s matrix`, or `ascend-matrix matrix`. It writes to results/, which git should ignore.")
    return 0


def _is_free(path: Path) -> bool:
    taken = path.exists() or path.is_symlink()
    if taken:
        say(f"Kept {path}, which exists already.")
    return not taken


def _settings(suite: Path | None) -> dict[str, Any]:
    if suite and not suite.exists():
        raise UsageError(f"The suite {suite} does not exist. Name a folder of tests with --suite.")
    pyproject = read_toml(Path("pyproject.toml")) if Path("pyproject.toml").exists() else {}
    shipped = load_config(bundled() / "matrix.toml")
    suite = suite or _find_tests(pyproject)
    if not suite:
        say("Found no tests here. Until you set `path` in matrix.toml, the bundled suite runs.")
    needs = _find_needs(pyproject)
    if not _is_package(pyproject):
        below = ", ".join(f"./{path}" for path in _packages_below()[:5])
        say(
            "Found no package here: there is no setup.py, and no pyproject.toml that defines one. If your tests import "
            f"one, add its folder to `install` in matrix.toml.{f' These folders hold one: {below}' if below else ''}"
        )
    elif needs == ["."]:
        say("Found no list of what your tests need. If it is more than pytest, add it to `install` in matrix.toml.")
    return {
        "suite": suite and suite.as_posix(),
        "install": needs,
        "stack": shipped.stacks[0],
        "variants": [variant.name for variant in shipped.default_variants],
    }


def _vendored() -> str:
    with_workflow = _WORKFLOW.parents[1] / "ascend-matrix"
    wheel = next(with_workflow.glob("*.whl"), None) or own_wheel(with_workflow)
    say(f"The workflow installs {wheel}, as GitHub cannot reach where this ascend-matrix came from. Commit it too.")
    return f"./{wheel}"


def _write(path: Path, template: str, **values: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PACKAGE / "templates"), trim_blocks=True, keep_trailing_newline=True
    )
    # JSON's strings and lists are also TOML's and YAML's.
    templates.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
    replace_file(path, templates.get_template(f"{template}.jinja").render(values))
    say(f"Wrote {path}.")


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


def _find_tests(pyproject: Mapping[str, Any]) -> Path | None:
    settings = [_section(Path(file), section) for file, section in _PYTEST_SECTIONS.items()]
    # pytest prefers pytest.ini to pyproject.toml, and that to the others.
    settings[1:1] = _table(pyproject, "tool.pytest.ini_options"), _table(pyproject, "tool.pytest")
    named = [Path(path) for table in settings for path in _words(table.get("testpaths", []))]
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


def _is_package(pyproject: Mapping[str, Any]) -> bool:
    return bool({"project", "build-system"} & pyproject.keys()) or Path("setup.py").exists()


def _packages_below() -> list[Path]:
    files = (f"{folders}/{name}" for folders in ("*", "*/*") for name in ("pyproject.toml", "setup.py"))
    found = {path.parent for pattern in files for path in Path().glob(pattern)}
    return sorted(path for path in found if not path.parts[0].startswith("."))


def _find_needs(pyproject: Mapping[str, Any]) -> list[str]:
    package = _is_package(pyproject)
    extra = _for_tests(_extras(pyproject)) if package else None
    needs = [f".[{extra}]" if extra else "."] if package else []
    groups = _table(pyproject, "dependency-groups")
    group = _for_tests(groups)
    if group and not extra:
        needs += _in_group(groups, group, seen=set())
    for_tests = [Path(f"requirements-{name}.txt") for name in _FOR_TESTS]
    listed = [Path("requirements.txt")] * (not package) + for_tests * (not extra)
    return needs + [path.name for path in listed if path.exists()]


def _extras(pyproject: Mapping[str, Any]) -> list[str]:
    names = [name for table in _TABLES_OF_EXTRAS for name in _table(pyproject, table)]
    dynamic = as_list(_table(pyproject, "project").get("dynamic", []))
    if "project" in pyproject and "optional-dependencies" not in dynamic:
        return names
    return [*names, *_section(Path("setup.cfg"), "options.extras_require"), *_keys_in_setup(Path("setup.py"))]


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
        elif str(entry.get("include-group")) not in seen:
            yield from _in_group(groups, str(entry.get("include-group")), seen)
