"""The CANN and the chips that a stack can run on here."""

import os
from dataclasses import dataclass

from ascend_matrix.errors import ChipsBusy, LabError
from ascend_matrix.lab.cann import ActiveCann, activate, active_in, find_installs, without_cann
from ascend_matrix.lab.chips import Chip, find_chips
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.run.request import RunRequest


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """The stack's CANN, where it is installed, and the chips that it can run on; else why there are none."""

    cann: ActiveCann | None = None
    chips: tuple[Chip, ...] = ()
    lacking: str = ""

    @property
    def environ(self) -> dict[str, str]:
        if self.cann and self.chips:
            return {name: value for name, value in self.cann.environ.items() if name != "TORCH_DEVICE_BACKEND_AUTOLOAD"}
        return without_cann(os.environ)


def find_hardware(request: RunRequest, stack: Stack, chip: str | None) -> Hardware:
    cann = None
    try:
        cann = _cann_of(request, stack)
        chips = find_chips(cann.environ) if not request.on_cpu else ()
    except ChipsBusy:
        # They are there, so falling back to the host would hide that they were not used.
        raise
    except LabError as error:
        return Hardware(cann=cann, lacking=str(error))
    fitting = tuple(one for one in chips if one.soc == (chip or chips[0].soc))
    if chips and not fitting:
        return Hardware(cann=cann, lacking=f"The chips here are {chips[0].soc}, not {chip}.")
    return Hardware(cann=cann, chips=fitting)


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
