"""Folders of candidate wheels, matched to stacks by tag."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging import tags
from packaging.utils import BuildTag, InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from ascend_matrix.errors import UsageError

_Parsed = dict[Path, tuple[Version, BuildTag, frozenset[tags.Tag]]]


def _ours(paths: Iterable[Path], folder: Path) -> _Parsed:
    """The wheels of triton-ascend. Other projects' wheels may lie beside them."""
    try:
        parsed = {path: parse_wheel_filename(path.name) for path in sorted(paths)}
    except InvalidWheelFilename as error:
        raise UsageError(f"{folder}: {error}. Give each wheel the name that it was built with.") from error
    return {path: parts[1:] for path, parts in parsed.items() if parts[0] == "triton-ascend"}


def wheels_in(folder: Path) -> dict[Path, frozenset[tags.Tag]]:
    """The folder's triton-ascend wheels, which must be of one version."""
    ours = _ours(folder.glob("*.whl"), folder)
    versions = sorted({version for version, _, _ in ours.values()})
    if not versions:
        raise UsageError(f"{folder} holds neither results.json nor a wheel of triton-ascend. Check the path.")
    if len(versions) > 1:
        raise UsageError(f"{folder} holds triton-ascend {' and '.join(map(str, versions))}. Keep one version in it.")
    if len({build for _, build, _ in ours.values()}) > 1:
        raise UsageError(f"{folder} holds several builds of triton-ascend {versions[0]}. Keep one build in it.")
    return {path: tagged for path, (_, _, tagged) in ours.items()}


def builds_in(folder: Path, python: str) -> list[Path]:
    """One wheel of each build in a folder and its subfolders, in the order of version, subfolder and build number."""
    builds: dict[tuple[Version, tuple[str | int, ...], Version, BuildTag], dict[Path, frozenset[tags.Tag]]]
    builds = defaultdict(dict)
    for path, (version, build, tagged) in _ours([*folder.glob("*.whl"), *folder.glob("*/*.whl")], folder).items():
        # Digits by their value, so that `10` follows `9`.
        words = re.split(r"(\d+)", "".join(path.parent.relative_to(folder).parts), flags=re.ASCII)
        place = tuple(int(word) if odd % 2 else word for odd, word in enumerate(words))
        builds[Version(version.public), place, version, build][path] = tagged
    fitting = [wheel for key in sorted(builds) if (wheel := best_wheel(builds[key], python))]
    if not fitting:
        raise UsageError(f"{folder} holds no wheel of triton-ascend for Python {python} on this machine.")
    return fitting


def best_wheel(wheels: Mapping[Path, frozenset[tags.Tag]], python: str) -> Path | None:
    """The one that an installer would take for this Python on this machine."""
    version = tuple(map(int, python.split(".")[:2]))
    supported = (*tags.cpython_tags(version), *tags.compatible_tags(version, "cp{}{}".format(*version)))
    return next((path for tag in supported for path, tagged in wheels.items() if tag in tagged), None)
