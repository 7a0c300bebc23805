"""The view by kernel, from a real run of a small project."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from ascend_matrix.cli import main
from ascend_matrix.results.record.kernels import FILE_NAMES
from ascend_matrix.results.record.store import load_run
from selftests.support.projects import one_cell, write_suite

LIBRARY = """
    import triton
    import triton.language as tl

    @triton.jit
    def doubled(x):
        return x + x

    @triton.jit
    def double(x_ptr, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        tl.store(x_ptr + at, doubled(tl.load(x_ptr + at)))

    @triton.jit
    def tiles(x_ptr, HEADS: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
        tl.static_assert(BLOCK_M >= 256)
        at = tl.arange(0, BLOCK_M)[:, None] * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
        tl.store(x_ptr + at, tl.load(x_ptr + at) * HEADS)

    @triton.jit
    def product(x_ptr, TILE: tl.constexpr):
        at = x_ptr + tl.arange(0, TILE)[:, None] * TILE + tl.arange(0, TILE)[None, :]
        tl.store(at, tl.dot(tl.load(at), tl.load(at)))

    @triton.jit
    def uneven(x_ptr):
        tl.store(x_ptr, tl.zeros([2], tl.float32) + tl.zeros([3], tl.float32))

    @triton.jit
    def 加倍(x_ptr):
        tl.store(x_ptr, 2 * tl.load(x_ptr))
"""
UNIMPORTED = """
    import triton
    import triton.language as tl

    @triton.jit
    def scalar_formula(x):
        return x * x

    @triton.jit
    def backward(x_ptr):
        tl.store(x_ptr, 0)
"""
TESTS = """
    import pytest, torch, torch_npu, triton
    from library import double, product, tiles, uneven, 加倍

    @pytest.mark.parametrize("time", [1, 2])
    def test_double(time):
        x = torch.ones(1024).npu()
        double[(1,)](x, BLOCK=1024)
        assert x.cpu().min() > 1

    def test_overflow():
        tiles[(1,)](torch.ones(512 * 256).npu(), HEADS=1024, BLOCK_M=512, BLOCK_N=256)

    def test_cube():
        product[(1,)](torch.ones(256 * 256).npu(), TILE=256)

    def test_chinese_name():
        加倍[(1,)](torch.ones(1).npu())

    def test_front_end():
        triton.compile(triton.compiler.ASTSource(uneven, {"x_ptr": "*fp32"}))
"""


@pytest.fixture(scope="module")
def results(cli, tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    suite = write_suite(project / "tests", test_it=TESTS)
    write_suite(project / "library", __init__=LIBRARY, unimported=UNIMPORTED)
    (project / "conftest.py").touch()
    cli(*one_cell(suite, project / "out"), cwd=project)
    return project / "out"


@pytest.fixture
def kernels(capsys):
    def call(*args):
        assert main(["kernels", "--json", *map(str, args)]) == 0
        view = json.loads(capsys.readouterr().out)
        return view | {kernel["name"]: kernel | kernel["cells"][0] for kernel in view["kernels"]}

    return call


def test_a_kernel_has_its_place_its_constants_and_all_of_its_tests(results, kernels):
    double = kernels(results)["double"]
    assert (double["file"], double["line"], double["constants"]) == ("library/__init__.py", 9, {"BLOCK": "1024"})
    assert double["tests"] == ["test_it.py::test_double[1]", "test_it.py::test_double[2]"]
    assert double["accepted"]
    # Two launches, each of which loads and stores 1,024 floats.
    assert (double["traffic"]["MTE2"], double["traffic"]["MTE3"]) == (8192, 8192)
    assert 1024 * 32 <= double["ub_bits"] < double["ub_capacity_bits"] == 192 * 1024 * 8


def test_only_kernels_that_could_be_launched_are_missed(results, kernels):
    assert kernels(results)["unlaunched"] == [{"name": "backward", "file": "library/unimported.py", "line": 9}]


def test_an_overflow_names_the_largest_halving_that_compiles(results, kernels):
    tiles = kernels(results)["tiles"]
    assert (tiles["accepted"], tiles["overflow"]) == (False, True)
    assert tiles["fitting"]["constants"] == {"BLOCK_M": "256", "BLOCK_N": "128"}
    assert tiles["ub_bits"] > tiles["ub_capacity_bits"] >= tiles["fitting"]["ub_bits"] > tiles["ub_capacity_bits"] / 2
    failed = next(test for test in load_run(results).cells[0].tests if "overflow" in test.id)
    assert "it compiles with BLOCK_M=256, BLOCK_N=128" in failed.warnings[0]


def test_an_overflow_of_the_cubes_memory_is_not_counted_as_the_unified_buffers(results, kernels):
    product = kernels(results)["product"]
    assert " overflow, requires " in product["refusal"]
    assert (product["overflow"], product["ub_bits"], product["fitting"]["constants"]) == (True, None, {"TILE": "128"})


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("overflow", ("compiler", "overflow", "UB")),
        ("cube", ("compiler", "overflow", "L0C")),
        ("front_end", ("frontend", None, None)),
        # triton-ascend labels this one with the compiler's step.
        ("chinese_name", ("frontend", None, None)),
    ],
)
def test_a_kernel_that_does_not_compile_says_what_failed(name, stated, results):
    [test] = [test for test in load_run(results).cells[0].tests if test.id.endswith(f"::test_{name}")]
    assert (test.kind, test.failure.stage, test.failure.symptom, test.failure.memory) == ("compile", *stated)


def test_refusals_come_first_with_their_reason(results, capsys):
    main(["kernels", str(results)])
    said = capsys.readouterr().out
    assert said.startswith("5 kernels compiled in 1 cell, 4 refused on some stack, 1 never launched.")
    assert said.index("incompatible dimensions") < said.index("double  library")


def test_the_exported_files_reproduce_a_refusal(results, cli, tmp_path):
    assert main(["kernels", str(results), "--test", "test_overflow", "--export", str(tmp_path)]) == 0
    (folder,) = tmp_path.glob("*/*")
    assert "tt.func public @tiles" in (folder / "kernel.ttir").read_text()
    tools = json.loads(cli("tools", "--triton-ascend=3.2.0", "--cann=8.5.0").stdout)
    environ = {"PATH": f"{tools['compiler']}:/usr/bin:/bin"}
    done = subprocess.run(["sh", "command.sh"], cwd=folder, env=environ, capture_output=True, text=True)
    assert "ub overflow" in done.stderr


def test_a_kernel_is_compared_with_itself_wherever_it_has_moved(results, kernels, tmp_path):
    assert not kernels(results, "--against", results)["double"]["changes"]
    shutil.copytree(results, tmp_path / "other")
    for path in tmp_path.glob("other/logs/*/*/pass-*/*.kernels"):
        notes = [json.loads(line) for line in path.read_text().splitlines()]
        edits = {"double": {"line": 1, "ub_bits": 8}, "tiles": {"accepted": True}, "uneven": {"name": "old"}}
        path.write_text("\n".join(json.dumps(note | edits.get(note.get("name"), {})) for note in notes))
    view = kernels(results, "--against", tmp_path / "other")
    assert view["double"]["changes"] == [f"unified buffer 8 -> {view['double']['ub_bits']:,} bits"]
    assert (view["tiles"]["changes"], view["uneven"]["changes"]) == (["now refused"], ["new"])
    assert [kernel["name"] for kernel in view["gone"]] == ["old"]


def test_the_notes_survive_a_merge_and_a_kill(results, kernels, tmp_path):
    main(["merge", str(results), "--out", str(tmp_path / "merged")])
    for notes in tmp_path.glob("merged/logs/*/pass-*/*.kernels"):
        notes.write_bytes(notes.read_bytes() + b'{"event": "kernel", "id": "cut sh')
    main(["kernels", str(tmp_path / "merged"), "--name", "DOUBLE", "--export", str(tmp_path / "files")])
    assert {path.name for path in tmp_path.glob("files/*/*/*")} == {*FILE_NAMES.values(), "about.json"}
    assert next(tmp_path.glob("files/*/*/command.sh")).read_text().startswith("bishengir-compile kernel.mlir --target=")


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--name", "nothing"], "No kernel of that run matches --name nothing"),
        (["--stack", "other"], "not a known stack"),
        (["--against", Path(__file__).parents[1] / "results" / "format_1"], "has no notes of kernels"),
    ],
)
def test_what_matches_nothing_is_refused(results, capsys, args, said):
    assert main(["kernels", str(results), *map(str, args)]) == 2
    assert said in capsys.readouterr().err


def test_results_without_their_logs_say_so(results, capsys, tmp_path):
    shutil.copy(results / "results.json", tmp_path)
    assert main(["kernels", str(tmp_path)]) == 2
    assert "its logs were left behind" in capsys.readouterr().err
