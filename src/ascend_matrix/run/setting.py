"""Decide what a stack's results will rest on here, and gather what that needs."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from pydantic import TypeAdapter

from ascend_matrix.checks.all_checks import check_declared, check_installed, is_broken
from ascend_matrix.checks.environment import Environment, inspect_environment, wheel_hashes
from ascend_matrix.envs import shared_installs
from ascend_matrix.envs.requirements import PLUGIN_NEEDS
from ascend_matrix.envs.reuse import Installed
from ascend_matrix.envs.uv import InstallError
from ascend_matrix.files import PACKAGE, digest_of, replace_file
from ascend_matrix.lab.cann import ActiveCann, activate, active_in, find_installs, without_cann
from ascend_matrix.lab.chips import Chip, driver_version, find_chips
from ascend_matrix.lab.errors import LabError
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.results.records import Check, Evidence
from ascend_matrix.run.exposure import exposed_folder
from ascend_matrix.run.request import RunRequest
from ascend_matrix_plugin.cell_spec import DEFAULT_CHIP
from ascend_matrix_plugin.releases import COMPILER

_CHECKS = TypeAdapter(tuple[Check, ...])
_HOST_ONLY = ("llvmlite", "xdsl")


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """The stack's CANN, where it is installed, and the chips that it can run on; else why there are none."""

    cann: ActiveCann | None = None
    chips: tuple[Chip, ...] = ()
    lacking: str = ""


@dataclass(frozen=True, kw_only=True)
class Setting:
    evidence: Evidence
    chip: str
    python: Path
    environ: dict[str, str]
    installed: dict[str, str]
    wheel_hashes: dict[str, str]
    locked: bool
    derived: Path | None
    checks: tuple[Check, ...] = ()
    warnings: tuple[str, ...] = ()
    libraries: tuple[Path, ...] = ()
    compiler: str | None = None
    compiler_bin: Path | None = None
    lowering_bin: Path | None = None
    driver: str | None = None


def find_hardware(request: RunRequest, stack: Stack, chip: str | None) -> Hardware:
    cann = None
    try:
        cann = _cann_of(request, stack)
        chips = find_chips(cann.environ) if request.evidence != "host" else ()
    except LabError as error:
        return Hardware(cann=cann, lacking=str(error))
    if not chips:
        return Hardware(cann=cann)
    fitting = tuple(one for one in chips if one.soc == (chip or chips[0].soc))
    return Hardware(
        cann=cann, chips=fitting, lacking="" if fitting else f"The chips here are {chips[0].soc}, not {chip}."
    )


def _cann_of(request: RunRequest, stack: Stack) -> ActiveCann:
    if stack.existing:
        active = active_in(os.environ)
        if active is None or str(active.version) != stack.pins.cann:
            raise LabError(f"CANN {stack.pins.cann or 'toolkit'} is not active in this shell. Source its set_env.sh.")
        return active
    installs = find_installs(request.cann_prefixes)
    for install in installs:
        if str(install.version) == stack.pins.cann:
            return activate(install)
    others = f" (found: {', '.join(str(install.version) for install in installs)})" if installs else ""
    raise LabError(
        f"CANN {stack.pins.cann} is not installed{others}. Install it, or name its folder with --cann-prefix."
    )


def prepare(
    request: RunRequest,
    stack: Stack,
    chip: str | None,
    built: Installed,
    hardware: Hardware,
    say: Callable[[str], None],
) -> Setting:
    environment = inspect_environment(built.python)
    setting = Setting(
        evidence=Evidence.NPU if hardware.chips else Evidence.HOST,
        chip=hardware.chips[0].soc if hardware.chips else chip or DEFAULT_CHIP,
        python=environment.python,
        environ=_environ(stack, hardware),
        installed=environment.distributions,
        wheel_hashes=wheel_hashes(environment),
        locked=built.locked,
        derived=built.derived,
        warnings=built.warnings,
    )
    if request.evidence == "auto" and not stack.pins.triton_ascend and (gpu := _gpu_of(environment)):
        setting = replace(setting, evidence=Evidence.CUDA, chip=gpu, environ=dict(os.environ))
    else:
        checks = (*_checked(environment, hardware.cann, built.derived), *check_declared(stack.pins))
        # A remedy's commands would edit an environment that is ours to rebuild. The message carries the rule.
        setting = replace(setting, checks=checks if stack.existing else tuple(replace(c, remedy=()) for c in checks))
        if is_broken(checks):
            return setting
    lacking = hardware.lacking if setting.evidence is Evidence.HOST and request.evidence == "auto" else ""
    say(f"evidence is {setting.evidence}" + (f". {lacking}" if lacking else ""))
    if stack.existing:
        setting = replace(setting, libraries=_side_libraries(environment, setting.evidence))
    if setting.evidence is Evidence.NPU:
        return replace(setting, compiler=f"CANN {stack.pins.cann}", driver=driver_version())
    return _with_host_tools(setting, stack, environment) if setting.evidence is Evidence.HOST else setting


def _environ(stack: Stack, hardware: Hardware) -> dict[str, str]:
    if hardware.cann and hardware.chips:
        return {name: value for name, value in hardware.cann.environ.items() if name != "TORCH_DEVICE_BACKEND_AUTOLOAD"}
    return without_cann(os.environ)


def _gpu_of(environment: Environment) -> str | None:
    probe = "import torch, triton; print(torch.cuda.get_device_name())"
    return subprocess.run([environment.python, "-c", probe], capture_output=True, text=True).stdout.strip() or None


def _checked(environment: Environment, cann: ActiveCann | None, derived: Path | None) -> tuple[Check, ...]:
    """The checks take seconds. Without CANN they depend on our own environment alone, so a clean result is kept."""
    if cann or derived is None:
        return check_installed(environment, cann)
    sources = [*sorted((PACKAGE / "checks").glob("*.py")), exposed_folder() / "ascend_matrix_plugin" / "probe.py"]
    kept = derived / f"checks-{digest_of([path.read_bytes() for path in sources])}.json"
    if kept.exists():
        return _CHECKS.validate_json(kept.read_bytes())
    checks = check_installed(environment, None)
    if not is_broken(checks):
        replace_file(kept, _CHECKS.dump_json(checks))
    return checks


def _side_libraries(environment: Environment, evidence: Evidence) -> tuple[Path, ...]:
    present = environment.distributions
    needs = [need for need in map(Requirement, (*PLUGIN_NEEDS, "scipy")) if need.name not in _HOST_ONLY]
    if evidence is not Evidence.CUDA:
        needs += [need for need in map(Requirement, PLUGIN_NEEDS) if need.name in _HOST_ONLY]
    absent = [n for n in needs if n.name not in present or not n.specifier.contains(present[n.name], prereleases=True)]
    if not absent:
        return ()
    kept = {name: version for name, version in present.items() if name not in {need.name for need in absent}}
    return (shared_installs.side_libraries(environment.python, environment.python_version, absent, kept),)


def _with_host_tools(setting: Setting, stack: Stack, environment: Environment) -> Setting:
    release = shared_installs.compiler_of(stack)
    try:
        lowering = shared_installs.compiler_bin(shared_installs.LOWERING_RELEASE, setting.python)
        compiler = shared_installs.compiler_bin(release, setting.python) if release else None
    except InstallError as error:
        raise InstallError(f"the host executor needs ascendnpu-ir, and {error}") from error
    setting = replace(setting, compiler=release, compiler_bin=compiler, lowering_bin=lowering)
    # A wheel that carries a compiler prefers it to CANN's, on the host as on a device.
    if any(file.endswith(f"/bishengir/bin/{COMPILER}") for file in environment.wheel_files("triton-ascend")):
        return replace(setting, compiler=f"from triton-ascend {stack.pins.triton_ascend}")
    unchecked = f"CANN {stack.pins.cann} has no public compiler, so no Ascend compiler checked the kernels."
    return setting if release else replace(setting, warnings=(*setting.warnings, unchecked))
