"""A run as jobs for containers or a CI service: one for each stack and chip, with the image that has its CANN."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ascend_matrix.errors import UsageError
from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.config import Config
from ascend_matrix.plan.names import file_name, pick
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.run.request import RunRequest, Use, command_words
from ascend_matrix_plugin.shared.cell_spec import DEFAULT_CHIP

_IMAGE_FAMILIES = {r"Ascend910_93": "a3", r"Ascend910_95|Ascend950": "950", r"Ascend910B": "910b"}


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
            image=images.get(stack.id) or images.get(stack.pins.cann) or official_image(stack, chip or chip_here),
            args=(f"--cpus={cpus}", *args) if cpus else tuple(args),
        )


def family_of(chip: str | None) -> str | None:
    return next((tag for pattern, tag in _IMAGE_FAMILIES.items() if re.match(pattern, chip or DEFAULT_CHIP)), None)


def official_image(stack: Stack, chip: str | None) -> str | None:
    family = family_of(chip)
    # Every CANN has an image with Python 3.11. Where a stack needs another, uv fetches it.
    since = {"3.10": "8.5.0", "3.12": "9.0.0"}.get(python := ".".join(stack.pins.python.split(".")[:2]))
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
