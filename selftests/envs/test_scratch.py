import subprocess
import sys
import tempfile

from ascend_matrix.envs.scratch import scratch_folder

KILLED = """
import os
from ascend_matrix.envs.scratch import scratch_folder
with scratch_folder():
    os.kill(os.getpid(), 9)
"""


def test_only_the_folders_of_killed_processes_are_swept(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    foreign = tmp_path / "am-not-ours"
    foreign.mkdir()
    with scratch_folder() as living:
        subprocess.run([sys.executable, "-c", KILLED])
        assert len(list(tmp_path.iterdir())) == 3
        with scratch_folder() as new:
            assert set(tmp_path.iterdir()) == {foreign, living, new}
    assert list(tmp_path.iterdir()) == [foreign]
