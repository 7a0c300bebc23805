"""An existing Python environment: what its metadata says, and steps that its own interpreter tries."""

import csv
import hashlib
import json
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from packaging.utils import canonicalize_name

from ascend_matrix.errors import UsageError
from ascend_matrix.plan.declared import public_version
from ascend_matrix.plan.pins import Pins
from ascend_matrix_plugin.shared import probe

STACK_DISTRIBUTIONS = ("triton-ascend", "torch", "torch-npu")
_DESCRIBE = (
    "import json, sys, sysconfig; "
    "print(json.dumps(['%d.%d' % sys.version_info[:2], sysconfig.get_path('purelib'), sys.path[1:]]))"
)
_START_SECONDS = 60
_STEPS_SECONDS = 600
_LONGEST_LINE = 400


@dataclass(frozen=True, slots=True, kw_only=True)
class Environment:
    python: Path
    python_version: str
    site_packages: Path
    # Normalised name -> version. Of two with one name, the one that Python finds first.
    distributions: dict[str, str]
    metadata: dict[str, metadata.Distribution]

    def pins(self, cann: str) -> Pins:
        triton_ascend, torch, torch_npu = (self.distributions.get(name, "") for name in STACK_DISTRIBUTIONS)
        return Pins(
            python=self.python_version,
            triton_ascend=triton_ascend,
            torch=public_version("torch", torch),
            torch_npu=torch_npu,
            cann=cann,
        )

    def folder_of(self, distribution: str) -> Path:
        """The site-packages that holds it, which may be the user's or the system's."""
        return Path(str(self.metadata[distribution].locate_file("")))

    def wheel_files(self, distribution: str) -> dict[str, str]:
        """Path -> `algorithm=digest` of the files that the wheel brought, without those that an installer writes."""
        rows = csv.reader((self.metadata[distribution].read_text("RECORD") or "").splitlines())
        return {
            row[0]: row[1]
            for row in rows
            if len(row) > 1
            and row[1]
            and not (row[0].startswith("../") or ".dist-info/" in row[0] or row[0].endswith(".pyc"))
        }


def inspect_environment(python: Path) -> Environment:
    """`python` is an interpreter, its name on PATH, or the folder of a virtual environment."""
    found = shutil.which(python / "bin" / "python" if python.is_dir() else python)
    if found is None:
        raise UsageError(f"{python} is not a Python interpreter. Name one, such as .venv/bin/python.")
    # Not resolved: a virtual environment's interpreter is a link to one that knows nothing of it.
    interpreter = Path(found).absolute()
    try:
        output = subprocess.check_output(
            [interpreter, "-B", "-E", "-c", _DESCRIBE],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_START_SECONDS,
        )
        version, site_packages, search_path = json.loads(output.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError, TypeError) as error:
        raise UsageError(
            f"{python} does not run as Python 3. Name an interpreter, such as .venv/bin/python."
        ) from error
    installed: dict[str, metadata.Distribution] = {}
    versions = {}
    for distribution in metadata.distributions(path=search_path):
        # An interrupted installer can leave a folder with no metadata in it.
        if distribution.read_text("METADATA") or distribution.read_text("PKG-INFO"):
            fields = distribution.metadata.json
            name = canonicalize_name(str(fields.get("name", "")))
            if name and name not in installed:
                installed[name], versions[str(name)] = distribution, str(fields.get("version", ""))
    return Environment(
        python=interpreter,
        python_version=version,
        site_packages=Path(site_packages),
        distributions=dict(sorted(versions.items())),
        metadata=installed,
    )


def wheel_hashes(environment: Environment) -> dict[str, str]:
    """A hash for each of the stack's own wheels: the same for one build, on any machine and with any installer."""
    return {
        name: hashlib.sha256(json.dumps(environment.wheel_files(name), sort_keys=True).encode()).hexdigest()
        for name in STACK_DISTRIBUTIONS
        if name in environment.distributions
    }


class Step(NamedTuple):
    action: Literal["import", "resolve", "build"]
    subject: str


def run_steps(
    environment: Environment, steps: Sequence[Step], environ: Mapping[str, str], scratch: Path
) -> dict[Step, str | None]:
    """Each step's error, or None where it worked. Steps after one that ends the interpreter are left out."""
    answers = scratch / "answers.jsonl"
    answers.write_text("")
    variables = {**environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "TRITON_CACHE_DIR": str(scratch / "triton")}
    if not variables.get("PYTHONPYCACHEPREFIX"):
        variables["PYTHONDONTWRITEBYTECODE"] = "1"
    try:
        done = subprocess.run(
            [environment.python, probe.__file__, json.dumps(steps), answers],
            env=variables,
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_STEPS_SECONDS,
        )
        output = done.stderr
        ending = f"Python ended with status {done.returncode}. {' '.join(output.splitlines()[-3:])}".strip()
    except subprocess.TimeoutExpired:
        output, ending = "", f"No answer within {_STEPS_SECONDS} s"
    failures = [json.loads(line) for line in answers.read_text(encoding="utf-8").splitlines()]
    # Some releases let the compiler print its errors, and raise only its exit status.
    failures = [f"{error}\n{output}" if error and "CalledProcessError" in error else error for error in failures]
    return dict(zip(steps, [*failures, ending], strict=False))


def key_line(failure: str) -> str:
    """The compiler's first error, where there is one; else the first line."""
    found = re.search(r"[\w.+-]+:\d+:\d+: (?:fatal )?error: .*|\bld: .*", failure)
    return (found[0] if found else failure.partition("\n")[0])[:_LONGEST_LINE].rstrip(". ")
