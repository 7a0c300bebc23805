"""Decide what a stack's results will rest on here."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ascend_matrix.checks.all_checks import check_declared, is_broken
from ascend_matrix.checks.environment import Environment, inspect_environment
from ascend_matrix.envs.reuse import Installed
from ascend_matrix.lab.chips import driver_version
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.results.records import Check, Evidence
from ascend_matrix.run.hardware import Hardware
from ascend_matrix.run.kept_checks import checked
from ascend_matrix.run.request import RunRequest
from ascend_matrix.run.tools import Compilers, host_compilers, side_libraries
from ascend_matrix_plugin.cell_spec import DEFAULT_CHIP


@dataclass(frozen=True, kw_only=True)
class Setting:
    evidence: Evidence
    chip: str
    environment: Environment
    built: Installed
    environ: dict[str, str]
    checks: tuple[Check, ...] = ()
    libraries: tuple[Path, ...] = ()
    compilers: Compilers = field(default_factory=Compilers)
    driver: str | None = None


def prepare(
    request: RunRequest,
    stack: Stack,
    chip: str | None,
    built: Installed,
    hardware: Hardware,
    say: Callable[[str], None],
) -> Setting:
    environment = inspect_environment(built.python)
    without_chips = Evidence(request.evidence) if request.on_cpu else Evidence.HOST
    setting = Setting(
        evidence=Evidence.NPU if hardware.chips else without_chips,
        chip=hardware.chips[0].soc if hardware.chips else chip or DEFAULT_CHIP,
        environment=environment,
        built=built,
        environ=hardware.environ,
    )
    if request.evidence == "auto" and not stack.pins.triton_ascend and (gpu := _gpu_of(environment)):
        setting = replace(setting, evidence=Evidence.CUDA, chip=gpu, environ=dict(os.environ))
    else:
        checks = (*checked(environment, hardware.cann, built.derived), *check_declared(stack.pins))
        # A remedy's commands would edit an environment that is ours to rebuild. The message carries the rule.
        setting = replace(setting, checks=checks if stack.existing else tuple(replace(c, remedy=()) for c in checks))
        if is_broken(checks):
            return setting
    lacking = hardware.lacking if setting.evidence is Evidence.HOST and request.evidence == "auto" else ""
    say(f"evidence is {setting.evidence}" + (f". {lacking}" if lacking else ""))
    if stack.existing:
        setting = replace(setting, libraries=side_libraries(environment, setting.evidence))
    if setting.evidence is Evidence.NPU:
        return replace(setting, compilers=Compilers(label=f"CANN {stack.pins.cann}"), driver=driver_version())
    return replace(setting, compilers=host_compilers(stack, environment)) if setting.evidence.on_cpu else setting


def _gpu_of(environment: Environment) -> str | None:
    probe = "import torch, triton; print(torch.cuda.get_device_name())"
    return subprocess.run([environment.python, "-c", probe], capture_output=True, text=True).stdout.strip() or None
