"""Variants, and what each one means for a given triton-ascend release."""

from dataclasses import dataclass, field
from typing import Any

from ascend_matrix_plugin.shared import releases
from ascend_matrix_plugin.shared.cell_spec import LIBDEVICE


@dataclass(frozen=True, kw_only=True)
class Variant:
    name: str
    extern_libs: bool = False
    blocks_parallel: bool = False
    # The user's own variables, where None unsets one, and launch options.
    env: dict[str, str | None] = field(default_factory=dict)
    launch: dict[str, Any] = field(default_factory=dict)

    def variables(self, release: str) -> dict[str, str | None]:
        facts = releases.of(release)
        return {
            **facts.variables,
            releases.BLOCKS_PARALLEL: "1" if self.blocks_parallel else facts.blocks_parallel_off,
            # Any value turns it on, even 0.
            releases.LINK_LIBDEVICE: "1" if self.extern_libs and facts.links_libdevice else None,
            **self.env,
        }

    def launch_options(self) -> dict[str, Any]:
        return ({"extern_libs": {"libdevice": LIBDEVICE}} if self.extern_libs else {}) | self.launch

    def is_default_of(self, release: str) -> bool:
        return self.is_default(releases.of(release).blocks_parallel_by_default)

    def is_default(self, blocks_parallel_by_default: bool) -> bool:
        plain = not (self.extern_libs or self.env or self.launch)
        return plain and self.blocks_parallel == blocks_parallel_by_default


BUILT_IN = (
    Variant(name="baseline"),
    Variant(name="extern-libs", extern_libs=True),
    Variant(name="all-blocks-parallel", blocks_parallel=True),
    Variant(name="extern-libs+all-blocks-parallel", extern_libs=True, blocks_parallel=True),
)
