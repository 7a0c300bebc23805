"""What can be said of the compiler's output without running it."""

from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op, Value, planned_bytes, read_module, unquoted
from ascend_matrix_plugin.shared.cache import digest

# These follow from where the buffers happened to be placed.
_BY_PLACEMENT = ("set_flag", "wait_flag", "annotation.mark")


def summarise(hivm: str) -> tuple[str, int | None]:
    """A digest of the code, and the bits of unified buffer that it needs."""
    try:
        module = read_module(hivm)
    except Unsupported:
        return digest(hivm), None
    # For the 950, the compiler moves the arithmetic into functions of its own.
    called = {unquoted(op.attributes["callee"]) for op in module.walk() if op.name == "func.call"}
    defined = [op for op in module.body.ops if op.name == "func.func" and op.regions[0]]
    running = [op for op in defined if "hacc.entry" in op.attributes or op.attributes["sym_name"] in called]
    functions = [_effects(op, {}) for op in running]
    return digest(functions), 8 * planned_bytes(module).get("ub", 0) or None


def _effects(op: Op, names: dict[Value, str]) -> str:
    """Names each value by how it is made, so that what no effect uses drops out, such as the numbers of events."""
    used = (
        op.operands[:7]
        if op.name == "mmadL1"
        else []
        if op.name == "pointer_cast" and op.type.space != "gm"
        else op.operands
    )
    attributes = {name: value for name, value in op.attributes.items() if name not in ("arg_attrs", "sym_name")}
    made = digest(op.name, attributes, [names[value] for value in used], [repr(value.type) for value in op.results])
    for region in op.regions:
        for block in region:
            names.update({value: digest(made, number) for number, value in enumerate(block.arguments)})
            inner = [(one, _effects(one, names)) for one in block.ops if not _by_placement(one)]
            made = digest(made, [name for one, name in inner if one.regions or not one.results])
    names.update({value: digest(made, number) for number, value in enumerate(op.results)})
    return made


def _by_placement(op: Op) -> bool:
    return op.name in _BY_PLACEMENT or (op.name == "pipe_barrier" and op.attributes["pipe"] != "PIPE_ALL")
