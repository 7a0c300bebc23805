"""`--ray`: join a running cluster, run the cells as its tasks, and keep their folders here up to date."""

import contextlib
import importlib.metadata
import logging
import os
import platform
import shutil
import socket
import time
import urllib.parse
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from ascend_matrix.envs.own_wheel import NAME
from ascend_matrix.errors import UsageError
from ascend_matrix.fleet.node import NODE_LOG, Order, Update, changed_files, run_cell, write_files
from ascend_matrix.fleet.placement import Node, Placement, place
from ascend_matrix.fleet.shipment import pack
from ascend_matrix.index import VENDOR_INDEX
from ascend_matrix.plan.cells import PlannedCell
from ascend_matrix.results.record.records import Evidence, Run, Status
from ascend_matrix.run import provenance
from ascend_matrix.run.cell_folder import CellFolder
from ascend_matrix.run.matrix import run_matrix
from ascend_matrix.run.progress import note
from ascend_matrix.run.request import RunRequest, dump_request, store_request
from ascend_matrix.run.stack_cells import give_up
from ascend_matrix.terminal import say

# A cell may itself be what takes its nodes down, and must not be passed on until none is left.
MAX_ATTEMPTS = 3
_SECONDS_BETWEEN_ROLL_CALLS = 2
_SECONDS_TO_CLEAN_UP = 5
_SECONDS_TO_CONNECT = 10
_SECONDS_TO_ANSWER = 120
_HOW = "Run this on a machine where `ray start` has run, with the HOST:PORT that it printed, or with `auto`."


@dataclass(kw_only=True)
class _Attempt:
    cell: PlannedCell
    number: int
    placement: Placement
    # The cell's folder as it was before this run. Results of two nodes are never mixed.
    earlier: dict[str, bytes]
    # None while it waits in Ray's queue.
    node: Node | None = None

    @property
    def where(self) -> str:
        return self.node.name if self.node else "its way to a node"


def run_on_ray(request: RunRequest, address: str, most: int | None) -> Run:
    """`most` limits the workers of one cell."""

    def execute(request: RunRequest, out: Path, keep_going: Callable[[], bool]) -> None:
        store_request(request, out)
        _Dispatch(nodes, most, request, out).run(keep_going)

    with _joined(address) as nodes:
        return run_matrix(replace(request, cpus=sum(node.cpus for node in nodes)), execute)


class _Dispatch:
    def __init__(self, nodes: Sequence[Node], most: int | None, request: RunRequest, out: Path) -> None:
        self._nodes, self._most, self._request, self._out = nodes, most, request, out
        self._shipment = ray.put(pack(request))
        self._task = ray.remote(run_cell)
        self._streams: dict[Any, _Attempt] = {}
        self._said: set[str] = set()

    def run(self, keep_going: Callable[[], bool]) -> None:
        placements = self._placed()
        for cell in self._request.cells:
            self._start(cell, placements[cell.name], changed_files(CellFolder(self._out, cell).path, {}), number=1)
        called_at = time.monotonic()
        while self._streams and keep_going():
            for stream in ray.wait(list(self._streams), timeout=0.25)[0]:
                self._receive(stream)
            if time.monotonic() - called_at > _SECONDS_BETWEEN_ROLL_CALLS:
                called_at = time.monotonic()
                self._call_the_roll()
        # Leaving the cluster kills what still runs, which then cannot remove its temporary files.
        for stream in self._streams:
            ray.cancel(stream)
        ends = [stream.completed() for stream in self._streams]
        if ends:
            ray.wait(ends, num_returns=len(ends), timeout=_SECONDS_TO_CLEAN_UP)

    def _placed(self) -> dict[str, Placement]:
        living = _alive()
        nodes = [node for node in self._nodes if node.id in living]
        return place(self._request.cells, self._request.evidence, nodes, self._most)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            note(self._out, text)

    def _start(self, cell: PlannedCell, placement: Placement, earlier: dict[str, bytes], number: int) -> None:
        if not placement.nodes:
            give_up(self._request, [cell], self._out, placement.lacking, Status.NOT_RUN)
            return
        if placement.lacking:
            self._say_once(f"{cell.stack.id}: falling back to the host. {placement.lacking}")
        alone = replace(
            self._request.narrowed([cell]),
            # Without chips from Ray, a cell must not take those that it finds.
            evidence=self._request.evidence if placement.on_npu or self._request.on_cpu else Evidence.HOST.value,
            cpus=placement.workers,
        )
        order = Order(
            request=dump_request(alone),
            folder=CellFolder(self._out, cell).relative,
            earlier=earlier,
            defaults={name: value for name, value in os.environ.items() if name == VENDOR_INDEX},
        )
        stream = self._task.options(
            num_cpus=placement.workers,
            resources={"NPU": placement.workers} if placement.on_npu else {},
            **_on_one_of(node.id for node in placement.nodes),
        ).remote(self._shipment, order)
        self._streams[stream] = _Attempt(cell=cell, number=number, placement=placement, earlier=earlier)

    def _receive(self, stream: Any) -> None:
        try:
            update = ray.get(next(stream))
        except StopIteration:
            self._finish(self._streams.pop(stream))
        except RayError as error:
            why = " ".join(str(getattr(error, "cause", error)).split()).partition(". ")[0][:300]
            self._start_again(self._streams.pop(stream), why)
        else:
            self._apply(self._streams[stream], update)

    def _apply(self, attempt: _Attempt, update: Update) -> None:
        folder = CellFolder(self._out, attempt.cell)
        if attempt.node is None:
            attempt.node = next(node for node in attempt.placement.nodes if node.id == update.node)
            note(self._out, f"{attempt.cell.name}: running on {attempt.where}")
        for line in update.notes:
            self._say_once(f"{attempt.where}: {line}")
        write_files(folder.path, update.files)
        header = folder.header() if "cell.json" in update.files else None
        if header:
            folder.write_header(provenance.with_paths_of(self._request, attempt.cell, header))

    def _finish(self, attempt: _Attempt) -> None:
        """Does nothing for a cell whose `done` has come from the node."""
        folder = CellFolder(self._out, attempt.cell)
        last_words = (folder.path / NODE_LOG).read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
        reason = f"the runner on {attempt.where} ended early (see {folder.relative}/{NODE_LOG}). {last_words}"
        give_up(self._request, [attempt.cell], self._out, reason.strip(), Status.NOT_RUN)

    def _start_again(self, attempt: _Attempt, why: str) -> None:
        cell, folder = attempt.cell, CellFolder(self._out, attempt.cell)
        if folder.done.exists():
            return
        placement = self._placed()[cell.name]
        lost = f"it was lost on {attempt.where}: {why.rstrip('.')}."
        if attempt.number == MAX_ATTEMPTS or not placement.nodes:
            ending = f"That was attempt {MAX_ATTEMPTS} of {MAX_ATTEMPTS}." if placement.nodes else placement.lacking
            give_up(self._request, [cell], self._out, f"{lost} {ending}", Status.NOT_RUN)
            return
        note(self._out, f"{cell.name}: {lost} It runs again.")
        shutil.rmtree(folder.path, ignore_errors=True)
        write_files(folder.path, attempt.earlier)
        self._start(cell, placement, attempt.earlier, attempt.number + 1)

    def _call_the_roll(self) -> None:
        """Ray queues a task for ever once its nodes have gone, and waits on a worker that outlives its node."""
        living = _alive()
        for stream, attempt in list(self._streams.items()):
            if not any(node.id in living for node in ([attempt.node] if attempt.node else attempt.placement.nodes)):
                ray.cancel(stream)
                self._start_again(self._streams.pop(stream), "the node has left the cluster")


@contextlib.contextmanager
def _joined(address: str) -> Iterator[tuple[Node, ...]]:
    """The nodes that can run cells, while the connection lasts. Leaving it ends whatever still runs."""
    address = address.strip()
    try:
        if address != "auto":
            _knock(address)
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise UsageError(f"Cannot join Ray at {address}: {str(error).rstrip('.')}. {_HOW}") from error
    try:
        yield tuple(_surveyed())
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray takes minutes to give up on a wrong address, and starts a new cluster for the address `local`."""
    if "://" in address:
        raise ValueError("Ray Client and the dashboard cannot stream results back")
    parts = urllib.parse.urlsplit(f"//{address}")
    if not parts.hostname or not parts.port:
        raise ValueError("that is not HOST:PORT")
    socket.create_connection((parts.hostname, parts.port), _SECONDS_TO_CONNECT).close()


def _alive() -> dict[str, dict[str, Any]]:
    """Ray's entry for each living node, by its id."""
    entries: Callable[[], list[dict[str, Any]]] = ray.nodes
    return {entry["NodeID"]: entry for entry in entries() if entry["Alive"]}


def _on_one_of(ids: Iterable[str]) -> dict[str, Any]:
    """Task options. Ray must not retry, as only we know what is left of an attempt."""
    return {"label_selector": {"ray.io/node-id": f"in({','.join(ids)})"}, "max_retries": 0}


def _surveyed() -> Iterator[Node]:
    # A nested function travels whole, so it runs even on a node that lacks this package.
    def describe() -> tuple[str, str]:
        return platform.machine(), next((found.version for found in importlib.metadata.distributions(name=NAME)), "")

    ours = importlib.metadata.version(NAME)
    entries = [entry for entry in _alive().values() if entry["Resources"].get("CPU", 0) >= 1]
    asked = [ray.remote(describe).options(num_cpus=0, **_on_one_of([entry["NodeID"]])).remote() for entry in entries]
    for entry, answer in zip(entries, asked, strict=True):
        name, resources = entry["NodeManagerHostname"], entry["Resources"]
        try:
            arch, theirs = ray.get(answer, timeout=_SECONDS_TO_ANSWER)
        except RayError as error:
            say(f"{name} is left out, as it runs no task: {error}")
            continue
        if theirs != ours:
            say(f"{name} is left out: its Ray environment needs {NAME} {ours}, and has {theirs or 'none'}.")
            continue
        cpus, chips = int(resources["CPU"]), int(resources.get("NPU", 0))
        yield Node(id=entry["NodeID"], name=name, arch=arch, cpus=cpus, chips=chips, labels=entry["Labels"])
