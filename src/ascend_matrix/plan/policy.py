"""What `qualify` demands of a release: the `[policy]` table of matrix.toml."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    min_evidence: str = "npu"
    # Whether both sides must be full, unfiltered runs.
    full: bool = False
    # The kinds of warning that block a release.
    block: tuple[str, ...] = ()
    # Patterns over "STACK" or "STACK/VARIANT". Empty: every cell of either side is required.
    required: tuple[str, ...] = ()
    # A candidate's stack id, and the baseline stack that it is judged against.
    pairs: dict[str, str] = field(default_factory=dict)
