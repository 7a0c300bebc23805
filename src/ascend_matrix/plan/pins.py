"""The five versions that make a stack."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Pins:
    """Versions in their normal spelling. In an existing environment, a missing component is the empty string."""

    python: str
    triton_ascend: str
    torch: str
    torch_npu: str
    cann: str
