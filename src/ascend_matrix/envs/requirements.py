"""What a stack asks uv for."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from ascend_matrix.envs.uv import InstallError, uv, vendor_index
from ascend_matrix.errors import UsageError
from ascend_matrix.index import VENDOR_INDEX
from ascend_matrix.plan.stacks import Stack
from ascend_matrix.results.records import Status
from ascend_matrix_plugin import releases

PLUGIN_NEEDS = ("pytest>=8.3.2", "pytest-xdist>=3.6.1", "filelock", "llvmlite>=0.50,<0.51", "xdsl>=0.73,<0.76")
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
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")


def file_hash(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()[:16]


def pinned(stack: Stack) -> tuple[str, str, str]:
    pins = stack.pins
    source = f" @ {stack.wheel.as_uri()}" if stack.wheel else f"=={pins.triton_ascend}"
    return f"triton-ascend{source}", f"torch=={pins.torch}", f"torch-npu=={pins.torch_npu}"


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


def described(entries: Sequence[str], project: Path) -> list[str]:
    """Each entry with a hash of the files that declare its dependencies, so that a change to them shows."""
    descriptions = []
    for entry in entries:
        path = local_path(entry, project)
        files = [] if path is None else [path / name for name in _PROJECT_FILES] if path.is_dir() else [path]
        descriptions.append("#".join([entry, *(file_hash(file) for file in files if file.is_file())]))
    return descriptions


def _line(entry: str, project: Path) -> str:
    path = local_path(entry, project)
    if path is None:
        return entry
    if path.suffix == ".txt":
        return f"-r {path.as_uri()}"
    # Editable, so that a rerun sees the project's changes without a new environment.
    return f"{'-e ' if path.is_dir() else ''}{path.as_uri()}{''.join(entry.partition('[')[1:])}"


@contextlib.contextmanager
def _inputs(stack: Stack, entries: Sequence[str], project: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        lines = {
            "requirements.in": [*pinned(stack), *PLUGIN_NEEDS, *STACK_NEEDS, *(_line(e, project) for e in entries)],
            # torch_npu asks for a +cpu build that only PyTorch's index has, and no dependency may move the stack.
            "overrides.in": pinned(stack),
            # Upstream triton owns the same folder as triton-ascend.
            "excludes.in": ["triton"],
        }
        for name, content in lines.items():
            Path(folder, name).write_text("\n".join(content), encoding="utf-8")
        yield Path(folder)


def index_for(stack: Stack) -> dict[str, str]:
    return vendor_index() if releases.on_vendor_index_only(stack.pins.triton_ascend) else {}


def resolve(
    stack: Stack,
    entries: Sequence[str],
    project: Path,
    *command: str | Path,
    env: Mapping[str, str | None] | None = None,
) -> str:
    """Run a `uv pip` command whose last argument is the stack's requirements file."""
    with _inputs(stack, entries, project) as folder:
        rules = ["--overrides", str(folder / "overrides.in"), "--excludes", str(folder / "excludes.in")]
        rules += [f"--only-binary={name}" for name in _BINARY_ONLY]
        try:
            return uv("pip", *command, folder / "requirements.in", *rules, env={**index_for(stack), **(env or {})})
        except InstallError as error:
            release = stack.pins.triton_ascend
            if error.absent == "triton-ascend" and releases.on_vendor_index_only(release) and not vendor_index():
                raise InstallError(
                    f"triton-ascend {release} is not on your index. From 3.2.1 on, only the vendor's Ascend index has "
                    f"it: set {VENDOR_INDEX}, or vendor-index in matrix.toml, to the address in its installation guide"
                ) from error
            if error.status is Status.BROKEN and entries:
                raise InstallError(
                    f"{error} Where uv says 'you require', it may mean the stack's own needs, such as NumPy below 2 "
                    "for CANN. Loosen the suite's dependency, or drop the stack.",
                    Status.BROKEN,
                ) from error
            raise
