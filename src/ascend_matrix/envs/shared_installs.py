"""Tools that stacks share: each release of the Ascend compiler, and libraries for an existing environment."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from packaging.requirements import Requirement

from ascend_matrix.envs.uv import InstallError, uv
from ascend_matrix.files import digest_of, home, replace_file
from ascend_matrix.plan.stacks import Stack
from ascend_matrix_plugin.shared import releases

# Its bishengir-opt lowers every stack's kernels for the CPU.
LOWERING_RELEASE = "1.2.0"
# bishengir-compile hands a 950 chip to bishengir-compile-a5, but bishengir-opt is never given a chip.
_NEVER_USED = "bishengir-opt-a5"
_BIN = Path("ascendnpuir", "bin")
INSTALL_INTO = ("pip", "install", "--only-binary=:all:", "--target")


def compiler_of(stack: Stack) -> str | None:
    return stack.ascendnpu_ir or releases.COMPILER_OF_CANN.get(stack.pins.cann)


def made_once(folder: Path, fill: Callable[[Path], object]) -> Path:
    """A folder that exists only once `fill` has filled it to the end."""
    draft = folder.with_name(f"{folder.name}.partial")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)
            fill(draft)
            draft.rename(folder)
        # Its time tells trimming when it was last used.
        os.utime(folder)
    return folder


def compiler_bin(release: str, python: Path, with_opt: bool = True) -> Path:
    """The folder with bishengir-compile and bishengir-opt. They are native programs, good for any Python."""
    folder = home() / "tools" / f"ascendnpu-ir-{release}"
    with_opt = with_opt or folder.exists()

    def fill(draft: Path) -> None:
        command = (*INSTALL_INTO, draft, "--python", python, "--no-deps", f"ascendnpu-ir=={release}")
        try:
            uv(*command, "--offline")
        except InstallError:
            # uv's own cache would keep the whole wheel, unpacked.
            uv(*command, "--cache-dir", draft / "cache", env={"UV_LINK_MODE": "hardlink"})
            shutil.rmtree(draft / "cache")
        for name in (_NEVER_USED,) if with_opt else (_NEVER_USED, "bishengir-opt"):
            (draft / _BIN / name).unlink(missing_ok=True)

    return made_once(folder if with_opt else Path(f"{folder}-without-opt"), fill) / _BIN


def side_libraries(python: Path, python_version: str, needs: list[Requirement], present: dict[str, str]) -> Path:
    """Install `needs` beside an environment, leaving it as it is and shadowing nothing that it has."""
    wanted = sorted(map(str, needs))
    key = digest_of(python_version, wanted, sorted(present))
    excludes = home() / "tools" / f"libraries-{key}.txt"
    replace_file(excludes, "\n".join(present))
    options = ("--python", str(python), "--excludes", str(excludes), *wanted)
    return made_once(home() / "tools" / f"libraries-{key}", lambda draft: uv(*INSTALL_INTO, draft, *options))
