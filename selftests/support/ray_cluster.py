"""A real Ray cluster on loopback, which contacts no other address. Run as a script, it is the cluster's keeper."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

_LOOPBACK_ONLY = {
    # Otherwise Ray learns its own address by connecting a socket to a public name server, and listens on all.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # With statistics off, the head still posts one report that says so. An empty address fails before any socket.
    "RAY_USAGE_STATS_REPORT_URL": "",
}
_NOTICE_A_DEATH_SOON = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


@dataclass
class Cluster:
    address: str
    # What a process needs in order to join.
    environ: dict
    # The process id of each node's raylet. The node dies with it.
    raylets: list


@contextlib.contextmanager
def started(*nodes):
    """Each node is a dict of Ray's options for it. The first is the head."""
    # Not under pytest's folder: the paths of Ray's sockets must stay short.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        # Where its home has no such file, the head asks three clouds' metadata services who they are.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        environ = _LOOPBACK_ONLY | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_TMPDIR": folder,
        }
        options = [{**node, "env_vars": {"HOME": str(Path.home()), **node.get("env_vars", {})}} for node in nodes]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "PYTEST_"))}
        command = [sys.executable, "-I", __file__, json.dumps(options)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=inherited | environ | {"HOME": folder}, text=True, **pipes) as keeper:
            yield Cluster(environ=environ, **json.loads(keeper.stdout.readline()))


def _keep(nodes):
    from ray import cluster_utils

    cluster = cluster_utils.Cluster()
    head = {"include_dashboard": False, "no_monitor": True, "_system_config": _NOTICE_A_DEATH_SOON}
    raylets = []
    for options in (head | nodes[0], *nodes[1:]):
        node = cluster.add_node(node_ip_address="127.0.0.1", include_log_monitor=False, **options)
        raylets.append(node.all_processes["raylet"][0].process.pid)
    print(json.dumps({"address": cluster.address, "raylets": raylets}), flush=True)
    # Reap at once: to its workers, a killed raylet that is still a zombie is alive.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    sys.stdin.read()
    cluster.shutdown()


if __name__ == "__main__":
    _keep(json.loads(sys.argv[1]))
