"""The command itself, and requests as options."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from ascend_matrix import cli as command_line
from ascend_matrix.commands.options import request_from
from ascend_matrix.commands.resuming import keep_options, what_is_left, with_earlier_options
from ascend_matrix.files import replace_file
from ascend_matrix.run.request import OPTIONS, REQUEST_FILE, RunRequest, Use, command_words, flag_of, store_request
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


CHOICES = ["--stack=other", "--variant=baseline", "--chip=Ascend910B2", "--suite=my tests", "--with=einops>=0.8"]
# For each option of RunRequest that is not a switch, a value other than its default.
VALUES = {
    "shard": "1/1",
    "sample": "2",
    "changed": "origin/Main",
    "evidence": "compile",
    "executor": "linalg",
    "timeout": "1234567.5",
    "deadline": "9",
    "retries": "2",
    "cann_prefixes": "cann",
    "lock_dir": "locks",
    "cpus": "4095",
    "out": "elsewhere",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "matrix.toml").write_text(stack_toml() + stack_toml("other", cann="9.0.0"))
    write_suite(tmp_path / "my tests")
    # The index is not asked for its newest release.
    monkeypatch.setattr("ascend_matrix.commands.options.with_newest", lambda config, *named: config.chosen(*named[:2]))
    return tmp_path


def asked(*words):
    return request_from(with_earlier_options(command_line.parse(words)))


def resumed(request, folder):
    store_request(request, folder)
    return resumed_from(folder)


def resumed_from(folder):
    args = with_earlier_options(command_line.parse(["matrix", "--resume", f"--out={folder}"]))
    return replace(what_is_left(request_from(args), args), resume=False, out=None)


@pytest.mark.parametrize("field", OPTIONS)
def test_every_option_comes_back_where_it_is_kept_and_nowhere_else(project, field):
    option, flag = OPTIONS[field], flag_of(OPTIONS[field].name)
    word = flag if getattr(RunRequest, field) is False else f"{flag}={VALUES[field]}"
    plain, request = (asked("matrix", *CHOICES, *words, "--", "-k", "a or b") for words in ([], [word]))
    assert request != plain and replace(request, **{field: getattr(plain, field)}) == plain
    for use in (Use.JOB, Use.RERUN_ON_CPU, Use.RERUN_ON_CHIPS):
        words = command_words(request, use)
        assert asked("matrix", *words) == (request if use in option.kept else plain)
        assert str(project) not in " ".join(words)
    assert resumed(request, project / "run") == (request if Use.RESUME in option.kept else plain)


def test_a_candidate_comes_back(project):
    request = asked("matrix", *CHOICES, "--triton-ascend=3.2.1")
    assert request.stacks[0].pins.triton_ascend == "3.2.1"
    assert asked("matrix", *command_words(request, Use.JOB)) == resumed(request, project / "run") == request


def test_a_candidate_in_the_newest_stacks_is_still_a_candidate(project):
    request = asked("qualify", "--newest").with_triton_ascend("3.2.1")
    assert all(map(request.is_candidate, request.stacks))
    assert "--triton-ascend=3.2.1" in command_words(request, Use.RERUN_ON_CPU)


def test_a_killed_run_is_drawn_without_its_suite_but_not_resumed(project, capsys):
    store_request(asked("matrix", *CHOICES), project / "my run")
    shutil.rmtree(project / "my tests")
    assert command_line.main(["report", "my run"]) == 0
    assert "--resume --out 'my run'" in capsys.readouterr().err
    assert command_line.main(["matrix", "--resume", "--out=my run"]) == 2
    assert "my tests does not exist" in capsys.readouterr().err


def test_a_request_that_an_earlier_release_stored_resumes(project):
    stored = Path(__file__).with_name("request_of_0.1.json").read_text().replace("PROJECT", str(project))
    replace_file(project / "run" / REQUEST_FILE, stored)
    same = asked("matrix", *CHOICES, "--retries=2", "--cann-prefix=cann", "--shard=1/1", "--", "-x")
    assert resumed_from(project / "run") == same


def test_a_series_resumes_by_the_same_rule_as_a_run(project):
    words = [*CHOICES, "--shard=1/2", "--cann-prefix=cann", "--retries=2", "--", "-x"]
    keep_options(command_line.parse(["qualify", "--deadline=9", "--cpus=4095", "--sample=3", *words]), project)
    again = asked("qualify", "--resume", f"--out={project}", "--sample=4")
    assert again == asked("qualify", f"--out={project}", "--sample=4", *words)


def test_a_tilde_is_the_home_folder_in_every_path(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    flags = ("--out=~/a", "--lock-dir=~/a", "--cann-prefix=~/a", "--with=~/a")
    request = asked("matrix", *flags, "--config=~/matrix.toml", "--suite=~/my tests")
    assert {request.out, request.lock_dir, *request.cann_prefixes, Path(*request.suite.extra)} == {project / "a"}
    assert (request.config, request.suite.path) == (project / "matrix.toml", project / "my tests")
    assert command_line.parse(["merge", "~/a", "~nobody-at-all"]).results == [project / "a", Path("~nobody-at-all")]


def test_help_lists_each_verb_once_with_those_for_a_checkout_last(cli):
    *_, last = groups = cli("--help").stdout.strip().split("\n\n")[4:]
    listed = [line.split()[0] for group in groups for line in group.splitlines()[1:]]
    assert listed == list(command_line.VERBS) and listed[-4:] == ["record", "selftest", "lint", "bench"]
    assert "checkout" in last.splitlines()[0]


@pytest.mark.parametrize("verb", command_line.VERBS)
def test_every_verb_has_help(verb, capsys):
    with pytest.raises(SystemExit, match="0"):
        command_line.parse([verb, "--help"])
    assert f"ascend-matrix {verb}" in capsys.readouterr().out


def test_progress_keeps_to_a_few_lines_and_opens_with_the_first_stacks_verdict(cli, tmp_path):
    names = [FIRST, *(f"stack-{number}" for number in range(8))]
    (tmp_path / "matrix.toml").write_text("".join(map(stack_toml, names)))
    done = cli("matrix", "--evidence=npu", "--cpus=1", cwd=tmp_path)
    lines = done.stderr.splitlines()
    assert lines[1] == f"{FIRST}: not measured" and len(lines) == 6
    assert "[4/4]" in cli("stack", FIRST, "--evidence=npu", "--verbose", cwd=tmp_path).stderr
