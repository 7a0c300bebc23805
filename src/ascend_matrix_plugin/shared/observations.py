"""What the executor and the launch hooks notice while one test runs. The plugin collects it when the test ends."""

import atexit
import os
import pickle
import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ascend_matrix_plugin.shared.symptoms import Symptom
from ascend_matrix_plugin.shared.variables import set_variables

# The real stack raises these too, so a test may expect them. For any other, a chip goes on silently or faults.
_CATCHABLE = (Symptom.CPU_TENSOR, Symptom.DEVICE_ASSERT, Symptom.EMPTY_GRID, Symptom.GRID_TOO_LARGE, Symptom.BAD_GRID)
# Set while a test runs again: the autotune configuration to choose, or "" for the usual one.
CHOICE = "ASCEND_MATRIX_AUTOTUNE_CHOICE"
_MAILBOX = "ASCEND_MATRIX_MAILBOX"


class HostGap(Exception):
    """The stack did its part, but the host executor cannot go on. The test's outcome is `compiled`."""

    def __init__(self, operation: str) -> None:
        super().__init__(operation)
        # Noted here, so that a test which swallows the exception still does not pass.
        current().gaps.append(str(self))
        tell_parent()

    def __str__(self) -> str:
        """Not in `args`, from which a pool's parent makes the error again."""
        return f"the host executor cannot run {self.args[0]}"


class ExecutorFault(Exception):
    """A fault in our own code. It says nothing about the stack, and the test's outcome is an error."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        current().own_faults.append(str(self))
        tell_parent()

    def __str__(self) -> str:
        return f"a fault in ascend-matrix, not in the stack or the test: {self.args[0]}"


class LaunchRefused(RuntimeError):
    """A launch that the device's runtime would refuse, or a kernel that would fault on the device."""

    def __init__(self, symptom: Symptom, message: str, **figures: object) -> None:
        super().__init__(message)
        self.symptom = symptom
        # By the names of the fields of the results' `Failure`.
        self.figures = {"symptom": symptom, **figures}
        if symptom not in _CATCHABLE:
            current().fail(self)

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
    # They fail the test even if they never reach pytest: our findings, and what was raised in a thread.
    errors: list[BaseException] = field(default_factory=list)
    # Why a pass would claim too much. Unlike a gap, these leave the values right, so a failure stands.
    unchecked: list[str] = field(default_factory=list)
    # One autotune configuration for each set of values that they wrote, with how it differs from another.
    choices: dict[str, str] = field(default_factory=dict)
    # The hazards that end once the test has passed with each of those.
    disagreements: set[str] = field(default_factory=set)
    # While a test runs again: a tuner took the configuration that `CHOICE` names.
    made_the_choice: bool = False
    # Operations that our code computed in place of the stack's.
    stand_ins: set[str] = field(default_factory=set)
    # The operations on tiles in the kernels that `hivm` ran, by whose code gave their values.
    library_operations: set[str] = field(default_factory=set)
    own_operations: set[str] = field(default_factory=set)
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
    # Bytes that each pipe moved in all launches, by the kernel's digest.
    traffic: dict[str, Counter[str]] = field(default_factory=dict)

    def ran(self, executor: str, stand_ins: Iterable[str]) -> None:
        self.launches += 1
        self.executor = "linalg" if self.executor == "linalg" else executor
        self.ran_on_hivm |= executor == "hivm"
        self.stand_ins.update(stand_ins)

    def fail(self, error: BaseException) -> None:
        # After a gap, tensors hold anything.
        if not self.gaps:
            self.errors.append(error)

    def absorb(self, child: "Observations") -> None:
        for name, theirs in vars(child).items():
            if isinstance(theirs, list):
                vars(self)[name] += [one for one in theirs if one not in vars(self)[name]]
            elif isinstance(theirs, set | bool):
                vars(self)[name] |= theirs
        self.choices |= child.choices
        self.launches += child.launches
        self.ub_bits = max(self.ub_bits or 0, child.ub_bits or 0) or None
        self.executor = "linalg" if self.executor == "linalg" else child.executor or self.executor
        for kernel, moved in child.traffic.items():
            self.traffic.setdefault(kernel, Counter()).update(moved)

    def hazard(self, kind: str, message: str) -> None:
        if (kind, message) not in self.hazards:
            self.hazards.append((kind, message))
            self.warnings.append(message)


_current = Observations()


def current() -> Observations:
    return _current


def collect(then: Observations | None = None) -> Observations:
    """Hand over what was noticed so far, and start afresh or go on with `then`."""
    global _current
    noticed, _current = _current, then or Observations()
    return noticed


# The folder in which the processes that tests start leave what they notice.
_mailbox: Path | None = None
_is_child = False


def listen_to_children(inside: Path) -> None:
    global _mailbox, _is_child
    _mailbox, _is_child = inside / f"children-{uuid.uuid4().hex}", False
    set_variables({_MAILBOX: os.fspath(_mailbox)})
    os.register_at_fork(after_in_child=become_child)


def become_child() -> None:
    global _mailbox, _is_child
    _mailbox, _is_child = _mailbox or Path(os.environ[_MAILBOX]), True
    collect()
    atexit.register(tell_parent)


def tell_parent() -> None:
    """Call it as soon as there is news: a pool's workers outlive a test, and are killed in the end."""
    blank = Observations(operations=_current.operations)
    if _mailbox and _is_child and _current != blank:
        _mailbox.mkdir(parents=True, exist_ok=True)
        draft = _mailbox / uuid.uuid4().hex
        _current.errors = [_portable(error) for error in _current.errors]
        draft.write_bytes(pickle.dumps(_current))
        draft.replace(draft.with_suffix(".noticed"))
        # In place, since a tuner knows a test by this object.
        vars(_current).update(vars(blank))


def _portable(error: BaseException) -> BaseException:
    """A test's own exception may not survive pickling."""
    if isinstance(error, LaunchRefused):
        return error
    kind = AssertionError if isinstance(error, AssertionError) else RuntimeError
    return kind(f"{error!r} in a child process")


def hear_children() -> None:
    for letter in sorted(_mailbox.glob("*.noticed"), key=os.path.getmtime) if _mailbox else ():
        _current.absorb(pickle.loads(letter.read_bytes()))
        letter.unlink()
