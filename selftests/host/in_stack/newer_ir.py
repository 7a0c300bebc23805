"""Operations that only triton-ascend 3.2.1 and later emit, written out here, since CI has no such wheel."""

import pytest
import torch
import triton

from ascend_matrix_plugin.host.contract import Kernel
from ascend_matrix_plugin.host.launch.arguments import Call
from ascend_matrix_plugin.shared.observations import HostGap

GRID = ", ".join(f"%grid{number}: i32" for number in range(6))
KERNEL = """
func.func @kernel(%lock: memref<?xi8>, %workspace: memref<?xi8>, %xs: memref<?xi32>, %ys: memref<?xi32>, {grid}) {{
  %x = memref.reinterpret_cast %xs to offset: [0], sizes: [4], strides: [1] : memref<?xi32> to memref<4xi32>
  %y = memref.reinterpret_cast %ys to offset: [0], sizes: [4], strides: [1] : memref<?xi32> to memref<4xi32>
  %buffer = memref.alloc() : memref<4xi32>
  memref.copy %x, %buffer : memref<4xi32> to memref<4xi32>
  %tile = bufferization.to_tensor %buffer restrict writable : memref<4xi32>
  %zeros = arith.constant dense<0> : tensor<4xi32>
  %positive = arith.cmpi sgt, %tile, %zeros : tensor<4xi32>
  %mask = bufferization.to_memref %positive : memref<4xi1>
  {operation}
  return
}}
"""
FROM_TILE = "ins(%tile : tensor<4xi32>) outs(%y : memref<4xi32>)"
FROM_BUFFER = "ins(%buffer : memref<4xi32>) outs(%y : memref<4xi32>)"
LOCKED = """%held = hivm.hir.create_sync_block_lock : memref<1xi64>
hivm.hir.sync_block_lock lock_var(%held : memref<1xi64>)
bufferization.materialize_in_destination %tile in writable %y : (tensor<4xi32>, memref<4xi32>) -> ()
hivm.hir.sync_block_unlock lock_var(%held : memref<1xi64>)"""


def after_three_programs(operation):
    driver, ys = triton.runtime.driver.active, torch.tensor([2, 2, 2, 2], dtype=torch.int32).npu()
    linalg = KERNEL.format(grid=GRID, operation=operation)
    kernel = Kernel(name="kernel", linalg=linalg, digest="", ub_bits=None, loops_over_blocks=False)
    xs = torch.tensor([-1, 0, 1, 7], dtype=torch.int32).npu()
    with torch._C.DisableTorchFunction():
        driver.runner.launch(kernel, Call((3, 1, 1), 3, {"xs": xs, "ys": ys}), locate=None)
    return ys.tolist()


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (f"hivm.hir.store {FROM_TILE} atomic = <add>", [-1, 2, 5, 23]),
        (f"hivm.hir.store {FROM_TILE} atomic = <min>", [-1, 0, 1, 2]),
        (f"hfusion.atomic_rmw {FROM_BUFFER} atomic_kind = <umax>", [-1, 2, 2, 7]),
        (f"hfusion.store {{atomic_kind = #hfusion.atomic_kind<xor>}} {FROM_BUFFER}", [-3, 2, 3, 5]),
        (f"hfusion.atomic_xchg {FROM_BUFFER} mask(%mask : memref<4xi1>)", [2, 2, 1, 7]),
        (LOCKED, [-1, 0, 1, 7]),
    ],
)
def test_atomics_and_locks(operation, expected):
    assert after_three_programs(operation) == expected


def test_an_indexing_map_with_a_number_and_a_dense_constant():
    operation = """%table = arith.constant dense<[[1, 2, 3, 4], [50, -60, 70, 80]]> : tensor<2x4xi32>
    %sums = linalg.generic {indexing_maps = [affine_map<(i) -> (1, i)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]} ins(%table : tensor<2x4xi32>) outs(%tile : tensor<4xi32>) {
      ^body(%left: i32, %right: i32):
        %sum = arith.addi %left, %right : i32
        linalg.yield %sum : i32
    } -> tensor<4xi32>
    bufferization.materialize_in_destination %sums in writable %y : (tensor<4xi32>, memref<4xi32>) -> ()"""
    assert after_three_programs(operation) == [49, -60, 71, 87]


def test_an_index_into_an_empty_slice_stays_in_the_buffer():
    operation = """%c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %huge = arith.constant 35184372088832 : index
    %zero = tensor.extract %tile[%c1] : tensor<4xi32>
    %size = arith.index_cast %zero : i32 to index
    %far = arith.addi %size, %huge : index
    %empty = tensor.extract_slice %tile[%far] [%size] [1] : tensor<4xi32> to tensor<?xi32>
    %picked = tensor.extract %empty[%far] : tensor<?xi32>
    memref.store %picked, %y[%c0] : memref<4xi32>"""
    assert after_three_programs(operation) == [-1, 2, 2, 2]


def test_a_slice_drops_its_unit_axis_and_keeps_the_dynamic_one():
    operation = """%c3 = arith.constant 3 : index
    %seven = tensor.extract %tile[%c3] : tensor<4xi32>
    %wide = arith.index_cast %seven : i32 to index
    %size = arith.minsi %wide, %c3 : index
    %table = arith.constant dense<[[1, 2, 3, 4], [50, 60, 70, 80]]> : tensor<2x4xi32>
    %row = tensor.extract_slice %table[1, 0] [1, %size] [1, 1] : tensor<2x4xi32> to tensor<?xi32>
    %new = tensor.insert_slice %row into %zeros[0] [%size] [1] : tensor<?xi32> into tensor<4xi32>
    bufferization.materialize_in_destination %new in writable %y : (tensor<4xi32>, memref<4xi32>) -> ()"""
    assert after_three_programs(operation) == [50, 60, 70, 0]


@pytest.mark.parametrize(
    ("operation", "named"),
    [("%sub = hivm.hir.get_sub_block_idx -> i64", "hivm.hir.get_sub"), ("future.op", "does not read")],
)
def test_an_unknown_operation_is_a_gap(operation, named, noticed):
    with pytest.raises(HostGap, match=named):
        after_three_programs(operation)
    assert noticed().gaps
