"""Where a project keeps its tests, and what they need installed: the guesses that `init` writes down."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ascend_matrix.errors import UsageError
from ascend_matrix.plan.tables import as_list

# In order of preference.
_FOR_TESTS = ("test", "tests", "testing", "dev")
_USUAL_FOLDERS = ("tests", "test", "*/tests", "*/test", "src/*/tests")


def _table(document: Any, *keys: str) -> Mapping[str, Any]:
    for key in keys:
        document = document.get(key, {})
        if not isinstance(document, dict):
            raise UsageError(f"In pyproject.toml, {'.'.join(keys)} is not a table. Mend it.")
    return dict(document)


def find_tests(project: Path, pyproject: Mapping[str, Any]) -> Path | None:
    settings = {**_table(pyproject, "tool", "pytest"), **_table(pyproject, "tool", "pytest", "ini_options")}
    named = [project / str(path) for path in as_list(settings.get("testpaths", []))]
    usual = [path for pattern in _USUAL_FOLDERS for path in sorted(project.glob(pattern)) if path.is_dir()]
    if found := [path for path in named if path.exists()] or usual:
        return found[0]
    return project if any(project.glob("test_*.py")) else None


def find_needs(project: Path, pyproject: Mapping[str, Any]) -> list[str]:
    is_package = {"project", "build-system"} & pyproject.keys() or (project / "setup.py").exists()
    extra = _for_tests(_table(pyproject, "project", "optional-dependencies"))
    needs = [f".[{extra}]" if extra else "."] if is_package else []
    groups = _table(pyproject, "dependency-groups")
    if not extra and (group := _for_tests(groups)):
        needs += _in_group(groups, group, seen=set())
    for_tests = [project / f"requirements-{name}.txt" for name in _FOR_TESTS]
    listed = [project / "requirements.txt"] * (not is_package) + for_tests * (not extra)
    return needs + [path.name for path in listed if path.exists()]


def _for_tests(table: Mapping[str, Any]) -> str | None:
    return next((name for wanted in _FOR_TESTS for name in table if name.lower() == wanted), None)


def _in_group(groups: Mapping[str, Any], name: str, seen: set[str]) -> Iterator[str]:
    seen.add(name)
    for entry in as_list(groups.get(name, [])):
        if not isinstance(entry, dict):
            yield str(entry)
        elif (included := str(entry.get("include-group"))) not in seen:
            yield from _in_group(groups, included, seen)
