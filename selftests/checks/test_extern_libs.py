"""What a cell says of `extern_libs`."""

import pytest

from ascend_matrix.checks.flags import as_it_ran
from ascend_matrix.plan.variants import BUILT_IN, Variant
from ascend_matrix.results.judge.verdicts import judge
from ascend_matrix.results.record.records import Evidence, Provenance
from ascend_matrix_plugin.shared.releases import Flags, note_call_of_libdevice
from selftests.support.records import case, cell

BASELINE, EXTERN_LIBS, *_ = BUILT_IN
OWN_LIBRARY = Variant(name="mine", launch={"extern_libs": {"mine": "mine.bc"}})


@pytest.mark.parametrize(
    ("variant", "release", "chip", "evidence", "said"),
    [
        (BASELINE, "3.2.0", "Ascend910B4", Evidence.HOST, None),
        (EXTERN_LIBS, "3.2.0", "Ascend910B4", Evidence.NPU, "This release ignores the option"),
        (EXTERN_LIBS, "3.6.0", "Ascend910B4", Evidence.HOST, "This release ignores the option"),
        (OWN_LIBRARY, "3.2.1", "Ascend910B4", Evidence.NPU, "This release ignores the option"),
        (EXTERN_LIBS, "3.2.1", "Ascend950PR_9579", Evidence.NPU, "This chip ignores the option"),
        (EXTERN_LIBS, "3.2.1", "Ascend910B4", Evidence.HOST, "No kernel called into the libdevice"),
        (EXTERN_LIBS, "3.2.1", "Ascend910B4", Evidence.NPU, None),
    ],
)
def test_a_cell_that_linked_nothing_says_why(variant, release, chip, evidence, said, tmp_path):
    Flags(blocks_parallel=False, blocks_parallel_by_default=False, reads_libdevice=release == "3.2.1").write(tmp_path)
    planned = cell(
        case(launches=1), chip=chip, evidence=evidence, provenance=Provenance(variables=variant.variables(release))
    )

    ran = as_it_ran(planned.raw(), variant, [tmp_path])

    assert [text.startswith(said) and "no pass of extern-libs" in text for text in ran.warnings] == [True] * bool(said)
    assert judge(ran, ()).status == ("partial" if said else "pass")


def test_a_cell_on_the_host_passes_once_a_kernel_has_called_into_libdevice(tmp_path):
    Flags(blocks_parallel=False, blocks_parallel_by_default=False, reads_libdevice=True).write(tmp_path)
    later_pass = tmp_path / "later"
    later_pass.mkdir()
    note_call_of_libdevice(later_pass)
    variables = EXTERN_LIBS.variables("3.2.1")
    planned = cell(case(launches=1), evidence=Evidence.HOST, provenance=Provenance(variables=variables))

    ran = as_it_ran(planned.raw(), EXTERN_LIBS, [tmp_path, later_pass])

    assert (ran.warnings, judge(ran, ()).status) == ((), "pass")
