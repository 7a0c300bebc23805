"""Every list of requirements that a project keeps, in any of the usual places."""

import ast
import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ascend_matrix.commands.survey import layout
from ascend_matrix.envs.project_sources import lines_of
from ascend_matrix.plan.tables import as_list

_FILES = ("requirements*.txt", "requirements/*.txt", "*-requirements.txt", "test*/requirements*.txt")
_OF_REQUIREMENTS = re.compile("requi|dep|extra", re.IGNORECASE)
_AFTER_A_REQUIREMENT = re.compile(r"(^|\s)(#|--).*")


@dataclass(frozen=True)
class Listing:
    file: Path
    # By their normal names. Python's own version is among them.
    needs: dict[str, Requirement]
    # False for an extra or a group, which may be meant for other hardware.
    always: bool


def listed_requirements() -> list[Listing]:
    """Those of the top folder first. A folder below counts only where the top one holds no package."""
    folders = [Path(), *([] if layout.is_package(layout.pyproject_in(Path())) else layout.packages_below())]
    return [one for folder in folders for read in (_in_pyproject, _in_files, _in_setup) for one in read(folder)]


def on_the_command_line(entries: Iterable[str]) -> Listing:
    return _listing(Path("the command line"), entries, always=True)


def _listing(file: Path, entries: Iterable[object], always: bool = False) -> Listing:
    needs: dict[str, Requirement] = {}
    for entry in entries:
        with contextlib.suppress(InvalidRequirement):
            need = Requirement(_AFTER_A_REQUIREMENT.sub("", str(entry)).strip())
            if not need.marker or need.marker.evaluate({"sys_platform": "linux", "platform_system": "Linux"}):
                needs.setdefault(canonicalize_name(need.name), need)
    return Listing(file, needs, always)


def _in_pyproject(folder: Path) -> Iterator[Listing]:
    file, document = folder / "pyproject.toml", layout.pyproject_in(folder)
    project = layout.table(document, "project")
    python = f"python{project.get('requires-python', '')}"
    yield _listing(file, [*as_list(project.get("dependencies", [])), python], always=True)
    for name in ("project.optional-dependencies", "dependency-groups"):
        yield from (_listing(file, as_list(entries)) for entries in layout.table(document, name).values())
    yield _listing(file, as_list(layout.table(document, "build-system").get("requires", [])))


def _in_files(folder: Path) -> Iterator[Listing]:
    for file in sorted({file for pattern in _FILES for file in folder.glob(pattern) if file.is_file()}):
        yield _listing(file, lines_of(file), always=file == folder / "requirements.txt")


def _in_setup(folder: Path) -> Iterator[Listing]:
    file = folder / "setup.cfg"
    options = layout.section(file, "options")
    python = f"python{options.get('python_requires', '')}"
    yield _listing(file, [*options.get("install_requires", "").splitlines(), python], always=True)
    yield from (_listing(file, text.splitlines()) for text in layout.section(file, "options.extras_require").values())
    file = folder / "setup.py"
    for node in ast.walk(layout.setup_in(folder)):
        name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else getattr(node, "name", None)
        name = str(node.arg if isinstance(node, ast.keyword) else name)
        if name == "python_requires":
            yield _listing(file, [f"python{text}" for text in _texts(ast.walk(node))], always=True)
        elif _OF_REQUIREMENTS.search(name):
            for inner in ast.walk(node):
                if isinstance(inner, ast.List | ast.Tuple):
                    yield _listing(file, _texts(inner.elts), always=name == "install_requires")
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith((".append", ".extend")):
            yield _listing(file, [text for text in _texts(ast.walk(node)) if "==" in text])


def _texts(nodes: Iterable[ast.AST]) -> list[str]:
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
