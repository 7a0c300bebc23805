"""The folder that a run writes to. A new run never destroys an earlier one's results."""

import contextlib
import itertools
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from ascend_matrix.errors import UsageError
from ascend_matrix.terminal import say

RESULTS = Path("results")
LATEST = RESULTS / "latest"
_OURS = ("results.json", "index.html", "table.md", "junit.xml", "logs")


def _new_folder(parent: Path) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    for number in itertools.count(1):
        folder = parent / (stamp if number == 1 else f"{stamp}-{number}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder


def new_results_folder() -> Path:
    if LATEST.is_dir() and not LATEST.is_symlink():
        raise UsageError(f"{LATEST} is a folder, where a run puts its link. Rename it, or name a folder with --out.")
    RESULTS.mkdir(exist_ok=True)
    folder = _new_folder(RESULTS)
    link = RESULTS / f".latest-{uuid.uuid4().hex}"
    link.symlink_to(folder.name)
    link.replace(LATEST)
    return folder


def refuse_a_file(out: Path | None) -> None:
    if out and out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file. Name a folder with --out.")


@contextlib.contextmanager
def claimed(out: Path | None, resume: bool = False) -> Iterator[Path]:
    """Hold a results folder against other runs, with earlier results moved aside unless they are to be resumed."""
    refuse_a_file(out)
    folder = (out or new_results_folder()).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    is_ours = any((folder / name).exists() for name in (".lock", "results.json", "logs/request.json"))
    taken = [name for name in _OURS if (folder / name).exists()]
    if taken and not is_ours:
        raise UsageError(f"{folder} has a {taken[0]} that no run wrote, and a run needs that name. Name another --out.")
    try:
        held = FileLock(folder / ".lock", timeout=0).acquire()
    except Timeout:
        raise UsageError(f"Another run is writing to {folder}. Wait for it, or name another --out.") from None
    with held:
        earlier = [folder / name for name in _OURS if (folder / name).exists()]
        if earlier and not resume:
            aside = _new_folder(folder / "earlier")
            for path in earlier:
                path.rename(aside / path.name)
            say(f"The earlier results of {folder} are now in {aside}")
        (folder / "logs").mkdir(exist_ok=True)
        yield folder
