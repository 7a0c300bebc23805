"""What a first launch on a device will need: a C++ compiler, CANN's headers, and the CPU build of torch."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from ascend_matrix.checks.environment import Environment
from ascend_matrix.checks.probing import Step, key_line, run_steps
from ascend_matrix.checks.remedies import Installer, fitting_torch_npu
from ascend_matrix.lab.cann import ActiveCann
from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.declared import triton_ascend_for
from ascend_matrix.results.record.records import Check, Severity

_PARTS = {"helper": "C++ helper", "launcher": "kernel launcher"}
# From the compiler or the linker, as opposed to a release whose driver our probe does not know how to call.
_BUILD_FAILURE = re.compile(r"Failed to compile|CalledProcessError|error: ")
_FIRST_CANN_WITHOUT_NUMPY_REPORTS = CannVersion.parse("8.3.RC1")


def check_compiler(cann: ActiveCann) -> Check:
    """Choose the compiler as triton-ascend does."""
    named = cann.environ.get("CC")
    candidates = ("clang++", "g++") if named is None else (named,)
    found = next(filter(None, (shutil.which(name, path=cann.environ.get("PATH")) for name in candidates)), None)
    remedy = "unset CC"
    if found is None and named is None:
        cause = "Neither clang++ nor g++ is on PATH, and triton-ascend compiles C++ at its first launch."
        remedy = "apt-get install g++ || dnf install gcc-c++"
    elif found is None:
        cause = f"triton-ascend takes CC as its C++ compiler, and CC is {named!r}, which is not a program."
    else:
        return Check(name="c++", severity=Severity.OK, message=f"The C++ compiler is {found}.")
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
