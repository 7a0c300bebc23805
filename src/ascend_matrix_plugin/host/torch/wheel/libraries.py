"""Loads stubs under the names of the CANN libraries that a torch_npu wheel links to. They need no compiler or linker.

A function either does its work, in `acl.ll`, or has none to do, or fails and leaves a gap in the test.
"""

import ctypes
import re
import tempfile
from pathlib import Path
from typing import Any

import torch
from llvmlite import binding

from ascend_matrix_plugin.shared import elf
from ascend_matrix_plugin.shared.chips import L2_BYTES, MEMORY_BYTES, ai_cores, vector_cores
from ascend_matrix_plugin.shared.observations import HostGap

# Whatever else a wheel links to, and does not bring, is CANN's. Should one of these be missing, the stack is at fault.
_OTHERS_LIBRARY = re.compile(r"lib(torch\w*|c10\w*|c|m|dl|rt|util|pthread|stdc\+\+|gcc_s|gomp)\.so|ld-linux")
_OTHERS_SYMBOL = re.compile(r"_(?!ZNK?(2ge|3atb))|Py|THP|ParameterClass|aoti_")
# Features that torch_npu looks up by name: profiles, graphs, collectives and memory that is shared between processes.
_FEATURES = re.compile(rb"\0((?:aclprof|aclmdl|aclrtIpc|Hccl)[A-Z]\w+)(?=\0)")
# torch_npu opens these by name. Every operator is looked for in the first, and none is found.
_OPENED = {"libopapi.so", "libnnopbase.so"}
# With one device, and no work ever waiting, there is nothing to start, select, wait for or give back. The options
# concern CANN's operators, which never run.
_NOTHING_TO_DO = """
    aclInit aclFinalize aclAppLog aclrtResetDevice aclrtSetCurrentContext aclrtDestroyStream aclrtDestroyStreamForce
    aclrtSynchronizeDevice aclrtSynchronizeDeviceWithTimeout aclrtSynchronizeStream aclrtSynchronizeStreamWithTimeout
    aclrtSynchronizeEvent aclrtStreamWaitEvent aclrtResetEvent aclrtGetLastError aclrtPeekAtLastError
    aclSetCompileopt aclrtCtxSetSysParamOpt aclrtSetDeviceSatMode aclrtSetStreamOverflowSwitch
    aclrtSetStreamFailureMode aclrtSetOpWaitTimeout aclrtSetOpExecuteTimeOut aclrtSetOpExecuteTimeOutV2
"""
_ACL_ERROR_API_NOT_SUPPORT = 200001
_FACTS = ("chip", "capabilities", "memory")
_last_error = ctypes.create_string_buffer(256)


def _compiled() -> dict[str, int]:
    source = Path(__file__).with_name("acl.ll").read_text(encoding="utf-8")
    names = [*re.findall(r"^define (?!internal)\w+ @(\w+)", source, re.MULTILINE), *_FACTS]
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(opt=0, reloc="pic", codemodel="small")
    builder = binding.JITLibraryBuilder().add_object_img(machine.emit_object(binding.parse_assembly(source)))
    for name in names:
        builder.export_symbol(name)
    jit = binding.create_lljit_compiler(use_jit_link=True)
    library = builder.add_current_process().link(jit, "acl")
    addresses = {name: library[name] for name in names}
    # Or llvmlite would unload the code as Python ends.
    library.detach()
    jit.detach()
    return addresses


def _address_of(function: Any) -> int:
    # torch_npu may call it after Python has freed its own objects.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(function))
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _refusal(name: str) -> int:
    def refuse() -> int:
        _last_error.value = str(HostGap(f"CANN's {name}")).encode()[: len(_last_error) - 1]
        return _ACL_ERROR_API_NOT_SUPPORT

    return _address_of(ctypes.CFUNCTYPE(ctypes.c_int)(refuse))


def _needed_of_cann(files: list[Path], package: Path) -> tuple[set[str], set[str]]:
    """The libraries and the functions."""
    needs = [elf.needs_of(file) for file in files]
    brought = {file.name for file in (*files, *package.parent.glob("torch_npu.libs/*"))}
    sonames = {name for need in needs for name in need.libraries - brought if not _OTHERS_LIBRARY.match(name)}
    # Through torch, the system's libraries are searched too.
    loaded = ctypes.CDLL(torch._C.__file__)
    linked = {name for need in needs for name in need.symbols if not _OTHERS_SYMBOL.match(name)}
    named = {name.decode() for need in needs for name in _FEATURES.findall(need.constants)}
    return sonames, named | {name for name in linked if not hasattr(loaded, name)}


def _describe(chip: str, places: dict[str, int]) -> None:
    (ctypes.c_char * 64).from_address(places["chip"]).value = chip.encode()[:63]
    (ctypes.c_int64 * 3).from_address(places["capabilities"])[:] = [ai_cores(chip), vector_cores(chip), L2_BYTES]
    ctypes.c_int64.from_address(places["memory"]).value = MEMORY_BYTES


def load_stubs(package: Path, chip: str) -> None:
    files = [*package.glob("_C.*.so"), *package.glob("lib/*.so")]
    if not files:
        # The import will say what is missing.
        return
    sonames, wanted = _needed_of_cann(files, package)
    functions = _compiled()
    _describe(chip, {name: functions.pop(name) for name in _FACTS})
    functions |= dict.fromkeys(_NOTHING_TO_DO.split(), functions.pop("nothing_to_do"))
    recent = ctypes.CFUNCTYPE(ctypes.c_void_p)(lambda: ctypes.addressof(_last_error))
    functions["aclGetRecentErrMsg"] = _address_of(recent)
    functions |= {name: _refusal(name) for name in wanted - functions.keys()}
    with tempfile.TemporaryDirectory() as folder:
        for soname in sonames | _OPENED:
            path = Path(folder, soname)
            path.write_bytes(elf.naming_library(soname, functions, like=files[0]))
            # Once it is loaded, its name leads to it, even on a machine that has CANN.
            ctypes.CDLL(str(path))
