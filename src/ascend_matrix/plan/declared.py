"""What the vendor's documents declare, and what users report to break. None of it was measured by us."""

import csv
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from pathlib import Path

from packaging.version import InvalidVersion, Version

from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.pins import Pins

LABELS = {
    "triton_ascend": "triton-ascend",
    "torch": "torch",
    "torch_npu": "torch_npu",
    "cann": "CANN",
    "python": "Python",
}


class VendorSource(Enum):
    TORCH_NPU = "torch_npu's table"
    TRITON_ASCEND = "triton-ascend's release notes"
    TRITON_ASCEND_GUIDE = "triton-ascend's install guide"
    # A downstream project's pins: in use, but no promise of the vendor.
    VLLM_ASCEND = "vllm-ascend's pins"


_OWN_DOCUMENTS = {
    "triton_ascend": (VendorSource.TRITON_ASCEND, VendorSource.TRITON_ASCEND_GUIDE),
    "torch_npu": (VendorSource.TORCH_NPU,),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Declaration:
    document: VendorSource
    # For each component that the document states, by its name in `Pins`: the versions that it allows.
    versions: dict[str, tuple[str, ...]]
    source: str

    def names(self, component: str, version: str) -> bool:
        return public_version(component, version) in self.versions.get(component, ())

    def differences(self, pins: Pins) -> list[str]:
        """The components that both state, and differently."""
        return [name for name in self.versions if getattr(pins, name) and not self.names(name, getattr(pins, name))]


@dataclass(frozen=True, slots=True, kw_only=True)
class Incompatibility:
    component: str
    versions: tuple[str, ...]
    first_cann: str
    last_cann: str | None = None
    # False where it was read from source code, and nobody has reported it.
    reported: bool = True
    effect: str
    sources: tuple[str, ...]

    def applies_to(self, pins: Pins) -> bool:
        if not pins.cann or public_version(self.component, getattr(pins, self.component)) not in self.versions:
            return False
        first, cann, last = map(CannVersion.parse, (self.first_cann, pins.cann, self.last_cann or pins.cann))
        return first <= cann <= last


INCOMPATIBILITIES = (
    Incompatibility(
        component="triton_ascend",
        versions=("3.2.0",),
        first_cann="9.0.0-beta.1",
        effect="its C++ helper uses RT_LIMIT_TYPE_SIMT_WARP_STACK_SIZE, which CANN 9 renamed, so no kernel launches. "
        "Use CANN 8.5, or triton-ascend 3.2.1 with CANN 9.0 and 3.2.2 with CANN 9.1",
        sources=(
            "https://github.com/Ascend/triton-ascend/issues/10",
            "https://github.com/triton-lang/triton-ascend/issues/2018",
        ),
    ),
    Incompatibility(
        component="torch_npu",
        versions=("2.7.1",),
        first_cann="9.0.0-beta.2",
        last_cann="9.0.0-beta.2",
        effect="loading fails with `undefined symbol: MsprofSysCycleTime`. The build for CANN 9.0 is 2.7.1.post4",
        sources=("https://github.com/triton-lang/triton-ascend/issues/328",),
    ),
    Incompatibility(
        component="torch_npu",
        versions=("2.8.0.post1",),
        first_cann="8.5.0",
        last_cann="8.5.0",
        effect="their headers disagree on aclOpExecutor, so no launcher compiles. "
        "The build for CANN 8.5.0 is 2.8.0.post2",
        sources=(
            "https://github.com/vllm-project/vllm-ascend/issues/6429",
            "https://github.com/vllm-project/vllm-ascend/issues/6245",
        ),
    ),
    Incompatibility(
        component="triton_ascend",
        versions=("3.2.0rc2", "3.2.0rc3", "3.2.0rc4"),
        first_cann="8.5.0",
        reported=False,
        effect="its C++ helper includes experiment/runtime/runtime/rt.h, which 3.2.0 no longer counts on finding. "
        "Use triton-ascend 3.2.0 with CANN 8.5",
        sources=("triton-ascend 3.2.0rc4 wheel:npu_utils.cpp", "triton-ascend 3.2.0 wheel:utils.py"),
    ),
)


@cache
def declarations() -> tuple[Declaration, ...]:
    rows = csv.DictReader(Path(__file__).with_suffix(".csv").read_text(encoding="utf-8").splitlines())
    return tuple(
        Declaration(
            document=VendorSource[row["kind"].upper()],
            versions={name: tuple(row[name].split(";")) for name in LABELS if row[name]},
            source=row["source"],
        )
        for row in rows
    )


def public_version(component: str, version: str) -> str:
    """As documents write it: Python's without the patch level, a wheel's in three parts, no `+cpu`."""
    if component == "cann":
        return str(CannVersion.parse(version)) if version else ""
    if component == "python":
        return ".".join(version.split(".")[:2])
    try:
        parsed = Version(version)
    except InvalidVersion:
        return version
    return parsed.public.replace(parsed.base_version, parsed.base_version + ".0" * (3 - len(parsed.release)), 1)


def described(pins: Pins) -> str:
    return ", ".join(f"{label} {getattr(pins, name)}" for name, label in LABELS.items() if getattr(pins, name))


def newness(pins: Pins) -> tuple[object, ...]:
    """Orders stacks from old to new. One with a version that cannot be read comes first."""
    try:
        torch_npu = Version(pins.torch_npu)
        return Version(pins.triton_ascend), not torch_npu.is_prerelease, CannVersion.parse(pins.cann), torch_npu
    except ValueError:
        return ()


def vendor_rows(component: str) -> list[Declaration]:
    """What a component's own documents say. triton-ascend's guides name a torch_npu too, often without `.postN`."""
    return [row for row in declarations() if row.document in _OWN_DOCUMENTS[component]]


def fits_cann(pins: Pins) -> int:
    """How many of triton-ascend and torch_npu are declared for this CANN."""
    return sum(
        any(row.names(name, getattr(pins, name)) and row.names("cann", pins.cann) for row in vendor_rows(name))
        for name in _OWN_DOCUMENTS
    )


def torch_npu_for(pins: Pins) -> str | None:
    """The build that is declared for this torch and CANN. With no CANN: for one that suits triton-ascend."""
    builds = [
        replace(pins, torch_npu=row.versions["torch_npu"][0], cann=row.versions["cann"][0])
        for row in vendor_rows("torch_npu")
        if row.names("torch", pins.torch) and (not pins.cann or row.names("cann", pins.cann))
    ]
    best = max(builds, key=lambda build: (fits_cann(build), Version(build.torch_npu)), default=None)
    return best.torch_npu if best else None


def triton_ascend_for(cann: str) -> str | None:
    """The newest release that is declared for this CANN."""
    rows = [row for row in vendor_rows("triton_ascend") if row.names("cann", cann)]
    return max((row.versions["triton_ascend"][0] for row in rows), key=Version, default=None)
