"""Shell commands that install and remove the stack's distributions."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.requirements import Requirement
from uv import find_uv_bin

from ascend_matrix.envs.requirements import STACK_NEEDS
from ascend_matrix.index import VENDOR_INDEX
from ascend_matrix.plan.declared import public_version, torch_npu_for
from ascend_matrix.plan.pins import Pins
from ascend_matrix_plugin.shared import releases

# `suggest` needs neither, and importing them would take a fifth of its time.
if TYPE_CHECKING:
    from ascend_matrix.checks.environment import Environment
    from ascend_matrix.lab.cann import ActiveCann

_NEW_ENVIRONMENT = "ascend-env"
# As triton-ascend's installation guide gives them since July 2026. They are only ever printed.
VENDOR_ADDRESS = "https://mirrors.huaweicloud.com/ascend/repos/pypi"
TORCH_CPU_ADDRESS = "https://download.pytorch.org/whl/cpu"


@dataclass(frozen=True, slots=True)
class Installer:
    python: Path
    has_pip: bool

    @classmethod
    def of(cls, environment: "Environment") -> "Installer":
        return cls(environment.python, "pip" in environment.distributions)

    def install(self, *arguments: str) -> str:
        return self._pip("install", *arguments) if self.has_pip else self._uv("install", *arguments)

    def uninstall(self, *names: str) -> str:
        return self._pip("uninstall", "--yes", *names) if self.has_pip else self._uv("uninstall", *names)

    def install_cpu_torch(self, version: str) -> str:
        # Only uv finds PyTorch's index without being told its address.
        return self._uv("install", "--torch-backend", "cpu", "--reinstall-package", "torch", f"torch=={version}")

    def install_torch_npu(self, version: str) -> str:
        # It requires torch==X+cpu, which the default index lacks.
        return self.install("--no-deps", f"torch-npu=={version}")

    def install_triton_ascend(self, version: str, wheel: str | None = None) -> tuple[str, ...]:
        """Install it so that its files end up on top."""
        requirement = f"./{wheel}" if wheel else f"triton-ascend=={version}"
        alone = self.install("--no-deps", "--force-reinstall", requirement)
        if not releases.of(version).over_upstream_triton:
            return (alone,)
        # Unlike pip, uv would take each package from the first index that has any version of it.
        strategy = "" if self.has_pip else " --index-strategy unsafe-best-match"
        index = "" if wheel else f"{strategy} --extra-index-url={_vendor_index()}"
        return self.install(requirement) + index, alone + index

    def _pip(self, *arguments: str) -> str:
        return shlex.join((str(self.python), "-m", "pip", *arguments))

    def _uv(self, verb: str, *arguments: str) -> str:
        return shlex.join((find_uv_bin(), "pip", verb, "--python", str(self.python), *arguments))


def needs(python_version: str) -> dict[str, str]:
    """Name -> requirement of what a stack imports without declaring it."""
    found: dict[str, str] = {}
    for need in map(Requirement, STACK_NEEDS):
        if need.marker is None or need.marker.evaluate({"python_version": python_version}):
            found.setdefault(need.name, f"{need.name}{need.specifier}")
    return found


def fresh_install(pins: Pins, wheel: str | None = None) -> tuple[str, ...]:
    """The commands that build this stack in a new folder. They need only its Python."""
    if not (pins.python and pins.torch and pins.torch_npu and pins.triton_ascend):
        return ()
    python = public_version("python", pins.python)
    installer = Installer(Path(_NEW_ENVIRONMENT, "bin", "python"), has_pip=True)
    return (
        shlex.join((f"python{python}", "-m", "venv", _NEW_ENVIRONMENT)),
        installer.install(f"torch=={public_version('torch', pins.torch)}", f"--index-url={TORCH_CPU_ADDRESS}"),
        installer.install(*needs(python).values()),
        # Another index's torch brings it along.
        installer.uninstall("triton"),
        installer.install_torch_npu(pins.torch_npu),
        *installer.install_triton_ascend(pins.triton_ascend, wheel),
    )


def _vendor_index() -> str:
    """The user's own setting is left to the shell, since it may hold a password."""
    if os.environ.get(VENDOR_INDEX):
        return f'"${{{VENDOR_INDEX}:-{VENDOR_ADDRESS}}}"'
    return VENDOR_ADDRESS


def fitting_torch_npu(environment: "Environment", cann: "ActiveCann") -> tuple[str, ...]:
    """The command for the build that is declared for this torch and CANN, unless that is the one installed."""
    fitting = torch_npu_for(environment.pins(str(cann.version)))
    if fitting is None or fitting == environment.distributions.get("torch-npu"):
        return ()
    return (Installer.of(environment).install_torch_npu(fitting),)
