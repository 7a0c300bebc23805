import subprocess

import pytest

from ascend_matrix_plugin import releases
from benchmarks import stack


def test_a_python_without_triton_gets_a_message():
    with pytest.raises(releases.UnknownRelease, match="triton-ascend cannot be imported"):
        releases.find_seam()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("backends.clear()", "has no Ascend backend, only []"),
        ("del backends['ascend'].compiler.add_stages.__globals__['subprocess']", "lacks subprocess"),
    ],
)
def test_a_seam_that_has_moved_gets_a_message(change, message, stack_python):
    script = f"from triton.backends import backends\n{change}\n"
    script += "from ascend_matrix_plugin.releases import find_seam\nfind_seam()"

    done = subprocess.run([stack_python, "-c", script], env=stack.host_environ(), capture_output=True, text=True)

    assert "UnknownRelease" in done.stderr
    assert message in done.stderr
