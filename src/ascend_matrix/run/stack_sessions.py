"""The noxfile through which the runner hands its stacks to `nox -j`: one session for each."""

import os
from pathlib import Path

import nox

out = Path(os.environ["ASCEND_MATRIX_OUT"])


# The environment is ours to build: nox would reuse one without looking at its packages.
@nox.session(venv_backend="none", allow_parallel=True)
@nox.parametrize("number", os.environ["ASCEND_MATRIX_STACKS"].split())
def stack(session: nox.Session, number: str) -> None:
    # Imported here, which spares the scheduling nox the cost.
    from ascend_matrix.run.request import stored_request
    from ascend_matrix.run.schedule import STARTED_FILE
    from ascend_matrix.run.stack_cells import run_stack
    from ascend_matrix_plugin.shared.lifeline import end_with_parent

    end_with_parent()
    if str(os.getppid()) == os.environ["ASCEND_MATRIX_PARALLEL_FOR"]:
        session.error("-j did not give this session a process of its own")
    session.chdir(session.invoked_from)
    private = Path(os.environ["ASCEND_MATRIX_REQUEST_IN"])
    (private / STARTED_FILE).touch()
    request = stored_request(private)
    run_stack(request, request.stacks[int(number)], out)
