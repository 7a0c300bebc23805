"""Runs on a release that differs as later ones do, with no public compiler. See test_releases.py."""

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.ascend import utils

from ascend_matrix_plugin.shared.observations import HostGap
from ascend_matrix_plugin.shared.releases import Flags
from ascend_matrix_plugin.triton.backend import note_flags


@triton.jit
def double(xs, SIZE: tl.constexpr):
    at = xs + tl.arange(0, SIZE)
    tl.store(at, 2 * tl.load(at))


def test_a_cache_key_needs_no_cann():
    xs = torch.ones(8).npu()
    double[(1,)](xs, 8)
    assert xs.cpu().tolist() == [2] * 8


def test_the_compiler_in_the_wheel_really_runs():
    with pytest.raises(Exception, match="ub overflow"):
        double[(1,)](torch.ones(1 << 17).npu(), 1 << 17)


def test_a_new_need_of_canns_files_is_our_gap(noticed):
    with pytest.raises(HostGap, match=r"reads_cann_anew\(\), which reads CANN's files"):
        utils.reads_cann_anew()
    assert noticed().gaps


def test_a_variable_that_is_ignored_is_found_out(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_ALL_BLOCKS_PARALLEL", "0")
    note_flags(tmp_path)
    assert Flags.read(tmp_path) == Flags(blocks_parallel=True, blocks_parallel_by_default=True, reads_libdevice=False)
