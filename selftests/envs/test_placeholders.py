"""Placeholders for NVIDIA's libraries, and what else stays off the disk."""

import io
import platform
import shutil
import signal
import subprocess
import sys
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from ascend_matrix.envs import nvidia, shared_installs
from ascend_matrix.envs.elf_writer import aborting_library
from ascend_matrix.envs.install import site_packages
from ascend_matrix.envs.reuse import environment
from ascend_matrix.plan.suite import Suite
from benchmarks.stack import host_environ
from selftests.support.loopback_index import wheel

FUNCTIONS = {"plain": None, "old": "V1", "new": "V2", **{f"other{number}": "V1" for number in range(50)}}
CALL = """
import ctypes, sys
library, libc = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(None)
libc.dlvsym.restype = ctypes.c_void_p
found = lambda name, version: bool(libc.dlvsym(ctypes.c_void_p(library._handle), name, version))
print(found(b"old", b"V1"), found(b"new", b"V2"), found(b"old", b"V2"), hasattr(library, "absent"), flush=True)
library[sys.argv[2]]()
"""


@pytest.mark.parametrize("name", ["plain", "new", "other49"])
def test_a_placeholder_loads_with_its_versions_and_aborts_with_a_message(tmp_path, name):
    path = tmp_path / "libx.so.1"
    path.write_bytes(aborting_library(path.name, FUNCTIONS, "Get the real one.", platform.machine()))
    done = subprocess.run([sys.executable, "-c", CALL, path, name], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (-signal.SIGABRT, "True True False False\n")
    assert done.stderr == f"{name} was called, but libx.so.1 is only a placeholder. Get the real one.\n"
    symbols = ELFFile(io.BytesIO(path.read_bytes())).get_section_by_name(".dynsym").iter_symbols()
    assert [symbol.name for symbol in symbols] == ["", *FUNCTIONS]


@pytest.mark.skipif(not shutil.which("llvm-objdump"), reason="needs a disassembler for aarch64")
def test_the_code_for_aarch64_writes_its_message_and_signals_its_thread(tmp_path):
    message = b"f was called, but libx.so is only a placeholder. Why.\n"
    library = aborting_library("libx.so", {"f": None}, "Why.", "aarch64")
    (tmp_path / "libx.so").write_bytes(library)
    listing = subprocess.check_output(["llvm-objdump", "-d", "--no-print-imm-hex", tmp_path / "libx.so"], text=True)
    code = [" ".join(line.split("\t")[1:]) for line in listing.partition("<f>:\n")[2].splitlines()[:11]]
    write = [f"mov x2, #{len(message)}", "mov x0, #2", "mov x8, #64", "svc #0"]
    abort = ["mov x8, #178", "svc #0", "mov x1, #6", "mov x8, #130", "svc #0", "brk #0"]
    assert code[0] == "adr x1, #44" or code[0].endswith("<f+0x2c>")
    assert code[1:] == [*write, *abort]
    assert ELFFile(io.BytesIO(library)).get_section_by_name(".text").data()[44:].startswith(message)


@pytest.mark.skipif(platform.machine() != "x86_64" or nvidia.has_gpu(), reason="no library is left out here")
def test_torch_computes_without_the_libraries_and_a_call_of_one_aborts(stack_python):
    code = "import torch; x = torch.ones(3, 3); print(int((x @ x).sum()), flush=True); torch.backends.cudnn.version()"
    done = subprocess.run([stack_python, "-c", code], env=host_environ(), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (-signal.SIGABRT, "27\n")
    assert "cudnnGetVersion was called, but libcudnn.so.9 is only a placeholder" in done.stderr


@pytest.mark.parametrize(
    ("entries", "for_npu", "gpu", "kept"),
    [
        ((), False, False, set()),
        (("nvidia_cudnn_cu12",), False, False, {"cudnn", "cublas"}),
        (("needs-nccl",), False, False, {"nccl"}),
        ((), True, False, {"cudnn", "cublas", "nccl"}),
        ((), False, True, {"cudnn", "cublas", "nccl"}),
    ],
)
def test_only_what_torch_alone_asks_for_is_left_out(index, stack, tmp_path, monkeypatch, entries, for_npu, gpu, kept):
    monkeypatch.setattr(nvidia, "has_gpu", lambda: gpu)
    names = [f"nvidia-{name}-cu12" for name in ("cuda-runtime", "cublas", "nccl", "cudnn")]
    for name in names:
        index.wheels |= wheel(name, "1", *(["nvidia-cublas-cu12"] if "cudnn" in name else []))
    index.wheels |= wheel("torch", "2.7.1", *names) | wheel("needs-nccl", "1", "nvidia-nccl-cu12")
    with environment(stack, Suite(path=tmp_path, project=tmp_path, extra=entries), print, for_npu) as built:
        found = {path.name.split("_")[1] for path in site_packages(built.python.parents[1]).glob("nvidia_*")}
    assert found == {"cuda", *kept}


def test_a_compilers_wheel_is_kept_only_in_part_and_not_in_uvs_cache(index, tmp_path):
    names = ["bin/bishengir-compile", "bin/bishengir-compile-a5", "bin/bishengir-opt", "lib/meta_op.aiv.bc"]
    [(file, content)] = wheel("ascendnpu-ir", "9").items()
    packed = io.BytesIO(content)
    with zipfile.ZipFile(packed, "a") as archive:
        for name in (*names, "bin/bishengir-opt-a5"):
            archive.writestr(f"ascendnpuir/{name}", name)
    index.wheels[file] = packed.getvalue()
    smaller = shared_installs.compiler_bin("9", sys.executable, with_opt=False)
    assert sorted(path.name for path in tmp_path.rglob("bishengir-*")) == ["bishengir-compile", "bishengir-compile-a5"]
    folder = shared_installs.compiler_bin("9", sys.executable)
    assert sorted(str(path.relative_to(folder.parent)) for path in folder.parent.glob("*/*")) == names
    assert shared_installs.compiler_bin("9", sys.executable, with_opt=False) == folder != smaller
