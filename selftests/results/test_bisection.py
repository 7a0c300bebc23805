import platform

import pytest

from ascend_matrix.envs.candidates import builds_in
from ascend_matrix.results.compare.bisection import Bisection
from ascend_matrix.results.judge.expectations import Expectation
from ascend_matrix.results.record.records import Failure
from selftests.support.records import case, cell, run, unstarted

KNOWN = [Expectation(tests=("known",), reason="traced")]


def searched(builds):
    """A build is `.` if good, `B` if a known failure is worse, and `x` if it cannot be installed."""
    asked = []

    def measure(index, sought):
        asked.append(sought)
        failure = Failure(wrong_values=1, worst_error=1000 if builds[index] == "B" else 3e-4)
        tests = [case(), case("known", "failed", failure=failure)]
        chosen = (test for test in tests if not sought or test.id in sought["s/baseline/Ascend910B4"])
        return run(unstarted() if builds[index] == "x" else cell(*chosen, expectations=KNOWN))

    bisection = Bisection(len(builds), measure, lambda *_: None)
    bisection.search()
    return (bisection.good, bisection.bad), asked


@pytest.mark.parametrize("first_bad", range(1, 8))
def test_one_of_eight_builds_is_found_in_five_runs(first_bad):
    found, asked = searched("." * first_bad + "B" * (8 - first_bad))
    assert found == (first_bad - 1, first_bad)
    assert len(asked) <= 5
    assert asked[2:] == [{"s/baseline/Ascend910B4": ("known",)}] * len(asked[2:])


@pytest.mark.parametrize(
    ("builds", "found"),
    [
        ("..BxxB", (1, 2)),
        (".x.xB", (2, 4)),
        ("x.Bx", (1, 2)),
        ("...", (2, None)),
        ("BB", (1, None)),
        (".x", (0, None)),
        ("xx", (None, None)),
    ],
)
def test_builds_that_cannot_run_are_stepped_over(builds, found):
    assert searched(builds)[0] == found


def test_a_folder_of_builds_is_put_in_order(tmp_path):
    tag = f"manylinux_2_17_{platform.machine()}.whl"
    names = ["z/3.2.0rc4", "3.2.0-2", "3.2.0-10", "9/3.2.0+ff", "10/3.2.0+aa", "3.2.1"]
    wheels = [tmp_path / name for name in names]
    wheels = [path.with_name(f"triton_ascend-{path.name}-cp311-cp311-{tag}") for path in wheels]
    for wheel in (*wheels, tmp_path / f"triton_ascend-3.2.1-cp310-cp310-{tag}"):
        wheel.parent.mkdir(exist_ok=True)
        wheel.touch()
    assert builds_in(tmp_path, "3.11") == wheels
