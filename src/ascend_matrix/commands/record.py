"""`record`: write the results that ship with the package, the READMEs' tables and the pages of features and faults."""

import argparse
import re
from pathlib import Path

from ascend_matrix.checks.recording import with_run
from ascend_matrix.cli import parse
from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled, replace_file
from ascend_matrix.report.files.recorded_pages import faults_tables, features_page, stacks_table, with_block
from ascend_matrix.report.files.table_words import READMES
from ascend_matrix.results.record.shipped import SHIPPED, Recording, dump_recording, load_recording
from ascend_matrix.results.record.store import load_run
from ascend_matrix.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", nargs="?", type=Path, help="a run, whose stacks are renewed; without it, the default stacks run")
    add("--built-from", metavar="COMMIT", help="the source of the wheel that the run took with --triton-ascend")
    add("--pages", action="store_true", help="keep the recorded results, and only draw the pages again")


def run(args: argparse.Namespace) -> int:
    readmes = {bundled() / name: words for name, words in READMES.items()}
    faults = bundled() / "docs" / "triton-ascend-faults.md"
    if not faults.exists():
        raise UsageError("This verb works on the source. Clone the repository, and run it there through nox.")
    commit = _commit(args)
    recording = load_recording() if args.pages or SHIPPED.exists() else Recording(origins={}, cells=())
    if not args.pages:
        recording = with_run(recording, load_run(args.results or _run_matrix()), commit)
    files = {
        SHIPPED: dump_recording(recording),
        faults.with_name("features.md"): features_page(recording),
        faults: with_block(faults.read_text(encoding="utf-8"), faults_tables()),
    }
    for readme, words in readmes.items():
        files[readme] = with_block(readme.read_text(encoding="utf-8"), stacks_table(recording, words))
    for path, text in files.items():
        replace_file(path, text)
    say(f"Wrote {', '.join(str(path.relative_to(bundled())) for path in files)}.")
    for stack, origin in recording.origins.items():
        if origin.outdated_by:
            say(f"{stack} shows as out of date. Changed since it ran: {', '.join(origin.outdated_by)}.")
    return 0


def _commit(args: argparse.Namespace) -> str | None:
    if args.pages and args.results:
        raise UsageError(f"--pages records nothing. Leave it out to record {args.results}.")
    if args.built_from is None:
        return None
    if not args.results:
        raise UsageError("--built-from needs the folder of the run that took that wheel.")
    commit: str = args.built_from.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{7,40}", commit):
        raise UsageError(f"--built-from {args.built_from} is no commit. Give its hash: a branch or a tag can move.")
    return commit


def _run_matrix() -> Path:
    out = bundled() / "results" / "recorded"
    matrix = parse(["matrix", f"--config={bundled() / 'matrix.toml'}", f"--out={out}"])
    matrix.run(matrix)
    return out
