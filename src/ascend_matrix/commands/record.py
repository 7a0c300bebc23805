"""`record`: write the results that ship with the package, the READMEs' tables and the pages of features and faults."""

import argparse
from pathlib import Path

from ascend_matrix.checks.recording import recording_of
from ascend_matrix.cli import parse
from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled, replace_file
from ascend_matrix.report.files.recorded_pages import faults_tables, features_page, stacks_table, with_block
from ascend_matrix.report.files.table_words import READMES
from ascend_matrix.results.record.shipped import SHIPPED, dump_recording, load_recording
from ascend_matrix.results.record.store import load_run
from ascend_matrix.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="?", type=Path, help="the folder of a whole default run; without it, the matrix runs first"
    )
    parser.add_argument("--pages", action="store_true", help="keep the recorded results, and only draw the pages again")


def run(args: argparse.Namespace) -> int:
    readmes = {bundled() / name: words for name, words in READMES.items()}
    faults = bundled() / "docs" / "triton-ascend-faults.md"
    if not faults.exists():
        raise UsageError("This verb works on the source. Clone the repository, and run it there through nox.")
    recording = load_recording() if args.pages else recording_of(load_run(args.results or _run_matrix()))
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
    return 0


def _run_matrix() -> Path:
    out = bundled() / "results" / "recorded"
    matrix = parse(["matrix", f"--config={bundled() / 'matrix.toml'}", f"--out={out}"])
    matrix.run(matrix)
    return out
