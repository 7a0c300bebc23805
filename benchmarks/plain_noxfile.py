"""The matrix as people write it today: uv, an environment for each stack, and pytest for each variant in turn."""

import json
import os

import nox

STACKS = json.loads(os.environ["PLAIN_STACKS"])


@nox.session(venv_backend="uv")
@nox.parametrize("python, name", [(stack["python"], name) for name, stack in STACKS.items()], ids=list(STACKS))
def stack(session: nox.Session, name: str) -> None:
    # Mended by a lock: torch brings upstream triton, and torch_npu asks for a build of torch that the index lacks.
    session.install("--no-deps", "--requirements", STACKS[name]["lock"], *STACKS[name]["for_the_plugin"])
    for cell in STACKS[name]["cells"]:
        session.run("python", "-m", "pytest", *cell["pytest"], env=cell["variables"], success_codes=[0, 1])
