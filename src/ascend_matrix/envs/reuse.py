"""Keep one environment for each set of inputs, and say why when a stack gets a new one."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ascend_matrix.envs import bytecode, nvidia, own_needs, requirements
from ascend_matrix.envs.install import install, overruled, site_packages
from ascend_matrix.envs.lock import LockState, lock_lines, lock_state
from ascend_matrix.envs.trim import held, remove, remove_if_idle, trim_daily
from ascend_matrix.envs.uv import InstallError
from ascend_matrix.files import digest_of, home, replace_file
from ascend_matrix.plan.names import file_name
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite

_STAMP = "ascend-matrix.json"
# The inputs whose values would tell a reader nothing.
_DIGESTED = ("the wheel", "the lock", "the other requirements")


@dataclass(frozen=True, kw_only=True)
class Installed:
    python: Path
    # A folder that is deleted with the environment, for what was derived from it. None for the user's own.
    derived: Path | None = None
    locked: bool = False
    warnings: tuple[str, ...] = ()


def _entries(suite: Suite) -> list[str]:
    return requirements.to_install((*suite.install, *suite.extra), suite.project)


def _project(suite: Suite) -> str | None:
    """The folder that the environment is tied to, if something is installed from it."""
    from_paths = any(requirements.local_path(entry, suite.project) for entry in _entries(suite))
    return str(suite.project) if from_paths else None


def _inputs(stack: Stack, suite: Suite, locked: bool, whole: bool) -> dict[str, str]:
    pins, entries = stack.pins, _entries(suite)
    return {
        "python": pins.python,
        "triton-ascend": pins.triton_ascend,
        "torch": pins.torch,
        "torch-npu": pins.torch_npu,
        "the wheel": requirements.file_hash(stack.wheel) if stack.wheel else "none",
        "the lock": digest_of(lock_lines(stack)) if locked else "none",
        "UV_TORCH_BACKEND": os.environ.get("UV_TORCH_BACKEND", "unset"),
        "NVIDIA's libraries": "real ones" if whole else "placeholders",
        "the other requirements": digest_of(
            list(map(str, own_needs.NEEDS)),
            requirements.STACK_NEEDS,
            requirements.described(entries, suite.project),
            _project(suite) or (),
            *map(str, requirements.companions(stack) if entries else ()),
            *suite.overrides,
        ),
    }


def _state(folder: Path) -> dict[str, str]:
    """Cheap signs of a change that was made behind our back."""

    def signature(path: Path) -> tuple[str, int, int] | None:
        return (str(path), path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None

    site = site_packages(folder)
    triton = sorted(path for path in (site / "triton").rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {
        "its interpreter": digest_of(signature((folder / "bin" / "python").resolve())),
        "its installed packages": digest_of(sorted(path.name for path in site.glob("*.dist-info"))),
        "the files in its triton/ folder": digest_of([signature(path) for path in triton]),
    }


def _why_build(folder: Path, inputs: dict[str, str], earlier: dict[str, str]) -> str | None:
    if (folder / _STAMP).exists():
        stamped = json.loads((folder / _STAMP).read_bytes())["state"]
        changed = [what for what, now in _state(folder).items() if stamped.get(what) != now]
        return f"{changed[0]} changed" if changed else None
    changes = [
        f"{what} changed" + ("" if what in _DIGESTED else f" from {earlier[what]} to {now}")
        for what, now in inputs.items()
        if earlier.get(what, now) != now
    ]
    return ", ".join(changes) or "there is none yet"


def _folder(inputs: dict[str, str]) -> Path:
    return home() / "envs" / file_name(f"ta{inputs['triton-ascend']}-torch{inputs['torch']}-{digest_of(inputs)}")


@contextlib.contextmanager
def environment(stack: Stack, suite: Suite, say: Callable[[str], None], for_npu: bool = False) -> Iterator[Installed]:
    """The stack's environment, which no other run deletes while this one holds it. Raises InstallError."""
    state = lock_state(stack, suite)
    locked = state is LockState.CURRENT
    whole = for_npu or nvidia.has_gpu()
    inputs = _inputs(stack, suite, locked, whole)
    folder = _folder(inputs)
    last_used = folder.parent / "last-used" / digest_of(stack.id, str(stack.lock), str(suite.project), suite.extra)
    last_used.parent.mkdir(parents=True, exist_ok=True)
    earlier = json.loads(last_used.read_bytes()) if last_used.exists() else inputs
    with held(folder):
        trim_daily(say)
        with FileLock(f"{folder}.lock"):
            why = _why_build(folder, inputs, earlier)
            say(f"building the environment: {why}" if why else "reusing the environment")
            if why:
                _build(stack, suite, folder, locked, whole, say)
        replace_file(last_used, json.dumps(inputs))
        warnings = json.loads((folder / _STAMP).read_bytes())["warnings"]
        if state is LockState.STALE:
            warnings.append("its lock is stale, so the stack was resolved on the spot; run `nox -s lock`")
        yield Installed(
            python=folder / "bin/python", derived=folder / "derived", locked=locked, warnings=tuple(warnings)
        )


def _build(stack: Stack, suite: Suite, folder: Path, locked: bool, whole: bool, say: Callable[[str], None]) -> None:
    remove(folder)
    try:
        install(stack, suite, folder, locked, whole, say)
    except InstallError:
        remove(folder)
        raise
    bytecode.share(site_packages(folder))
    # Written last: a folder without it is an install that was cut short.
    stamp = {"state": _state(folder), "warnings": overruled(stack, site_packages(folder)), "project": _project(suite)}
    replace_file(folder / _STAMP, json.dumps(stamp))
    _remove_orphans(folder.parent)


def _remove_orphans(environments: Path) -> None:
    """Those made for a project folder that is gone, such as an earlier CI checkout, can never serve again."""
    for stamp in environments.glob(f"*/{_STAMP}"):
        with contextlib.suppress(FileNotFoundError):
            project = json.loads(stamp.read_bytes()).get("project")
            if project and not Path(project).exists():
                remove_if_idle(stamp.parent)
