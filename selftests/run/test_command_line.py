"""The command itself, and requests as options."""

import importlib.metadata
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from ascend_matrix import cli as command_line
from ascend_matrix.commands.options import request_from
from ascend_matrix.run.as_options import as_options
from selftests.support.projects import FIRST, stack_toml, write_suite


def test_the_version_is_printed(cli):
    assert cli("--version").stdout == f"ascend-matrix {importlib.metadata.version('ascend-matrix')}\n"


def test_a_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "ascend_matrix", "schema", "results"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.parametrize("portable", [True, False])
def test_options_give_back_the_request_that_they_came_from(tmp_path, monkeypatch, portable):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "matrix.toml").write_text(stack_toml() + stack_toml("other", cann="9.0.0"))
    write_suite(tmp_path / "my tests")
    given = ["--stack=other", "--variant=baseline", "--chip=Ascend910B2", "--suite=my tests", "--with=einops>=0.8"]
    given += ["--evidence=compile", "--executor=linalg", "--sample=2", "--timeout=1234567.5", "--deadline=9"]
    given += ["--retries=2", "--shard=1/2", "--cann-prefix=cann", "--lock-dir=locks", "--full", "--run-skipped"]
    request = request_from(command_line.parse(["matrix", *given, "--strict", "--", "-k", "a or b"]))
    options = as_options(request, portable=portable)
    assert request_from(command_line.parse(["matrix", *options])) == request
    assert any(str(tmp_path) in option for option in options) != portable
    assert (
        as_options(replace(request, stacks=(request.stacks[0].with_triton_ascend("3.2.1"),))).count(
            "--triton-ascend=3.2.1"
        )
        == 1
    )


def test_progress_keeps_to_a_few_lines_and_opens_with_the_first_stacks_verdict(cli, tmp_path):
    names = [FIRST, *(f"stack-{number}" for number in range(8))]
    (tmp_path / "matrix.toml").write_text("".join(map(stack_toml, names)))
    done = cli("matrix", "--evidence=npu", "--cpus=1", cwd=tmp_path)
    lines = done.stderr.splitlines()
    assert lines[1] == f"{FIRST}: not measured" and len(lines) == 7
    assert "[4/4]" in cli("stack", FIRST, "--evidence=npu", "--verbose", cwd=tmp_path).stderr
