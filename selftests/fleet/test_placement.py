from dataclasses import replace
from pathlib import Path

from ascend_matrix.fleet.node import cell_environment
from ascend_matrix.fleet.placement import Node, place
from ascend_matrix.plan.cells import plan_cells
from ascend_matrix.plan.variants import BUILT_IN
from benchmarks.stack import first_stack


def node(name, cann="8.5.0", chip="Ascend910B4", chips=8, cpus=64, arch="aarch64"):
    labels = {f"cann-{cann}": "yes", "ray.io/accelerator-type": chip}
    return Node(id=name, name=name, arch=arch, cpus=cpus, chips=chips, labels=labels)


def placed(nodes, evidence="auto", most=None, **changes):
    """What the four variants of the first stack get, which must be the same for all."""
    first, *others = place(plan_cells([replace(first_stack(), **changes)], BUILT_IN), evidence, nodes, most).values()
    assert others == [first] * 3
    return [one.name for one in first.nodes], first.on_npu, first.workers, first.lacking


def test_cells_share_the_chips_of_the_nodes_that_have_their_cann():
    nodes = [node("a"), node("b", cann="9.0.0"), node("c", cann="8.5"), node("d", chips=0)]
    assert placed(nodes) == (["a", "c"], True, 4, "")
    assert placed(nodes, most=2)[2] == 2


def test_a_cell_asks_for_no_more_than_the_smallest_node_has():
    assert placed([node("a", chips=16), node("b", chips=16, cpus=3)])[2] == 3


def test_the_variants_of_a_stack_stay_on_one_kind_of_chip():
    nodes = [node("a", chip="910b3"), node("b"), node("c", chip="Ascend910B3")]
    assert placed(nodes)[0] == ["a", "c"]
    assert placed(nodes, chips=("Ascend910B4",))[0] == ["b"]


def test_only_auto_falls_back_to_the_host_and_says_why():
    nodes = [node("a", cann="8.3.rc1")]
    names, on_npu, workers, lacking = placed(nodes)
    assert (names, on_npu, workers) == (["a"], False, 16)
    assert "No node has the label cann-8.5.0" in lacking
    assert "CANN: 8.3.RC1" in lacking
    assert placed(nodes, "npu") == ([], False, 1, lacking)
    assert placed([node("a")], "host") == (["a"], False, 16, "")


def test_a_candidate_wheel_goes_only_to_its_architecture():
    wheel = Path("triton_ascend-3.2.0-cp311-cp311-manylinux_2_28_x86_64.whl")
    assert placed([node("a"), node("b", arch="x86_64", chips=1)], wheel=wheel)[0] == ["b"]
    assert f"No node can run {wheel}" in placed([node("a")], wheel=wheel)[3]


def test_the_chips_that_ray_hands_out_are_put_in_ascending_order():
    worker = {"ASCEND_RT_VISIBLE_DEVICES": "10,2,0", "RAY_AUTH_TOKEN": "x"}
    assert cell_environment(worker) == {"ASCEND_RT_VISIBLE_DEVICES": "0,2,10"}
