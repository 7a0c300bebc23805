"""Run steps in the environment's own interpreter, and leave the environment as it was."""

import json
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from ascend_matrix.checks.environment import Environment
from ascend_matrix_plugin.shared import probe

_SECONDS = 600
_LONGEST_LINE = 400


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
            timeout=_SECONDS,
        )
        output = done.stderr
        ending = f"Python ended with status {done.returncode}. {' '.join(output.splitlines()[-3:])}".strip()
    except subprocess.TimeoutExpired:
        output, ending = "", f"No answer within {_SECONDS} s"
    failures = [json.loads(line) for line in answers.read_text(encoding="utf-8").splitlines()]
    # Some releases let the compiler print its errors, and raise only its exit status.
    failures = [f"{error}\n{output}" if error and "CalledProcessError" in error else error for error in failures]
    return dict(zip(steps, [*failures, ending], strict=False))


def key_line(failure: str) -> str:
    """The compiler's first error, where there is one; else the first line."""
    found = re.search(r"[\w.+-]+:\d+:\d+: (?:fatal )?error: .*|\bld: .*", failure)
    return (found[0] if found else failure.partition("\n")[0])[:_LONGEST_LINE].rstrip(". ")
