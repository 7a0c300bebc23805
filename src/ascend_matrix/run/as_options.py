"""The one place where a request turns back into options: for reruns, --resume, CI jobs and containers."""

from collections.abc import Iterator
from pathlib import Path

from ascend_matrix.files import bundled
from ascend_matrix.plan.config import find_config
from ascend_matrix.plan.suite import bundled_suite
from ascend_matrix.run.request import RunRequest

_WITH_A_DEFAULT = ("evidence", "executor", "sample", "timeout", "deadline", "retries", "lock_dir")
_SWITCHES = ("full", "run_skipped", "strict", "newest")


def verb_of(request: RunRequest) -> str:
    return "here" if request.stacks[0].existing else "matrix"


def as_options(request: RunRequest, *, portable: bool = True) -> list[str]:
    """What follows the verb, but for --out and --cpus, which belong to the machine.

    Portable options hold in a copy of the working folder: paths are relative, and files of ours go unnamed.
    """
    words = [
        f"--{name}={near(value) if portable and isinstance(value, Path) else value}"
        for name, value in _values(request, portable)
        if value is not None
    ]
    words += [f"--{name.replace('_', '-')}" for name in _SWITCHES if getattr(request, name)]
    return [*words, "--", *request.pytest_args] if request.pytest_args else words


def near(path: Path) -> Path:
    """A colleague, or a CI job, has the project in another place."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _values(request: RunRequest, portable: bool) -> Iterator[tuple[str, object]]:
    first, suite = request.stacks[0], request.suite
    if not (portable and request.config == find_config(None) and request.config.parent == bundled()):
        yield "config", request.config
    if first.existing:
        yield from (("python", first.existing), ("cann", first.pins.cann or None))
    else:
        yield from (("stack", stack.id) for stack in request.stacks)
        if request.is_candidate(first):
            yield "triton-ascend", first.wheel or first.pins.triton_ascend
    yield from (("variant", variant.name) for variant in request.variants)
    if all(stack.chips == first.chips for stack in request.stacks):
        yield from (("chip", chip) for chip in first.chips)
    yield "suite", None if portable and suite.path == bundled_suite() else suite.path
    yield from (("with", entry) for entry in suite.extra)
    yield from (("cann-prefix", prefix) for prefix in request.cann_prefixes)
    yield "shard", request.shard and "{}/{}".format(*request.shard)
    for name in _WITH_A_DEFAULT:
        if (value := getattr(request, name)) != getattr(RunRequest, name):
            yield name.replace("_", "-"), f"{value:.10g}" if isinstance(value, float) else value
