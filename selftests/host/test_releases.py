"""Later releases cannot be installed here, so their differences are made in a copy of the first stack's release."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from ascend_matrix.checks.environment import inspect_environment
from ascend_matrix.checks.flags import as_it_ran
from ascend_matrix.plan.variants import BUILT_IN
from ascend_matrix.results.record.records import Provenance
from ascend_matrix_plugin.shared import releases
from ascend_matrix_plugin.triton import backend
from benchmarks import stack
from selftests.support.fake_host import changed_release
from selftests.support.records import cell

IN_STACK = Path(__file__).parent / "in_stack"
LATER_UTILS = """
def get_cann_version_file_hash():
    return (_get_ascend_path() / "version.info").read_text()

def reads_cann_anew():
    return _get_ascend_path()

def _get_npucompiler_path():
    return os.path.join(os.path.dirname(__file__), "bishengir", "bin", "bishengir-compile"), dict(os.environ)

def _is_auto_map_parallel_blocks_enabled():
    return True
"""
# As 3.2.1 and as 3.6 ask.
DETECTING_UTILS = """
from triton.tools.get_ascend_devices import is_compile_on_910_95
_is_compile_on_910_95 = None
"""
PRINTS_ITS_CHIP = """
from triton.backends.ascend import utils
def test_it():
    print(utils.is_compile_on_910_95, utils._is_compile_on_910_95)
"""
LATER_COMPILER = """
from triton.backends.ascend.utils import get_cann_version_file_hash
NPUOptions.hash = lambda self, plain=NPUOptions.hash: plain(self) + get_cann_version_file_hash()
"""


@pytest.mark.parametrize(
    ("version", "row"),
    [
        ("3.2.0rc4", "3.2.0rc4"),
        ("3.2.0.RC4", "3.2.0rc4"),
        ("3.2.0", "3.2.0"),
        ("3.2.1rc1", "3.2.1"),
        ("3.2.1.dev20260401", "3.2.1"),
        ("3.2.2rc2+git4c34729d", "3.2.2"),
        ("3.6.0rc1", "3.6.0"),
        ("3.6.0.post2", "3.6.0"),
        ("4.0", "3.6.0"),
    ],
)
def test_a_candidate_has_the_rules_of_the_release_that_it_leads_to(version, row):
    assert releases.of(version).since == row


def assert_all_pass(done):
    # A kernel that the executor cannot run shows as a skip, which is no pass either.
    assert re.fullmatch(r"\d+ passed(, \d+ warnings?)? in .*", done.stdout.splitlines()[-1]), done.stdout + done.stderr


def test_our_launcher_is_the_releases_own(host_pytest):
    assert_all_pass(host_pytest(IN_STACK / "launcher.py", "-q", f"--confcutdir={IN_STACK}"))


def test_a_release_that_reads_cann_carries_a_compiler_and_ignores_a_variable(host_pytest, stack_python, tmp_path):
    site_packages = inspect_environment(stack_python).site_packages
    backend = changed_release(site_packages, tmp_path, utils=LATER_UTILS, compiler=LATER_COMPILER)
    for module in ("utils", "compiler"):
        path = backend / f"{module}.py"
        path.write_text(path.read_text().replace("= _get_npucompiler_path()", "= _get_npucompiler_path()[0]"))
    (backend / "bishengir" / "bin").mkdir(parents=True)
    for tool in stack.compiler_bin().iterdir():
        (backend / "bishengir" / "bin" / tool.name).symlink_to(tool)
    env = {"PYTHONPATH": os.pathsep.join([str(tmp_path), stack.host_environ()["PYTHONPATH"]])}

    options = ["-q", f"--confcutdir={IN_STACK}", "--ascend-compiler=none"]
    assert_all_pass(host_pytest(IN_STACK / "later_release.py", *options, env=env))


@pytest.mark.parametrize(
    ("variant", "always_parallel", "default", "warning"),
    [
        (BUILT_IN[0], False, True, None),
        (BUILT_IN[0], True, False, "does not heed TRITON_ALL_BLOCKS_PARALLEL, so the cell ran with all-blocks"),
        (BUILT_IN[1], False, False, "never reads TRITON_ENABLE_LIBDEVICE"),
        (BUILT_IN[2], True, True, None),
    ],
)
def test_a_variant_is_labelled_by_what_it_did(variant, always_parallel, default, warning, tmp_path):
    flags = dict.fromkeys(("blocks_parallel", "blocks_parallel_by_default"), always_parallel)
    (tmp_path / "flags.json").write_text(json.dumps(flags | {"reads_libdevice": False}))
    planned = cell(provenance=Provenance(rerun="", variables=variant.variables("3.6.0")), default_variant=not default)

    labelled = as_it_ran(planned.raw(), variant, [tmp_path])

    assert labelled.default_variant is default
    assert [warning in text for text in labelled.warnings] == [True] * bool(warning)


@pytest.mark.parametrize(("chip", "said"), [("Ascend950PR_9579", "True True"), ("Ascend910B4", "False False")])
def test_a_release_that_asks_the_machine_for_its_chip_is_told_ours(chip, said, host_pytest, stack_python, tmp_path):
    site_packages = inspect_environment(stack_python).site_packages
    changed_release(site_packages, tmp_path, utils=DETECTING_UTILS)
    (tmp_path / "triton/tools/get_ascend_devices.py").write_text(f"is_compile_on_910_95 = {'950' not in chip}")
    (tmp_path / "test_it.py").write_text(PRINTS_ITS_CHIP)
    env = {"PYTHONPATH": os.pathsep.join([str(tmp_path), stack.host_environ()["PYTHONPATH"]])}

    assert said in host_pytest(tmp_path / "test_it.py", "-s", f"--ascend-chip={chip}", env=env).stdout


def test_a_python_without_triton_gets_a_message():
    with pytest.raises(backend.UnknownRelease, match="triton-ascend cannot be imported"):
        backend.find_seam()


def test_a_seam_that_has_moved_gets_a_message(stack_python):
    script = """
from triton.backends import backends
from ascend_matrix_plugin.triton import backend
for change in ("del backends['ascend'].compiler.add_stages.__globals__['subprocess']", "backends.clear()"):
    exec(change)
    try:
        backend.find_seam()
    except backend.UnknownRelease as error:
        print(error)
"""
    done = subprocess.run([stack_python, "-c", script], env=stack.host_environ(), capture_output=True, text=True)

    moved, absent = done.stdout.splitlines()
    assert "lacks subprocess" in moved
    assert "has no Ascend backend" in absent
