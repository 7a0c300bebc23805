"""One cell as people write it today: its own environment, filled by pip. time_to_table.py runs it for each cell."""

import json
import os

import nox

CELL = json.loads(os.environ["PLAIN_CELL"])


@nox.session(python=CELL["python"], venv_backend="virtualenv")
def cell(session: nox.Session) -> None:
    session.install(CELL["torch"], *CELL["libraries"])
    # Mended twice: torch brings upstream triton, and torch_npu asks for a build of torch that the index lacks.
    session.run("python", "-m", "pip", "uninstall", "--yes", "triton")
    session.install("--no-deps", CELL["triton-ascend"], CELL["torch-npu"])
    session.run("python", "-m", "pytest", *CELL["pytest"], env=CELL["variables"], success_codes=[0, 1])
