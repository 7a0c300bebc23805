"""`--ray`: a cluster, as something that executes requests. Ray is imported only once it is asked for."""

import contextlib
import importlib.util
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ascend_matrix.errors import UsageError
from ascend_matrix.fleet.placement import Node
from ascend_matrix.fleet.shipment import pack
from ascend_matrix.run.request import RunRequest, store_request


@dataclass(frozen=True, kw_only=True)
class Cluster:
    nodes: Sequence[Node]
    # The most workers that a cell may have.
    most: int | None

    def sized(self, request: RunRequest) -> RunRequest:
        return replace(request, cpus=sum(node.cpus for node in self.nodes))

    def execute(self, request: RunRequest, out: Path, keep_going: Callable[[], bool]) -> None:
        from ascend_matrix.fleet.dispatch import Dispatch

        store_request(request, out)
        Dispatch(self.nodes, self.most, pack(request), request, out).run(keep_going)


@contextlib.contextmanager
def on_ray(address: str, cpus_for_a_cell: int | None) -> Iterator[Cluster]:
    if not importlib.util.find_spec("ray"):
        raise UsageError("--ray needs Ray, in the cluster's own release. Install ascend-matrix with its `ray` extra.")
    # Under `uv run`, Ray would otherwise send the working folder and build an environment from it on every node.
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    from ascend_matrix.fleet.cluster import joined

    with joined(address) as nodes:
        yield Cluster(nodes=nodes, most=cpus_for_a_cell)
