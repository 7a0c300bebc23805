"""Decide what a stack's results will rest on here."""

import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement
from pydantic import TypeAdapter

from ascend_matrix import checks as all_checks_package
from ascend_matrix.checks.all_checks import check_declared, check_installed, is_broken
from ascend_matrix.checks.environment import Environment, inspect_environment
from ascend_matrix.envs import own_needs, shared_installs
from ascend_matrix.envs.plugin_copy import SECOND_LLVMLITE, second_llvmlite
from ascend_matrix.envs.reuse import Installed
from ascend_matrix.envs.uv import InstallError
from ascend_matrix.files import replace_file
from ascend_matrix.lab.cann import ActiveCann
from ascend_matrix.lab.chips import driver_version
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.results.record.records import Check, Evidence
from ascend_matrix.run.hardware import Hardware
from ascend_matrix.run.request import RunRequest
from ascend_matrix_plugin.shared import probe, releases
from ascend_matrix_plugin.shared.cache import source_digest
from ascend_matrix_plugin.shared.cell_spec import DEFAULT_CHIP
from ascend_matrix_plugin.shared.releases import COMPILER


@dataclass(frozen=True, kw_only=True)
class Compilers:
    # What the results call the compiler; None where none checks the kernels.
    label: str | None = None
    compiler_bin: Path | None = None
    lowering_bin: Path | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Setting:
    evidence: Evidence
    chip: str
    environment: Environment
    built: Installed
    environ: dict[str, str]
    checks: tuple[Check, ...] = ()
    libraries: tuple[Path, ...] = ()
    # The name under which the plugin imports it.
    llvmlite: str = own_needs.LLVMLITE.name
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
    setting = _with_libraries(setting, in_existing=bool(stack.existing))
    if setting.evidence is Evidence.NPU:
        return replace(setting, compilers=Compilers(label=f"CANN {stack.pins.cann}"), driver=driver_version())
    return replace(setting, compilers=host_compilers(stack, environment)) if setting.evidence.on_cpu else setting


def _gpu_of(environment: Environment) -> str | None:
    probe = "import torch, triton; print(torch.cuda.get_device_name())"
    return subprocess.run([environment.python, "-c", probe], capture_output=True, text=True).stdout.strip() or None


def _with_libraries(setting: Setting, in_existing: bool) -> Setting:
    """Put beside the environment what the plugin needs and does not find there."""
    environment, on_gpu = setting.environment, setting.evidence is Evidence.CUDA
    python, version, present = environment.python, environment.python_version, environment.distributions
    if in_existing:
        needs = [*own_needs.FOR_PYTEST, Requirement("scipy"), *([] if on_gpu else [own_needs.LLVMLITE])]
        absent = [need for need in needs if need.name not in present] + own_needs.unfit(own_needs.FOR_PYTEST, present)
        kept = {name: release for name, release in present.items() if name not in {need.name for need in absent}}
        if absent:
            setting = replace(setting, libraries=(shared_installs.side_libraries(python, version, absent, kept),))
    if on_gpu or not own_needs.unfit([own_needs.LLVMLITE], present):
        return setting
    try:
        libraries = (*setting.libraries, second_llvmlite(python, version))
    except InstallError as error:
        raise InstallError(f"ascend-matrix needs {own_needs.LLVMLITE} beside the suite's own, and {error}") from error
    return replace(setting, libraries=libraries, llvmlite=SECOND_LLVMLITE)


def host_compilers(stack: Stack, environment: Environment) -> Compilers:
    release = shared_installs.compiler_of(stack)
    # Only newer releases of triton-ascend run this second program of the compiler's, which takes 100 MB.
    sources = (environment.folder_of("triton-ascend") / "triton" / "backends").glob("*/*.py")
    with_opt = any(re.search(rb"bishengir.opt", source.read_bytes()) for source in sources)
    try:
        lowering = shared_installs.compiler_bin(shared_installs.LOWERING_RELEASE, environment.python)
        compiler = shared_installs.compiler_bin(release, environment.python, with_opt) if release else None
    except InstallError as error:
        raise InstallError(f"the host executor needs ascendnpu-ir, and {error}") from error
    # A wheel that carries a compiler prefers it to CANN's, on the host as on a device.
    carried = any(file.endswith(f"/bishengir/bin/{COMPILER}") for file in environment.wheel_files("triton-ascend"))
    label = f"from triton-ascend {stack.pins.triton_ascend}" if carried else release
    unchecked = f"CANN {stack.pins.cann} has no public compiler, so no Ascend compiler checked the kernels."
    return Compilers(label=label, compiler_bin=compiler, lowering_bin=lowering, warnings=() if label else (unchecked,))


_CHECKS = TypeAdapter(tuple[Check, ...])


def checked(environment: Environment, cann: ActiveCann | None, derived: Path | None) -> tuple[Check, ...]:
    if cann or derived is None:
        return check_installed(environment, cann)
    kept = derived / f"checks-{source_digest(all_checks_package, releases, probe)[:12]}.json"
    if kept.exists():
        return _CHECKS.validate_json(kept.read_bytes())
    checks = check_installed(environment, None)
    if not is_broken(checks):
        replace_file(kept, _CHECKS.dump_json(checks))
    return checks
