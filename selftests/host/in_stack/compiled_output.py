"""The hivm executor on real output of the compiler, whole and damaged."""

import contextlib
import re
from unittest import mock

import pytest
import torch
import triton
import triton.language as tl

from ascend_matrix_plugin.host.compiler.summary import summarise
from ascend_matrix_plugin.host.contract import Kernel
from ascend_matrix_plugin.host.hivm import executor, steps
from ascend_matrix_plugin.host.launch import runner
from ascend_matrix_plugin.host.launch.runner import forced
from ascend_matrix_plugin.shared.observations import ExecutorFault, HostGap, LaunchRefused
from ascend_matrix_plugin.triton import source_lines


@contextlib.contextmanager
def edited(edit):
    prepare = executor._program
    with mock.patch.object(executor, "_program", lambda text: prepare(edit(text))):
        yield


def without(pattern):
    return edited(lambda text: re.sub(f".*{pattern}.*", "", text))


def output_of(compiled):
    return Kernel.from_bytes(compiled.kernel).hivm


@triton.jit
def increment(xs, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(xs + at, at < count, other=5)
    tl.store(xs + at, x + 1)


def incremented(programs, count=None):
    xs = torch.arange(64.0 * programs).npu()
    increment[(programs,)](xs, count or len(xs), 64)
    return xs.cpu() - torch.arange(64.0 * programs)


def test_a_launch_names_its_executor_and_counts_its_traffic(noticed):
    assert incremented(7).eq(1).all()
    seen = noticed()
    assert (seen.executor, seen.launches, seen.fallbacks, seen.stand_ins) == ("hivm", 1, set(), set())
    assert list(seen.traffic.values()) == [{"MTE2": 7 * 256, "MTE3": 7 * 256}]


def test_the_result_is_that_of_the_compilers_output():
    with edited(lambda text: text.replace("hivm.hir.vadd", "hivm.hir.vsub")):
        assert incremented(2).eq(-1).all()


def test_a_buffer_with_two_addresses_lies_at_the_first():
    def doubled(text):
        cast = r'(.*pointer_cast"\(%\w+)(\).*array<i32: )1(, 0>.*: \(i64)'
        outside = '%outside = "arith.constant"() <{value = -4096 : i64}> : () -> i64\n'
        text, changed = re.subn(cast, rf"{outside}\1, %outside\g<2>2\3, i64", text)
        assert changed
        return text

    with edited(doubled), forced("hivm"):
        assert incremented(2).eq(1).all()


@triton.jit
def negate(xs):
    tl.store(xs + tl.arange(0, 2), -tl.load(xs + tl.arange(0, 2)))


@pytest.mark.parametrize(
    ("on", "off", "expected"),
    [([6], [], [0, 0]), ([6, 9], [], [3, 5]), ([6, 10], [], [-3, -5]), ([6, 9], [6], [-3, 5])],
)
def test_an_atomic_that_is_set_bit_by_bit(on, off, expected):
    """As the compilers of CANN 9 do for 3.2.1's atomics on a product."""
    changes = [*((bit, "true") for bit in on), *((bit, "false") for bit in off)]
    bits = "".join(f'"hivm.hir.set_ctrl"() <{{enable = {to}, idx = {bit} : i64}}> : () -> ()\n' for bit, to in changes)
    xs = torch.tensor([3.0, -5.0]).npu()
    with forced("hivm"), edited(lambda text: text.replace('"hivm.hir.store"', f'{bits}"hivm.hir.store"')):
        negate[(1,)](xs)
    assert xs.tolist() == expected


def test_a_result_that_depends_on_unwritten_memory_is_garbage():
    assert incremented(9, count=9 * 64 - 40)[-8:].tolist() == [6 - x for x in range(568, 576)]
    with without("vbrc"):
        assert not (incremented(9, count=9 * 64 - 40)[-8:].abs() < 1e30).any()


def test_a_race_names_both_accesses_by_their_lines():
    with without("_flag.*PIPE_MTE3"), pytest.raises(LaunchRefused, match="increment has a race on 256 bytes") as race:
        incremented(1)
    writer, reader = re.findall(
        r"program \(0, 0, 0\) (\w+) \(`(\w+)` on pipe (\w+) .*? at compiled_output.py:\d+: (.*)", str(race.value)
    )
    assert writer == ("writes", "load", "MTE2", "x = tl.load(xs + at, at < count, other=5)")
    assert reader == ("reads", "store", "MTE3", "tl.store(xs + at, x + 1)")
    assert race.value.figures["culprit"] == "compiler"


def test_a_race_in_the_last_block_alone_is_found():
    with without("_flag.*set_pipe = #hivm.pipe<PIPE_V>.*PIPE_MTE2"):
        incremented(9)
        with pytest.raises(LaunchRefused, match=r"(?s)\(8, 0, 0\) writes \(`vbrc` on pipe V.*`load` on pipe MTE2"):
            incremented(9, count=9 * 64 - 40)


@triton.jit
def short_in_one_turn(xs, program, turn):
    for n in range(3000):
        at = (tl.program_id(0) * 3000 + n) * 8 + tl.arange(0, 8)
        count = 8 - 5 * ((tl.program_id(0) == program) & (n == turn)).to(tl.int32)
        tl.store(xs + at, tl.load(xs + at, tl.arange(0, 8) < count, other=5) + 1)


def test_a_race_is_found_in_any_block_after_any_number_of_accesses():
    xs = torch.zeros(9 * 3000 * 8).npu()
    fill_then_load = r'(.*"hivm.hir.vbrc".*\n(?:.*\n)*?).*set_flag.*<PIPE_V>.*<PIPE_MTE2>.*\n.*wait_flag.*\n'
    with edited(lambda text: re.sub(fill_then_load, r"\1", text, count=1)):
        short_in_one_turn[(9,)](xs, 4, 3000)
        with pytest.raises(LaunchRefused, match=r"(?s)has a race.*\(4, 0, 0\) writes"):
            short_in_one_turn[(9,)](xs, 4, 2990)


def test_a_block_must_wait_for_its_last_store():
    with without("PIPE_ALL"), pytest.raises(LaunchRefused, match="ends without waiting for a store"):
        incremented(2)


def test_a_race_that_changes_no_byte_is_no_fault():
    with edited(lambda text: re.sub(r'.*"hivm.hir.store".*\n', r"\g<0>\g<0>", text)):
        assert incremented(1).eq(1).all()


@pytest.mark.parametrize(("gone", "fault"), [("set_flag", "has a deadlock: pipe MTE3"), ("wait_flag", "has a race")])
def test_half_a_pair_of_flags(gone, fault):
    with without(f"{gone}.*PIPE_MTE3"), pytest.raises(LaunchRefused, match=fault):
        incremented(1)


def test_a_launch_over_the_budget_is_taken_back_and_runs_on_linalg(monkeypatch, noticed):
    monkeypatch.setattr(runner, "BUDGET", 500)
    assert incremented(50).eq(1).all()
    seen = noticed()
    assert (seen.executor, seen.launches, seen.fallbacks) == (
        "linalg",
        1,
        {"a launch needs more than 500 operations"},
    )
    with forced("hivm"):
        assert incremented(50).eq(1).all()
    assert noticed().executor == "hivm"


def test_many_small_launches_share_their_tests_budget(monkeypatch, noticed):
    monkeypatch.setattr(runner, "TEST_BUDGET", 5_000)
    assert all(incremented(2).eq(1).all() for _ in range(10))
    seen = noticed()
    assert (seen.ran_on_hivm, seen.fallbacks) == (True, {"the test needs more than 5,000 operations"})
    incremented(2)
    assert noticed().executor == "hivm"


def test_an_unknown_operation_falls_back_unless_hivm_is_demanded(noticed):
    with edited(lambda text: text.replace("hivm.hir.vadd", "hivm.hir.vfuture")):
        assert incremented(2).eq(1).all()
        assert noticed().fallbacks == {"hivm cannot run vfuture"}
        with forced("hivm"), pytest.raises(HostGap, match="vfuture"):
            incremented(2)
    assert noticed().gaps


def test_a_kernel_that_neither_executor_runs_did_not_fall_back(noticed):
    @triton.jit
    def doubled_in_assembly(xs):
        x = tl.load(xs + tl.arange(0, 8))
        x = tl.inline_asm_elementwise("ADD.s64 $0, $1, $2", "=l,l,l", [x, x], dtype=tl.int64, is_pure=True, pack=1)
        tl.store(xs + tl.arange(0, 8), x)

    with pytest.raises(HostGap, match="inline_asm"):
        doubled_in_assembly[(1,)](torch.arange(8).npu())
    seen = noticed()
    assert (seen.executor, seen.fallbacks) == (None, set())


def test_a_fault_of_the_executor_is_owned_up_to(monkeypatch, noticed):
    monkeypatch.setitem(steps.BUILDERS, "vbroken", lambda op: steps.Step(lambda *_: 1 / 0))
    with edited(lambda text: text.replace("hivm.hir.vadd", "hivm.hir.vbroken")), pytest.raises(ExecutorFault):
        incremented(1)
    assert "ZeroDivisionError" in noticed().own_faults[0]


def test_the_digest_follows_the_code_and_not_the_placement():
    text = output_of(increment[(1,)](torch.zeros(64).npu(), 64, 64))
    address = re.search(r'pointer_cast"\((%\w+)\)', text)[1]
    moved = re.sub(rf'({address} = "arith.constant"\(\) <\{{value = )\d+', r"\g<1>4096", text)
    assert moved != text
    assert summarise(moved)[0] == summarise(text)[0] != summarise(text.replace("hir.vadd", "hir.vsub"))[0]


@triton.jit
def product(a, b, bias, out, k, MODE: tl.constexpr):
    side, depth = tl.arange(0, 32), tl.arange(0, 32)
    total = tl.zeros((32, 32), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for start in range(0, k, 32):
        left = tl.load(a + side[:, None] * k + (start + depth)[None, :], (start + depth)[None, :] < k, other=0)
        right = tl.load(b + side[:, None] * k + (start + depth)[None, :], (start + depth)[None, :] < k, other=0)
        total += tl.dot(left, tl.trans(right))
    if MODE == "bias":
        total += tl.load(bias + side)[None, :]
    elif MODE == "mixed":
        total = tl.abs(total) * 2
    tl.store(out + side[:, None] * 32 + side[None, :], total)


def multiplied(dtype, mode):
    torch.manual_seed(0)
    a, b = torch.randint(-4, 5, (2, 32, 80))
    bias, out = torch.arange(32.0), torch.empty(32, 32, dtype=torch.int32 if dtype is torch.int8 else None).npu()
    compiled = product[(1,)](a.to(dtype).npu(), b.to(dtype).npu(), bias.npu(), out, 80, mode)
    expected = {"plain": a @ b.T, "bias": a @ b.T + bias, "mixed": 2 * (a @ b.T).abs()}[mode]
    assert torch.equal(out.cpu(), expected.to(out.dtype))
    return compiled


@pytest.mark.parametrize(
    ("dtype", "mode"),
    [(torch.int8, "plain"), (torch.float32, "plain"), (torch.float16, "bias"), (torch.bfloat16, "mixed")],
)
def test_the_cube(dtype, mode):
    with forced("hivm"):
        multiplied(dtype, mode)


@pytest.mark.parametrize(
    ("gone", "fault"), [("sync_block_set", "deadlock: vector core 0 waits"), ("sync_block_", "race")]
)
def test_flags_between_cores_are_followed(gone, fault):
    with without(f"hir.{gone}"), pytest.raises(LaunchRefused, match=fault):
        multiplied(torch.bfloat16, "mixed")


@triton.jit
def accumulate(a, total):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = tl.load(a + at)
    tl.store(total + at, tl.max(tl.max(tl.dot(tile, tile), 1), 0) * tl.load(total + at))


def test_a_vector_core_that_stores_nothing_has_no_race():
    a, total = torch.ones(16, 16).npu(), torch.full((16, 16), 2.0).npu()
    assert "limit_sub_block_id0" in output_of(accumulate[(1,)](a, total))
    assert total.eq(32).all()
    both_store = edited(lambda text: text.replace("get_sub_block_idx", "get_block_idx"))
    with (
        both_store,
        pytest.raises(LaunchRefused, match=r"(?s)race on 1024 bytes of total.*vector core 0.*vector core 1"),
    ):
        accumulate[(1,)](a, total)


def test_nearly_every_deleted_flag_or_barrier_is_noticed():
    lines, found = output_of(multiplied(torch.bfloat16, "mixed")).splitlines(), []
    for number in [number for number, line in enumerate(lines) if re.search(r"_flag\"|barrier|sync_block_[sw]", line)]:
        damaged = "\n".join([*lines[:number], "", *lines[number + 1 :]])
        with edited(lambda _, damaged=damaged: damaged), mock.patch.object(source_lines, "_with_lines", lambda _: None):
            try:
                multiplied(torch.bfloat16, "mixed")
            except LaunchRefused:
                found.append(True)
            else:
                found.append(False)
    assert len(found) > 20
    assert sum(found) >= 0.9 * len(found)


@triton.jit
def pass_around(slots, out):
    tl.store(slots + tl.program_id(0) * 8 + tl.arange(0, 8), tl.full((8,), 1.0, tl.float32) * tl.program_id(0))
    tl.sync_block_all("all_vector", 1)
    neighbour = (tl.program_id(0) + 1) % tl.num_programs(0)
    tl.store(out + tl.program_id(0) * 8 + tl.arange(0, 8), tl.load(slots + neighbour * 8 + tl.arange(0, 8)))


def test_a_barrier_across_blocks():
    out = torch.empty(5, 8).npu()
    pass_around[(5,)](torch.zeros(5, 8).npu(), out)
    assert out[:, 0].tolist() == [1, 2, 3, 4, 0]


@triton.jit
def announce(xs):
    tl.device_print("x", tl.load(xs + tl.arange(0, 4)))


def test_a_print_shows_the_values(monkeypatch, capsys):
    monkeypatch.setenv("TRITON_DEVICE_PRINT", "1")
    with forced("hivm"):
        announce[(1,)](torch.tensor([3, -1, 0, 7], dtype=torch.int32).npu())
    assert "x: 3,-1,0,7\n" in capsys.readouterr().out


@triton.jit
def announce_a_step(xs):
    doubled = tl.load(xs + tl.arange(0, 32)) * 2
    tl.device_print("doubled", doubled)
    tl.store(xs + tl.arange(0, 32), doubled + 1)


def test_a_printed_tile_may_be_overwritten_at_once(monkeypatch):
    monkeypatch.setenv("TRITON_DEVICE_PRINT", "1")
    xs = torch.ones(32).npu()
    announce_a_step[(1,)](xs)
    assert xs.eq(3).all()


@triton.jit
def add_a_product(a, total):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = tl.load(a + at)
    tl.store(total + at, tl.max(tl.max(tl.dot(tile, tile), 1), 0) + tl.load(total + at))


def test_a_lock_orders_the_two_vector_cores():
    """Each of them adds to `total`, first with nothing between them, and then under a lock."""
    view = "memref<1xi64, #hivm.address_space<gm>>"

    def locked(text):
        start = text.rindex("^bb0(", 0, text.index("get_sub_block_idx"))
        body = text.index("\n", start) + 1
        lock, end = re.findall(r"%arg\d+", text[start:body])[1], text.index('"func.return"', body)
        take = '%zero = "arith.constant"() <{value = 0 : index}> : () -> index\n'
        take += f'%lock = "memref.view"({lock}, %zero) : () -> {view}\n'
        take += '"hivm.hir.sync_block_lock"(%lock) {with_subblock} : () -> ()\n'
        give = '"hivm.hir.sync_block_unlock"(%lock) {with_subblock} : () -> ()\n'
        text = text[:body] + take + text[body:end] + give + text[end:]
        return text.replace("get_sub_block_idx", "get_block_idx")

    a, total = torch.ones(16, 16).npu(), torch.zeros(16, 16).npu()
    unlocked = edited(lambda text: text.replace("get_sub_block_idx", "get_block_idx"))
    with unlocked, pytest.raises(LaunchRefused, match="has a race"):
        add_a_product[(1,)](a, total.clone())
    answer = executor.Program._answer
    one_lock = mock.patch.object(
        executor.Program, "_answer", lambda it, asked: int("lock_num" in asked) or answer(it, asked)
    )
    with edited(locked), one_lock, forced("hivm"):
        add_a_product[(1,)](a, total)
    assert total.eq(32).all()
