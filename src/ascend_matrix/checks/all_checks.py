"""Every check of a stack that needs no kernel and no device."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ascend_matrix.checks.declarations import check_declared
from ascend_matrix.checks.environment import Environment
from ascend_matrix.checks.imports import check_imports
from ascend_matrix.checks.machine import check_builds, check_compiler, check_numpy, check_torch_build
from ascend_matrix.checks.ownership import check_files
from ascend_matrix.checks.remedies import Installer, fitting_torch_npu, needs
from ascend_matrix.checks.symbols import check_cann_symbols, check_torch_symbols
from ascend_matrix.lab.cann import ActiveCann, without_cann
from ascend_matrix.lab.chips import driver_version
from ascend_matrix.plan.declared import triton_ascend_for
from ascend_matrix.results.record.records import Check, Severity

__all__ = ["check_declared", "check_installed", "is_broken"]

_IMPORTED_UNDECLARED = ("pybind11", "numpy", "setuptools", "pyyaml")


def check_installed(environment: Environment, cann: ActiveCann | None) -> tuple[Check, ...]:
    """The findings, in the order in which to mend them. The environment is left as it was."""
    checks = list(_check_presence(environment, cann))
    if not {"triton-ascend", "torch"} <= environment.distributions.keys():
        return tuple(checks)
    has_torch_npu = "torch-npu" in environment.distributions
    checks += [check_files(environment), *_check_needs(environment)]
    if has_torch_npu:
        checks.append(check_torch_symbols(environment, cann))
    with tempfile.TemporaryDirectory(prefix="ascend-matrix-checks-") as folder:
        scratch = Path(folder)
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
