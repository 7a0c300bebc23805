from pathlib import Path


def test_test_common_and_the_harness(suite_pytest):
    done = suite_pytest("--noconftest", *Path(__file__).with_name("inside").glob("check_*.py"))
    assert done.returncode == 0, done.stdout
    assert "skipped" not in done.stdout
