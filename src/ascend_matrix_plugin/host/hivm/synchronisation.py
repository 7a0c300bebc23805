"""Flags and barriers between pipes, flags between cores, the lock between blocks, and a core's own place."""

from collections.abc import Iterator

from ascend_matrix_plugin.host.checks.pipes import CoreWatch
from ascend_matrix_plugin.host.contract import Unsupported
from ascend_matrix_plugin.host.mlir.reader import Op

from .core import Core
from .memory import View
from .steps import Step, operation

ACROSS_BLOCKS = "INTER_BLOCK_SYNCHRONIZATION"
_ACROSS_SUB_BLOCKS = "INTER_SUBBLOCK_SYNCHRONIZATION"
LOCKING = ("sync_block_lock", "sync_block_unlock", "free_lock_var")
# It may hang on a chip. That depends on hivmc's version and on the library of 1.0.0, and we have neither.
UNEVEN_LOCK = "a lock that a block skips or takes twice"

_PLACES = {
    "get_block_idx": lambda core: core.block,
    "get_block_num": lambda core: core.run.blocks,
    "get_sub_block_idx": lambda core: core.sub_block,
    "get_sub_block_num": lambda core: 1 if core.is_cube else len(core.vector_mates),
}


def _pipe(op: Op, attribute: str) -> str:
    return str(op.attributes[attribute]).removeprefix("PIPE_")


@operation(*_PLACES)
def _place(op: Op) -> Step:
    return Step(_PLACES[op.name])


@operation("set_ffts_base_addr", "annotation.mark", "llvm.intr.assume", "memref.dealloc")
@operation("init_debug", "finish_debug")
def _nothing(op: Op) -> None:
    """These concern hints and channels that have no counterpart here."""


@operation("set_flag", "wait_flag")
def _flag(op: Op) -> Step:
    source, target = _pipe(op, "set_pipe"), _pipe(op, "wait_pipe")
    known = int(op.attributes.get("static_event_id", "0").removeprefix("EVENT_ID"))
    act = getattr(CoreWatch, op.name)
    return Step(lambda watch, event=known: act(watch, op, source, target, event), "watch")


@operation("pipe_barrier")
def _barrier(op: Op) -> Step:
    pipe = _pipe(op, "pipe")
    return Step(lambda watch: watch.barrier(pipe), "watch")


def _parties(core: Core, mode: str) -> tuple[list[Core], list[Core]]:
    """The cores that must all set a flag, and those that it then reaches."""
    alike = [
        other for other in (core.wave if mode == ACROSS_BLOCKS else core.block_mates) if other.is_cube == core.is_cube
    ]
    if mode in (ACROSS_BLOCKS, _ACROSS_SUB_BLOCKS):
        return alike, alike
    return alike, [other for other in core.block_mates if other.is_cube != core.is_cube]


@operation("sync_block_set")
def _signal(op: Op) -> Step:
    mode, pipe = op.attributes.get("tsync_instr_mode", ""), _pipe(op, "tpipe")

    def run(core: Core, *operands: int) -> None:
        flag = op.attributes["static_flag_id"] if "static_flag_id" in op.attributes else operands[0]
        core.sent[mode, flag].append(core.watch.finished(pipe))
        core.run.signals += 1
        senders, receivers = _parties(core, mode)
        if mode == ACROSS_BLOCKS:
            core.run.listener.arrive(core)
        if all(sender.sent[mode, flag] for sender in senders):
            clocks = {sender: sender.sent[mode, flag].popleft() for sender in senders}
            for receiver in receivers:
                if mode == ACROSS_BLOCKS:
                    core.run.listener.leave(receiver)
                receiver.received[flag].append([clocks[mate] for mate in receiver.block_mates if mate in clocks])

    return Step(run)


@operation("sync_block_wait")
def _await(op: Op) -> Step:
    def run(core: Core, *operands: int) -> Iterator[Op]:
        flag = op.attributes["static_flag_id"] if "static_flag_id" in op.attributes else operands[0]
        while not core.received[flag]:
            yield op
        for clock in core.received[flag].popleft():
            # On these chips it is the scalar pipe that waits, whichever the operation names.
            core.watch.learn("S", clock)

    return Step(run, "waits")


@operation(*LOCKING)
def _lock(op: Op) -> Step:
    """The lock holds the number of the block whose turn it is."""
    counts_sub_blocks = any("subblock" in name for name in op.attributes)

    def run(core: Core, lock: View) -> Iterator[Op]:
        turn = core.block * len(core.vector_mates) + core.sub_block if counts_sub_blocks else core.block
        if lock.tile() is None:
            raise Unsupported("a lock for which the compiler asked no memory")
        holder = lock.tile()[0]
        if op.name == "free_lock_var" and holder[0] > turn:
            return
        if op.name != "sync_block_unlock":
            while holder[0] != turn:
                if holder[0] > turn:
                    raise Unsupported(UNEVEN_LOCK)
                yield op
            core.watch.lock()
            core.flush_cache()
        core.holds_lock = op.name == "sync_block_lock"
        if not core.holds_lock:
            lock.memory.original.save(lock.low, lock.high)
            holder[0] = turn + 1
            core.run.signals += 1
            core.watch.unlock()

    return Step(run, "waits")
