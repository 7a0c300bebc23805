"""Linked bitcode. 3.2.0 links none, so its call of `atan` is rewritten as later releases write calls of a library."""

import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl
from llvmlite import binding
from triton.language.extra.ascend import libdevice

from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared.observations import HostGap, LaunchRefused
from ascend_matrix_plugin.shared.releases import COMPILER, libdevice_was_called
from ascend_matrix_plugin.triton import compilation
from ascend_matrix_plugin.triton.backend import find_backend

MAP = re.compile(r"(%\w+) = linalg\.map .* ins\((%\w+) .*")
FORMS = {
    "scalar": r"""%first = arith.constant 0 : index
        %step = arith.constant 1 : index
        %end = arith.constant 16 : index
        \1 = scf.for %i = %first to %end step %step iter_args(%tile = \2) -> (tensor<16xf32>) {
          %x = tensor.extract \2[%i] : tensor<16xf32>
          %y = func.call @__hmf_atanf(%x) : (f32) -> f32
          %next = tensor.insert %y into %tile[%i] : tensor<16xf32>
          scf.yield %next : tensor<16xf32>
        }""",
    "custom": r"""%empty = tensor.empty() : tensor<16xf32>
        \1 = hivm.hir.custom {arg_attrs = [], hivm.pipe = #hivm.pipe<PIPE_V>, symbol = "mine",
          hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vf_mode = #hivm.vf_mode<SIMD>}
          "mine" ins(\2 : tensor<16xf32>) outs(%empty : tensor<16xf32>) -> tensor<16xf32>""",
}
# Both multiply by the second entry of a table. `mine` goes round the tile itself.
LIBRARY = """
@factors = internal constant [2 x float] [float 0.0, float FACTOR]
define float @__hmf_atanf(float %x) {
  %at = getelementptr [2 x float], ptr @factors, i64 0, i64 1
  %factor = load float, ptr %at
  %y = fmul float %x, %factor
  ret float %y
}
define ptr addrspace(6) @element(ptr %memref, i64 %i) {
  %field = getelementptr i8, ptr %memref, i64 8
  %start = load ptr addrspace(6), ptr %field
  %at = getelementptr float, ptr addrspace(6) %start, i64 %i
  ret ptr addrspace(6) %at
}
define void @_mlir_ciface_mine(ptr %source, ptr %target) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %from = call ptr addrspace(6) @element(ptr %source, i64 %i)
  %to = call ptr addrspace(6) @element(ptr %target, i64 %i)
  %x = load float, ptr addrspace(6) %from
  %y = call float @__hmf_atanf(float %x)
  store float %y, ptr addrspace(6) %to
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, 16
  br i1 %more, label %loop, label %done
done:
  ret void
}
"""
XS = torch.arange(48.0)
both_forms = pytest.mark.parametrize("form", FORMS)


def write(path, factor=3.0, text=LIBRARY):
    path.write_bytes(binding.parse_assembly(text.replace("FACTOR", str(factor))).as_bitcode())
    return path


@pytest.fixture
def library(tmp_path):
    return tmp_path / "libdevice.10.bc"


@pytest.fixture
def run(monkeypatch, tmp_path_factory):
    names = find_backend().compiler
    processes = names["subprocess"]

    def launch(form, *files):
        def with_library(command, **how):
            if Path(command[0]).name == COMPILER and "-o" in command:
                source = Path(command[1])
                core = "hivm.func_core_type = #hivm.func_core_type<AIV>, llvm.readnone"
                source.write_text(MAP.sub(FORMS[form], source.read_text()).replace("llvm.readnone", core))
                command = [*command, *(f"--link-aicore-bitcode={file}" for file in files)]
            return processes.run(command, **how)

        @triton.jit
        def kernel(xs):
            at = xs + tl.program_id(0) * 16 + tl.arange(0, 16)
            tl.store(at, libdevice.atan(tl.load(at)))

        shim = SimpleNamespace(**vars(subprocess) | {"run": with_library})
        monkeypatch.setitem(names, "subprocess", shim)
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        xs = XS.clone().npu()
        kernel[(3,)](xs)
        return xs.cpu()

    return launch


@both_forms
def test_the_values_are_the_librarys_even_after_it_has_changed(form, run, library):
    assert run(form, write(library, 3.0)).equal(3 * XS)
    assert run(form, write(library, 5.0)).equal(5 * XS)


@both_forms
def test_a_missing_file(form, run, library):
    with pytest.raises(Exception, match=r"cannot link .*libdevice\.10\.bc: no such file"):
        run(form, library)


def test_a_file_that_is_no_bitcode_is_refused_though_another_has_the_function(run, library, tmp_path):
    library.write_text("not bitcode")
    with pytest.raises(Exception, match="it is not LLVM bitcode"):
        run("scalar", write(tmp_path / "good.bc"), library)


@pytest.mark.parametrize(("form", "symbol"), [("scalar", "__hmf_atanf"), ("custom", "_mlir_ciface_mine")])
def test_a_missing_symbol(form, symbol, run, library):
    with pytest.raises(Exception, match=f"undefined symbol: {symbol}, with libdevice.10.bc linked"):
        run(form, write(library, text=LIBRARY.replace(symbol, "another")))


@both_forms
def test_a_library_that_was_not_named(form, run):
    with pytest.raises(Exception, match=r"undefined symbol: \w+, with nothing linked"):
        run(form)


def test_a_library_that_follows_a_wild_pointer(run, library):
    with pytest.raises(LaunchRefused, match="a linked library's `__hmf_atanf` follows a pointer that leads nowhere"):
        run("scalar", write(library, text=LIBRARY.replace("i64 0, i64 1", "i64 0, i64 123456789")))


def test_code_for_a_950_is_not_run(run, library, noticed):
    text = LIBRARY.replace("define ptr", "define aarch64_sme_preservemost_from_x0 ptr")
    with pytest.raises(HostGap, match=r"a call into libdevice\.10\.bc"):
        run("custom", write(library, text=text))
    assert noticed().gaps


def test_linalg_does_not_put_its_own_function_in_the_librarys_place(run, library, noticed):
    with forced("linalg"), pytest.raises(HostGap, match=r"a call into libdevice\.10\.bc on linalg"):
        run("scalar", write(library))
    assert noticed().gaps


@pytest.mark.parametrize("defining", ["libdevice.10.bc", "mine.bc"])
def test_only_a_call_into_libdevice_counts_for_the_variant(defining, run, library, tmp_path, monkeypatch):
    monkeypatch.setattr(compilation, "listeners", [lambda *told: compilation.note_libdevice(tmp_path, *told)])
    write(library, text="")
    run("scalar", library, write(tmp_path / defining))
    assert libdevice_was_called(tmp_path) is (defining == library.name)
