"""The entry points of a package that is imported from its folder. A framework finds its plugins only through them."""

import ast
import configparser
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ascend_matrix.envs.requirements import import_path, local_path
from ascend_matrix.envs.shared_installs import made_once
from ascend_matrix.files import digest_of, home, read_toml, replace_file
from ascend_matrix.plan.suite import Suite
from ascend_matrix.plan.tables import as_list

# Its group, its name and its `module:object`.
_EntryPoint = tuple[str, str, str]
_SECTION = "options.entry_points"


def import_folders(suite: Suite) -> Iterator[Path]:
    """What goes on the import path for the folders of `suite.install` that nothing builds."""
    for entry in (*suite.install, *suite.extra):
        folder, package = import_path(entry, suite.project), local_path(entry, suite.project)
        if folder and package:
            yield folder
            points = entry_points_of(package)
            if points:
                yield _metadata(package.name, points)


def entry_points_of(package: Path) -> list[_EntryPoint]:
    """As its project declares them. A setup.py is read and not run, so only what it spells out is found."""
    project = package.parent.parent if package.parent.name == "src" else package.parent
    declared = (point for read in (_in_pyproject, _in_setup_cfg, _in_setup) for point in read(project))
    return [point for point in declared if point[2].replace(":", ".").partition(".")[0] == package.name]


def _metadata(package: str, points: list[_EntryPoint]) -> Path:
    # Not under the project's own name, for which code would then find a version that we made up.
    name = f"entry_points_of_{package}"

    def fill(draft: Path) -> None:
        info = draft / f"{name}-0.dist-info"
        replace_file(info / "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n")
        replace_file(info / "entry_points.txt", "".join("[{}]\n{} = {}\n".format(*point) for point in points))

    return made_once(home() / "plugin" / digest_of(name, points), fill)


def _in_pyproject(project: Path) -> Iterator[_EntryPoint]:
    file = project / "pyproject.toml"
    about = read_toml(file).get("project") if file.is_file() else None
    return _in_groups(about.get("entry-points") if isinstance(about, dict) else None)


def _in_setup_cfg(project: Path) -> Iterator[_EntryPoint]:
    file = project / "setup.cfg"
    return _in_groups(_sections(file.read_text("utf-8-sig", "replace") if file.is_file() else "").get(_SECTION))


def _in_setup(project: Path) -> Iterator[_EntryPoint]:
    try:
        nodes = list(ast.walk(ast.parse((project / "setup.py").read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return
    variables = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg == "entry_points":
            with contextlib.suppress(ValueError, TypeError):
                groups = ast.literal_eval(variables.get(ast.unparse(node.value), node.value))
                yield from _in_groups(_sections(groups) if isinstance(groups, str) else groups)


def _sections(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, delimiters="=")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    with contextlib.suppress(configparser.Error):
        parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _in_groups(groups: Any) -> Iterator[_EntryPoint]:
    """A group is a table of names, or lines of `name = module:object`."""
    for group, members in groups.items() if isinstance(groups, dict) else ():
        listed = [f"{key} = {value}" for key, value in members.items()] if isinstance(members, dict) else members
        for line in "\n".join(map(str, as_list(list(listed) if isinstance(listed, tuple) else listed))).splitlines():
            name, _, target = line.partition("=")
            yield str(group), name.strip(), target.strip()
