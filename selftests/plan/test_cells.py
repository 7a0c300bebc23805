import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_matrix.files import bundled
from ascend_matrix.plan.cells import plan_cells, shard_of
from ascend_matrix.plan.config import load_config
from ascend_matrix.plan.names import file_name
from ascend_matrix.plan.variants import BUILT_IN

BASELINE, EXTERN_LIBS, BLOCKS_PARALLEL, _ = BUILT_IN
CELLS = plan_cells(load_config(bundled() / "matrix.toml").stacks, BUILT_IN)


@pytest.mark.parametrize("variant", BUILT_IN, ids=lambda variant: variant.name)
def test_rc4_gets_its_second_variable_in_every_variant(variant):
    assert variant.variables("3.2.0rc4")["ENABLE_UNPUBLISHED_FEATURE"] == "1"
    assert variant.variables("3.2.0").get("ENABLE_UNPUBLISHED_FEATURE") is None


def test_newer_releases_are_told_explicitly():
    assert BASELINE.variables("3.2.2")["TRITON_ALL_BLOCKS_PARALLEL"] == "0"
    assert BASELINE.variables("3.2.1")["TRITON_ENABLE_LIBDEVICE"] is None
    assert EXTERN_LIBS.variables("3.2.1")["TRITON_ENABLE_LIBDEVICE"] == "1"


@pytest.mark.parametrize(("release", "default"), [("3.2.0", BASELINE), ("3.2.2", BLOCKS_PARALLEL)])
def test_one_variant_is_the_default_of_a_release(release, default):
    assert [variant for variant in BUILT_IN if variant.is_default_of(release)] == [default]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(1, 40), st.permutations(CELLS))
def test_shards_split_evenly_whatever_the_order(count, shuffled):
    shards = [{cell.name for cell in shard_of(shuffled, index + 1, count)} for index in range(count)]
    assert shards == [{cell.name for cell in shard_of(CELLS, index + 1, count)} for index in range(count)]
    assert sorted(name for shard in shards for name in shard) == sorted(cell.name for cell in CELLS)
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


def test_any_id_makes_a_safe_folder_name_of_its_own():
    names = [file_name(name) for name in ("..", ".", "", "a/b", "a_b", "a b", "-rf", "昇腾", "x" * 300, "x" * 301)]
    assert len(set(names)) == len(names)
    assert [name for name in names if "/" in name or name.startswith(".") or len(name) > 100] == []
