import subprocess
from types import SimpleNamespace

import pytest

from ascend_matrix_plugin import releases

ARGUMENTS = SimpleNamespace(arg_names=["x", "one", "BLOCK", "y"])


@pytest.mark.parametrize(
    ("signature", "constants", "expected"),
    [
        ({"x": "*fp32", "one": "i32", "y": "*fp32"}, {"one": 1, "BLOCK": 8}, {"x": 0, "y": 2}),
        ({0: "*fp32", 1: "i32", 3: "*fp32"}, {1: 1, 2: 8}, {"x": 0, "y": 2}),
        ({"x": "*fp32", "one": "i32", "BLOCK": "constexpr", "y": "*fp32"}, {(1,): 1, (2,): 8}, {"x": 0, "y": 3}),
    ],
)
def test_constants_are_left_out_however_a_release_names_them(signature, constants, expected):
    source = SimpleNamespace(fn=ARGUMENTS, signature=signature, constants=constants)
    assert releases.runtime_arguments(source) == expected


def test_a_python_without_triton_gets_a_message():
    with pytest.raises(releases.UnknownRelease, match="triton-ascend cannot be imported"):
        releases.find_seam()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("backends['nvidia'] = backends.pop('ascend')", "has no Ascend backend, only ['nvidia']"),
        ("del backends['ascend'].compiler.add_stages.__globals__['subprocess']", "lacks subprocess"),
    ],
)
def test_a_seam_that_has_moved_gets_a_message(change, message, stack_python):
    script = f"import runpy, sys\nfrom triton.backends import backends\n{change}\n"
    script += "runpy.run_path(sys.argv[1])['find_seam']()"

    done = subprocess.run([stack_python, "-c", script, releases.__file__], capture_output=True, text=True)

    assert "UnknownRelease" in done.stderr
    assert message in done.stderr
