import pytest

from ascend_matrix.errors import UsageError
from ascend_matrix.files import bundled
from ascend_matrix.plan.config import load_config
from selftests.support.projects import FIRST, stack_toml

AXES = """
[[axes]]
python = "3.11"
triton-ascend = ["3.2.0", "3.2.0RC4"]
torch_npu = ["2.7.1.post2", "2.6.0"]
cann = ["8.5.0", "8.3.rc1"]
exclude = [{ triton-ascend = "3.2.0rc4", cann = "8.5" }, { torch = "2.6.0", cann = ["8.3.RC1"] }]
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(content):
        (tmp_path / "matrix.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(tmp_path / "matrix.toml")

    return write_and_load


def test_the_bundled_matrix_has_twenty_four_default_cells():
    config = load_config(bundled() / "matrix.toml")
    assert config.stacks[0].id == FIRST
    assert sum(stack.default for stack in config.stacks) * len(config.default_variants) == 24


def test_one_stack_is_a_complete_file(load):
    config = load(stack_toml())
    assert [variant.name for variant in config.default_variants] == [
        "baseline",
        "extern-libs",
        "all-blocks-parallel",
        "extern-libs+all-blocks-parallel",
    ]
    assert config.policy.min_evidence == "npu"
    assert config.stacks[0].lock == config.path.parent / "constraints" / f"{FIRST}.txt"


def test_a_file_as_people_type_it_reads_like_a_clean_one(load):
    clean = load(stack_toml("a", triton_ascend="3.2.0rc4", cann="8.3.RC1") + '[policy]\nmin-evidence = "host"')
    typed = stack_toml("a", triton_ascend="3.2.0RC4", cann="8.3.rc1") + '[Policy]\nmin_evidence = "HOST"'
    typed = typed.replace("torch-npu", "torch_npu").replace("cann", "CANN").replace("\n", "\r\n")
    assert load(typed.encode("utf-8-sig")) == clean


def test_axes_expand_without_their_exclusions(load):
    assert [stack.id for stack in load(AXES).stacks] == [
        "ta3.2.0-torch2.7.1-cann8.5.0",
        "ta3.2.0-torch2.7.1-cann8.3.RC1",
        "ta3.2.0-torch2.6.0-cann8.5.0",
        "ta3.2.0rc4-torch2.7.1-cann8.3.RC1",
    ]


def test_spellings_of_one_version_make_one_stack(load):
    axes = AXES.replace('"3.2.0", "3.2.0RC4"', '"3.2.0RC4", "3.2.0-rc4", "v3.2.0.rc.4", "3.2rc4", "3.2.0"')
    typed = load(axes.replace("2.7.1.post2", "2.7.1-post2").replace('torch = "2.6.0"', 'torch = "2.6"'))
    assert {stack.id: stack.pins for stack in typed.stacks} == {stack.id: stack.pins for stack in load(AXES).stacks}


def test_the_limit_counts_the_stacks_that_are_left(load):
    pythons = [f"3.11.{n}" for n in range(5000)]
    rules = "".join(f'{{ python = "{python}" }}, ' for python in pythons[1:])
    config = load(AXES.replace('"3.11"', str(pythons)).replace("exclude = [", f"exclude = [{rules}"))
    assert [stack.id for stack in config.stacks] == [stack.id for stack in load(AXES).stacks]


def test_axes_tell_namesakes_apart(load):
    axes = '[[axes]]\npython = "3.11"\ntriton-ascend = "3.2.0"\ncann = "8.5.0"\ntorch-npu = ["2.7.1", "2.7.1.post2"]'
    assert [stack.id for stack in load(axes).stacks] == [f"{FIRST}-npu2.7.1", f"{FIRST}-npu2.7.1.post2"]


def test_own_variants_extend_the_built_in_ones(load):
    own = '[variants.mine]\nextends = "all-blocks-parallel"\nenv = { Mixed_Case = "1" }\nunset = ["B"]\n'
    mine = load(stack_toml() + own + "launch = { num_stages = 2 }").variants[-1]
    assert mine.variables("3.2.0").items() >= {"TRITON_ALL_BLOCKS_PARALLEL": "1", "Mixed_Case": "1", "B": None}.items()
    assert mine.launch_options() == {"num_stages": 2}


@pytest.mark.parametrize(
    ("content", "parts"),
    [
        (stack_toml() + "[variants.v]\nlaunch = { scale = inf }", ["launch", "inf or nan"]),
        (stack_toml() + "[variants.v]\nlaunch = { day = 2026-01-01 }", ["launch", "a date"]),
        (stack_toml(python=3.1), ["python = 3.1", "quotes"]),
        (stack_toml(torch=">=2.7"), ['torch = ">=2.7"', "exact version"]),
        (stack_toml(cann="latest"), ['cann = "latest"', "8.3.RC1"]),
        (stack_toml(triton_ascend="gone/triton_ascend-3.2.0-py3-none-any.whl"), ["gone", "does not exist"]),
        (stack_toml(triton_ascend="triton-3.2.0-py3-none-any.whl"), ["wheel of triton-ascend"]),
        (stack_toml().replace("torch-npu", "torch-npus"), ["torch-npus", "Did you mean `torch-npu`"]),
        (stack_toml() + 'torch_npu = "2.6.0"', ["torch-npu twice"]),
        (stack_toml() + '[policy]\nmin-evidence = "gpu"', ['policy.min-evidence = "gpu"', "Did you mean `npu`"]),
        (stack_toml() + '[suite]\nvariants = ["basline"]', ["basline", "Did you mean baseline"]),
        (stack_toml() + '[variants.x]\nenv = { A = "1" }\nunset = "A"', ["sets and unsets A"]),
        (stack_toml() + '[variants.baseline]\nenv = { A = "1" }', ["built in", "extends"]),
        (AXES.replace('cann = "8.5" ', 'cann = "9.0" '), ["9.0", "matches no combination"]),
        (AXES + stack_toml(), [FIRST, "defined already"]),
        (AXES.replace('"3.11"', str([f"3.11.{n}" for n in range(200)])), ["800 stacks", "limit is 500"]),
        (AXES.replace('"3.11"', str([f"3.11.{n}" for n in range(12501)])), ["100,008 combinations", "limit"]),
        (stack_toml() + '[suite]\nstand-in-modules = "lib/_C.so"', ["lib/_C.so", "name that Python imports"]),
        (stack_toml(chip=[f"910_{n}" for n in range(20_000)]), ["20,000 chips", "limit is 100"]),
        ("", ["defines no stack"]),
        ("[stacks", ["not valid TOML"]),
        (stack_toml().encode("utf-16"), ["UTF-8"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_mistake_names_the_place_and_the_fix(load, content, parts):
    with pytest.raises(UsageError) as error:
        load(content)
    assert [part for part in ("matrix.toml", *parts) if part not in str(error.value)] == []


@pytest.mark.parametrize(
    "args", [["--stack", "nope"], ["--variant", "nope"], ["--suite", "nope"], ["--config", "nope"], ["--shard", "4/3"]]
)
def test_wrong_usage_exits_2_and_leaves_nothing(cli, tmp_path, args):
    done = cli("matrix", *args, cwd=tmp_path)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert args[1] in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("content", "quoted"),
    [
        (stack_toml().replace(f'"{FIRST}"', FIRST), f'stacks."{FIRST}"'),
        (stack_toml() + '[variants.v1.2]\nenv = { A = "1" }', 'variants."v1.2"'),
        (stack_toml() + '[images]\n8.5.0 = "image"', 'images."8.5.0"'),
    ],
)
def test_a_name_with_dots_and_no_quotes_gets_one_error(load, content, quoted):
    with pytest.raises(UsageError) as error:
        load(content)
    assert str(error.value).endswith(f"Put the name in quotes: {quoted}.")
    assert "\n" not in str(error.value)


def test_every_path_may_start_at_home(load, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    config = load(
        'vendor-index = "~/wheels"\n' + stack_toml() + '[suite]\npath = "~/tests"\ninstall = ["~/lib[test]", "./a"]'
    )
    assert (config.suite, config.vendor_index) == (tmp_path / "me/tests", f"{tmp_path}/me/wheels")
    assert config.install == (f"{tmp_path}/me/lib[test]", "./a")
