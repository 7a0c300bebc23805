"""What the vendor's documents declare, and what users report to break. None of it was measured by us."""

import csv
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Any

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
    # What the vendor calls compatible, beside the one pairing that it recommends.
    TORCH_NPU_COMPATIBLE = "torch_npu's compatibility list"
    TRITON_ASCEND_COMPATIBLE = "triton-ascend's compatibility list"
    # Downstream projects' pins: in use, but no promise of the vendor.
    VLLM_ASCEND = "vllm-ascend"
    VERL = "verl"


_OWN_DOCUMENTS = {
    "triton_ascend": (VendorSource.TRITON_ASCEND, VendorSource.TRITON_ASCEND_GUIDE),
    "torch_npu": (VendorSource.TORCH_NPU,),
}
DOWNSTREAM = (VendorSource.VLLM_ASCEND, VendorSource.VERL)
_USUAL_PYTHON = "3.11"


@dataclass(frozen=True, slots=True, kw_only=True)
class Declaration:
    document: VendorSource
    # For each component that the document states, by its name in `Pins`: the versions that it allows.
    # A CANN such as "9.1.X" stands for every regular release of that series.
    versions: dict[str, tuple[str, ...]]
    source: str

    def names(self, component: str, version: str) -> bool:
        public, stated = public_version(component, version), self.versions.get(component, ())
        return public in stated or (component == "cann" and re.sub(r"(?<=\.)\d+$", "X", public) in stated)

    def releases(self, component: str) -> list[str]:
        """The stated versions, with a series given by its first release."""
        return [version.replace("X", "0") for version in self.versions.get(component, ())]

    def differences(self, pins: Pins) -> list[str]:
        """The components that both state, and differently."""
        return [name for name in self.versions if getattr(pins, name) and not self.names(name, getattr(pins, name))]


@dataclass(frozen=True, slots=True, kw_only=True)
class Incompatibility:
    component: str
    versions: tuple[str, ...]
    # The other component, and the range of its versions.
    other: str = "cann"
    first: str
    last: str | None = None
    # False where it was read from source code, and nobody has reported it.
    reported: bool = True
    effect: str
    sources: tuple[str, ...]

    def applies_to(self, pins: Pins) -> bool:
        theirs = getattr(pins, self.other)
        if not theirs or public_version(self.component, getattr(pins, self.component)) not in self.versions:
            return False
        parse: Callable[[str], Any] = CannVersion.parse if self.other == "cann" else _release
        return bool(parse(self.first) <= parse(theirs) <= parse(self.last or theirs))


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


INCOMPATIBILITIES = (
    Incompatibility(
        component="triton_ascend",
        versions=("3.2.0",),
        first="9.0.0-beta.1",
        effect="its C++ helper uses RT_LIMIT_TYPE_SIMT_WARP_STACK_SIZE, which CANN 9 renamed, so no kernel launches. "
        "Use CANN 8.5, or triton-ascend 3.2.1 with CANN 9.0, 3.2.2 with 9.1 and 3.6.0 with 9.2",
        sources=(
            "https://github.com/Ascend/triton-ascend/issues/10",
            "https://github.com/triton-lang/triton-ascend/issues/2018",
        ),
    ),
    Incompatibility(
        component="torch_npu",
        versions=("2.7.1",),
        first="9.0.0-beta.2",
        last="9.0.0-beta.2",
        effect="loading fails with `undefined symbol: MsprofSysCycleTime`. The build for CANN 9.0 is 2.7.1.post4",
        sources=("https://github.com/triton-lang/triton-ascend/issues/328",),
    ),
    Incompatibility(
        component="torch_npu",
        versions=("2.8.0.post1",),
        first="8.5.0",
        last="8.5.0",
        effect="their headers disagree on aclOpExecutor, so no launcher compiles. "
        "The build for CANN 8.5.0 is 2.8.0.post2",
        sources=(
            "https://github.com/vllm-project/vllm-ascend/issues/6429",
            "https://github.com/vllm-project/vllm-ascend/issues/6245",
        ),
    ),
    Incompatibility(
        component="triton_ascend",
        versions=("3.2.1", "3.2.2", "3.2.2.post2", "3.6.0", "3.6.0.post2"),
        other="torch",
        first="2.14.0",
        effect="it builds its C++ as C++17 and torch's headers need C++20, so no kernel launches. "
        "Use torch 2.13 or earlier",
        sources=("https://github.com/triton-lang/triton-ascend/issues/1411",),
    ),
    Incompatibility(
        component="triton_ascend",
        versions=("3.2.0rc2", "3.2.0rc3", "3.2.0rc4"),
        first="8.5.0",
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


@cache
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


@cache
def vendor_rows(component: str) -> list[Declaration]:
    """What a component's own documents say. triton-ascend's guides name a torch_npu too, often without `.postN`."""
    return [row for row in declarations() if row.document in _OWN_DOCUMENTS[component]]


@cache
def compatible_rows(component: str) -> list[Declaration]:
    return [row for row in declarations() if row.document is VendorSource[f"{component.upper()}_COMPATIBLE"]]


def fits_cann(pins: Pins) -> int:
    """How many of triton-ascend and torch_npu are recommended for this CANN."""
    return sum(
        any(row.names(name, getattr(pins, name)) and row.names("cann", pins.cann) for row in vendor_rows(name))
        for name in _OWN_DOCUMENTS
    )


def torch_npu_for(pins: Pins) -> str | None:
    """The build that is recommended for this torch and CANN. With no CANN: for one that suits triton-ascend."""
    builds = [
        replace(pins, torch_npu=row.versions["torch_npu"][0], cann=pins.cann or row.releases("cann")[0])
        for row in vendor_rows("torch_npu")
        if row.names("torch", pins.torch) and (not pins.cann or row.names("cann", pins.cann))
    ]

    def rank(build: Pins) -> tuple[int, bool, Version]:
        # A guide that leaves out `.postN` names the series, not its first build.
        version = Version(build.torch_npu)
        return fits_cann(build), is_paired(build) and version.is_postrelease, version

    best = max(builds, key=rank, default=None)
    return best.torch_npu if best else None


def is_paired(pins: Pins) -> bool:
    """Whether triton-ascend's documents name this very build of torch_npu for this release."""
    rows = (*vendor_rows("triton_ascend"), *compatible_rows("triton_ascend"))
    return any(
        row.names("triton_ascend", pins.triton_ascend) and row.names("torch_npu", pins.torch_npu) for row in rows
    )


def triton_ascend_for(cann: str) -> str | None:
    """The newest release that is recommended for this CANN."""
    rows = [row for row in vendor_rows("triton_ascend") if row.names("cann", cann)]
    return max((row.versions["triton_ascend"][0] for row in rows), key=Version, default=None)


@cache
def stack_for(triton_ascend: str) -> Pins | None:
    """The stack that is recommended for this release or, where no document names it, for the last one before it."""
    wanted = Version(triton_ascend)
    # A release candidate, or a development build, is made for what its release will be.
    limit = max(wanted, Version(wanted.base_version))
    rows = [row for row in vendor_rows("triton_ascend") if "torch" in row.versions]
    exact = [row for row in rows if row.names("triton_ascend", triton_ascend)]
    earlier = [row for row in rows if Version(row.versions["triton_ascend"][0]) <= limit]
    row = max(exact or earlier, key=lambda row: Version(row.versions["triton_ascend"][0]), default=None)
    if row is None:
        return None
    pins = Pins(**{name: next(iter(row.releases(name)), "") for name in LABELS})
    python = usual_python(row.versions.get("python", (_USUAL_PYTHON,)))
    return replace(pins, python=python, torch_npu=torch_npu_for(pins) or pins.torch_npu, triton_ascend=triton_ascend)


def usual_python(pythons: Iterable[str]) -> str:
    return max(pythons, key=lambda python: (python == _USUAL_PYTHON, _release(python)), default="")
