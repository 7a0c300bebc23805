"""`init`: write noxfile.py and matrix.toml for the project in the working folder, from what it pins and imports."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from ascend_matrix.commands import options
from ascend_matrix.commands.survey import layout
from ascend_matrix.commands.survey.collecting import Draft, improved
from ascend_matrix.commands.survey.listed import listed_requirements, on_the_command_line
from ascend_matrix.commands.survey.mends import native_names
from ascend_matrix.commands.survey.versions import pinned_stack
from ascend_matrix.envs.own_wheel import own_address, own_wheel
from ascend_matrix.envs.requirements import local_path
from ascend_matrix.errors import UsageError
from ascend_matrix.files import PACKAGE, bundled, near, replace_file
from ascend_matrix.plan.config import load_config
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.terminal import say
from ascend_matrix_plugin.shared import releases

_CONFIG = Path("matrix.toml")
_OF_THE_STACK = {"triton-ascend", "torch", "torch-npu"}
_WORKFLOW = Path(".github/workflows/ascend-matrix.yml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--github", action="store_true", help=f"also write {_WORKFLOW}, which needs no NPU")
    parser.add_argument("--suite", type=Path, metavar="PATH", help="your tests; default: pytest's testpaths, or tests/")
    options.add_options(parser, "extra", "triton_ascend")
    parser.add_argument("--no-collect", action="store_true", help="only read the project; install and run nothing")
    parser.epilog = "A file that exists is never changed."


def run(args: argparse.Namespace) -> int:
    noxfile = Path("noxfile.py")
    draft = _first_draft(args.suite, args.extra, args.triton_ascend) if _is_free(_CONFIG) else None
    if draft:
        _write(_CONFIG, "matrix.toml", draft=draft)
    if _is_free(noxfile):
        _write(noxfile, "noxfile.py")
    elif b"ascend_matrix" not in noxfile.read_bytes():
        say("For the sessions, add to it:\n  from ascend_matrix.sessions import register\n  register(__file__)")
    if args.github and _is_free(_WORKFLOW):
        _write(_WORKFLOW, "workflow.yml", source=own_address() or _vendored())
    if draft and draft.suite and not args.no_collect and sys.platform == "linux":
        # Last, and saved at each step, so that Ctrl-C or a lost network leaves a project that is set up.
        for better in improved(draft, _CONFIG.absolute()):
            replace_file(_CONFIG, _rendered("matrix.toml", draft=better))
    say("Next: `nox -s matrix`, or `ascend-matrix matrix`. It writes to results/, which git should ignore.")
    return 0


def _is_free(path: Path) -> bool:
    taken = path.exists() or path.is_symlink()
    if taken:
        say(f"Kept {path}, which exists already.")
    return not taken


def _first_draft(suite: Path | None, extra: list[str], release: str | None) -> Draft:
    if suite and not suite.exists():
        raise UsageError(f"The suite {suite} does not exist. Name a folder of tests with --suite.")
    for entry in extra:
        local_path(entry, Path.cwd())
    pyproject = layout.pyproject_in(Path())
    shipped = load_config(bundled() / "matrix.toml")
    stack = _stack(shipped.stacks, extra, release)
    extra = [entry for entry in extra if not on_the_command_line([entry]).needs.keys() & _OF_THE_STACK]
    suite = suite or layout.find_tests(pyproject)
    if not suite:
        say("Found no tests here. Until you set `path` in matrix.toml, the bundled suite runs.")
    needs = layout.find_needs(pyproject)
    if not layout.is_package(pyproject):
        below = ", ".join(f"./{path}" for path in layout.packages_below()[:5])
        say(
            "Found no package here: there is no setup.py, and no pyproject.toml that defines one. If your tests import "
            f"one, `install` in matrix.toml needs its folder.{f' These folders hold one: {below}' if below else ''}"
        )
    elif layout.is_compiled(Path()):
        needs = layout.own_packages()
        say("The package has compiled parts, which may need CANN, so it is imported from its folder and not built.")
    if stand_ins := native_names():
        say(f"On the CPU, stand-ins take the place of this compiled code: {', '.join(stand_ins)}")
    return Draft(
        suite=suite,
        install=(*needs, *extra),
        given=tuple(extra),
        stand_ins=stand_ins,
        stacks=(stack,),
        fallback=shipped.stacks[0],
        variants=tuple(one for one in shipped.variants if one.name in _variants_of(stack)),
    )


def _stack(shipped: Sequence[Stack], extra: list[str], release: str | None) -> Stack:
    """What the command line names comes before what the project lists."""
    named = shipped[0].with_triton_ascend(release) if release else None
    asked = [*extra, *([f"triton-ascend=={named.pins.triton_ascend}"] if named else [])]
    stack = pinned_stack(on_the_command_line(asked), listed_requirements(), shipped)
    return stack.with_triton_ascend(named.wheel) if named and named.wheel else stack


def _variants_of(stack: Stack) -> tuple[str, ...]:
    """With the flags off, and as the release runs when nobody sets one."""
    by_default = releases.of(stack.pins.triton_ascend).blocks_parallel_by_default
    return ("baseline", "all-blocks-parallel") if by_default else ("baseline",)


def _vendored() -> str:
    with_workflow = _WORKFLOW.parents[1] / "ascend-matrix"
    wheel = next(with_workflow.glob("*.whl"), None) or own_wheel(with_workflow)
    say(f"The workflow installs {wheel}, as GitHub cannot reach where this ascend-matrix came from. Commit it too.")
    return f"./{wheel}"


def _write(path: Path, template: str, **values: Any) -> None:
    replace_file(path, _rendered(template, **values))
    say(f"Wrote {path}.")


def _rendered(template: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PACKAGE / "templates"), trim_blocks=True, keep_trailing_newline=True
    )
    # JSON's strings and lists are also TOML's and YAML's.
    templates.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
    templates.filters["near"] = near
    return templates.get_template(f"{template}.jinja").render(values)
