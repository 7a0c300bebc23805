"""From a kernel in MLIR's generic form to an object file that runs a range of its programs."""

from typing import Any

from llvmlite import binding, ir

from ascend_matrix_plugin.host.contract import Unsupported

# Each of these registers the operations that it emits.
from ascend_matrix_plugin.host.linalg import arith, calls, linalg, mathematics, matmul, reductions, tiles  # noqa: F401
from ascend_matrix_plugin.host.mlir.reader import read_module

from .abi import ENTRY_POINT, Header, Interface
from .arrays import View
from .control import inline
from .elements import F64, I32, I64, POINTER, convert, is_float, rounded
from .emitter import Emitter
from .memory import region_number, word

# The last parameters of every kernel: the grid's three sizes, then the program's three ids.
_GRID_PARAMETERS = 6


def compile_kernel(generic_mlir: str, triple: str, cpu: str, features: str) -> tuple[bytes, Interface]:
    module, interface = translate(generic_mlir)
    module.triple = triple
    machine = binding.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=2, reloc="pic", codemodel="small"
    )
    module.data_layout = str(machine.target_data)
    parsed = binding.parse_assembly(str(module), binding.create_context())
    parsed.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(parsed, passes)
    return machine.emit_object(parsed), interface


def translate(generic_mlir: str) -> tuple[Any, Interface]:
    functions = {op.attributes["sym_name"]: op for op in read_module(generic_mlir).body.ops if op.name == "func.func"}
    kernels = [op for op in functions.values() if op.regions[0] and op.attributes.get("sym_visibility") != "private"]
    if len(kernels) != 1:
        raise Unsupported(f"a module with {len(kernels)} kernels")
    module, kernel = ir.Module(), kernels[0]
    function = ir.Function(module, ir.FunctionType(I32, [POINTER, POINTER, *[I32] * _GRID_PARAMETERS]), "program")
    function.linkage = "internal"
    function.attributes.add("noinline")
    for pointer in function.args[:2]:
        pointer.add_attribute("noalias")
    e = Emitter(function, functions)
    types = [argument.type for argument in kernel.body.arguments[:-_GRID_PARAMETERS]]
    arguments: list[Any] = []
    for number, type in enumerate(types):
        position = Header.ARGUMENTS + number
        if type.is_memref:
            base = word(e.b, e.launch, position, POINTER)
            arguments.append(View(type.element, base, 0, (1,), (1,), region_number(e, number + 1)))
            e.interface.parameters.append("pointer")
        else:
            value = word(e.b, e.launch, position, F64 if is_float(type.element) else I64)
            arguments.append(rounded(e.b, type.element, convert(e.b, value, type.element)))
            e.interface.parameters.append("float" if is_float(type.element) else "integer")
    inline(e, kernel.regions[0], [*arguments, *function.args[2:]], [])
    e.b.ret(I32(0))
    _grid_loop(module, function)
    return module, e.interface


def _grid_loop(module: Any, program: Any) -> None:
    function = ir.Function(module, ir.FunctionType(I32, [POINTER, POINTER, I64, I64]), ENTRY_POINT)
    e = Emitter(function, {})
    b = e.b
    x, y, z = (word(b, e.launch, axis) for axis in (Header.GRID_X, Header.GRID_Y, Header.GRID_Z))
    order, number = word(b, e.launch, Header.ORDER, POINTER), e.variable(I64)
    with e.loop(*function.args[2:]) as turn:
        b.store(turn, number)
        with b.if_then(b.icmp_unsigned("!=", b.ptrtoint(order, I64), I64(0))):
            b.store(word(b, order, turn), number)
        block = b.load(number, typ=I64)
        # As the Ascend compiler numbers blocks: the last axis runs fastest.
        ids = (b.udiv(block, b.mul(y, z)), b.urem(b.udiv(block, z), y), b.urem(block, z))
        fault = b.call(program, [e.launch, e.scratch, *(b.trunc(value, I32) for value in (x, y, z, *ids))])
        with b.if_then(b.icmp_unsigned("!=", fault, I32(0)), likely=False):
            b.ret(fault)
    b.ret(I32(0))
