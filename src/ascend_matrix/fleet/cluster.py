"""Join a running Ray cluster, and learn what its nodes offer."""

import contextlib
import importlib.metadata
import logging
import platform
import socket
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ray
from ray.exceptions import RayError

from ascend_matrix.envs.own_wheel import NAME
from ascend_matrix.errors import UsageError
from ascend_matrix.fleet.placement import Node
from ascend_matrix.terminal import say

_SECONDS_TO_CONNECT = 10
_SECONDS_TO_ANSWER = 120
_HOW = "Run this on a machine where `ray start` has run, with the HOST:PORT that it printed, or with `auto`."


@contextlib.contextmanager
def joined(address: str) -> Iterator[tuple[Node, ...]]:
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


def alive() -> dict[str, dict[str, Any]]:
    """Ray's entry for each living node, by its id."""
    entries: Callable[[], list[dict[str, Any]]] = ray.nodes
    return {entry["NodeID"]: entry for entry in entries() if entry["Alive"]}


def on_one_of(ids: Iterable[str]) -> dict[str, Any]:
    """Task options. Ray must not retry, as only we know what is left of an attempt."""
    return {"label_selector": {"ray.io/node-id": f"in({','.join(ids)})"}, "max_retries": 0}


def _surveyed() -> Iterator[Node]:
    # A nested function travels whole, so it runs even on a node that lacks this package.
    def describe() -> tuple[str, str]:
        return platform.machine(), next((found.version for found in importlib.metadata.distributions(name=NAME)), "")

    ours = importlib.metadata.version(NAME)
    entries = [entry for entry in alive().values() if entry["Resources"].get("CPU", 0) >= 1]
    asked = [ray.remote(describe).options(num_cpus=0, **on_one_of([entry["NodeID"]])).remote() for entry in entries]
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
