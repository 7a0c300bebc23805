"""Small suites and configurations for driving the real command."""

import functools
import json
import signal
import subprocess
import sys
import textwrap
import time

FIRST = "ta3.2.0-torch2.7.1-cann8.5.0"
STACK = {"python": "3.11", "triton-ascend": "3.2.0", "torch": "2.7.1", "torch-npu": "2.7.1.post2", "cann": "8.5.0"}
# A run in which no test launches a kernel fails.
LAUNCHING = """
import torch, torch_npu, triton, triton.language as tl

@triton.jit
def fill(pointer):
    tl.store(pointer, 1.0)

def test_a():
    value = torch.zeros(1).npu()
    fill[(1,)](value)
    assert value.item() == 1
"""


def stack_toml(name=FIRST, **changes):
    pins = STACK | {key.replace("_", "-"): value for key, value in changes.items()}
    return f'[stacks."{name}"]\n' + "".join(f"{key} = {json.dumps(value)}\n" for key, value in pins.items())


def write_suite(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(source), encoding="utf-8")
    return folder


def one_cell(suite, out, *more):
    return ["stack", FIRST, "--variant=baseline", "--cpus=1", f"--suite={suite}", f"--out={out}", *more]


def start(*args, cwd=None):
    command = [sys.executable, "-m", "ascend_matrix", *map(str, args)]
    # A shell's background job inherits an ignored Ctrl-C, which the command rightly honours.
    hear_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=cwd, preexec_fn=hear_ctrl_c, **output)


def cells_in(out):
    return json.loads((out / "results.json").read_bytes())["cells"]


def by_id(cell):
    return {test["id"]: test for test in cell["tests"]}


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
