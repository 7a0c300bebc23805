"""`init`: write noxfile.py and matrix.toml for the project in the working folder."""

import argparse
import json
from pathlib import Path
from typing import Any

import jinja2

from ascend_matrix.envs.own_wheel import own_address, own_wheel
from ascend_matrix.errors import UsageError
from ascend_matrix.files import PACKAGE, bundled, read_toml, replace_file
from ascend_matrix.plan.config import load_config
from ascend_matrix.plan.project import find_needs, find_tests, is_package, packages_below
from ascend_matrix.terminal import say

_WORKFLOW = Path(".github/workflows/ascend-matrix.yml")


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
    suite = suite or find_tests(Path(), pyproject)
    if not suite:
        say("Found no tests here. Until you set `path` in matrix.toml, the bundled suite runs.")
    needs = find_needs(Path(), pyproject)
    if not is_package(Path(), pyproject):
        below = ", ".join(f"./{path}" for path in packages_below(Path())[:5])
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
