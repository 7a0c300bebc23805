from pathlib import Path


def test_test_common_and_the_harness(suite_pytest):
    done = suite_pytest("--noconftest", *Path(__file__).with_name("inside").glob("check_*.py"))
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout


def test_the_suite_follows_libdevice_to_extra_cann(suite_pytest):
    done = suite_pytest("-p", "renamed_module", "test_gamma.py::test_gamma")
    assert "1 passed" in done.stdout, done.stdout
