"""Which nodes of a cluster can serve a cell, and how much of one it gets."""

import collections
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ascend_matrix.errors import UsageError
from ascend_matrix.lab.cann import CannInstall
from ascend_matrix.lab.chips import Chip, normal_chip_name
from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.run.cell import MAX_WORKERS
from ascend_matrix_plugin.shared.evidence import Evidence

_CANN_LABEL = "cann-"
# Ray sets this one itself, but only where CANN was sourced before `ray start`.
_CHIP_LABEL = "ray.io/accelerator-type"


def labels_for(installs: Sequence[CannInstall], chips: Sequence[Chip]) -> str:
    """The value of `ray start --labels` for a host that has these."""
    labels = {f"{_CANN_LABEL}{install.version}": "yes" for install in installs}
    if chips:
        labels[_CHIP_LABEL] = chips[0].soc
    return ",".join(f"{key}={value}" for key, value in labels.items())


@dataclass(frozen=True, kw_only=True)
class Node:
    id: str
    name: str
    arch: str
    cpus: int
    chips: int
    labels: Mapping[str, str]

    @property
    def canns(self) -> list[str]:
        versions = []
        for key, value in self.labels.items():
            if key.lower().startswith(_CANN_LABEL) and value.lower() not in ("no", "false", "0"):
                with contextlib.suppress(ValueError):
                    versions.append(str(CannVersion.parse(key[len(_CANN_LABEL) :])))
        return versions

    @property
    def soc(self) -> str | None:
        with contextlib.suppress(UsageError):
            return normal_chip_name(self.labels.get(_CHIP_LABEL, ""))
        return None

    def room(self, on_npu: bool) -> int:
        """How many xdist workers it can hold. On a chip, each needs a CPU too."""
        return min(self.chips, self.cpus) if on_npu else self.cpus

    def __str__(self) -> str:
        canns = ", ".join(self.canns) or "none"
        return f"{self.name} ({self.arch}; NPUs: {self.chips}; chip: {self.soc or 'unknown'}; CANN: {canns})"


@dataclass(frozen=True, kw_only=True)
class Placement:
    # Empty where no node can serve the cell.
    nodes: tuple[Node, ...] = ()
    on_npu: bool = False
    # Why it is not on an NPU, though that was wanted, or why it has no nodes.
    lacking: str = ""
    workers: int = 1


def place(cells: Sequence[PlannedCell], evidence: str, nodes: Sequence[Node], most: int | None) -> dict[str, Placement]:
    """A placement for each cell's name. Cells that compete for nodes share them equally, up to `most` workers each."""
    placements = {cell.name: _where(cell, evidence, nodes) for cell in cells}
    rivals = collections.Counter(node.id for placement in placements.values() for node in placement.nodes)

    def shared(placement: Placement) -> Placement:
        rooms = [node.room(placement.on_npu) for node in placement.nodes]
        share = sum(rooms) // max((rivals[node.id] for node in placement.nodes), default=1)
        # No more than the smallest node holds, so that any of them can take the cell.
        return replace(placement, workers=max(1, min(share, *rooms, most or MAX_WORKERS)))

    return {name: shared(placement) for name, placement in placements.items()}


def _where(cell: PlannedCell, evidence: str, nodes: Sequence[Node]) -> Placement:
    cann, wheel = cell.stack.pins.cann, cell.stack.wheel
    able = [node for node in nodes if not wheel or wheel.stem.endswith((node.arch, "-any"))]
    seen = f"The nodes are: {'; '.join(map(str, nodes))}." if nodes else "None is left."
    if not able:
        return Placement(lacking=f"No node can run {wheel.name if wheel else 'it'}. {seen}")
    if evidence != "auto" and Evidence(evidence).on_cpu:
        return Placement(nodes=_alike(able, on_npu=False))
    fitting = [node for node in able if node.chips and cann in node.canns and cell.chip in (None, node.soc)]
    if fitting:
        return Placement(nodes=_alike(fitting, on_npu=True), on_npu=True)
    lacking = f"No node has the label {_CANN_LABEL}{cann} and an {cell.chip or 'NPU'}. {seen}"
    return Placement(nodes=_alike(able, on_npu=False) if evidence == "auto" else (), lacking=lacking)


def _alike(nodes: Sequence[Node], on_npu: bool) -> tuple[Node, ...]:
    """The roomiest group of one kind. A stack's variants can be compared only on one chip and architecture."""
    groups = collections.defaultdict(list)
    for node in sorted(nodes, key=lambda node: (node.arch, node.soc or "")):
        groups[node.arch, node.soc if on_npu else None].append(node)
    return tuple(max(groups.values(), key=lambda group: sum(node.room(on_npu) for node in group)))
