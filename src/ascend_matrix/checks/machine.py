"""What `doctor` says of the machine around an environment: its CANN, its driver and its chips."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

from ascend_matrix.checks.environment import Environment
from ascend_matrix.lab.cann import ActiveCann, CannInstall, active_in
from ascend_matrix.lab.chips import driver_version, find_chips
from ascend_matrix.lab.errors import LabError
from ascend_matrix.lab.leases import health_of
from ascend_matrix.plan.declared import fits_cann
from ascend_matrix.results.record.records import Check, Severity
from ascend_matrix_plugin.shared import npu_smi

_AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"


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
    if faults := health_of(chips, npu_smi.unhealthy(environ, [chip.slot for chip in chips])):
        return Check(name="devices", severity=Severity.WARNING, message=f"{message} But {'; '.join(faults)}.")
    return Check(name="devices", severity=Severity.OK, message=message)


def _source(environment: Environment, installs: Sequence[CannInstall]) -> tuple[str, ...]:
    """The commands for the install that suits the environment's wheels best, and of equals the newest."""
    best = max(reversed(installs), key=lambda install: fits_cann(environment.pins(str(install.version))), default=None)
    return tuple(shlex.join(("source", str(script))) for script in best.scripts) if best else ()
