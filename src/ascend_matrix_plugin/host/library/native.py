"""Compiles LLVM IR for this machine, keeps the machine code by content, and loads it."""

import base64
import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding

from ascend_matrix_plugin.shared.cache import Cache, digest

# A processor without instructions for 16-bit floats calls these, and a process need not have them.
_SHORT_FLOATS = """
define float @__extendhfsf2(half %x) {
  %short = bitcast half %x to i16
  %bits = zext i16 %short to i32
  %size = and i32 %bits, 32767
  %moved = shl i32 %size, 13
  %small = bitcast i32 %moved to float
  %scaled = fmul float %small, 0x46F0000000000000
  %finite = bitcast float %scaled to i32
  %endless = or i32 %moved, 2139095040
  %is_finite = icmp ult i32 %size, 31744
  %unsigned = select i1 %is_finite, i32 %finite, i32 %endless
  %sign = xor i32 %bits, %size
  %high = shl i32 %sign, 16
  %all = or i32 %unsigned, %high
  %result = bitcast i32 %all to float
  ret float %result
}
define half @__truncsfhf2(float %x) {
  %bits = bitcast float %x to i32
  %size = and i32 %bits, 2147483647
  %positive = bitcast i32 %size to float
  %aligned = fadd float %positive, 0.5
  %denormal = bitcast float %aligned to i32
  %kept = lshr i32 %size, 13
  %odd = and i32 %kept, 1
  %biased = add i32 %size, -939520001
  %rounded = add i32 %biased, %odd
  %normal = lshr i32 %rounded, 13
  %is_small = icmp ult i32 %size, 947912704
  %is_large = icmp uge i32 %size, 1199570944
  %is_nan = icmp ugt i32 %size, 2139095040
  %finite = select i1 %is_small, i32 %denormal, i32 %normal
  %number = select i1 %is_large, i32 31744, i32 %finite
  %unsigned = select i1 %is_nan, i32 32256, i32 %number
  %sign = xor i32 %bits, %size
  %low = lshr i32 %sign, 16
  %all = or i32 %unsigned, %low
  %short = trunc i32 %all to i16
  %result = bitcast i16 %short to half
  ret half %result
}
define bfloat @__truncsfbf2(float %x) {
  %bits = bitcast float %x to i32
  %kept = lshr i32 %bits, 16
  %odd = and i32 %kept, 1
  %biased = add i32 %bits, 32767
  %rounded = add i32 %biased, %odd
  %number = lshr i32 %rounded, 16
  %lost = and i32 %bits, 65535
  %is_exact = icmp eq i32 %lost, 0
  %quiet = or i32 %kept, 64
  %nan = select i1 %is_exact, i32 %kept, i32 %quiet
  %is_nan = fcmp uno float %x, %x
  %all = select i1 %is_nan, i32 %nan, i32 %number
  %short = trunc i32 %all to i16
  %result = bitcast i16 %short to bfloat
  ret bfloat %result
}
"""
_CONVERSIONS = ("__extendhfsf2", "__truncsfhf2", "__truncsfbf2")


class Built(NamedTuple):
    machine_code: bytes
    # What the writer of the IR wanted kept with it.
    notes: Any


@cache
def _processor() -> tuple[str, str, str]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.get_process_triple(), binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


@cache
def _machine(optimises: bool) -> Any:
    triple, name, features = _processor()
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(name, features, opt=2 if optimises else 0, reloc="pic", codemodel="small")


def _compiled(text: str, optimises: bool) -> bytes:
    machine, module = _machine(optimises), binding.parse_assembly(text, binding.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    if optimises:
        # The IR is written in vectors already, so all that it needs is its variables in registers.
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(2)))
    return machine.emit_object(module)  # type: ignore[no-any-return]


class Native:
    """What it loads stays loaded as long as it lives."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._processor = cache, _processor()
        # The default linker maps code and constants apart, and aborts once they are 2 GiB from each other.
        self._jit = binding.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        self._numbers, self._loaded = itertools.count(), list[Any]()
        self._conversions: dict[str, int] = {}
        self._conversions = self.load(self.build(_SHORT_FLOATS, lambda: (_SHORT_FLOATS, None)), _CONVERSIONS, {})

    def build(self, key: object, write: Callable[[], tuple[str, Any]], optimises: bool = False) -> Built:
        """`write` gives the IR and notes for JSON. It is not called if the key is known, which must cover both."""

        def made() -> tuple[str, Any]:
            text, notes = write()
            return base64.b64encode(_compiled(text, optimises)).decode(), notes

        code, notes = self._cache.fetch("native", digest(key, optimises, llvmlite.__version__, self._processor), made)
        return Built(base64.b64decode(code), notes)

    def load(self, built: Built, exports: Iterable[str], imports: Mapping[str, int]) -> dict[str, int]:
        """The addresses of the exports. A symbol that neither the imports nor this process has is a RuntimeError."""
        linker = binding.JITLibraryBuilder().add_object_img(built.machine_code).add_current_process()
        for name, address in {**self._conversions, **imports}.items():
            linker.import_symbol(name, address)
        names = list(exports)
        for name in names:
            linker.export_symbol(name)
        self._loaded.append(linker.link(self._jit, str(next(self._numbers))))
        return {name: self._loaded[-1][name] for name in names}
