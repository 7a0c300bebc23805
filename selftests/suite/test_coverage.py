"""What the suite covers, in each size, and that the known faults name real tests."""

import re
from pathlib import Path

from ascend_matrix.results.judge.expectations import load_expectations
from ascend_matrix.results.judge.patterns import compile_patterns

PROJECT = Path(__file__).parents[2]


def test_the_default_size_tests_every_public_function(suite_pytest):
    done = suite_pytest("--untested")
    assert done.returncode == 0, done.stdout
    assert "public functions have a test" in done.stdout


def test_a_function_without_a_test_is_listed(suite_pytest):
    done = suite_pytest("--untested", "test_gamma.py")
    assert done.returncode == 1
    assert {"untested: libdevice.asin", "untested: tl.cumprod", "untested: tl.range"} <= set(done.stdout.splitlines())
    assert "libdevice.gamma" not in done.stdout


def test_the_sizes_nest_and_every_known_fault_names_a_test(suite_pytest):
    def ids(**variables):
        return {line for line in suite_pytest("--collect-only", **variables).stdout.splitlines() if "::" in line}

    default, full = ids(), ids(ASCEND_MATRIX_FULL="1")
    assert set() < default < full
    expectations = load_expectations(PROJECT / "expectations.toml")
    patterns = {pattern for expectation in expectations for pattern in (*expectation.tests, *expectation.bounds)}
    assert [pattern for pattern in patterns if not any(map(compile_patterns([pattern]).match, full))] == []
    faults = (PROJECT / "docs/triton-ascend-faults.md").read_text()
    reproducers = [re.findall(r"`([^` ]+)`", row.split("|")[-2]) for row in faults.splitlines() if row.startswith("|")]
    assert [word for words in reproducers for word in words if not any(word in test for test in full)] == []


def test_every_known_failure_is_bounded():
    def bounded(entry, pattern):
        inside = compile_patterns([pattern])
        return any(entry.terms()) or any(inside.match(key) for key in entry.bounds)

    entries = load_expectations(PROJECT / "expectations.toml")
    assert [pattern for entry in entries for pattern in entry.tests if not bounded(entry, pattern)] == []
