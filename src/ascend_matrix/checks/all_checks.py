"""Every check of a stack and of the machine around it that needs no kernel."""

import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from ascend_matrix.checks.declarations import check_declared
from ascend_matrix.checks.environment import Environment, Step, key_line, run_steps
from ascend_matrix.checks.imports import check_imports
from ascend_matrix.checks.ownership import check_files
from ascend_matrix.checks.remedies import Installer, fitting_torch_npu, needs
from ascend_matrix.checks.symbols import check_cann_symbols, check_torch_symbols
from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.errors import LabError
from ascend_matrix.lab.cann import ActiveCann, CannInstall, active_in, without_cann
from ascend_matrix.lab.chips import driver_version, find_chips
from ascend_matrix.lab.leases import health_of
from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.declared import fits_cann, triton_ascend_for
from ascend_matrix.results.record.records import Check, Severity
from ascend_matrix_plugin.shared import npu_smi

__all__ = ["check_cann", "check_declared", "check_devices", "check_installed", "is_broken"]

_IMPORTED_UNDECLARED = ("pybind11", "numpy", "setuptools", "pyyaml")
_AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"
_PARTS = {"helper": "C++ helper", "launcher": "kernel launcher"}
# From the compiler or the linker, as opposed to a release whose driver our probe does not know how to call.
_BUILD_FAILURE = re.compile(r"Failed to compile|CalledProcessError|error: ")
_FIRST_CANN_WITHOUT_NUMPY_REPORTS = CannVersion.parse("8.3.RC1")


def check_installed(environment: Environment, cann: ActiveCann | None) -> tuple[Check, ...]:
    """The findings, in the order in which to mend them. The environment is left as it was."""
    checks = list(_check_presence(environment, cann))
    if not {"triton-ascend", "torch"} <= environment.distributions.keys():
        return tuple(checks)
    has_torch_npu = "torch-npu" in environment.distributions
    checks += [check_files(environment), *_check_needs(environment)]
    if has_torch_npu:
        checks.append(check_torch_symbols(environment, cann))
    with scratch_folder() as scratch:
        environ = cann.environ if cann else without_cann(os.environ)
        has_device = has_torch_npu and cann is not None and driver_version() is not None
        imports = list(check_imports(environment, environ, scratch, with_torch_npu=has_device))
        if cann:
            checks += [*check_numpy(environment, cann), check_compiler(cann)]
        if cann and has_torch_npu:
            if not is_broken([*checks, *imports]):
                checks += [check_torch_build(environment), *check_builds(environment, cann, scratch)]
            checks.append(check_cann_symbols(environment, cann, sorted(scratch.glob("*.so"))))
    return _with_imports(checks, imports)


def _with_imports(checks: list[Check], imports: list[Check]) -> tuple[Check, ...]:
    """Where something else is broken, a failed import is its symptom, and needs no remedy of its own."""
    cause = next((check for check in checks if is_broken([check])), None)
    if cause is None or not is_broken(imports):
        return (*checks, *imports)
    with_symptom = replace(cause, message=f"{cause.message} At present {imports[0].message}")
    return tuple(with_symptom if check is cause else check for check in checks)


def is_broken(checks: Iterable[Check]) -> bool:
    return any(check.severity is Severity.BROKEN for check in checks)


def _check_presence(environment: Environment, cann: ActiveCann | None) -> Iterator[Check]:
    installed = environment.distributions
    absent = [name for name in ("triton-ascend", "torch") if name not in installed]
    if absent:
        message = f"The environment of {environment.python} has no {' and no '.join(absent)}."
        remedy: tuple[str, ...] = (f"ascend-matrix suggest --python {environment.python_version}",)
        fitting = triton_ascend_for(str(cann.version)) if cann else None
        if fitting and "torch" in installed:
            installer = Installer.of(environment)
            remedy = (installer.uninstall("triton"), *installer.install_triton_ascend(fitting))
        elif cann:
            remedy = (f"ascend-matrix suggest --cann {cann.version}",)
        yield Check(name="installed", severity=Severity.BROKEN, message=message, remedy=remedy)
    elif "torch-npu" not in installed:
        yield Check(
            name="installed",
            severity=Severity.BROKEN if cann else Severity.WARNING,
            message="torch_npu is not installed, and a launch on a device needs it. Its build must fit torch and CANN: "
            "`ascend-matrix suggest` lists those that do.",
            remedy=fitting_torch_npu(environment, cann) if cann else (),
        )


def _check_needs(environment: Environment) -> Iterator[Check]:
    absent = [name for name in _IMPORTED_UNDECLARED if name not in environment.distributions]
    if absent:
        yield Check(
            name="dependencies",
            # The others are imported later, and only for some work.
            severity=Severity.BROKEN if "pybind11" in absent else Severity.WARNING,
            message=f"Not installed: {', '.join(absent)}. triton-ascend and torch_npu import more than they declare.",
            remedy=(Installer.of(environment).install(*(needs(environment.python_version)[name] for name in absent)),),
        )


def check_cann(
    environment: Environment, environ: Mapping[str, str], installs: Sequence[CannInstall]
) -> tuple[ActiveCann | None, Check]:
    """The CANN that `environ` has sourced, and what to do where it has none."""
    try:
        active = active_in(environ)
    except LabError as error:
        remedy = _source(environment, installs) or ("unset ASCEND_HOME_PATH",)
        return None, Check(name="cann", severity=Severity.BROKEN, message=str(error), remedy=remedy)
    if active:
        return active, Check(name="cann", severity=Severity.OK, message=f"CANN {active.version} is in {active.root}.")
    versions = ", ".join(str(install.version) for install in installs)
    message = f"No CANN is sourced (installed: {versions or 'none'}), so nothing was checked against it."
    remedy = _source(environment, installs)
    if "torch-npu" in environment.distributions and environ.get(_AUTOLOAD, "1") == "1":
        message += " Without it a plain `import torch` fails, because that loads torch_npu."
        remedy = remedy or (f"export {_AUTOLOAD}=0",)
    return None, Check(name="cann", severity=Severity.WARNING, message=message, remedy=remedy)


def check_devices(environ: Mapping[str, str]) -> Check:
    try:
        chips = find_chips(environ)
    except LabError as error:
        return Check(name="devices", severity=Severity.WARNING, message=str(error))
    counts = ", ".join(f"{count} x {soc}" for soc, count in Counter(chip.soc for chip in chips).items())
    message = f"{counts}, driver {driver_version() or 'unknown'}."
    faults = health_of(chips, npu_smi.unhealthy(environ, [chip.slot for chip in chips]))
    if faults:
        return Check(name="devices", severity=Severity.WARNING, message=f"{message} But {'; '.join(faults)}.")
    return Check(name="devices", severity=Severity.OK, message=message)


def _source(environment: Environment, installs: Sequence[CannInstall]) -> tuple[str, ...]:
    """The commands for the install that suits the environment's wheels best, and of equals the newest."""
    best = max(reversed(installs), key=lambda install: fits_cann(environment.pins(str(install.version))), default=None)
    return tuple(shlex.join(("source", str(script))) for script in best.scripts) if best else ()


def check_compiler(cann: ActiveCann) -> Check:
    """Choose the compiler as triton-ascend does."""
    named = cann.environ.get("CC")
    candidates = ("clang++", "g++") if named is None else (named,)
    found = next(filter(None, (shutil.which(name, path=cann.environ.get("PATH")) for name in candidates)), None)
    if found:
        return Check(name="c++", severity=Severity.OK, message=f"The C++ compiler is {found}.")
    if named is None:
        cause = "Neither clang++ nor g++ is on PATH, and triton-ascend compiles C++ at its first launch."
        remedy = "apt-get install g++ || dnf install gcc-c++"
    else:
        cause = f"triton-ascend takes CC as its C++ compiler, and CC is {named!r}, which is not a program."
        remedy = "unset CC"
    return Check(name="c++", severity=Severity.BROKEN, message=cause, remedy=(remedy,))


def check_torch_build(environment: Environment) -> Check:
    """By what torch says of itself: the default index's x86_64 wheel is a CUDA build with no `+cu` in its metadata."""
    file = environment.folder_of("torch") / "torch" / "version.py"
    accelerator = re.search(r"^(cuda|hip|xpu)\b.*= *['\"]", file.read_text(encoding="utf-8"), re.MULTILINE)
    torch = environment.pins("").torch
    if accelerator is None:
        return Check(name="torch-build", severity=Severity.OK, message=f"torch {torch} is a CPU build.")
    return Check(
        name="torch-build",
        severity=Severity.WARNING,
        message=f"torch {torch} is a {accelerator[1].upper()} build. torch_npu asks for the CPU build, and refuses to "
        "load once torch reports another accelerator. For a stack of the matrix, set UV_TORCH_BACKEND=cpu.",
        remedy=(Installer.of(environment).install_cpu_torch(torch),),
    )


def check_numpy(environment: Environment, cann: ActiveCann) -> Iterator[Check]:
    numpy = environment.distributions.get("numpy")
    if numpy and Version(numpy).major >= 2 and cann.version < _FIRST_CANN_WITHOUT_NUMPY_REPORTS:
        yield Check(
            name="numpy",
            severity=Severity.WARNING,
            message=f"CANN of mid-2025 is reported to use np.float_, which numpy {numpy} no longer has, and CANN "
            f"{cann.version} is no newer. No installer sees that need.",
            remedy=(Installer.of(environment).install("numpy<2"),),
            sources=("https://github.com/vllm-project/vllm-ascend/issues/1875",),
        )


def check_builds(environment: Environment, cann: ActiveCann, scratch: Path) -> Iterator[Check]:
    """Leaves what was built in `scratch`, as PART.so."""
    steps = [Step("build", part) for part in _PARTS]
    for (_, part), failure in run_steps(environment, steps, cann.environ, scratch).items():
        subject = f"triton-ascend's {_PARTS[part]}"
        if failure is None:
            yield Check(name=part, severity=Severity.OK, message=f"{subject} compiles against CANN {cann.version}.")
        elif not _BUILD_FAILURE.search(failure):
            message = f"Could not try to build {subject}: {key_line(failure)}."
            yield Check(name=part, severity=Severity.WARNING, message=message)
        else:
            advice, remedy = _mend(environment, cann, part, failure)
            message = f"{subject} does not compile against CANN {cann.version}: {key_line(failure)}. {advice}"
            yield Check(name=part, severity=Severity.BROKEN, message=message, remedy=remedy)
            # The launcher includes the helper's headers, and would repeat the error.
            return


def _mend(environment: Environment, cann: ActiveCann, part: str, failure: str) -> tuple[str, tuple[str, ...]]:
    if "Python.h" in key_line(failure):
        packages = f"apt-get install python{environment.python_version}-dev || dnf install python3-devel"
        return "Python's headers are not installed.", (packages,)
    if part == "launcher":
        return "torch_npu's headers and CANN's must be of one generation.", fitting_torch_npu(environment, cann)
    fitting = triton_ascend_for(str(cann.version))
    if fitting in (None, environment.distributions["triton-ascend"]):
        return "No kernel can launch.", ()
    installer = Installer.of(environment)
    remedy = (installer.uninstall("triton", "triton-ascend"), *installer.install_triton_ascend(str(fitting)))
    return f"The release declared for this CANN is {fitting}.", remedy
