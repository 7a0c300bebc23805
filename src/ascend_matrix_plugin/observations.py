"""What the executor and the launch hooks notice while one test runs. The plugin collects it when the test ends."""

from dataclasses import dataclass, field


class HostGap(Exception):
    """The stack did its part, but the host executor cannot go on. The test's outcome is `compiled`."""

    def __init__(self, operation: str) -> None:
        super().__init__(f"the host executor cannot run {operation}")
        # Noted here, so that a test which swallows the exception still does not pass.
        current().gaps.append(str(self))


class LaunchRefused(RuntimeError):
    """A launch that the device's runtime would refuse, or a kernel that would fault on the device."""


@dataclass
class Observations:
    # One digest for each kernel launched, over what the compilers made of it.
    kernels: set[str] = field(default_factory=set)
    ub_bits: int | None = None
    warnings: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    # Math functions of the launched kernels that the host's library computed in place of CANN's.
    stand_in_math: set[str] = field(default_factory=set)


_current = Observations()


def current() -> Observations:
    return _current


def collect() -> Observations:
    """Hand over what was noticed so far, and start afresh."""
    global _current
    noticed, _current = _current, Observations()
    return noticed
