import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ascend_matrix import cli as command_line
from ascend_matrix.files import bundled
from ascend_matrix.lab.chips import find_chips
from ascend_matrix.lab.leases import lease
from selftests.support import fake_host
from selftests.support.projects import cells_in, stack_toml

STACKS = stack_toml("new") + stack_toml("old", cann="8.3.rc1", python="3.10")


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "it's a $project"
    fake_host.write(folder / "matrix.toml", STACKS)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("ASCEND_MATRIX_HOME", str(tmp_path / "home"))
    return folder


@pytest.fixture
def plan(project, capsys):
    def run(*options, status=0):
        assert command_line.main(["plan", *options]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def jobs(printed):
    return json.loads(printed)["include"]


def test_each_job_has_the_official_image_of_its_cann_and_chip(plan):
    assert [(job["name"], job["image"]) for job in jobs(plan("--json", "--chip=910b4", "--chip=910_9391"))] == [
        ("new-Ascend910B4", "ascendai/cann:8.5.0-910b-ubuntu22.04-py3.11"),
        ("new-Ascend910_9391", "ascendai/cann:8.5.0-a3-ubuntu22.04-py3.11"),
        ("old-Ascend910B4", "ascendai/cann:8.3.rc1-910b-ubuntu22.04-py3.11"),
        ("old-Ascend910_9391", "ascendai/cann:8.3.rc1-a3-ubuntu22.04-py3.11"),
    ]


def test_the_users_images_win_and_a_stack_wins_over_its_cann(plan, project):
    images = '[images]\nNew = "lab/new"\n"8.5" = "lab/85"\n"8.3.rc1" = "lab/83"\n'
    (project / "matrix.toml").write_text(STACKS + images)
    assert [job["image"] for job in jobs(plan("--json"))] == ["lab/new", "lab/83"]


@pytest.mark.parametrize(
    ("images", "cause"),
    [('nwe = "a"', "Did you mean new?"), ('new = "--privileged"', "not an image"), ('new = "a"\nNEW = "b"', "twice")],
)
def test_a_mistake_in_the_images_is_named(plan, project, images, cause):
    (project / "matrix.toml").write_text(f"{STACKS}[images]\n{images}")
    assert cause in plan("--json", status=2)


@pytest.mark.parametrize(
    ("file", "text", "options", "cause"),
    [
        ("expectations.toml", "not [ TOML", [], "not valid TOML"),
        ("matrix.toml", stack_toml("off") + "default = false\n", [], "default = false"),
        ("a file", "", ["--out=a file"], "is a file"),
        ("unused", "", ["--with=./absent"], "absent"),
    ],
)
def test_plan_refuses_what_matrix_refuses(plan, project, capsys, file, text, options, cause):
    (project / file).write_text(text)
    refusal = plan(*options, status=2)
    assert command_line.main(["matrix", *options]) == 2
    assert cause in refusal and capsys.readouterr().err == refusal


def test_the_jobs_of_all_shards_hold_every_cell_once(plan):
    found = [job for number in (1, 2, 3) for job in jobs(plan("--json", f"--shard={number}/3"))]
    assert sorted(line for job in found for line in plan(*job["args"]).split()) == sorted(plan().split())


def test_merging_the_plan_shows_the_jobs_that_never_reported(plan, project, cli):
    first, _ = jobs(plan("--json", "--evidence=npu", "--variant=baseline", "--out=results"))
    cli("matrix", "--out=results/first", *first["args"], cwd=project)
    merged = cli("merge", "results/plan", "results/first", "--out=all", cwd=project)
    assert [cell["stack"] for cell in cells_in(project / "all")] == ["new"]
    assert (merged.returncode, "old/baseline" in merged.stdout) == (1, True), merged.stdout


def recorder(folder, name):
    """A command that only writes down its arguments."""
    code = f"import json, sys; json.dump(sys.argv[1:], open({str(folder / name)!r} + '.json', 'w'))"
    fake_host.write(folder / name, f"#!{sys.executable} -IS\n{code}").chmod(0o755)
    return lambda: json.loads((folder / f"{name}.json").read_text())


def test_a_docker_line_survives_both_shells(plan, project, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{fake_host.container(tmp_path, [4, 5])['PATH']}")
    monkeypatch.setenv("ASCEND_MATRIX_VENDOR_INDEX", "https://me:hunter2@index.invalid")
    docker, pip, inside = (recorder(tmp_path / "bin", name) for name in ("docker", "pip", "ascend-matrix"))
    locks, out = tmp_path / "locks", tmp_path / "out"
    line = plan("--docker", "--stack=old", f"--lock-dir={locks}", f"--out={out}", "--", "-k", "a or $b")
    subprocess.run(["sh", "-c", line], check=True)
    *words, image, _, _, script = docker()
    subprocess.run(["bash", "-c", script], check=True, stderr=subprocess.DEVNULL)

    def values(option):
        return [value for word, value in itertools.pairwise(words) if word == option]

    assert image == "ascendai/cann:8.3.rc1-910b-ubuntu22.04-py3.11"
    assert values("--device")[:3] == ["/dev/davinci4", "/dev/davinci5", "/dev/davinci_manager"]
    wheel = pip()[-1]
    mounted = {f"{path}:{path}" for path in (project, out)} | {f"{wheel}:{wheel}:ro"}
    assert mounted | {"/usr/local/dcmi:/usr/local/dcmi:ro", "ascend-matrix:/root/.cache"} <= set(values("-v"))
    assert Path(wheel).is_file()
    assert locks.stat().st_mode & 0o777 == 0o777
    assert "hunter2" not in line
    asked = command_line.parse(inside())
    assert (asked.stack, asked.out, asked.lock_dir, asked.pytest_args) == (
        ["old"],
        out / "old",
        None,
        ("-k", "a or $b"),
    )


def devices(line):
    return [name.removeprefix("/dev/") for name in re.findall(r"--device (/\S+)", line)]


@pytest.mark.parametrize(
    ("family", "others"), [("910B", ["devmm_svm"]), ("A3", ["devmm_svm"]), ("950", ["ummu", "uburma"])]
)
def test_each_container_gets_its_own_chips_and_its_familys_devices(plan, tmp_path, monkeypatch, family, others):
    monkeypatch.setenv("PATH", fake_host.container(tmp_path, [2, 3, 10], family)["PATH"])
    shared = ["davinci_manager", "hisi_hdc", *others]
    assert list(map(devices, plan("--docker").splitlines())) == [
        ["davinci2", "davinci10", *shared],
        ["davinci3", *shared],
    ]
    assert devices(plan("--docker", "--evidence=compile")) == []


def test_lines_that_share_a_chip_take_turns_with_each_other_and_with_other_runs(plan, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{fake_host.container(tmp_path, [7])['PATH']}")
    locks, log = tmp_path / "the locks", tmp_path / "log"
    docker = f"#!/bin/sh\necho start >> {log}; sleep 0.2; echo end >> {log}"
    fake_host.write(tmp_path / "bin" / "docker", docker).chmod(0o755)
    lines = plan("--docker", f"--lock-dir={locks}").splitlines()
    with lease(find_chips(os.environ), 1, locks):
        started = [subprocess.Popen(["sh", "-c", line]) for line in lines]
        with pytest.raises(subprocess.TimeoutExpired):
            started[0].wait(0.5)
        assert not log.exists()
    assert [process.wait(60) for process in started] == [0, 0]
    assert log.read_text().split() == ["start", "end"] * 2


def test_a_line_for_another_host_lists_and_locks_the_chips_there(plan, tmp_path, monkeypatch):
    line = plan("--docker", "--stack=new", "--chip=950PR_9579", f"--lock-dir={tmp_path / 'the locks'}")
    for name in ("davinci0", "davinci12", "davinci_manager"):
        fake_host.write(tmp_path / "dev" / name, "")
    docker = recorder(tmp_path / "bin", "docker")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    subprocess.run(["sh", "-c", line.replace("/dev/", f"{tmp_path}/dev/")], check=True)
    given = [Path(value).name for word, value in itertools.pairwise(docker()) if word == "--device"]
    assert given == ["davinci0", "davinci12", "davinci_manager", "hisi_hdc", "ummu", "uburma"]
    made = {lock.name: lock.stat().st_mode & 0o777 for lock in (tmp_path / "the locks").iterdir()}
    assert made == {"davinci0.lock": 0o666, "davinci12.lock": 0o666}


def test_the_projects_own_workflows_pass_actionlint(actionlint):
    workflows = sorted(bundled().glob(".github/workflows/*.yml"))
    assert len(workflows) == 2
    actionlint("-config-file", ".github/actionlint.yaml", *workflows, cwd=bundled())
