"""What depends on the release of the Ascend compiler, and on the chip that it is asked for."""

import re
from pathlib import Path

import pytest

from ascend_matrix.envs.shared_installs import compiler_bin
from ascend_matrix_plugin.host.compiler.invocation import traits_of

FOLDER = Path(__file__).parent / "in_stack"


@pytest.fixture
def printed(host_pytest, stack_python):
    def run(release, test, *options):
        compiler = f"--ascend-compiler={compiler_bin(release, stack_python)}"
        return host_pytest(FOLDER / test, "-rs", f"--confcutdir={FOLDER}", compiler, *options).stdout

    return run


@pytest.mark.parametrize(("release", "hivmc"), [("1.0.0", "0.1.0"), ("1.1.0", "0.2.0"), ("1.2.0", "0.3.0")])
def test_each_compiler_meets_the_hivmc_of_its_own_cann(release, hivmc, stack_python):
    tool = compiler_bin(release, stack_python) / "bishengir-compile"
    assert traits_of(str(tool), ["--target=Ascend910B4"]) == {"hivmc": hivmc, "dumping": release != "1.0.0"}


@pytest.mark.parametrize("release", ["1.0.0", "1.2.0"])
def test_matrix_products(release, printed):
    assert "= 18 passed" in printed(release, "matrix_products.py")


@pytest.mark.parametrize(
    ("release", "test"), [("1.2.0", "instructions.py"), ("1.1.0", "library.py"), ("1.2.0", "cube_library.py")]
)
def test_the_template_library(release, test, printed):
    said = printed(release, test)
    assert re.search(r"= \d+ passed(, \d+ warnings?)? in", said), said


def test_a_scratch_buffer_that_is_too_small_is_noticed(printed):
    assert "= 1 passed" in printed("1.2.0", "strided_bytes.py")


@pytest.mark.parametrize("release", ["1.1.0", "1.2.0"])
def test_the_passes_for_locks_run(release, printed):
    assert "= 6 passed" in printed(release, "locks.py")


@pytest.mark.parametrize("release", ["1.1.0", "1.2.0"])
def test_bitcode_is_linked_and_run(release, printed):
    assert "= 14 passed" in printed(release, "linking.py")


@pytest.mark.parametrize("release", ["1.1.0", "1.2.0"])
def test_a_950_is_compiled_for_with_its_own_sizes(release, printed):
    assert "= 4 passed" in printed(release, "chip_950.py", "--ascend-chip=Ascend950PR_9579")


def test_a_compiler_that_only_knows_the_name_of_a_950_leaves_a_test_unchecked(printed):
    said = printed("1.0.0", "chip_950.py::test_a_small_tile", "--ascend-chip=Ascend910_9589")
    assert "= 1 skipped" in said
    assert "a chip whose cores this compiler does not know" in said
