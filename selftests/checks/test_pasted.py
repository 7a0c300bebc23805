"""`doctor --log`."""

import json
import subprocess
import sys

import pytest

from ascend_matrix.checks.pasted import read_pasted, versions_in
from ascend_matrix.cli import main
from ascend_matrix.commands.doctor import MAX_LOG_BYTES

PIP_LIST = """Package            Version
------------------ -----------
pytorch-lightning  2.5.0
pytorch-triton     3.3.0
vit-pytorch        1.7.0
torch              2.7.1+cpu
torch_npu          2.7.1.post2
torchvision        0.22.1
triton-ascend      3.2.0
tritonclient       2.60.0
"""
COLLECT_ENV = """PyTorch version: 2.7.1+cpu
Python version: 3.11.13 (main, Jul 26 2025) [GCC 11.4.0] (64-bit runtime)
Python platform: Linux-5.10.0-aarch64-with-glibc2.35
[pip3] torch==2.7.1+cpu
[pip3] torch_npu==2.7.1.post2
[conda] triton-ascend             3.2.0                    pypi_0    pypi
LD_LIBRARY_PATH=/usr/local/Ascend/cann-8.3.RC1/lib64
| npu-smi 25.2.0                   Version: 25.2.0 |
package_name=Ascend-cann-toolkit
version=8.5.0
innerversion=V100R001C25SPC001B232
"""
WHEELS = {"triton_ascend": "3.2.0", "torch_npu": "2.7.1.post2", "torch": "2.7.1"}


@pytest.mark.parametrize(
    ("text", "versions"),
    [
        (PIP_LIST, WHEELS),
        (COLLECT_ENV, WHEELS | {"cann": "8.5.0", "python": "3.11"}),
        ("torch==2.7.1\ntorch-npu==2.7.1.post2\ntriton-ascend @ file:///w/triton_ascend-3.2.0-cp311-cp311.whl", WHEELS),
        ('[{"name": "torch", "version": "2.7.1"}]', {"torch": "2.7.1"}),
        ("Name: torch_npu\nVersion: 2.7.1.post2\nRequires: torch", {"torch_npu": "2.7.1.post2"}),
        (
            "Collecting torch==2.9.0\nvllm 0.9 requires torch==2.6.0\n  Uninstalling torch-2.5.1:\n"
            "Successfully installed torch-2.7.1 torch-npu-2.7.1.post2 triton-ascend-3.2.0",
            WHEELS,
        ),
        ("I have cann 8.3.rc1 and torch/torch_npu 2.6.0.", {"cann": "8.3.RC1", "torch": "2.6.0", "torch_npu": "2.6.0"}),
        (
            "| Triton-Ascend | 3.2.0RC4 |\n- CANN 版本:9.0.0-beta.2",
            {"triton_ascend": "3.2.0rc4", "cann": "9.0.0-beta.2"},
        ),
        (
            'File "/usr/local/python3.11.13/lib/x.py"\n/opt/ascend-toolkit/8.2.RC1/lib',
            {"python": "3.11", "cann": "8.2.RC1"},
        ),
    ],
)
def test_versions_are_found_as_people_paste_them(text, versions):
    assert versions_in(text) == {name: [version] for name, version in versions.items()}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (
            "Failed to compile /tmp/a/launcher_cxx11abi1.cxx, error: g++: internal compiler error: Segmentation",
            "no lock",
        ),
        ("RuntimeError: 0 active drivers ([]).", "upstream triton"),
        ("[ConvertLinalgRToBinary] encounters error:\nlibm.so.6: version `GLIBC_2.29' not found", "C library"),
        ("libtbe_adapter.so: undefined symbol: _ZN3Mki2DlC1ERKNSt7__cxx1112basic_stringIcEEb", "NNAL"),
        ("ModuleNotFoundError: No module named 'triton.language.target_info'", "later Triton"),
        ("TypeError: 'function' object is not subscriptable", "Triton did not load"),
        ("EE1003: KernelLaunch failed because value 0 for parameter coreDim is invalid.", "empty grid"),
        ("    y1 = loop_y1 * 8\n         ^\nNameError('loop_y1 is not defined')", "outside that loop"),
        (
            "NoTritonConfigsError: No valid triton configs. NameError(\\'loops_r2 is not defined\\')",
            "outside that loop",
        ),
        ("RuntimeError: No valid triton configs. ValueError: Cannot broadcast", "no tiling"),
        ("No valid triton configs. MLIRCompilationError:\nerror: ub overflow, requires 9 bits", "unified buffer"),
        ("InductorError: ModuleNotFoundError: No module named 'torch._inductor.triton_heuristics'", "has moved"),
        ("ImportError: cannot import name 'extension' from 'torch_npu._inductor.npu_triton_helpers'", "from 3.2.1"),
        # Each of these was reported in the thread that docs/field-reports.md links.
        ("TensorBase.h:1034:5: error: unknown type name 'requires'", "C++20"),
        ("ImportError: libstdc++.so.6: version `GLIBCXX_3.4.30' not found", "libstdc++ that was loaded"),
        ("RuntimeError: 2 active drivers ([CudaDriver, NPUDriver]).", "transfer_to_npu"),
        ("NPU function error: AclSetCompileopt(ACL_PRECISION_MODE, mode), error code is 500001", "operator compiler"),
        ("ModuleNotFoundError: No module named 'tbe.common'", "PYTHONPATH"),
        ("ModuleNotFoundError: No module named 'torch_npu._C'", "source folder"),
        ("ImportError: libgomp.so.1: cannot allocate memory in static TLS block", "thread-local"),
        (
            "what():  Duplicated key 'pinned_reserve_segment_size_mb' found in device-specific configuration",
            "accelerator of its own",
        ),
        ("dcmi model initialized failed, because the device is used. ret is -8020", "another container"),
        ("error code is 507033\nE30006: Failed to verify the OPP", "operator package"),
        ("AttributeError: module 'triton' has no attribute 'next_power_of_2'", "empty folder"),
        ("Because there is no version of triton-ascend==3.2.1 and you require", "Your index lacks"),
        ("ValueError: Pointer argument (at 0) cannot be accessed from Triton (cpu tensor?)", "not on the NPU"),
    ],
)
def test_an_error_gets_its_cause_through_a_loggers_prefixes(line, cause):
    log = "".join(f"\x1b[1;36m(Worker pid=7)\x1b[0m ERROR 01-26 [a.py:8] {part}\r\n" for part in line.split("\n"))
    first, *_ = read_pasted(log).checks
    assert first.name == "error"
    assert cause in first.message.partition("Cause:")[2].partition("Remedy:")[0]


@pytest.fixture
def doctor(tmp_path, capsys):
    def call(content, *options):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        status = main(["doctor", "--log", str(tmp_path / "log"), *options])
        return status, " ".join("".join(capsys.readouterr()).split())

    return call


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        (COLLECT_ENV, 0, "Versions found: triton-ascend 3.2.0, torch_npu 2.7.1.post2, torch 2.7.1, CANN 8.5.0"),
        (COLLECT_ENV.replace("=8.5.0", "=9.0.0"), 1, "RT_LIMIT_TYPE_SIMT_WARP_STACK_SIZE"),
        (PIP_LIST.replace("2.7.1+cpu", "2.8.0"), 1, "built for torch 2.7.1, and not for 2.8.0"),
        (PIP_LIST.replace("2.7.1.post2", "2.7.1.dev20250724"), 0, "no versions that are known to clash"),
        ("It hangs.", 0, "does not know the cause"),
        (PIP_LIST + "triton  3.3.1", 1, "pip uninstall --yes triton triton-ascend"),
        (PIP_LIST.replace("3.2.0", "3.2.2") + "triton  3.2.0", 0, "upstream triton 3.2.0"),
        ("torch-npu==2.5.1\ntriton==3.2.0", 0, "cannot run a kernel on an NPU"),
        ("torch-npu==2.10.0\nflagtree==0.7.0+ascend3.5", 0, "FlagTree 0.7.0 installs itself as `triton`"),
        ("FlagTree  0.4.0\ntriton  3.2.0\ntorch_npu  2.6.0", 0, "has not measured it"),
        ("NameError: name 'loop_x0' is not defined", 0, "does not know this error"),
        (PIP_LIST + "torch  2.9.0", 0, "2 versions of torch, so none was judged"),
        ("Traceback:\nKeyError: 'https://me:secret@host/x'", 0, "does not know this error: KeyError: 'https://host/x'"),
        ("", 2, "is empty"),
        (PIP_LIST.encode("utf-16"), 2, "not UTF-8 text"),
        (b"x" * (MAX_LOG_BYTES + 1), 2, "larger than the limit"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_only_what_cannot_work_exits_1(doctor, text, status, said):
    ended, output = doctor(text)
    assert said in output
    assert ended == status


def test_a_file_as_people_save_it_reads_the_same(doctor):
    saved = b"\xef\xbb\xbf" + COLLECT_ENV.upper().replace("\n", "\r\n").encode() + b"\xff\xfe"
    assert doctor(saved, "--json") == doctor(COLLECT_ENV, "--json")


ERROR = "ModuleNotFoundError: No module named 'triton.language.target_info'\n"


@pytest.mark.parametrize(
    "changes",
    [
        {" ": "\u00a0"},
        {" ": "\u202f", "-": "\u2011"},
        {" ": "\u3000", ":": "\uff1a", "=": "\uff1d"},
        {" ": "&nbsp;", "'": "&#39;"},
        {".": ".\u200b", "ton": "\u00adton", "\n": "\u200e\u2028"},
        {"'": "\u2019", "-": "\u2013"},
        {"_": "\\_", "\n": "\n> "},
    ],
    ids=ascii,
)
def test_text_from_a_web_page_or_a_chat_reads_the_same(doctor, changes):
    text = clean = ERROR + COLLECT_ENV + "I tried torch 2.5.1 too."
    for plain, fancy in changes.items():
        text = text.replace(plain, fancy)
    status, output = doctor(text, "--json")
    assert (status, output) == doctor(clean, "--json") and "later Triton" in output


def test_no_break_spaces_saved_in_a_windows_code_page_read_the_same(doctor):
    assert doctor(ERROR.replace(" ", "\u00a0").encode("cp1252")) == doctor(ERROR)


def test_a_dash_reads_standard_input():
    command = [sys.executable, "-m", "ascend_matrix", "doctor", "--json", "--log", "-"]
    done = subprocess.run(command, input=PIP_LIST + "CANN 9.1.0", capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)["pins"]["cann"]) == (1, "9.1.0")


def test_digits_of_another_script_are_no_version():
    assert read_pasted("torch \u0662.\u0667.\u0661\ntorch_npu 2.7.1").versions == {"torch_npu": ["2.7.1"]}
