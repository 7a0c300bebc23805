"""The `ascend-matrix` command. Only the chosen verb is imported, which keeps `--help` quick."""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from ascend_matrix.errors import UsageError
from ascend_matrix.platforms import refuse_windows
from ascend_matrix.terminal import say
from ascend_matrix_plugin.shared.lifeline import end_with_parent

# Set by the nox sessions.
VIA_NOX = "ASCEND_MATRIX_VIA_NOX"
VERBS = {
    "matrix": "Run the matrix, print the table and write the reports",
    "stack": "Run one stack",
    "here": "Run the suite and the variants in an existing environment",
    "doctor": "Check an existing environment, without changing it",
    "suggest": "List the stacks that fit a component that you already have",
    "lock": "Write constraints/ from matrix.toml",
    "report": "Draw the reports of a results folder again",
    "diff": "Compare two runs, or two stacks of one run",
    "qualify": "Say whether a candidate triton-ascend can ship",
    "bisect": "Find the first bad one of several wheels or versions",
    "kernels": "Show what a run compiled, kernel by kernel",
    "propose": "Propose expectations.toml entries from a run",
    "merge": "Join the results folders of several hosts or shards",
    "plan": "List the cells, as text, a CI job matrix or docker commands",
    "init": "Write noxfile.py and matrix.toml for your own project",
    "download": "Fill a folder with every wheel that a machine without internet needs",
    "tools": "Install the Ascend compilers that the host executor uses, and print their paths",
    "schema": "Print the JSON Schema of results.json or matrix.toml",
    "record": "Record a run as the results that the package ships (in a checkout)",
    "selftest": "Run this project's own tests (in a checkout)",
    "lint": "Run ruff, mypy and the import contracts (in a checkout)",
    "bench": "Measure the speed and memory ratios (in a checkout)",
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        # Imported here: it would be a third of the time of --help.
        import importlib.metadata

        print(f"ascend-matrix {importlib.metadata.version('ascend-matrix')}")
        parser.exit()


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. What follows the first `--` goes to pytest untouched, as `pytest_args`."""
    split = argv.index("--") if "--" in argv else len(argv)
    parser = argparse.ArgumentParser(prog="ascend-matrix", description=sys.modules[__package__].__doc__)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for verb, summary in VERBS.items():
        verb_parser = verbs.add_parser(verb, help=summary, description=summary, allow_abbrev=False)
        if list(argv[:1]) == [verb]:
            command = importlib.import_module(f"ascend_matrix.commands.{verb}")
            command.add_arguments(verb_parser)
            verb_parser.set_defaults(run=command.run)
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
