"""A folder of candidate wheels, matched to stacks by tag."""

from collections.abc import Mapping
from pathlib import Path

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from ascend_matrix.errors import UsageError


def wheels_in(folder: Path) -> dict[Path, frozenset[tags.Tag]]:
    """The folder's triton-ascend wheels, which must be of one version. Other projects' wheels may lie beside them."""
    try:
        parsed = {path: parse_wheel_filename(path.name) for path in sorted(folder.glob("*.whl"))}
    except InvalidWheelFilename as error:
        raise UsageError(f"{folder}: {error}. Give each wheel the name that it was built with.") from error
    ours = {path: (version, tagged) for path, (name, version, _, tagged) in parsed.items() if name == "triton-ascend"}
    versions = sorted({version for version, _ in ours.values()})
    if not versions:
        raise UsageError(f"{folder} holds neither results.json nor a wheel of triton-ascend. Check the path.")
    if len(versions) > 1:
        raise UsageError(f"{folder} holds triton-ascend {' and '.join(map(str, versions))}. Keep one version in it.")
    return {path: tagged for path, (_, tagged) in ours.items()}


def best_wheel(wheels: Mapping[Path, frozenset[tags.Tag]], python: str) -> Path | None:
    """The one that an installer would take for this Python on this machine."""
    version = tuple(map(int, python.split(".")[:2]))
    supported = (*tags.cpython_tags(version), *tags.compatible_tags(version, "cp{}{}".format(*version)))
    return next((path for tag in supported for path, tagged in wheels.items() if tag in tagged), None)
