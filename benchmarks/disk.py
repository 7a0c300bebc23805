"""How much disk a run has taken, with its part of uv's cache."""

import os
from pathlib import Path

from ascend_matrix.envs.uv import uv


def _sizes(*folders: Path) -> dict[int, int]:
    """By inode, so that a file with several names counts once."""
    paths = (
        Path(parent, name)
        for folder in folders
        for parent, subfolders, files in os.walk(folder)
        for name in (*subfolders, *files)
    )
    return {status.st_ino: status.st_blocks * 512 for status in map(Path.lstat, paths)}


def bytes_with_uv_cache(home: Path, results: Path) -> int:
    """uv's cache also holds other projects' wheels. Those count of which an environment links most of the bytes."""
    linked = _sizes(home / "envs")
    wheels = map(_sizes, Path(uv("cache", "dir").strip()).glob("archive-*/*"))
    # uv also links equal files between wheels, so a few shared ones prove nothing.
    used = [one for one in wheels if 2 * sum(one[inode] for inode in one.keys() & linked.keys()) > sum(one.values())]
    if not used:
        raise RuntimeError(f"{home} links no file of uv's cache. Put both on one file system, and unset UV_LINK_MODE.")
    sizes = _sizes(home, results)
    for wheel in used:
        sizes |= wheel
    return sum(sizes.values())
