"""What outside suites do: draw parameters at random, inherit from native classes, break in a conftest, debug."""

import subprocess
import sys

from selftests.support.fake_host import write
from selftests.support.projects import by_id, cells_in, one_cell, stack_toml, write_suite

DRAWN = """
    import random, numpy, pytest, torch

    @pytest.mark.parametrize("drawn", [random.random(), float(numpy.random.rand()), torch.rand(1).item()])
    def test_drawn(drawn): pass
"""
REGISTERING = """
    import pytest, torch
    from codec.inner import Decoder

    torch.library.Library("own", "IMPL").impl("native", abs, "Meta")
    torch.library.register_fake("own::native")(lambda x: x)
    with pytest.raises(RuntimeError, match="does not exist"):
        torch.library.register_fake("other::native")(lambda x: x)
"""
HEIRS = """
    import abc, native, torch

    class Heir(native.Base[int], native.Other, abc.ABC, option=1):
        @staticmethod
        def plain(value: native.Tensor | None = None): return 1

    def test_plain(): assert Heir.plain() == 1 and not isinstance(1, native.Base)
    def test_made(): Heir()
    def test_looked_up(): assert native.TABLE["key"]
    def test_schema(): assert "Tensor" in str(torch.ops.own.native.default._schema)
    def test_added(): torch.ops.npu.added()
    def test_kept(): assert torch.ops.npu.npu_swiglu(torch.zeros(2, device="npu")).tolist() == [0]
"""
FAILING = """
    import time

    def test_first():
        secret = 41
        assert secret == 0

    def test_second(): assert False
    def test_third(): assert False
    def test_last(): pass
"""


def test_drawn_parameters_are_the_same_in_workers_and_in_a_file_run_alone(cli, tmp_path):
    suite = write_suite(tmp_path / "suite", test_a=DRAWN, test_b=DRAWN)
    cli(*one_cell(suite, tmp_path / "whole", "--cpus=2"))
    cli(*one_cell(suite, tmp_path / "alone", "--", "test_b.py"))
    whole, alone = (set(by_id(*cells_in(tmp_path / out))) for out in ("whole", "alone"))
    assert len(whole) == 6 and len(alone) == 3 and alone < whole


def test_a_class_may_inherit_from_a_stand_in(cli, tmp_path):
    names = ["native", "codec.*", "torch.ops.own", "torch.ops.npu"]
    config = write(tmp_path / "matrix.toml", f"suite.stand-in-modules = {names}\n{stack_toml()}")
    write_suite(tmp_path / "suite/codec", __init__="", inner="raise OSError('libcodec.so')")
    suite = write_suite(tmp_path / "suite", test_a=HEIRS, conftest=REGISTERING)
    cli(*one_cell(suite, tmp_path / "out", f"--config={config}"))
    tests = cells_in(tmp_path / "out")[0]["tests"]
    assert [test["outcome"] for test in tests] == ["passed", *["skipped"] * 4, "passed"]
    assert "cannot run native.Base" in tests[1]["message"]


def test_a_conftests_error_is_shown(cli, tmp_path):
    conftest = "raise RuntimeError('no such board' + '\\nadvice' * 20)"
    done = cli(*one_cell(write_suite(tmp_path / "suite", conftest=conftest, test_a=""), tmp_path / "out"), cwd=tmp_path)
    assert "suite/conftest.py cannot be imported: RuntimeError: no such board" in " ".join(done.stdout.split())


def test_pdb_stops_at_failures_until_it_is_quit_and_every_test_has_its_result(tmp_path):
    words = one_cell(write_suite(tmp_path / "suite", test_a=FAILING), tmp_path / "out", "--cpus=2", "--timeout=2")
    typed = "p secret + 1\n!time.sleep(3)\nc\nq\n"
    command = [sys.executable, "-m", "ascend_matrix", *words, "--", "--pdb"]
    done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=600)
    assert "assert 41 == 0" in done.stderr and "(Pdb) 42" in done.stderr
    assert "test_second()" in done.stderr and "test_third()" not in done.stderr
    assert [test["outcome"] for test in cells_in(tmp_path / "out")[0]["tests"]] == [*["failed"] * 3, "passed"]
