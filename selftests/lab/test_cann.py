import os
import shutil

import pytest

from ascend_matrix.errors import LabError, UsageError
from ascend_matrix.lab.cann import activate, active_in, find_installs, without_cann
from selftests.support.fake_host import install_cann, write


def versions(*prefixes):
    return [str(install.version) for install in find_installs(prefixes)]


def test_both_layouts_are_found_once_each_and_in_release_order(tmp_path):
    in_order = ["8.0.RC3", "8.0.0", "8.3.RC1.alpha003", "8.3.RC1", "8.5.0", "9.0.0-beta.2", "9.0.0"]
    for version in reversed(in_order):
        install_cann(tmp_path, version)
    assert versions(tmp_path) == in_order


def test_a_prefix_may_be_a_root_the_toolkit_folder_or_a_folder_of_prefixes(tmp_path):
    old, new = install_cann(tmp_path / "a", "8.3.RC1"), install_cann(tmp_path / "b", "8.5.0")
    assert versions(new) == ["8.5.0"]
    assert versions(old.parent) == ["8.3.RC1"]
    assert versions(tmp_path, new) == ["8.3.RC1", "8.5.0"]


def test_without_prefixes_the_home_folder_and_the_sourced_cann_count(tmp_path, monkeypatch):
    roots = install_cann(tmp_path / "Ascend", "8.5.0"), install_cann(tmp_path / "elsewhere", "9.0.0")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ASCEND_HOME_PATH", str(roots[1]))
    assert set(roots) <= {install.root for install in find_installs()}


def test_a_mistyped_prefix_is_named(tmp_path):
    with pytest.raises(UsageError, match="nowhere is not a folder"):
        find_installs([tmp_path / "nowhere"])


@pytest.mark.parametrize(
    "text",
    ["\ufeffversion=8.3.RC1\r\n", "innerversion=V1\nVersion = 8.3.rc1 \n", "compatible_version=[9]\nversion=8.3.RC1"],
)
def test_the_version_is_read_however_the_file_was_saved(tmp_path, text):
    write(tmp_path / "cann" / "aarch64-linux" / "ascend_all_cann_install.info", text)
    assert versions(tmp_path) == ["8.3.RC1"]


def test_nothing_of_the_callers_cann_leaks_into_another(tmp_path, monkeypatch):
    theirs = install_cann(tmp_path / "theirs", "8.3.RC1")
    install_cann(tmp_path / "with space", "8.5.0")
    monkeypatch.setenv("LD_LIBRARY_PATH", "/usr/local/Ascend/driver/lib64")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "2,3")
    for name, value in activate(*find_installs([theirs])).environ.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(theirs / "lib64" / "cmake"))
    monkeypatch.setenv("BASH_ENV", str(write(tmp_path / "rc", f"source {theirs.parent}/set_env.sh")))

    active = activate(*find_installs([tmp_path / "with space"]))

    assert str(active.version) == "8.5.0"
    assert [name for name, value in active.environ.items() if str(tmp_path / "theirs") in value] == []
    assert active.environ["LD_LIBRARY_PATH"] == f"{active.root}/lib64:/usr/local/Ascend/driver/lib64"
    assert active.environ["ASCEND_RT_VISIBLE_DEVICES"] == "2,3"


def test_what_only_looks_like_cann_is_kept():
    environ = {"PATH": "/home/me/cann-tests/bin::/usr/bin", "EMPTY": "", "LONG": "/" + "x" * 5000, "URL": "file:///a:1"}
    assert without_cann(environ) == environ


def test_the_compilers_own_script_is_sourced_too_and_scripts_may_chatter(tmp_path):
    root = install_cann(tmp_path, "8.5.0")
    write(root / "share/info/ascendnpu-ir/bin/set_env.sh", 'echo hello; export SEEN="$#\nlines"; false')
    assert activate(*find_installs([tmp_path])).environ["SEEN"] == "0\nlines"


def test_a_script_that_activates_another_version_stops_the_cell(tmp_path):
    install_cann(tmp_path, "8.2.RC1")
    install_cann(tmp_path, "8.3.RC1")
    with pytest.raises(LabError, match=r"8\.2\.RC1 was asked for, but .* activates CANN 8\.3\.RC1"):
        activate(find_installs([tmp_path])[0])


@pytest.mark.parametrize(
    ("script", "reason"), [("echo no licence >&2; exit 1", "ended the shell: no licence"), ("", "does not set ASCEND")]
)
def test_a_script_that_fails_is_named(tmp_path, script, reason):
    write(install_cann(tmp_path, "8.5.0") / "set_env.sh", script)
    with pytest.raises(LabError, match=reason):
        activate(*find_installs([tmp_path]))


def test_a_moved_tree_is_explained(tmp_path):
    shutil.move(install_cann(tmp_path / "before", "8.5.0"), tmp_path / "after")
    with pytest.raises(LabError, match="stops working when it is moved"):
        activate(*find_installs([tmp_path / "after"]))


def test_the_active_cann_is_the_one_behind_the_alias(tmp_path):
    root = install_cann(tmp_path, "8.3.RC1")
    assert active_in({"PATH": os.defpath}) is None
    assert active_in({"ASCEND_HOME_PATH": str(root.with_name("latest"))}).root == root
