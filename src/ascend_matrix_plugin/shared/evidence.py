"""The levels of evidence, for the runner and the plugin alike. A new level is added here alone."""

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
        return _MEANINGS[self]

    @property
    def on_cpu(self) -> bool:
        """Our stand-ins take the place of the device, torch_npu and CANN."""
        return self in (Evidence.COMPILE, Evidence.HOST)

    @property
    def runs_kernels(self) -> bool:
        return self not in (Evidence.NONE, Evidence.COMPILE)


_MEANINGS = {
    Evidence.NONE: "nothing ran.",
    Evidence.CUDA: "a control on upstream triton and a GPU. It says nothing about Ascend.",
    Evidence.COMPILE: "the real wheels compiled each kernel, and none was run. It says nothing about their results.",
    Evidence.HOST: "the real wheels compiled each kernel, and it ran on the CPU. No NPU was used, so CANN's runtime, "
    "operators, last compiler stage and math library are untested.",
    Evidence.NPU: "ran on a real NPU, with that CANN. It says nothing about other chips.",
}
# What `--evidence` can ask for, beside `auto`.
REQUESTABLE = tuple(level for level in Evidence if level.strength > Evidence.CUDA.strength)
# What a policy can accept for a release.
SUFFICIENT = tuple(level for level in REQUESTABLE if level.runs_kernels)
