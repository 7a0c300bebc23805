"""Makes the library's own code safe to run: each access goes through a check, and nothing can raise a signal."""

import re
from collections.abc import Iterator

from .bitcode import INSTRUCTION
from .operands import local
from .state import SLOT, SLOTS, WORD, Kind, Stop
from .transfers import fetch, note, stream
from .writing import Code, bits_of

_UB, _GM = "6", "1"
_ACCESS = re.compile(
    r"(  (?:%\S+ = load|store) )(?:volatile )?(ptr addrspace\(\d+\)|\w+)(.*?), ptr(?: addrspace\((\d+)\))? (.*?)"
    r"(?:, align \d+)?"
)
_OWN = re.compile(r"  (%\S+) = (?:alloca |getelementptr [\w ]*(?:%\S+|\[.*\]), ptr (%\S+)(?:, i\d+ \d+)+$)")
_DIVISION = re.compile(r"  (%\S+) = ([su](?:div|rem))(?: exact)? (i\d+) (\S+), (%\S+|0|-1)")
_BULK = re.compile(r"  (?:tail )?call void @llvm\.mem(?:cpy|move|set)\..*")
_POINTER = re.compile(r"ptr(?: addrspace\((\d+)\))?((?: \w+(?: \d+|\(\w+\))?)*) (%[\w.]+)")
_LABEL, _TARGET = re.compile(r"^([\w.]+):"), re.compile(r"label %([\w.]+)")
_TABLE = re.compile(r"^(@\S+) = [\w ]*constant ((?:\[\d+ x )*[\w%.]+\]*)", re.MULTILINE)
_STACK_BYTES = 256 << 10
# Calls, turns of loops and repeats, in one block of one call. The unified buffer has a fifth of a million bytes.
_FUEL = 50_000_000
_RESET = ("transfers", "stream_used", "checksum")


def guarded(function: str) -> str:
    """A function of the library, with a check before each access that is not plainly to a variable of its own."""
    lines, own, labels = list[str](), set[str](), set[str]()

    def checked(space: str | None, pointer: str, size: str, stores: bool) -> str:
        if pointer in own:
            return pointer
        guard = {None: "stack", _UB: "ub", _GM: "gm"}.get(space, "other")
        name = f"%checked.{len(lines)}"
        kind = f"ptr addrspace({space})" if space else "ptr"
        lines.append(f"  {name} = call ptr @guard.{guard}.{'store' if stores else 'load'}({kind} {pointer}, {size})")
        return name

    for line in function.split("\n"):
        access, variable, division = _ACCESS.fullmatch(line), _OWN.match(line), _DIVISION.fullmatch(line)
        labels.update(_LABEL.findall(line))
        if variable and (variable[2] is None or variable[2] in own):
            own.add(variable[1])
        elif access:
            start, kind, value, space, pointer = access.groups()
            size = f"i64 {8 if kind.startswith('ptr') else max(bits_of(kind) // 8, 1)}"
            line = f"{start}{kind}{value}, ptr {checked(space, pointer, size, 'store' in start[:8])}, align 1"
        elif division:
            line = _safely(*division.groups())
        elif _BULK.fullmatch(line):
            size = line.split(", ")[2]
            for number, (space, _, pointer) in enumerate(_POINTER.findall(line)):
                line = re.sub(rf"{re.escape(pointer)}(?=,)", checked(space or None, pointer, size, not number), line)
        elif _may_come_again(line, labels):
            lines.append("  call void @guard.again()")
        elif line == "  unreachable":
            lines.append("  call void @guard.unreachable()")
        lines.append(line)
    return "\n".join(lines)


def _may_come_again(line: str, labels: set[str]) -> bool:
    """A jump back to a label, or a call of the library's own code."""
    if line.startswith("  br "):
        return not labels.isdisjoint(_TARGET.findall(line))
    return " call " in line and "@llvm." not in line and f"@{INSTRUCTION}" not in line


def with_tables(text: str) -> str:
    """A module of guarded functions, in which a load may also read one of the module's own constants."""
    tables = _TABLE.findall(text)
    if not tables:
        return text
    code = Code("load.of.tables", ("ptr", "i64"), "ptr")
    pointer, size = code.parameters
    address = pointer.cast("ptrtoint", "i64")
    for name, kind in tables:
        start, end = (code.emit(f"getelementptr {kind}, ptr {name}, i64 {count}", "ptr") for count in (0, 1))
        start, end = start.cast("ptrtoint", "i64"), end.cast("ptrtoint", "i64")
        with code.when(~(start.is_above(address) | address.is_above(end) | size.is_above(end - address))):
            code.give(pointer)
    code.give(code.call("guard.stack.load", pointer, size, gives="ptr"))
    return f"{text.replace('@guard.stack.load(', f'@{code.name}(')}\n{code.definition()}"


def _safely(result: str, operation: str, kind: str, dividend: str, divisor: str) -> str:
    """The chip does not trap on a division. Where the host would, this divides by one."""
    name = f"%safe.{result[1:]}"
    overflows = f"icmp eq {kind} {dividend}, {-(1 << bits_of(kind) - 1)}" if operation[0] == "s" else "or i1 0, 0"
    return f"""  {name}.least = {overflows}
  {name}.minus = icmp eq {kind} {divisor}, -1
  {name}.zero = icmp eq {kind} {divisor}, 0
  {name}.traps = select i1 {name}.least, i1 {name}.minus, i1 0
  {name}.either = or i1 {name}.traps, {name}.zero
  {name} = select i1 {name}.either, {kind} 1, {kind} {divisor}
  {result} = {operation} {kind} {dividend}, {name}"""


def _guard(space: str, verb: str) -> Code:
    """It is given an address and a size, and gives the host's pointer."""
    code = Code(f"guard.{space}.{verb}", ("i64", "i64"), "ptr", f"a scalar {verb}")
    address, size = code.parameters
    if space == "ub":
        code.give(local(address, size))
    elif space == "stack":
        if verb == "load":
            # The library reads the fields of descriptors that it is given as null pointers, and never uses them.
            with code.when(code.constant(256).is_above(address | size)):
                code.give(code.place("zeros"))
        bottom, top = code.room(1).cast("ptrtoint", "i64"), code["stack"]
        code.stop_if(bottom.is_above(address) | address.is_above(top) | size.is_above(top - address), Stop.WILD_POINTER)
        code.give(address.cast("inttoptr", "ptr"))
    elif space == "other":
        code.stop(Stop.UNKNOWN)
    elif verb == "store":
        note(code, Kind.SCALAR_STORE.value, address, size)
        code.give(stream(code, size))
    else:
        code.stop_if(size > 8, Stop.UNKNOWN)
        note(code, Kind.SCALAR_LOAD.value, address, size)
        fetch(code.place("spare"), address, size)
        code.give(code.place("spare"))
    return code


def _each_block() -> Code:
    """Calls the function once for each block of a batch. Each finds the same registers, and must do the same."""
    code = Code("each_block", ())
    arguments, registers = code.room(8 * SLOT * SLOTS), code.room(8 * WORD["function"])
    first, ub = code.variable(0), code["ub"]
    code["stack"] = arguments.plus(8 * SLOT * SLOTS).cast("ptrtoint", "i64")
    registers.copy(code.place("control"), 8 * WORD["function"])
    with code.loop(code["blocks"]) as block:
        # The library changes its descriptors.
        arguments.copy(code.place("arguments"), 8 * SLOT * SLOTS)
        code.place("control").copy(registers, 8 * WORD["function"])
        with code.loop(code["varying"]) as number:
            variation = code.place("variations").plus(number * 16)
            arguments.plus(variation.load() * 8).store(variation.plus(8).load("ptr").plus(block * 8).load())
        descriptor = arguments.plus(code["gm_word"] * 8)
        code["gm_start"] = descriptor.plus(8).load() + descriptor.plus(16).load() * code["gm_width"]
        code["ub"], code["fuel"] = ub + block * code["ub_size"], _FUEL
        for name in _RESET:
            code[name] = 0
        code.line(f"call void {code.place('function').load('ptr').name}({arguments})")
        done = code["checksum"] ^ code["control"]
        first.store(done.where(block.equals(0), first.load()))
        code.stop_if(done.differs(first.load()), Stop.UNLIKE)
    return code


def _run() -> Code:
    """Gives why it stopped, counted from one in `STOPS`, or zero."""
    code = Code("run", (), "i64")
    code["stop"] = code["stream_at"] = code["strayed"] = 0
    with code.when(code.call("_setjmp", code.place("jump"), gives="i32", notes="returns_twice").equals(0)):
        code.line("call void @each_block()")
    code.give(code["stop"])
    return code


def runtime() -> Iterator[Code]:
    yield from (_guard(space, verb) for space in ("stack", "ub", "gm", "other") for verb in ("load", "store"))
    unreachable = Code("guard.unreachable", ())
    unreachable.stop(Stop.UNREACHABLE)
    again = Code("guard.again", ())
    again.spend(1)
    again.stop_if(again["stack"] - again.room(1).cast("ptrtoint", "i64") > _STACK_BYTES, Stop.ENDLESS)
    yield from (unreachable, again, _each_block(), _run())
