"""The `ascend-matrix` command. Only the chosen verb is imported, which keeps `--help` quick."""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Iterator, Sequence

from ascend_matrix.errors import UsageError
from ascend_matrix.platforms import refuse_windows
from ascend_matrix.terminal import say
from ascend_matrix_plugin.shared.lifeline import end_with_parent

# Set by the nox sessions.
VIA_NOX = "ASCEND_MATRIX_VIA_NOX"
_IN_A_CHECKOUT = "Work on ascend-matrix itself, in a checkout"
_GROUPS = {
    "Run tests": {
        "matrix": "Run the matrix, print the table and write the reports",
        "stack": "Run one stack",
        "here": "Run the suite and the variants in an existing environment",
    },
    "Choose or mend an installation": {
        "suggest": "List the stacks that fit a component that you already have",
        "doctor": "Check an existing environment, without changing it",
    },
    "Sign off a release": {
        "qualify": "Say whether a candidate triton-ascend can ship",
        "bisect": "Find the first bad one of several wheels or versions",
        "diff": "Compare two runs, or two stacks of one run",
    },
    "Read results": {
        "report": "Draw the reports of a results folder again",
        "kernels": "Show what a run compiled, kernel by kernel",
        "propose": "Propose expectations.toml entries from a run",
        "merge": "Join the results folders of several hosts or shards",
    },
    "Set up a project or a host": {
        "init": "Write noxfile.py and matrix.toml for your own project",
        "lock": "Write constraints/ from matrix.toml",
        "plan": "List the cells, as text, a CI job matrix or docker commands",
        "download": "Fetch every wheel that a machine without internet needs",
        "tools": "Install the host executor's compilers, and print their paths",
        "schema": "Print the JSON Schema of results.json or matrix.toml",
    },
    _IN_A_CHECKOUT: {
        "hunt": "Compare the two executors on generated kernels, in one stack",
        "record": "Record a run as the results that the package ships",
        "selftest": "Run this project's own tests",
        "lint": "Run ruff, mypy and the import contracts",
        "bench": "Measure the speed and memory ratios",
    },
}
VERBS = {verb: summary for group in _GROUPS.values() for verb, summary in group.items()}
CHECKOUT_VERBS = tuple(_GROUPS[_IN_A_CHECKOUT])
# Every other verb has the module of its own name.
_MODULES = {"stack": "matrix", "here": "matrix", "selftest": "checkout", "lint": "checkout", "bench": "checkout"}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        # Imported here: it would be a third of the time of --help.
        import importlib.metadata

        print(f"ascend-matrix {importlib.metadata.version('ascend-matrix')}")
        parser.exit()


def _listing() -> Iterator[str]:
    for heading, group in _GROUPS.items():
        yield f"{heading}:"
        yield from (f"  {verb:<10}{summary}" for verb, summary in group.items())
        yield ""


def _load(verb: str, parser: argparse.ArgumentParser) -> None:
    from pathlib import Path

    from ascend_matrix.files import user_path

    command = importlib.import_module(f"ascend_matrix.commands.{_MODULES.get(verb, verb)}")
    parser.register("type", Path, user_path)
    parser.set_defaults(verb=verb, run=command.run)
    command.add_arguments(parser)


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. What follows the first `--` goes to pytest untouched, as `pytest_args`."""
    split = argv.index("--") if "--" in argv else len(argv)
    parser = argparse.ArgumentParser(
        prog="ascend-matrix",
        description=sys.modules[__package__].__doc__,
        epilog="\n".join(_listing()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    verbs = parser.add_subparsers(required=True, metavar="VERB", help="one of those below; each has its own --help")
    for verb, summary in VERBS.items():
        verb_parser = verbs.add_parser(verb, description=summary, allow_abbrev=False)
        if list(argv[:1]) == [verb]:
            _load(verb, verb_parser)
    return parser.parse_args(argv[:split], argparse.Namespace(pytest_args=tuple(argv[split + 1 :])))


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if os.environ.get(VIA_NOX) and sys.platform == "linux":
        # nox dies of SIGTERM without passing it on.
        end_with_parent(signal.SIGTERM)
    try:
        refuse_windows()
        args = parse(sys.argv[1:] if argv is None else argv)
        status = int(args.run(args))
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would complain again as it flushes at its exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except UsageError as error:
        return _refuse(str(error), status=2)
    except OSError as error:
        return _refuse(f"{error}. Check the path, its permissions and the free disk space.", status=1)
    except KeyboardInterrupt:
        return _refuse("interrupted", status=130)


def _refuse(message: str, status: int) -> int:
    say(f"ascend-matrix: {message}")
    return status
