"""What a stack asks uv for."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ascend_matrix.envs import project_sources
from ascend_matrix.envs.scratch import scratch_folder
from ascend_matrix.envs.uv import InstallError, uv_or_vendor, vendor_index
from ascend_matrix.errors import UsageError
from ascend_matrix.index import VENDOR_INDEX, without_secrets
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.plan.suite import Suite
from ascend_matrix.results.record.records import Status

# Up to 3.2.0 triton-ascend declares nothing, and neither does CANN's Python side, which breaks on NumPy 2.
STACK_NEEDS = (
    "numpy<2; python_version < '3.13'",
    "numpy",
    "scipy",
    "pybind11",
    "setuptools<81",
    "pyyaml",
    "attrs",
    "decorator",
    "psutil",
)
_BINARY_ONLY = ("triton-ascend", "torch", "torch-npu", "numpy", "scipy", "llvmlite")
_BUILD_FILES = ("pyproject.toml", "setup.py")
_PROJECT_FILES = (*_BUILD_FILES, "setup.cfg", "requirements.txt")


def file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def pinned(stack: Stack) -> tuple[str, str, str]:
    pins = stack.pins
    source = f" @ {stack.wheel.as_uri()}" if stack.wheel else f"=={pins.triton_ascend}"
    return f"triton-ascend{source}", f"torch=={pins.torch}", f"torch-npu=={pins.torch_npu}"


def companions(stack: Stack) -> tuple[Requirement, ...]:
    """The releases that are built against the stack's torch. Overriding torch also drops their own demand for it."""
    torch = Version(stack.pins.torch)
    if torch.major != 2:
        return ()
    # From 2.11 torchaudio keeps to torch's stable ABI, and is not released with every torch.
    audio = f"=={torch.base_version}" if torch.minor < 11 else f">=2.11,<={torch.base_version}"
    return Requirement(f"torchvision==0.{torch.minor + 15}.{torch.micro}"), Requirement(f"torchaudio{audio}")


def local_path(entry: str, project: Path) -> Path | None:
    """The folder, wheel or requirements file that an entry of `suite.install` names, if it is no requirement."""
    path = entry.partition("[")[0]
    if not path.startswith((".", "/")) and not path.endswith((".txt", ".whl")):
        try:
            Requirement(entry)
            return None
        except InvalidRequirement:
            raise UsageError(
                f'Cannot install {entry!r}. Write a requirement ("einops>=0.8") or a path ("./lib").'
            ) from None
    if not (project / path).exists():
        raise UsageError(f"Cannot install {entry!r}: {project / path} does not exist. Mend the path.")
    return (project / path).resolve()


def import_path(entry: str, project: Path) -> Path | None:
    """For a folder with nothing that builds it, what goes on the import path: itself, or a package's parent."""
    path = local_path(entry, project)
    if path is None or not path.is_dir() or any((path / name).exists() for name in _BUILD_FILES):
        return None
    return path.parent if (path / "__init__.py").exists() else path


def to_install(entries: Sequence[str], project: Path) -> list[str]:
    return [entry for entry in entries if not import_path(entry, project)]


def described(entries: Sequence[str], project: Path) -> list[str]:
    """Each entry with a hash of the files that declare its dependencies, so that a change to them shows."""
    descriptions = []
    for entry in to_install(entries, project):
        paths = local_paths([entry], project)
        files = [file for path in paths for file in ([path / n for n in _PROJECT_FILES] if path.is_dir() else [path])]
        descriptions.append("#".join([entry, *(file_hash(file) for file in files if file.is_file())]))
    return descriptions


def local_paths(entries: Sequence[str], project: Path) -> list[Path]:
    """Every file and folder of this disk that installing `entries` reads."""
    named = [path for entry in entries if (path := local_path(entry, project))]
    included = [other for path in named if path.suffix == ".txt" for other in project_sources.listings(path)]
    return list(dict.fromkeys([*named, *included, *_local_sources(entries, project).values()]))


def source_options(entries: Sequence[str], project: Path) -> list[str]:
    listings = [path for entry in entries if (path := local_path(entry, project)) and path.suffix == ".txt"]
    return [option for listing in listings for option in project_sources.source_options(listing)]


def _local_sources(entries: Sequence[str], project: Path) -> dict[str, Path]:
    folders = [path for entry in entries if (path := local_path(entry, project)) and path.is_dir()]
    return {name: path for folder in folders for name, path in project_sources.local_sources(folder).items()}


def _line(entry: str, project: Path, copies: Path) -> str:
    path = local_path(entry, project)
    if path is None:
        return entry
    if path.suffix == ".txt":
        return f"-r {project_sources.copy_without_indexes(path, copies).as_uri()}"
    # Editable, so that a rerun sees the project's changes without a new environment.
    return f"{'-e ' if path.is_dir() else ''}{path.as_uri()}{''.join(entry.partition('[')[1:])}"


def _overrides(suite: Suite) -> list[str]:
    """uv would drop the stack's own needs for these packages too."""
    names = {canonicalize_name(Requirement(one).name) for one in suite.overrides}
    return [*suite.overrides, *(need for need in STACK_NEEDS if Requirement(need).name in names)]


@contextlib.contextmanager
def _inputs(stack: Stack, suite: Suite, without: Iterable[str]) -> Iterator[Path]:
    entries, project = (*suite.install, *suite.extra), suite.project
    with scratch_folder() as folder:
        own = [_line(entry, project, folder / str(number)) for number, entry in enumerate(to_install(entries, project))]
        sources = [f"{name} @ {path.as_uri()}" for name, path in _local_sources(entries, project).items()]
        lines = {
            "requirements.in": [*pinned(stack), *STACK_NEEDS, *own],
            # torch_npu asks for a +cpu build that only PyTorch's index has, and no dependency may move the stack.
            "overrides.in": [*pinned(stack), *map(str, companions(stack)), *_overrides(suite)],
            # Upstream triton owns the same folder as triton-ascend.
            "excludes.in": ["triton", *without],
            **({"constraints.in": sources} if sources else {}),
        }
        for name, content in lines.items():
            (folder / name).write_text("\n".join(content), encoding="utf-8")
        yield folder


def resolve(stack: Stack, suite: Suite, *command: str | Path, without: Iterable[str] = ()) -> str:
    """Run a `uv pip` command whose last argument is the stack's requirements file."""
    entries, project = (*suite.install, *suite.extra), suite.project
    with _inputs(stack, suite, without) as folder:
        rules = [f"--{file.stem}={file.as_uri()}" for file in folder.glob("*.in") if file.stem != "requirements"]
        # A project's [tool.uv.sources] can send any package to an index of its choice.
        rules += ["--no-sources", *(f"--only-binary={name}" for name in _BINARY_ONLY)]
        try:
            return uv_or_vendor("pip", *command, folder / "requirements.in", *rules)
        except InstallError as error:
            if error.absent == "triton-ascend" and not vendor_index():
                raise InstallError(
                    f"triton-ascend {stack.pins.triton_ascend} is not on your index for this Python and platform. Some "
                    f"releases are only on the vendor's Ascend index: set {VENDOR_INDEX}, or vendor-index in "
                    f"matrix.toml, to the address in its installation guide. ({error})",
                    absent=error.absent,
                ) from error
            if error.absent and (unused := unused_indexes(entries, project)):
                raise InstallError(f"{error} {unused}", absent=error.absent) from error
            if error.status is Status.BROKEN and entries:
                raise InstallError(
                    f"{error} Where uv says 'you require', it may mean the stack's own needs, such as NumPy below 2 "
                    "for CANN. Loosen the suite's dependency, or name the package under `overrides` in [suite].",
                    Status.BROKEN,
                ) from error
            raise


def unused_indexes(entries: Sequence[str], project: Path) -> str | None:
    """Tell the user of the indexes that the project names, which only the user can choose."""
    paths = [project, *filter(None, (local_path(entry, project) for entry in entries))]
    named = {without_secrets(address) for path in paths for address in project_sources.indexes_named(path)}
    unused = sorted(named - set(without_secrets(os.environ.get("UV_INDEX", "")).split()))
    if not unused:
        return None
    return f"The project names {', '.join(unused)}, which is not contacted. To use an index, put it in UV_INDEX."
