"""Label a cell by what the release did with its variant's variables."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ascend_matrix.plan.variants import Variant
from ascend_matrix.results.record.records import RawCell
from ascend_matrix_plugin.shared.releases import BLOCKS_PARALLEL, LINK_LIBDEVICE, Flags


def as_it_ran(cell: RawCell, variant: Variant, passes: Iterable[Path]) -> RawCell:
    """Until a pass has asked the release itself, the labels are those of the table of releases."""
    flags = next(filter(None, map(Flags.read, passes)), None)
    if flags is None:
        return cell
    warnings = dict.fromkeys((*cell.warnings, *_surprises(cell.provenance.variables, flags)))
    return replace(cell, default_variant=variant.is_default(flags.blocks_parallel_by_default), warnings=tuple(warnings))


def _surprises(variables: dict[str, str | None], flags: Flags) -> Iterator[str]:
    asked = (variables.get(BLOCKS_PARALLEL) or "").lower() in ("1", "true")
    if flags.blocks_parallel != asked:
        ran = "with" if flags.blocks_parallel else "without"
        yield f"This release does not heed {BLOCKS_PARALLEL}, so the cell ran {ran} all-blocks-parallel."
    if variables.get(LINK_LIBDEVICE) and not flags.reads_libdevice:
        yield f"This release never reads {LINK_LIBDEVICE}, so the variable linked no library."
