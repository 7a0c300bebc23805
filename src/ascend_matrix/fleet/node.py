"""The Ray task that runs one cell on a node. Of the node's own ascend-matrix, only this much is used."""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import ray

from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.files import replace_file
from ascend_matrix.fleet.shipment import Shipment, under, unpacked
from ascend_matrix.run.processes import ended_within, supervised
from ascend_matrix.run.request import REQUEST_FILE
from ascend_matrix_plugin.shared.npu_smi import VISIBLE_DEVICES

NODE_LOG = "node.log"
_SECONDS_BETWEEN_UPDATES = 2


@dataclass(frozen=True, kw_only=True)
class Order:
    # The request of this cell alone, as JSON.
    request: bytes
    # The cell's folder, relative to the results, and what a resumed run has in it.
    folder: str
    earlier: dict[str, bytes]
    # Settings that hold unless the node has its own.
    defaults: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Update:
    # Ray's id of the node that sends it.
    node: str
    # The files of the cell's folder that changed since the last update, and the new lines of progress.
    files: dict[str, bytes]
    notes: list[str]


def run_cell(shipment: Shipment, order: Order) -> Iterator[Update]:
    with unpacked(shipment) as root, scratch_folder() as out:
        folder, notes = out / order.folder, out / "logs" / "notes.log"
        for path, content in {notes: b"", out / REQUEST_FILE: order.request, folder / NODE_LOG: b""}.items():
            replace_file(path, content)
        write_files(folder, order.earlier)
        env = order.defaults | cell_environment(os.environ) | {"PYTHONPATH": str(under(root, shipment.runner))}
        # Started as a file: `-m` would let the project's own modules shadow the runner's libraries.
        entry = under(root, shipment.runner) / "ascend_matrix" / "fleet" / "entry.py"
        command: list[str | Path] = [sys.executable, entry, root, out]
        sent: dict[Path, int] = {}
        with supervised(command, folder / NODE_LOG, env, under(root, shipment.cwd)) as process, notes.open("rb") as new:
            ended = False
            while not ended:
                ended = ended_within(process, _SECONDS_BETWEEN_UPDATES)
                lines = new.read().decode(errors="replace").splitlines()
                files = changed_files(folder, sent)
                # With `done` the other side takes the cell for complete, so nothing may change after it was read.
                if not ended and files.pop("done", None) is not None:
                    del sent[folder / "done"]
                yield Update(node=ray.get_runtime_context().get_node_id(), files=files, notes=lines)


def cell_environment(environ: Mapping[str, str]) -> dict[str, str]:
    """A Ray worker's variables without Ray's own, which include the cluster's token."""
    env = {name: value for name, value in environ.items() if not name.startswith("RAY_")}
    if env.get(VISIBLE_DEVICES):
        # Ray lists chips in any order, and CANN sees none unless they ascend.
        env[VISIBLE_DEVICES] = ",".join(sorted(env[VISIBLE_DEVICES].split(","), key=int))
    return env


def changed_files(folder: Path, sent: dict[Path, int]) -> dict[str, bytes]:
    """The files that differ from the stamps in `sent`, which is brought up to date."""
    files = {}
    for path in sorted([*folder.glob("[!.]*"), *folder.glob("pass-*/[!.]*")]):
        stamp = path.stat().st_mtime_ns + path.stat().st_size if path.is_file() else None
        if stamp and stamp != sent.get(path):
            sent[path] = stamp
            files[str(path.relative_to(folder))] = path.read_bytes()
    return files


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        replace_file(folder / name, content)
