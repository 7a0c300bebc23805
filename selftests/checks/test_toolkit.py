"""The checks against CANN: real wheels and a real compiler, on stand-ins for CANN's headers and libraries."""

import os
from dataclasses import replace

import pytest

from ascend_matrix.checks.all_checks import (
    check_builds,
    check_cann,
    check_compiler,
    check_devices,
    check_installed,
    check_numpy,
    check_torch_build,
)
from ascend_matrix.checks.environment import inspect_environment
from ascend_matrix.checks.imports import check_imports
from ascend_matrix.checks.symbols import check_cann_symbols
from ascend_matrix.lab.cann import find_installs
from ascend_matrix.results.record.records import Severity
from selftests.support.fake_host import changed_release, container, install_cann, set_health, write


def having(environment, **versions):
    changed = environment.distributions | {name.replace("_", "-"): version for name, version in versions.items()}
    return replace(environment, distributions={name: version for name, version in changed.items() if version})


def test_a_launcher_builds_on_torchs_real_headers_and_its_symbols_are_looked_up(matched, toolkit, tmp_path):
    cann = toolkit(real_headers=True, without=["MsprofSysCycleTime"])
    assert [check.severity for check in check_builds(matched, cann, tmp_path)] == [Severity.OK] * 2
    assert check_cann_symbols(matched, cann, ()).severity is Severity.OK
    check = check_cann_symbols(matched, cann, [tmp_path / "launcher.so"])
    assert check.severity is Severity.BROKEN
    assert check.message.endswith("Missing: MsprofSysCycleTime.")


def test_a_helper_that_does_not_compile_is_broken(matched, toolkit, tmp_path):
    cann = toolkit("9.0.0")
    header = cann.root / "pkg_inc/runtime/runtime/rt.h"
    header.write_text(header.read_text().replace("SIMT_WARP_STACK_SIZE", "SIMT_STACK_SIZE"))
    (check,) = check_builds(matched, cann, tmp_path)
    assert (check.name, check.severity) == ("helper", Severity.BROKEN)
    assert "RT_LIMIT_TYPE_SIMT_WARP_STACK_SIZE" in check.message
    assert "triton-ascend==3.2.1" in check.remedy[-1]


def test_a_launcher_that_does_not_compile_is_broken(matched, toolkit, tmp_path):
    cann = toolkit()
    write(cann.root / "include/acl/acl.h", "aclOpExecutor *executor;")
    helper, launcher = check_builds(having(matched, torch_npu="2.7.1"), cann, tmp_path)
    assert (helper.severity, launcher.severity) == (Severity.OK, Severity.BROKEN)
    assert "acl.h:1:1: error:" in launcher.message
    assert launcher.remedy[0].endswith("torch-npu==2.7.1.post2")


def test_what_torch_npu_needs_of_cann_is_named(matched, toolkit):
    cann = toolkit("8.3.RC1", without=["aclrtMalloc"])
    check = check_cann_symbols(matched, cann, ())
    assert check.message.endswith("Missing: aclrtMalloc.")
    assert check.remedy[0].endswith("torch-npu==2.7.1")
    (cann.root / "lib64/libhccl.so").unlink()
    assert "lacks libhccl.so" in check_cann_symbols(matched, cann, ()).message


def test_torch_npus_refusal_of_another_accelerator_asks_for_the_cpu_build(matched, toolkit, tmp_path):
    cann = toolkit()
    refusal = "raise RuntimeError('Two accelerators cannot be used at the same time in PyTorch: npu and cuda.')"
    write(cann.root / "python/site-packages/torch_npu/__init__.py", refusal)
    (check,) = check_imports(matched, cann.environ, tmp_path, with_torch_npu=True)
    assert check.severity is Severity.BROKEN
    assert "--torch-backend cpu" in check.remedy[0]


@pytest.mark.parametrize(("cuda", "severity"), [("'12.6'", Severity.WARNING), ("None", Severity.OK)])
def test_the_build_of_torch_is_what_torch_says(overlay, cuda, severity):
    environment = overlay()
    write(environment.site_packages / "torch-2.7.1.dist-info/METADATA", "Name: torch\nVersion: 2.7.1\n")
    write(environment.site_packages / "torch/version.py", f"cuda: Optional[str] = {cuda}\nhip: Optional[str] = None\n")
    assert check_torch_build(inspect_environment(environment.python)).severity is severity


@pytest.mark.parametrize(
    ("variables", "cause"), [({"PATH": "/none"}, "Neither clang"), ({"CC": "ccache g++"}, "not a program")]
)
def test_a_missing_compiler_is_broken(toolkit, variables, cause):
    cann = toolkit()
    check = check_compiler(replace(cann, environ=cann.environ | variables))
    assert check.severity is Severity.BROKEN
    assert cause in check.message


def test_numpy_2_is_a_warning_on_old_cann_only(matched, toolkit):
    old, new = toolkit("8.1.RC1"), toolkit("8.5.0")
    (check,) = check_numpy(having(matched, numpy="2.1.0"), old)
    assert check.remedy[0].endswith("'numpy<2'")
    assert [*check_numpy(having(matched, numpy="2.1.0"), new), *check_numpy(matched, old)] == []


def test_an_absent_component_is_named_with_the_release_that_fits(matched, toolkit):
    (check,) = check_installed(having(matched, triton_ascend=None), toolkit())
    assert check.severity is Severity.BROKEN
    assert check.remedy[-1].endswith("triton-ascend==3.2.0")


def test_doctor_offers_the_installed_cann_that_suits_the_wheels(matched, tmp_path):
    roots = [install_cann(tmp_path, version) for version in ("8.3.RC1", "8.5.0", "9.0.0")]
    active, check = check_cann(matched, {}, find_installs([tmp_path]))
    assert (active, check.severity, check.remedy) == (None, Severity.WARNING, (f"source {roots[1]}/set_env.sh",))
    assert check_cann(matched, {}, ())[1].remedy == ("export TORCH_DEVICE_BACKEND_AUTOLOAD=0",)
    assert check_cann(matched, {"ASCEND_HOME_PATH": str(tmp_path)}, ())[1].severity is Severity.BROKEN


def test_doctor_counts_the_chips_and_names_a_sick_one(tmp_path):
    environ = os.environ | container(tmp_path, [2, 3], "A3") | {"ASCEND_RT_VISIBLE_DEVICES": "0,1"}
    assert check_devices(environ).message.startswith("2 x Ascend910_9391")
    set_health(tmp_path, 3, "Alarm")
    assert "chip 3 (Ascend910_9391) has the health 'Alarm'" in check_devices(environ).message


LAZY_HELPER = """
_build_helper, NPUUtils.__init__ = NPUUtils.__init__, lambda self: None
NPUUtils.get_arch = NPUUtils.get_so_path = _build_helper

def generate_npu_wrapper_src(constants, signature, metadata, plain=generate_npu_wrapper_src):
    return f"// {NPUUtils().get_so_path()} {metadata.a_new_option}\\n" + plain(constants, signature, metadata)
"""


def test_a_helper_that_is_built_on_first_use_is_built_by_the_check(matched, toolkit, tmp_path):
    changed_release(matched.site_packages, tmp_path / "later", driver=LAZY_HELPER)
    cann = toolkit()
    cann = replace(cann, environ=cann.environ | {"PYTHONPATH": str(tmp_path / "later")})
    (check,) = check_builds(matched, replace(cann, environ=cann.environ | {"CC": "/bin/false"}), tmp_path)
    assert (check.name, check.severity) == ("helper", Severity.BROKEN)

    assert [check.severity for check in check_builds(matched, cann, tmp_path)] == [Severity.OK] * 2
    assert list(tmp_path.rglob("precompiled.h.gch")), "users' launchers are built on a precompiled header"


def test_a_module_that_asks_for_the_chip_on_import_is_no_fault_without_one(matched, tmp_path):
    asks = "from triton.runtime import driver\ndriver.active.utils"
    changed_release(matched.site_packages, tmp_path / "later", cpu_driver=asks)
    environ = os.environ | {"PYTHONPATH": str(tmp_path / "later")}
    checks = list(check_imports(matched, environ, tmp_path, with_torch_npu=False))
    assert "0 active drivers" in (tmp_path / "answers.jsonl").read_text()
    assert "backend-modules" not in [check.name for check in checks]
