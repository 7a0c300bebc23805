"""A stack: one pinned combination."""

from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from ascend_matrix.errors import UsageError
from ascend_matrix.files import user_path
from ascend_matrix.plan.document import release_or_wheel
from ascend_matrix.plan.pins import Pins


@dataclass(frozen=True, kw_only=True)
class Stack:
    id: str
    pins: Pins
    # A candidate wheel that takes the place of the index's triton-ascend.
    wheel: Path | None = None
    default: bool = True
    chips: tuple[str, ...] = ()
    ascendnpu_ir: str | None = None
    # Where its lock belongs; None for a stack that is always resolved afresh.
    lock: Path | None = None
    # The interpreter of an environment that is used as it is.
    existing: Path | None = None

    def with_triton_ascend(self, version_or_wheel: str | Path) -> "Stack":
        """This stack with another triton-ascend, to be resolved afresh against the other pins."""
        try:
            release = release_or_wheel(str(version_or_wheel))
        except ValueError as error:
            raise UsageError(
                f"{version_or_wheel} is neither a version nor a wheel of triton-ascend. {error}."
            ) from None
        wheel = user_path(release).absolute() if release.endswith(".whl") else None
        if wheel and not wheel.is_file():
            raise UsageError(f"The wheel {wheel} does not exist. Check the path.")
        version = str(parse_wheel_filename(wheel.name)[1]) if wheel else release
        return replace(self, pins=replace(self.pins, triton_ascend=version), wheel=wheel, lock=None)
