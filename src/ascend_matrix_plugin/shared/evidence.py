"""The levels of evidence, for the runner and the plugin alike. A new level is added here alone."""

from dataclasses import dataclass
from enum import Enum


class Evidence(str, Enum):
    """From the weakest to the strongest. A CUDA control says nothing about Ascend, so it ranks low."""

    NONE = "none"
    CUDA = "cuda"
    COMPILE = "compile"
    HOST = "host"
    NPU = "npu"

    def __str__(self) -> str:
        return str(self.value)

    @property
    def strength(self) -> int:
        return list(Evidence).index(self)

    @property
    def meaning(self) -> str:
        return _LEVELS[self].meaning

    @property
    def on_cpu(self) -> bool:
        """Our stand-ins take the place of the device, torch_npu and CANN."""
        return _LEVELS[self].on_cpu

    @property
    def runs_kernels(self) -> bool:
        return _LEVELS[self].runs_kernels


@dataclass(frozen=True)
class _Level:
    meaning: str
    on_cpu: bool = False
    runs_kernels: bool = True


_LEVELS = {
    Evidence.NONE: _Level("nothing ran.", runs_kernels=False),
    Evidence.CUDA: _Level("a control on upstream triton and a GPU. It says nothing about Ascend."),
    Evidence.COMPILE: _Level(
        "the real wheels compiled each kernel, and none was run. It says nothing about their results.",
        on_cpu=True,
        runs_kernels=False,
    ),
    Evidence.HOST: _Level(
        "the real wheels compiled each kernel, and it ran on the CPU. No NPU was used, so CANN's runtime, "
        "last compiler stage and math library, and torch_npu at run time, are untested.",
        on_cpu=True,
    ),
    Evidence.NPU: _Level("ran on a real NPU, with that CANN. It says nothing about other chips."),
}
# What `--evidence` can ask for, beside `auto`.
REQUESTABLE = tuple(level for level in Evidence if level.strength > Evidence.CUDA.strength)
# What a policy can accept for a release.
SUFFICIENT = tuple(level for level in REQUESTABLE if level.runs_kernels)
