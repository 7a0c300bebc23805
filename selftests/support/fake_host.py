"""Builds what no test machine has: CANN trees, chips and a driver. The wheels around them stay real."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

PARTS = Path(__file__).with_name("fake_npu")
_LIBRARIES = ("hccl", "ascendcl", "acl_op_compiler", "ge_runner", "graph", "acl_tdt_channel", "runtime")
_SLOW_HEADERS = (
    "ATen/ATen.h",
    "torch_npu/csrc/core/npu/NPUWorkspaceAllocator.h",
    "torch_npu/csrc/framework/OpCommand.h",
)
_PROFILER = ("MsprofReportApi", "MsprofSysCycleTime", "MsprofRegisterCallback")
_SET_ENV = """\
export ASCEND_HOME_PATH={home} ASCEND_TOOLKIT_HOME={home} ASCEND_AICPU_PATH={home}
export ASCEND_OPP_PATH={home}/opp TOOLCHAIN_HOME={home}/toolkit
export PATH={home}/bin:$PATH LD_LIBRARY_PATH={home}/lib64:$LD_LIBRARY_PATH
export PYTHONPATH={home}/python/site-packages:$PYTHONPATH
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def container(host, physical_ids, family="910B"):
    """The variables of a process that sees these chips of `host`, numbered from 0."""
    folder = host / f"bin-{family}-{'-'.join(map(str, physical_ids))}"
    write(folder / "container.json", json.dumps({"host": str(host), "family": family, "physical_ids": physical_ids}))
    write(folder / "npu-smi", f"#!{sys.executable} -IS\n{(PARTS / 'npu_smi.py').read_text()}").chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def set_health(host, physical_id, health):
    write(host / f"{physical_id}.health", health)


def install_cann(prefix, version):
    """A tree in the layout of its version. As with the real installer, the last one installed takes the alias."""
    old_layout = version.startswith(("8.0", "8.1", "8.2", "8.3"))
    root = prefix / "ascend-toolkit" / version if old_layout else prefix / f"cann-{version}"
    info = f"package_name=Ascend-cann-toolkit\ninnerversion=V100R001C23\nversion={version}\ncompatible_version=[V100]\n"
    write(root / f"{platform.machine()}-linux" / "ascend_toolkit_install.info", info)
    shutil.copytree(PARTS / "torch_npu", root / "python" / "site-packages" / "torch_npu")
    alias = root.with_name("latest" if old_layout else "cann")
    alias.unlink(missing_ok=True)
    alias.symlink_to(root)
    home = alias if old_layout else root
    write((root.parent if old_layout else root) / "set_env.sh", _SET_ENV.format(home=f"'{home}'"))
    return root


def add_toolkit(root, site_packages, *, without=(), real_headers=False):
    """Headers and libraries that suit the torch_npu in `site_packages`, less the symbols in `without`."""
    runtime = (PARTS / "rt.h").read_text()
    write(root / "pkg_inc" / "runtime" / "runtime" / "rt.h", runtime)
    write(root / "include" / "acl" / "acl.h", "")
    (root / "include" / "graph").symlink_to(site_packages / "torch_npu/include/third_party/acl/inc/graph")
    for header in () if real_headers else _SLOW_HEADERS:
        write(root / "include" / header, f'#include "{PARTS / "launcher_shortcut.h"}"\n')
    libraries = sorted(site_packages.glob("torch_npu/lib/*.so"))
    undefined = subprocess.check_output(["nm", "--dynamic", "--undefined-only", *libraries], text=True)
    symbols = {
        *re.findall(r" U ((?:acl|Hccl|_ZN2ge)\w+)", undefined),
        *re.findall(r"(\w+)\(\.\.\.\)", runtime),
        *_PROFILER,
    }
    source = "".join(f"void {symbol}(void) {{}}\n" for symbol in sorted(symbols - set(without)))
    lib64 = root / "lib64"
    lib64.mkdir()
    # Nothing links this one directly, so its symbols are found only by following what the others need.
    link = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o"]
    subprocess.run([*link, lib64 / "libimplementation.so"], input=source, text=True, check=True)
    needs = [f"-L{lib64}", "-Wl,--no-as-needed", "-limplementation"]
    subprocess.run([*link, lib64 / "front", *needs], input="", text=True, check=True)
    for name in _LIBRARIES:
        shutil.copy(lib64 / "front", lib64 / f"lib{name}.so")
    return root


def changed_release(site_packages, folder, **additions):
    """A copy of the installed Triton in `folder`, with code added to the end of the named modules of its backend."""
    shutil.copytree(site_packages / "triton", folder / "triton", copy_function=os.symlink)
    backend = folder / "triton" / "backends" / "ascend"
    for module, code in additions.items():
        path = backend / f"{module}.py"
        text = path.read_text()
        path.unlink()
        path.write_text(f"{text}\n{code}")
    return backend
