from dataclasses import replace

import pytest

from ascend_matrix.checks.declarations import check_declared
from ascend_matrix.plan.declared import declarations, public_version, stack_for, torch_npu_for
from ascend_matrix.results.record.records import Severity
from selftests.support.records import PINS


def test_every_shipped_row_has_a_source_and_normal_spellings():
    for row in declarations():
        assert row.source
        assert all(public_version(name, one) == one for name in row.versions for one in row.releases(name))


def test_documents_that_disagree_are_both_shown():
    (check,) = check_declared(PINS)
    assert check.severity is Severity.OK
    assert "declared for CANN 8.5.0 + torch 2.7.1 (triton-ascend's install guide)" in check.message
    assert "other documents say CANN 8.5.0 + torch 2.6.0 (triton-ascend's release notes)" in check.message
    assert "Ascend/pytorch@9e73e708a:COMPATIBILITY.en.md" in check.sources


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"torch_npu": "2.7.1"}, "torch_npu 2.7.1 is not declared for this combination, but for CANN 8.3.RC1"),
        ({"torch_npu": "2.9.0"}, "but for CANN 8.5.0 + torch 2.9.0"),
        ({"torch": "2.9.0", "torch_npu": "2.9.0"}, "vllm-ascend pins this combination"),
        ({"torch": "2.6.0", "torch_npu": "2.6.0.post5", "python": "3.12"}, "Python 3.9/3.10/3.11"),
        ({"triton_ascend": "3.7.0.dev1+abc"}, "is in none of the vendor's documents"),
        (dict.fromkeys(("triton_ascend", "torch", "torch_npu", "cann"), ""), "neither"),
    ],
)
def test_what_no_document_backs_is_a_warning(change, said):
    (check,) = check_declared(replace(PINS, **change))
    assert check.severity is Severity.WARNING
    assert said in check.message


@pytest.mark.parametrize("change", [{"torch": "2.7.1+cpu"}, {"python": "3.11.7"}, {"cann": ""}, {"torch_npu": ""}])
def test_a_build_tag_or_an_unknown_component_changes_nothing(change):
    assert [check.severity for check in check_declared(replace(PINS, **change))] == [Severity.OK]


@pytest.mark.parametrize(
    ("change", "symptom"),
    [
        ({"cann": "9.0.0"}, "RT_LIMIT_TYPE_SIMT_WARP_STACK_SIZE"),
        ({"cann": "9.2.0-beta.1"}, "RT_LIMIT_TYPE_SIMT_WARP_STACK_SIZE"),
        ({"cann": "9.0.0-beta.2", "triton_ascend": "3.2.1", "torch_npu": "2.7.1"}, "MsprofSysCycleTime"),
        ({"torch": "2.8.0", "torch_npu": "2.8.0.post1"}, "aclOpExecutor"),
        ({"triton_ascend": "3.6.0", "torch": "2.14.0+cpu", "torch_npu": "2.14.0", "cann": "9.2.0"}, "C++20"),
    ],
)
def test_reported_failures_are_known_incompatibilities(change, symptom):
    _, known = check_declared(replace(PINS, **change))
    assert (known.name, known.severity) == ("known-incompatibility", Severity.INCOMPATIBLE)
    assert symptom in known.message
    assert known.sources


def test_what_was_only_read_from_source_is_no_more_than_a_warning():
    _, suspected = check_declared(replace(PINS, triton_ascend="3.2.0rc4"))
    assert (suspected.name, suspected.severity) == ("suspected-incompatibility", Severity.WARNING)


@pytest.mark.parametrize(
    ("cann", "torch_npu"),
    [("9.1.3", "2.7.1.post10"), ("9.2.1", "2.7.1.post11"), ("9.1.0-beta.1", None), ("9.10.0", None)],
)
def test_a_series_stands_for_its_regular_releases(cann, torch_npu):
    assert torch_npu_for(replace(PINS, cann=cann)) == torch_npu


def test_a_pairing_that_is_only_called_compatible_is_declared_and_says_so():
    (check,) = check_declared(replace(stack_for("3.6.0"), cann="9.1.0"))
    assert check.severity is Severity.OK
    assert "(triton-ascend's compatibility list); other documents say CANN 9.2.0" in check.message


@pytest.mark.parametrize(
    ("release", "torch_npu", "cann"),
    [
        ("3.2.1rc1", "2.7.1.post4", "9.0.0"),
        ("3.2.2", "2.7.1.post8", "9.1.0"),
        ("3.2.2.post2", "2.7.1.post11", "9.2.0"),
        ("3.6.0.post2", "2.10.0.post7", "9.2.0"),
        ("4.0.0", "2.10.0.post7", "9.2.0"),
    ],
)
def test_a_release_gets_the_stack_declared_for_it_or_for_the_one_before(release, torch_npu, cann):
    pins = stack_for(release)
    assert (pins.triton_ascend, pins.torch_npu, pins.cann) == (release, torch_npu, cann)
