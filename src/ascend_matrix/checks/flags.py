"""Label a cell by what the release did with its variant's variables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ascend_matrix.plan.variants import Variant
from ascend_matrix.results.record.records import Evidence, RawCell
from ascend_matrix_plugin.shared.chips import is_950
from ascend_matrix_plugin.shared.releases import BLOCKS_PARALLEL, LINK_LIBDEVICE, Flags, libdevice_was_called

_NO_PASS = "so the cell is no pass of extern-libs."


def as_it_ran(cell: RawCell, variant: Variant, passes: Sequence[Path]) -> RawCell:
    """Until a pass has asked the release itself, the labels are those of the table of releases."""
    flags = next(filter(None, map(Flags.read, passes)), None)
    if flags is None:
        return cell
    unlinked = _unlinked_library(cell, variant, flags, any(map(libdevice_was_called, passes)))
    warnings = dict.fromkeys((*cell.warnings, *filter(None, (_unheeded_blocks_parallel(cell, flags), unlinked))))
    is_default = variant.is_default(flags.blocks_parallel_by_default)
    return replace(cell, default_variant=is_default, warnings=tuple(warnings), unlinked=bool(unlinked))


def _unheeded_blocks_parallel(cell: RawCell, flags: Flags) -> str | None:
    asked = (cell.provenance.variables.get(BLOCKS_PARALLEL) or "").lower() in ("1", "true")
    if flags.blocks_parallel == asked:
        return None
    ran = "with" if flags.blocks_parallel else "without"
    return f"This release does not heed {BLOCKS_PARALLEL}, so the cell ran {ran} all-blocks-parallel."


def _unlinked_library(cell: RawCell, variant: Variant, flags: Flags, was_called: bool) -> str | None:
    """No Ascend backend reads the option itself. Some link their libdevice under the variable, but not for a 950."""
    has_variable = bool(cell.provenance.variables.get(LINK_LIBDEVICE))
    if not has_variable and "extern_libs" not in variant.launch_options():
        return None
    if not has_variable:
        return f"This release ignores the option extern_libs, {_NO_PASS}"
    if not flags.reads_libdevice:
        return f"This release ignores the option extern_libs and never reads {LINK_LIBDEVICE}, {_NO_PASS}"
    if is_950(cell.chip):
        return f"This chip ignores the option extern_libs and {LINK_LIBDEVICE}, {_NO_PASS}"
    if cell.evidence is not Evidence.NPU and not was_called:
        return f"No kernel called into the libdevice that this release links under {LINK_LIBDEVICE}, {_NO_PASS}"
    return None
