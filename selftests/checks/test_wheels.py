"""The checks that need no CANN, on real wheels."""

import json
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from ascend_matrix.checks.environment import inspect_environment, wheel_hashes
from ascend_matrix.checks.imports import check_imports, referred_to
from ascend_matrix.checks.ownership import check_files
from ascend_matrix.checks.symbols import check_torch_symbols, readable
from ascend_matrix.envs.uv import uv
from ascend_matrix.errors import UsageError
from ascend_matrix.index import own_index
from ascend_matrix.results.record.records import Severity
from selftests.support.fake_host import write

# What the default build of torch 2.7.1 pulls in.
UPSTREAM = "triton==3.3.1"
TRITON_ASCEND = "triton-ascend==3.2.0"
ON_IMPORT = "\nif __name__.startswith('triton.'): raise RuntimeError('no device')"
with_upstream = pytest.mark.skipif(platform.machine() != "x86_64", reason="that upstream triton has no Arm wheel")


def follow(remedy):
    subprocess.run(["bash", "-ec", "\n".join(remedy)], env=os.environ | own_index(), check=True, capture_output=True)


def replace_text(path, text):
    """Installed files are hard links into uv's cache, and must not be written through."""
    path.unlink()
    path.write_text(text)


def listing(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@with_upstream
def test_doctor_explains_overwritten_files_and_its_remedy_mends_them(overlay, cli):
    environment = overlay(TRITON_ASCEND, UPSTREAM)
    text = cli("doctor", "--python", environment.python)
    assert text.returncode == 1
    said = " ".join(text.stdout.split())
    assert "triton/_C/libtriton.so" in said
    assert "triton 3.3.1 installs into the same folder" in said
    assert "At present `import triton` fails" in said

    follow(line.removeprefix("    $ ") for line in text.stdout.splitlines() if line.startswith("    $ "))

    before = listing(environment.site_packages)
    mended = cli("doctor", "--python", environment.python, "--json")
    report = json.loads(mended.stdout)
    assert (mended.returncode, report["broken"], report["pins"]["torch_npu"]) == (0, False, "2.7.1.post2")
    clean = {check["name"] for check in report["checks"] if check["severity"] == "ok"}
    assert clean >= {"files", "symbols", "imports", "triton-names", "declared"}
    assert listing(environment.site_packages) == before


@with_upstream
def test_upstream_triton_underneath_breaks_only_releases_before_3_2_1(overlay):
    environment = overlay(UPSTREAM, TRITON_ASCEND)
    check = check_files(environment)
    assert check.severity is Severity.BROKEN
    assert "cannot load the backends that it left there (triton/backends/amd" in check.message
    later = replace(environment, distributions=environment.distributions | {"triton-ascend": "3.2.1"})
    assert check_files(later).severity is Severity.OK


@with_upstream
def test_uninstalling_only_upstream_triton_takes_files_of_triton_ascend(overlay):
    environment = overlay(UPSTREAM, TRITON_ASCEND)
    uv("pip", "uninstall", "--python", environment.python, "triton")
    check = check_files(inspect_environment(environment.python))
    assert check.severity is Severity.BROKEN
    assert "are missing (triton/_C/libtriton.so" in check.message


def test_torch_npu_of_another_torch_is_broken_with_the_symbols_named(overlay):
    environment = overlay("torch-npu==2.9.0")
    check = check_torch_symbols(environment, None)
    assert check.severity is Severity.BROKEN
    assert "It was built for torch 2.9.0" in check.message
    assert "c10::SymBool::guard_or_false" in check.message
    follow(check.remedy)
    mended = inspect_environment(environment.python)
    assert mended.distributions["torch-npu"] == "2.7.1.post2"
    assert check_torch_symbols(mended, None).severity is Severity.OK

    replace_text(mended.site_packages / "torch_npu/lib/libtorch_npu.so", "cut short")
    damaged = check_torch_symbols(mended, None)
    assert "libtorch_npu.so is missing or damaged" in damaged.message
    assert damaged.remedy[0].endswith("torch-npu==2.7.1.post2")


def test_moved_triton_names_and_backend_modules_that_do_not_import_are_warnings(overlay, tmp_path):
    """No public wheel has these faults, so 3.2.0 is given them: later releases renamed the module and the key."""
    environment = overlay(TRITON_ASCEND)
    triton = environment.site_packages / "triton"
    shutil.move(triton / "language/extra/ascend", triton / "language/extra/cann")
    for file in triton.rglob("*.py"):
        text = file.read_text().replace("extra.ascend", "extra.cann").replace("triton_key", "cache_key")
        replace_text(file, text + (ON_IMPORT if file.name == "cpu_driver.py" else ""))

    checks = {check.name: check for check in check_imports(environment, os.environ, tmp_path, with_torch_npu=False)}

    assert checks["imports"].severity is Severity.OK
    assert checks["triton-names"].severity is checks["backend-modules"].severity is Severity.WARNING
    assert "triton.language.extra.ascend.libdevice (in torch_npu/_inductor/" in checks["triton-names"].message
    assert "triton.compiler.compiler.triton_key" in checks["triton-names"].message
    assert "cpu_driver (RuntimeError: no device)" in checks["backend-modules"].message
    assert "something edited them" in check_files(environment).message


def test_an_import_that_ends_the_interpreter_is_broken_and_writes_no_bytecode(overlay, tmp_path):
    environment = overlay()
    write(environment.site_packages / "torch.py", "import os; os._exit(132)")
    (check,) = check_imports(environment, {"PATH": os.defpath}, tmp_path, with_torch_npu=False)
    assert not list(environment.site_packages.rglob("*.pyc"))
    assert (check.severity, check.message) == (Severity.BROKEN, "`import torch` fails: Python ended with status 132.")
    assert "torch==2.7.1" in check.remedy[0]


def test_names_that_torch_npu_can_do_without_are_not_required(tmp_path):
    source = """
import triton.language as tl
from triton.runtime import driver
try:
    import triton.language.extra.cann
except ImportError:
    pass
template = "import triton.generated"
tl.insert_slice(driver.active)
"""
    write(tmp_path / "torch_npu" / "x.py", source)
    names = {"triton.language", "triton.runtime.driver", "triton.language.insert_slice"}
    assert referred_to(tmp_path / "torch_npu") == dict.fromkeys(names, "torch_npu/x.py")


def test_a_wheel_hash_names_the_build_and_not_the_place(matched, overlay):
    here, there = wheel_hashes(matched), wheel_hashes(overlay("torch-npu==2.7.1.post2", "triton-ascend==3.2.0rc4"))
    assert here["torch-npu"] == there["torch-npu"]
    assert here["triton-ascend"] != there["triton-ascend"]


@pytest.mark.parametrize("path", ["/no/such/python", "/bin/true", "/"])
def test_what_is_no_python_is_refused(path, tmp_path):
    with pytest.raises(UsageError, match="Python"):
        inspect_environment(tmp_path if path == "/" else tmp_path / path)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZNK3c105Error4whatEv", "c10::Error::what"),
        ("_ZTVN4c10d4WorkE", "c10d::Work"),
        ("_Z13THPDevice_New6Device", "THPDevice_New"),
        ("aclInit", "aclInit"),
    ],
)
def test_symbols_are_named_as_in_source(symbol, name):
    assert readable(symbol) == name


def test_doctor_knows_flagtree_and_does_not_call_it_broken(cli, tmp_path):
    uv("venv", "--no-project", "--python", sys.executable, tmp_path / "env")
    site_packages = inspect_environment(tmp_path / "env").site_packages
    assert cli("doctor", "--python", tmp_path / "env").returncode == 1

    write(site_packages / "flagtree-0.6.0.dist-info" / "METADATA", "Name: FlagTree\nVersion: 0.6.0+ascend3.2\n")
    done = cli("doctor", "--python", tmp_path / "env")

    said = " ".join(done.stdout.split())
    assert done.returncode == 0
    assert "FlagTree 0.6.0+ascend3.2 installs itself as `triton`" in said
    assert "has not measured it" in said and "Nothing is broken" not in said
