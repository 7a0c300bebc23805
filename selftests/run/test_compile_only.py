from selftests.support.projects import by_id, cells_in, one_cell, write_suite

SUITE = """
import torch, torch_npu, triton, triton.language as tl

@triton.jit
def add_one(values, BLOCK: tl.constexpr):
    places = values + tl.arange(0, BLOCK)
    tl.store(places, tl.load(places) + 1)

def launched(block):
    values = torch.zeros(block).npu()
    add_one[(1,)](values, block)
    return values.sum().item()

def test_checks_its_result(): assert launched(8) == 8
def test_would_pass_unrun(): assert launched(8) == 0
def test_overflows_the_buffer(): launched(1 << 17)
def test_has_no_kernel(): assert True
def test_fails_with_no_kernel(): assert False
"""


def test_a_compile_only_run_claims_no_pass_and_finds_what_does_not_compile(cli, stack_python, tmp_path):
    done = cli(*one_cell(write_suite(tmp_path / "suite", test_a=SUITE), tmp_path / "out", "--evidence=compile"))
    [cell] = cells_in(tmp_path / "out")
    assert (done.returncode, cell["evidence"]) == (1, "compile")
    assert [(test["outcome"], test.get("kind"), test["launches"]) for test in by_id(cell).values()] == [
        ("compiled", None, 0),
        ("compiled", None, 0),
        ("failed", "compile", 0),
        ("skipped", None, 0),
        ("failed", "mismatch", 0),
    ]
    assert "ub overflow" in by_id(cell)["test_a.py::test_overflows_the_buffer"]["failure"]["key_line"]
