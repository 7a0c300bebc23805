from dataclasses import replace

import pytest

from ascend_matrix.errors import UsageError
from ascend_matrix.results.judge.expectations import load_expectations
from ascend_matrix.results.judge.patterns import VersionRange, compile_patterns
from selftests.support.records import PINS, cell

ENTRY = '[[failure]]\ntest = "t.py::*"\nreason = "why"\n'


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "expectations.toml").write_bytes(text.encode())
        return load_expectations(tmp_path / "expectations.toml")

    return write_and_load


@pytest.mark.parametrize(
    ("pattern", "name", "matches"),
    [
        ("t.py::a[float32]", "t.py::a[float32]", True),
        ("t.py::a[float32]", "t.py::af", False),
        ("t.py::a[*-int8]", "t.py::a[rev-int8]", True),
        ("t.py::a?", "t.py::ab", False),
        ("t.py::a", "t.py::ab", False),
        ("*a" * 30 + "*b", "a" * 200, False),
    ],
)
def test_only_the_star_is_special(pattern, name, matches):
    assert bool(compile_patterns([pattern]).match(name)) is matches


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("3.2.0", "3.2.0+git1", "3.2.0rc4"),
        ("<3.2.0", "3.2.0rc4", "3.2.0"),
        (">=3.2.0RC2, <3.2.1", "3.2.0rc2", "3.2.1"),
        (">2.7.1", "2.7.1.post2", "2.7.1+cpu"),
        ("2.7.*", "2.7.1.post2", "2.6.0"),
        ("!=2.6.0", "2.7.1", ""),
        ("2.6.0 or >=2.7.1,<2.7.1.post4", "2.7.1.post2", "2.6.0.post5"),
        ("2.6.0  OR 2.9.0", "2.6.0", "2.9.0.post2"),
    ],
)
def test_version_ranges(text, inside, outside):
    assert inside in VersionRange.parse(text)
    assert outside not in VersionRange.parse(text)


def test_cann_ranges_follow_the_vendors_order():
    allowed = VersionRange.parse(">=8.3.rc1,<8.5.0", cann=True)
    versions = ["8.3.RC1.alpha003", "8.3.RC1", "8.5.0.alpha001", "8.5.0", ""]
    assert [version for version in versions if version in allowed] == ["8.3.RC1", "8.5.0.alpha001"]


def test_every_condition_must_hold(load):
    conditions = 'torch-npu = "2.7.1.post2"\ncann = "8.5"\nvariant = ["baseline"]\nevidence = "host"\nchip = "*910B*"'
    conditions += '\ncompiler = "<1.2"'
    (entry,) = load(ENTRY + conditions)
    usual = cell()
    assert entry.covers(usual)
    for change in (
        {"variant": "extern-libs"},
        {"evidence": type(usual.evidence).NPU},
        {"chip": "Ascend910_9362"},
        {"pins": replace(PINS, cann="9.0.0")},
        {"pins": replace(PINS, torch_npu="2.7.1")},
        {"pins": None},
        {"compiler": "1.2.0"},
        {"compiler": None},
    ):
        assert not entry.covers(replace(usual, **change)), change


def test_a_file_as_people_save_it(load):
    clean = load(ENTRY + 'torch-npu = "2.7.1"\nkind = "mismatch"\n')
    assert load("\ufeff" + (ENTRY + 'Torch_NPU = " 2.7.1"\nKind = ["Mismatch"]\n').replace("\n", "\r\n")) == clean


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (ENTRY + 'knd = "crash"', ["[[failure]] 2", "`knd`", "`kind`"]),
        (ENTRY + 'kind = "crashed"', ["[[failure]] 2", 'kind = "crashed"', "`crash`"]),
        (ENTRY + "torch = 2.7", ["torch = 2.7", "quotes"]),
        (ENTRY + 'torch = "=>2.7"', ['torch = "=>2.7"', ">=3.2.0rc4"]),
        (ENTRY + 'cann = "~=8.5"', ['cann = "~=8.5"', "8.3.RC1"]),
        (ENTRY + "max-error = -1", ["max-error = -1", "greater than or equal to 0"]),
        (ENTRY + "max-error = nan", ["max-error = nan", "finite"]),
        (ENTRY + "bounds = {a = {max-eror = 1}}", ["bounds.a", "`max-error`"]),
        (ENTRY + 'executor = "host"', ["`host` is not known"]),
        ('[[excuse]]\nreason = "why"', ["[[excuse]] 1", "`kind` is missing"]),
        ('[excuse]\nreason = "why"', ["Start each entry with [[excuse]]"]),
        (ENTRY + "variant = []", ["variant = []"]),
        (ENTRY + 'torch-npu = "1"\ntorch_npu = "2"', ["twice"]),
        ('[[failure]]\ntest = "a"', ["`reason` is missing"]),
        ('[[failures]]\ntest = "a"', ["`failures`", "`failure`"]),
    ],
)
def test_a_mistake_names_its_place_and_its_fix(load, mistake, told):
    with pytest.raises(UsageError) as refusal:
        load(ENTRY + mistake)
    assert all(words in str(refusal.value) for words in ["expectations.toml", *told])
