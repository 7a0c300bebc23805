"""What our plugin needs in a stack. It is added once the stack is resolved, so that it never moves or blocks a pin."""

import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement

from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.envs.uv import InstallError, uv
from ascend_matrix.results.record.records import Status

LLVMLITE = Requirement("llvmlite>=0.50,<0.51")
# The oldest releases that the plugin runs on.
FOR_PYTEST = tuple(map(Requirement, ("pytest>=7.4", "pluggy>=1.2", "pytest-xdist>=3.5", "filelock")))
NEEDS = (*FOR_PYTEST, LLVMLITE)
_PIN = re.compile(r"^([\w.-]+)==([\w.!]+)", re.MULTILINE)


def pins_in(text: str) -> dict[str, str]:
    """Without local versions, so that either build of torch satisfies them."""
    return dict(_PIN.findall(text))


def unfit(needs: Iterable[Requirement], present: Mapping[str, str]) -> list[Requirement]:
    """The needs for which another release is there."""
    return [n for n in needs if n.name in present and not n.specifier.contains(present[n.name], prereleases=True)]


def _refuse_an_old_pytest(present: Mapping[str, str]) -> None:
    """A process has room for only one pytest, and the suite's may not be swapped for ours."""
    for need in unfit(FOR_PYTEST, present):
        raise InstallError(
            f"ascend-matrix cannot run on the suite's {need.name} {present[need.name]}, as its plugin needs {need}. "
            f"The stack is not at fault. Let the suite take a newer {need.name}."
        )


def install(python: Path, present: Mapping[str, str], locked: Mapping[str, str], sources: Sequence[str]) -> None:
    """Add to an environment what it lacks, in the `locked` releases where they fit. `sources` are option lines."""
    _refuse_an_old_pytest(present)
    command = ["install", "--python", str(python)]
    attempts = [[*command, "--offline"], command] if locked else []
    for attempt in attempts:
        with contextlib.suppress(InstallError):
            _ask(attempt, present, {**locked, **present}, sources)
            return
    _ask(command, present, present, sources)


def resolve(
    present: Mapping[str, str], preferred: Mapping[str, str], target: Sequence[str], sources: Sequence[str]
) -> dict[str, str]:
    """The packages that `install` would add on the `target` platform."""
    _refuse_an_old_pytest(present)
    with scratch_folder() as folder:
        output = write_pins(folder / "pins.txt", preferred)
        resolved = pins_in(_ask(["compile", *target, "-o", str(output)], present, present, sources))
    return {name: version for name, version in resolved.items() if name not in present}


def write_pins(path: Path, pins: Mapping[str, str]) -> Path:
    path.write_text("".join(f"{name}=={version}\n" for name, version in pins.items()), encoding="utf-8")
    return path


def _ask(command: Sequence[str], present: Mapping[str, str], held: Mapping[str, str], sources: Sequence[str]) -> str:
    missing = [str(need) for need in NEEDS if need.name not in present]
    if not missing:
        return ""
    with scratch_folder() as folder:
        listed = folder / "requirements.in"
        listed.write_text("\n".join([*sources, *missing]), encoding="utf-8")
        rules = ["--only-binary=:all:", f"--constraints={write_pins(folder / 'held.txt', held).as_uri()}"]
        try:
            return uv("pip", *command, *(["-r"] if command[0] == "install" else []), listed, *rules)
        except InstallError as error:
            if error.status is not Status.BROKEN:
                raise
            raise InstallError(
                f"ascend-matrix needs {', '.join(missing)}, which the suite's packages leave no room for. "
                f"The stack is not at fault. ({error})"
            ) from error
