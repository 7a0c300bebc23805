"""The machine around an environment: its CANN and chips, and all that a first launch on a device needs."""

import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from ascend_matrix.checks.environment import Environment, Step, key_line, run_steps
from ascend_matrix.checks.remedies import Installer, fitting_torch_npu
from ascend_matrix.lab.cann import ActiveCann, CannInstall, active_in
from ascend_matrix.lab.chips import driver_version, find_chips
from ascend_matrix.lab.errors import LabError
from ascend_matrix.lab.leases import health_of
from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.declared import fits_cann, triton_ascend_for
from ascend_matrix.results.record.records import Check, Severity
from ascend_matrix_plugin.shared import npu_smi

_AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"
_PARTS = {"helper": "C++ helper", "launcher": "kernel launcher"}
# From the compiler or the linker, as opposed to a release whose driver our probe does not know how to call.
_BUILD_FAILURE = re.compile(r"Failed to compile|CalledProcessError|error: ")
_FIRST_CANN_WITHOUT_NUMPY_REPORTS = CannVersion.parse("8.3.RC1")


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
