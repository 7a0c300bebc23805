"""`kernels`: what a run compiled, kernel by kernel."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ascend_matrix.commands.sides import load_side
from ascend_matrix.errors import UsageError
from ascend_matrix.files import replace_file
from ascend_matrix.plan.names import file_name, pick
from ascend_matrix.report.kernels import assignments, phrases
from ascend_matrix.report.text import plural, some
from ascend_matrix.results.compare.pairing import counterparts
from ascend_matrix.results.record.grouping import grouped
from ascend_matrix.results.record.kernels import (
    FILE_NAMES,
    Compiled,
    Kernel,
    KernelRow,
    KernelView,
    kernel_view,
    stages_of,
)
from ascend_matrix.results.record.records import Cell
from ascend_matrix.run.output import LATEST
from ascend_matrix.terminal import printable, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="?", default=str(LATEST), help=f"a results folder, or FOLDER:STACK; default: {LATEST}"
    )
    parser.add_argument(
        "--against", metavar="A", help="show what changed from this folder, FOLDER:STACK, or stack of the run"
    )
    parser.add_argument("--stack", metavar="ID", help="only this stack")
    parser.add_argument("--variant", metavar="NAME", help="only this variant")
    parser.add_argument("--test", metavar="TEXT", help="only the kernels of this test, or of those whose id holds it")
    parser.add_argument("--name", metavar="TEXT", help="only kernels whose name or file holds this")
    parser.add_argument("--limit", type=int, default=20, metavar="N", help="how many to print (default: 20; 0: all)")
    parser.add_argument("--json", action="store_true", help="print all of them as JSON")
    parser.add_argument(
        "--export", type=Path, metavar="DIR", help="write their TTIR, linalg, HIVM and compiler command into DIR"
    )


def run(args: argparse.Namespace) -> int:
    if args.limit < 0:
        raise UsageError(f"--limit {args.limit} is negative. Give a count, or 0 for all.")
    cells = _chosen_cells(load_side(args.results, LATEST).cells, args.stack, args.variant)
    before = load_side(args.against, _folder_of(args.results)).cells if args.against else ()
    # Against one of its own stacks, a run shows the others.
    own = {cell.logs for cell in before}
    cells = [cell for cell in cells if cell.logs not in own] or cells
    view = kernel_view(cells, counterparts(before, cells))
    if not (view.rows or view.unlaunched):
        raise UsageError(
            f"{args.results} has no notes of kernels: its tests compiled none, its logs were left behind, or an "
            "earlier release wrote it. Run the matrix again."
        )
    if args.against and not view.compared:
        raise UsageError(f"{args.against} has no notes of kernels for these stacks and variants. Name a run that has.")
    view = _narrowed(view, args.test, args.name)
    if args.export:
        say(f"Wrote {plural(_export(view, cells, args.export), 'folder')} into {args.export}.")
    if args.json:
        print(json.dumps(_document(view, cells), indent=2))
    else:
        print(printable("\n".join(_lines(view, cells, args.limit or sys.maxsize))))
    return 0


def _folder_of(side: str) -> Path:
    return Path(side if Path(side).exists() else side.rpartition(":")[0] or LATEST)


def _chosen_cells(cells: Sequence[Cell], stack: str | None, variant: str | None) -> Sequence[Cell]:
    for what, wanted in (("stack", stack), ("variant", variant)):
        if wanted is not None:
            name = pick(wanted, {getattr(cell, what): getattr(cell, what) for cell in cells}, f"{what} of that run")
            cells = [cell for cell in cells if getattr(cell, what) == name]
    return cells


def _narrowed(view: KernelView, test: str | None, name: str | None) -> KernelView:
    if test is None and name is None:
        return view
    ids = {one for row in view.rows for one in row.tests}
    tests = {test} if test in ids else {one for one in ids if (test or "").lower() in one.lower()}

    def wanted(kernel: Kernel) -> bool:
        named = (name or "").lower() in f"{kernel.file} {kernel.name}".lower()
        return named and (test is None or not tests.isdisjoint(kernel.tests))

    rows = [KernelRow(kept) for row in view.rows if (kept := tuple(one for one in row.cells if wanted(one.kernel)))]
    if not rows:
        asked = " ".join(f"--{option} {text}" for option, text in (("test", test), ("name", name)) if text is not None)
        raise UsageError(f"No kernel of that run matches {asked}. Leave it out to see them all.")
    return replace(view, rows=tuple(rows), unlaunched=(), gone=tuple(filter(wanted, view.gone)))


def _export(view: KernelView, cells: Sequence[Cell], out: Path) -> int:
    compiled = [(one, stages) for row in view.rows for one in row.cells if (stages := stages_of(one.kernel))]
    for one, stages in compiled:
        cell, kernel = cells[one.cell], one.kernel
        folder = out / file_name(cell.name.replace("/", "@")) / file_name(f"{kernel.name[:100]}-{kernel.id}")
        for stage, text in stages.items():
            replace_file(folder / FILE_NAMES[stage], text)
        about = {"pins": cell.pins and asdict(cell.pins), **_named(kernel)}
        replace_file(folder / "about.json", json.dumps(about | _in_cell(one, cell), indent=2) + "\n")
    return len(compiled)


def _named(kernel: Kernel) -> dict[str, Any]:
    return {name: getattr(kernel, name) for name in ("name", "file", "line", "constants", "signature")}


def _in_cell(one: Compiled, cell: Cell) -> dict[str, Any]:
    facts = asdict(one.kernel)
    kept = ("accepted", "refusal", "ub_bits", "ub_capacity_bits", "overflow", "fitting", "traffic", "tests", "stages")
    place = {name: getattr(cell, name) for name in ("stack", "variant", "chip", "arch", "compiler")}
    return place | {name: facts[name] for name in kept} | {"memory": one.kernel.memory, "changes": one.changes}


def _document(view: KernelView, cells: Sequence[Cell]) -> dict[str, Any]:
    return {
        "kernels": [
            _named(row.kernel) | {"cells": [_in_cell(one, cells[one.cell]) for one in row.cells]} for row in view.rows
        ],
        "unlaunched": list(map(asdict, view.unlaunched)),
        "gone": list(map(_named, view.gone)),
    }


def _lines(view: KernelView, cells: Sequence[Cell], limit: int) -> Iterator[str]:
    counts = {
        "refused on some stack": sum(row.refused for row in view.rows),
        "changed": sum(row.changed for row in view.rows),
        "gone": len(view.gone),
        "never launched": len(view.unlaunched),
    }
    remarks = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    yield f"{plural(len(view.rows), 'kernel')} compiled in {plural(len(cells), 'cell')}{remarks}."
    for row in view.rows[:limit]:
        yield ""
        yield from _row(row, cells)
    if len(view.rows) > limit:
        yield f"\n{len(view.rows) - limit:,} more: --limit 0 shows all, and --name or --test narrows."
    unlaunched = "No selected test launched" if any(cell.filtered for cell in cells) else "No test launched"
    for title, kernels in ((unlaunched, view.unlaunched), ("Only the other side compiled", view.gone)):
        if kernels:
            names = dict.fromkeys(f"{kernel.name} ({kernel.file}:{kernel.line})" for kernel in kernels)
            yield f"\n{title}: {some(names, limit)}"


def _row(row: KernelRow, cells: Sequence[Cell]) -> Iterator[str]:
    kernel = row.kernel
    yield f"{kernel.name}  {kernel.place}  {assignments(kernel.constants)}".rstrip()
    yield f"    types: {', '.join(kernel.signature.values()) or 'none'}; tests: {some(row.tests, 2) or 'none'}"
    for result, alike in grouped(row.cells, lambda one: "; ".join(phrases(one, cells[one.cell]))).items():
        yield f"    {_where([cells[one.cell] for one in alike], cells)}: {result}"


def _where(some_cells: Sequence[Cell], cells: Sequence[Cell]) -> str:
    if len(some_cells) == len(cells) > 1:
        return "every cell"
    stacks = dict.fromkeys(cell.stack for cell in some_cells)
    if len(some_cells) == sum(cell.stack in stacks for cell in cells):
        return some(stacks, 3)
    return some((cell.name for cell in some_cells), 3)
