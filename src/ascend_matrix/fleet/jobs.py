"""A run as jobs for a CI service, or as `docker run` lines: one for each stack and chip, in its CANN's image."""

import contextlib
import itertools
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ascend_matrix.envs.own_wheel import own_wheel
from ascend_matrix.envs.requirements import local_paths
from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.errors import UsageError
from ascend_matrix.files import PACKAGE, digest_of, home, replace_file
from ascend_matrix.index import VENDOR_INDEX
from ascend_matrix.lab.chips import DEVICE_FOLDER, Chip
from ascend_matrix.lab.leases import DEFAULT_LOCK_DIR, lock_file
from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.config import Config
from ascend_matrix.plan.declared import public_version
from ascend_matrix.plan.names import file_name, pick
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.run.request import RunRequest, Use, command_words
from ascend_matrix_plugin.shared.cell_spec import DEFAULT_CHIP

_IMAGE_FAMILIES = {r"Ascend910_93": "a3", r"Ascend910_95|Ascend950": "950", r"Ascend910B": "910b"}
_RUN = "docker run --rm --init"
_EVERY_CHIP = "/dev/davinci[0-9]*"
_DEVICES: tuple[str, ...] = ("davinci_manager", "hisi_hdc", "devmm_svm")
_DEVICES_OF_A_950 = ("davinci_manager", "hisi_hdc", "ummu", "uburma")
_DRIVER = (
    "/usr/local/dcmi",
    "/usr/local/bin/npu-smi",
    "/usr/local/Ascend/driver/lib64",
    "/usr/local/Ascend/driver/version.info",
    "/etc/ascend_install.info",
)
# Passed by name, so that no password is printed. Docker leaves out those that are not set.
_SETTINGS = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "UV_TORCH_BACKEND", VENDOR_INDEX)


@dataclass(frozen=True, kw_only=True)
class Job:
    # Safe as the name of a folder or of a CI artifact.
    name: str
    stack: str
    python: str
    cann: str
    chip: str | None
    variants: tuple[str, ...]
    # None for a chip that has no official image.
    image: str | None
    # What follows `ascend-matrix matrix`, but for --out. Paths under the working folder are relative to it.
    args: tuple[str, ...]


def plan_jobs(request: RunRequest, config: Config, chip_here: str | None, cpus: int | None) -> Iterator[Job]:
    images = _own_images(config)
    for (stack, chip), group in itertools.groupby(request.cells, key=lambda cell: (cell.stack, cell.chip)):
        cells = list(group)
        args = command_words(request.narrowed(cells), Use.JOB)
        yield Job(
            name=file_name(f"{stack.id}-{chip}" if chip else stack.id),
            stack=stack.id,
            python=stack.pins.python,
            cann=stack.pins.cann,
            chip=chip,
            variants=tuple(cell.variant.name for cell in cells),
            image=images.get(stack.id) or images.get(stack.pins.cann) or _official_image(stack, chip or chip_here),
            args=(f"--cpus={cpus}", *args) if cpus else tuple(args),
        )


def _family_of(chip: str | None) -> str | None:
    return next((tag for pattern, tag in _IMAGE_FAMILIES.items() if re.match(pattern, chip or DEFAULT_CHIP)), None)


def _official_image(stack: Stack, chip: str | None) -> str | None:
    family = _family_of(chip)
    # Every CANN has an image with Python 3.11. Where a stack needs another, uv fetches it.
    python = public_version("python", stack.pins.python)
    since = {"3.10": "8.5.0", "3.12": "9.0.0"}.get(python)
    if not since or CannVersion.parse(stack.pins.cann) < CannVersion.parse(since):
        python = "3.11"
    return family and f"ascendai/cann:{stack.pins.cann.lower()}-{family}-ubuntu22.04-py{python}"


def _own_images(config: Config) -> dict[str, str]:
    known = {name: name for stack in config.stacks for name in (stack.id, stack.pins.cann)}
    images: dict[str, str] = {}
    for written, image in config.images.items():
        key = written
        with contextlib.suppress(ValueError):
            key = written if written in known else str(CannVersion.parse(written))
        name = pick(key, known, f"stack or CANN version in [images] of {config.path}")
        if name in images:
            raise UsageError(f"{config.path}: [images] names {name} twice. Keep one.")
        if not re.fullmatch(r"\w\S*", image.strip()):
            raise UsageError(
                f'{config.path}: images."{written}" = {image!r} is not an image. Write it like "lab/cann:1".'
            )
        images[name] = image.strip()
    return images


def docker_lines(jobs: Sequence[Job], request: RunRequest, chips: Sequence[Chip], out: Path) -> list[str]:
    wheel = _runner_wheel()
    locks = request.lock_dir or DEFAULT_LOCK_DIR
    volumes = ["ascend-matrix:/root/.cache", _same(wheel, ":ro"), *map(_same, _outermost(request, out))]
    shared = ["-w", str(Path.cwd()), *(word for volume in volumes for word in ("-v", volume))]
    shared += [word for name in _SETTINGS for word in ("-e", name)]
    lines = []
    for number, job in enumerate(jobs):
        # An equal share of the chips for each job. Where there are too few, jobs take turns on one.
        own = chips[number % len(chips) :: len(jobs)] if chips else ()
        rest = shlex.join([*shared, *_inside(job, wheel, out / job.name)])
        run = f"{_RUN} {rest}" if request.on_cpu else _on_chips(job, own, locks, rest)
        # Docker would make a missing folder itself, for root alone.
        lines.append(f"mkdir -p {shlex.quote(str(out))} && {run}")
    return lines


def _runner_wheel() -> Path:
    """In a folder named after its bytes, so that a line that was printed earlier keeps its own runner."""
    with scratch_folder() as scratch:
        draft = own_wheel(scratch)
        content = draft.read_bytes()
    wheel = home() / "wheels" / digest_of(content) / draft.name
    replace_file(wheel, content)
    return wheel


def _on_chips(job: Job, chips: Sequence[Chip], locks: Path, rest: str) -> str:
    """The driver binds a chip to a container for that container's whole life, so the lease is taken outside it."""
    folder = shlex.quote(str(locks))
    if chips:
        # In the shell's order of names, as below, so that no two lines wait for each other.
        held = " ".join(f"flock {shlex.quote(name)}" for name in sorted(str(lock_file(c, locks)) for c in chips))
        numbered = " ".join(f"--device /dev/davinci{chip.physical_id}" for chip in chips)
    else:
        # The line is for another host, whose shell must list the chips.
        held = f'set -- && for n in {_EVERY_CHIP}; do set -- "$@" flock {folder}/"${{n#/dev/}}".lock; done && "$@"'
        numbered = f"$(printf -- '--device %s ' {_EVERY_CHIP})"
    others = _DEVICES_OF_A_950 if _family_of(chips[0].soc if chips else job.chip) == "950" else _DEVICES
    if (DEVICE_FOLDER / others[0]).exists():
        others = tuple(name for name in others if (DEVICE_FOLDER / name).exists())
    mounts = [*(f"--device /dev/{name}" for name in others), *(f"-v {_same(Path(path), ':ro')}" for path in _DRIVER)]
    return f"(umask 0 && mkdir -p {folder} && {held} {_RUN} {numbered} {' '.join(mounts)} {rest})"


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


def _inside(job: Job, wheel: Path, out: Path) -> list[str]:
    if job.image is None:
        raise UsageError(f"There is no official image for {job.chip}. Name one for {job.stack} in [images].")
    run = ["ascend-matrix", "matrix", f"--out={out}", *job.args]
    # The container runs as root, and what it leaves must be the caller's to merge and delete.
    script = f"pip install --quiet {shlex.quote(str(wheel))} && {shlex.join(run)}; status=$?; "
    script += f"chown -R {os.getuid()}:{os.getgid()} {shlex.quote(str(out))}; exit $status"
    # Images differ in their interpreters, so they share downloads but not environments.
    own_home = f"ASCEND_MATRIX_HOME=/root/.cache/ascend-matrix-{digest_of(job.image)}"
    return ["-e", own_home, job.image, "bash", "-c", script]
