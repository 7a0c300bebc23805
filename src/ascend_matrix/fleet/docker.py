"""The `docker run` line of a job."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from ascend_matrix.envs.own_wheel import own_files, own_wheel
from ascend_matrix.envs.requirements import local_paths
from ascend_matrix.errors import UsageError
from ascend_matrix.files import PACKAGE, digest_of, home
from ascend_matrix.fleet.jobs import Job
from ascend_matrix.index import VENDOR_INDEX
from ascend_matrix.lab.chips import Chip
from ascend_matrix.lab.leases import DEFAULT_LOCK_DIR
from ascend_matrix.run.request import RunRequest

_DEVICES = ("/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc")
_EVERY_CHIP = "$(printf -- '--device %s ' /dev/davinci[0-9]*)"
_DRIVER = (
    "/usr/local/dcmi",
    "/usr/local/bin/npu-smi",
    "/usr/local/Ascend/driver/lib64",
    "/usr/local/Ascend/driver/version.info",
    "/etc/ascend_install.info",
)
# Passed by name, so that no password is printed. Docker leaves out those that are not set.
_SETTINGS = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_TORCH_BACKEND", VENDOR_INDEX)


def docker_lines(jobs: Sequence[Job], request: RunRequest, chips: Sequence[Chip], out: Path) -> list[str]:
    wheel = own_wheel(home() / "wheels" / digest_of([path.read_bytes() for path in own_files().values()]))
    locks = request.lock_dir or DEFAULT_LOCK_DIR
    volumes = ["ascend-matrix:/root/.cache", _same(wheel, ":ro"), *map(_same, (*_outermost(request, out), locks))]
    shared = ["-w", str(Path.cwd()), *(word for volume in volumes for word in ("-v", volume))]
    shared += [word for name in _SETTINGS for word in ("-e", name)]
    # Docker would make a missing folder itself, for root alone.
    start = f"mkdir -p {shlex.quote(str(out))} && mkdir -p -m 777 {shlex.quote(str(locks))} && docker run --rm --init"
    start += "" if request.evidence == "host" else f" {_hardware(chips)}"
    return [f"{start} {shlex.join([*shared, *_inside(job, wheel, out / job.name, locks)])}" for job in jobs]


def _hardware(chips: Sequence[Chip]) -> str:
    """Where no chip is in sight, the line is for another host, whose shell must list them."""
    numbered = [f"--device /dev/davinci{chip.physical_id}" for chip in chips] or [_EVERY_CHIP]
    driver = [f"-v {_same(Path(path), ':ro')}" for path in _DRIVER]
    return " ".join([*numbered, *(f"--device {device}" for device in _DEVICES), *driver])


def _same(path: Path, mode: str = "") -> str:
    """At the same path on both sides, so that the commands and paths in the reports hold outside too."""
    if ":" in str(path):
        raise UsageError(f"Docker cannot mount {path}, which has a colon in it. Use another folder.")
    return f"{path}:{path}{mode}"


def _outermost(request: RunRequest, out: Path) -> list[Path]:
    suite = request.suite
    local = local_paths((*suite.install, *suite.extra), suite.project)
    named = [Path.cwd(), out, request.config.parent, suite.project, suite.root, *(s.wheel for s in request.stacks)]
    # What is bundled comes with the wheel.
    paths = {path for path in (*named, *local) if path and not path.is_relative_to(PACKAGE)}
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


def _inside(job: Job, wheel: Path, out: Path, locks: Path) -> list[str]:
    if job.image is None:
        raise UsageError(f"There is no official image for {job.chip}. Name one for {job.stack} in [images].")
    run = ["ascend-matrix", "matrix", f"--out={out}", f"--lock-dir={locks}", *job.args]
    # The container runs as root, and what it leaves must be the caller's to merge and delete.
    script = f"pip install --quiet {shlex.quote(str(wheel))} && {shlex.join(run)}; status=$?; "
    script += f"chown -R {os.getuid()}:{os.getgid()} {shlex.quote(str(out))}; exit $status"
    # Images differ in their interpreters, so they share downloads but not environments.
    own_home = f"ASCEND_MATRIX_HOME=/root/.cache/ascend-matrix-{digest_of(job.image)}"
    return ["-e", own_home, job.image, "bash", "-c", script]
