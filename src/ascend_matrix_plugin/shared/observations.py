"""What the executor and the launch hooks notice while one test runs. The plugin collects it when the test ends."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ascend_matrix_plugin.shared.symptoms import Symptom


class HostGap(Exception):
    """The stack did its part, but the host executor cannot go on. The test's outcome is `compiled`."""

    def __init__(self, operation: str) -> None:
        super().__init__(f"the host executor cannot run {operation}")
        # Noted here, so that a test which swallows the exception still does not pass.
        current().gaps.append(str(self))


class ExecutorFault(Exception):
    """A fault in our own code. It says nothing about the stack, and the test's outcome is an error."""

    def __init__(self, what: str) -> None:
        super().__init__(f"a fault in ascend-matrix, not in the stack or the test: {what}")
        current().own_faults.append(str(self))


class LaunchRefused(RuntimeError):
    """A launch that the device's runtime would refuse, or a kernel that would fault on the device."""

    def __init__(self, symptom: Symptom, message: str, **figures: object) -> None:
        super().__init__(message)
        self.symptom = symptom
        # By the names of the fields of the results' `Failure`.
        self.figures = {"symptom": symptom, **figures}

    def __reduce__(self) -> tuple[object, ...]:
        """A test's child process may send it to its parent."""
        return LaunchRefused, (self.symptom, str(self)), vars(self)


@dataclass
class Observations:
    # One digest for each kernel launched, over what the compilers made of it.
    kernels: set[str] = field(default_factory=set)
    ub_bits: int | None = None
    warnings: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    own_faults: list[str] = field(default_factory=list)
    # Operations that our code computed in place of the stack's.
    stand_ins: set[str] = field(default_factory=set)
    # Kernels that really ran, which excludes those that were only compiled.
    launches: int = 0
    # `hivm` if every launch ran the compiler's output, `linalg` if any did not.
    executor: str | None = None
    ran_on_hivm: bool = False
    # What `hivm` has spent so far, in the units of its budget.
    operations: int = 0
    # Why launches that had a compiler's output ran on `linalg`.
    fallbacks: set[str] = field(default_factory=set)
    # For a failure on `hivm`: `compiler` if the test passes on `linalg`, `lowering` if it fails there too.
    layer: str | None = None
    # (kind, message) of the warnings that `--strict` refuses: `overrun` and `autotune`.
    hazards: list[tuple[str, str]] = field(default_factory=list)
    # The furthest distance of each overrun, by the words around it.
    _overruns: dict[tuple[str, str], int] = field(default_factory=dict)
    # Bytes that each pipe moved in all launches, by the kernel's digest.
    traffic: dict[str, Counter[str]] = field(default_factory=dict)

    def ran(self, executor: str, stand_ins: Iterable[str]) -> None:
        self.launches += 1
        self.executor = "linalg" if self.executor == "linalg" else executor
        self.ran_on_hivm |= executor == "hivm"
        self.stand_ins.update(stand_ins)

    def hazard(self, kind: str, message: str) -> None:
        if (kind, message) not in self.hazards:
            self.hazards.append((kind, message))
            self.warnings.append(message)

    def overrun(self, access: str, distance: int, place: str) -> None:
        """Only the furthest is told, since each autotune configuration goes another distance."""
        earlier = self._overruns.get((access, place), 0)
        if distance <= earlier:
            return
        if earlier:
            self.hazards.remove(("overrun", f"{access} {earlier} bytes {place}"))
            self.warnings.remove(f"{access} {earlier} bytes {place}")
        self._overruns[access, place] = distance
        self.hazard("overrun", f"{access} {distance} bytes {place}")


_current = Observations()


def current() -> Observations:
    return _current


def collect() -> Observations:
    """Hand over what was noticed so far, and start afresh."""
    global _current
    noticed, _current = _current, Observations()
    return noticed
