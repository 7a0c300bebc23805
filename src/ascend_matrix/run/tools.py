"""What a cell needs beside its environment: the plugin's libraries, and on the CPU the Ascend compilers."""

from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

from ascend_matrix.checks.environment import Environment
from ascend_matrix.envs import shared_installs
from ascend_matrix.envs.requirements import PLUGIN_NEEDS
from ascend_matrix.envs.uv import InstallError
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.results.records import Evidence
from ascend_matrix_plugin.releases import COMPILER

_HOST_ONLY = ("llvmlite", "xdsl")


@dataclass(frozen=True, kw_only=True)
class Compilers:
    # What the results call the compiler; None where none checks the kernels.
    label: str | None = None
    compiler_bin: Path | None = None
    lowering_bin: Path | None = None
    warnings: tuple[str, ...] = ()


def side_libraries(environment: Environment, evidence: Evidence) -> tuple[Path, ...]:
    present = environment.distributions
    needs = [need for need in map(Requirement, (*PLUGIN_NEEDS, "scipy")) if need.name not in _HOST_ONLY]
    if evidence is not Evidence.CUDA:
        needs += [need for need in map(Requirement, PLUGIN_NEEDS) if need.name in _HOST_ONLY]
    absent = [n for n in needs if n.name not in present or not n.specifier.contains(present[n.name], prereleases=True)]
    if not absent:
        return ()
    kept = {name: version for name, version in present.items() if name not in {need.name for need in absent}}
    return (shared_installs.side_libraries(environment.python, environment.python_version, absent, kept),)


def host_compilers(stack: Stack, environment: Environment) -> Compilers:
    release = shared_installs.compiler_of(stack)
    try:
        lowering = shared_installs.compiler_bin(shared_installs.LOWERING_RELEASE, environment.python)
        compiler = shared_installs.compiler_bin(release, environment.python) if release else None
    except InstallError as error:
        raise InstallError(f"the host executor needs ascendnpu-ir, and {error}") from error
    # A wheel that carries a compiler prefers it to CANN's, on the host as on a device.
    carried = any(file.endswith(f"/bishengir/bin/{COMPILER}") for file in environment.wheel_files("triton-ascend"))
    label = f"from triton-ascend {stack.pins.triton_ascend}" if carried else release
    unchecked = f"CANN {stack.pins.cann} has no public compiler, so no Ascend compiler checked the kernels."
    return Compilers(label=label, compiler_bin=compiler, lowering_bin=lowering, warnings=() if label else (unchecked,))
