"""Install a stack into an empty folder."""

import contextlib
import functools
import importlib.metadata
import os
import platform
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ascend_matrix.envs import nvidia, own_needs, requirements
from ascend_matrix.envs.lock import own_pins
from ascend_matrix.envs.uv import InstallError, uv, uv_or_vendor
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite

_GIGABYTES = 2
_GIGABYTES_OF_CUDA_TORCH = 2
_GIGABYTES_OF_NVIDIA = 3


def site_packages(folder: Path) -> Path:
    return next(folder.glob("lib/python*/site-packages"))


def install(stack: Stack, suite: Suite, folder: Path, locked: bool, whole: bool, say: Callable[[str], None]) -> None:
    """Unless `whole`, placeholders stand for the NVIDIA libraries that only torch asks for."""
    try:
        uv("venv", "--clear", "--no-project", "--python", stack.pins.python, folder)
    except InstallError as error:
        raise InstallError(f"Python {stack.pins.python} cannot be found or fetched; install it. ({error})") from error
    python = folder / "bin" / "python"
    entries = (*suite.install, *suite.extra)
    if unused := requirements.unused_indexes(entries, suite.project):
        say(unused)
    target = ["--python", str(python), *(["--constraints", stack.lock.as_uri()] if locked and stack.lock else [])]
    run = functools.partial(requirements.resolve, stack, suite)

    def resolve(*options: str) -> set[str]:
        resolution = run("compile", "--annotation-style=line", *target, *options)
        return set() if whole else nvidia.only_for_torch(resolution)

    left_out = None
    # With a lock, what is cached is exactly what is wanted. Without one, the index must be asked.
    if locked:
        with contextlib.suppress(InstallError):
            cached = resolve("--offline")
            run("install", *target, "--offline", "-r", without=cached)
            left_out = cached
    if left_out is None:
        left_out = resolve()
        # uv does not notice that another uv is fetching the same wheel, and would keep both copies.
        with FileLock(folder.parent / "fetching.lock"):
            _check_room(stack, folder, whole, say)
            run("install", *target, "-r", without=left_out)
    if left_out:
        nvidia.add_placeholders(site_packages(folder))
    _lay_over_upstream_triton(stack, python, site_packages(folder))
    sources = requirements.source_options(entries, suite.project)
    own_needs.install(python, _versions(site_packages(folder)), own_pins(stack) if locked else {}, sources)


def _versions(site: Path) -> dict[str, str]:
    """From the names of the folders, as parsing every package's metadata is slow."""
    names = (info.stem.partition("-") for info in site.glob("*.dist-info"))
    return {canonicalize_name(name): version for name, _, version in names}


def free_gigabytes(path: Path) -> float:
    existing = next(folder for folder in (path, *path.parents) if folder.exists())
    return shutil.disk_usage(existing).free / 1e9


def _check_room(stack: Stack, folder: Path, whole: bool, say: Callable[[str], None]) -> None:
    torch_is_here = any(folder.parent.glob(f"*/lib/python*/site-packages/torch-{stack.pins.torch}[.+]*-info"))
    with_cuda = platform.machine() == "x86_64" and os.environ.get("UV_TORCH_BACKEND") != "cpu" and not torch_is_here
    of_torch = _GIGABYTES_OF_CUDA_TORCH + (_GIGABYTES_OF_NVIDIA if whole else 0)
    needed = _GIGABYTES + (of_torch if with_cuda else 0)
    hint = " UV_TORCH_BACKEND=cpu takes the far smaller CPU build of torch, from PyTorch's index." if with_cuda else ""
    for place in (Path(uv("cache", "dir").strip()), folder):
        if (free := free_gigabytes(place)) < needed:
            raise InstallError(
                f"the install needs about {needed} GB, and {place} has {free:.1f} GB free. Make room, or point "
                f"UV_CACHE_DIR and ASCEND_MATRIX_HOME at a larger disk.{hint}"
            )
    if with_cuda:
        say(f"fetching torch {stack.pins.torch} for CUDA ({of_torch} GB on disk), unless uv has it cached.{hint}")


def _asked_of(site: Path, package: str) -> list[tuple[str, Requirement]]:
    """Which installed distributions require `package`, and how."""
    asked = []
    for distribution in importlib.metadata.distributions(path=[str(site)]):
        for text in distribution.requires or []:
            with contextlib.suppress(InvalidRequirement):
                wanted = Requirement(text) if text.lower().startswith(package[:5]) else None
                applies = wanted and (wanted.marker is None or wanted.marker.evaluate({"extra": ""}))
                if wanted and applies and canonicalize_name(wanted.name) == package:
                    asked.append((str(canonicalize_name(distribution.name)), wanted))
    return asked


def _lay_over_upstream_triton(stack: Stack, python: Path, site: Path) -> None:
    """From 3.2.1, triton-ascend requires upstream triton and replaces some of its files, so it must come last."""
    for asker, wanted in _asked_of(site, "triton"):
        if asker == "triton-ascend":
            for requirement in (f"triton{wanted.specifier}", requirements.pinned(stack)[0]):
                options = ["--python", str(python), "--no-deps", "--reinstall"]
                uv_or_vendor("pip", "install", *options, requirement)


def overruled(stack: Stack, site: Path) -> tuple[str, ...]:
    """What the suite's own dependencies asked for and did not get, because it would have changed the stack."""
    pins = stack.pins
    held = {"torch": pins.torch, "torch-npu": pins.torch_npu, "triton-ascend": pins.triton_ascend, "triton": None}
    for companion in requirements.companions(stack):
        for found in importlib.metadata.distributions(name=companion.name, path=[str(site)]):
            held[companion.name] = found.version
    return tuple(
        f"{asker} asks for {package}{wanted.specifier}; the stack keeps "
        + (f"{package} {version}" if version else "upstream triton out, as it would overwrite triton-ascend")
        for package, version in held.items()
        for asker, wanted in _asked_of(site, package)
        if asker not in held and not (version and wanted.specifier.contains(version, prereleases=True))
    )
