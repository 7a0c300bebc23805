import signal
import subprocess

import pytest

from ascend_matrix.results.advise.diagnosis import diagnose
from ascend_matrix_plugin.host.compiler.ascend_compiler import AscendCompiler
from ascend_matrix_plugin.shared.cache import Cache
from ascend_matrix_plugin.shared.exceptions import key_line

DYING = """#!/bin/sh
case "$*" in *--version) exit;; esac
echo run >> {runs}
echo '{before}' >&2
printf 'Stack dump:\\n0.\\tProgram arguments: %s %s\\n #0 0x00005578dc3505b5 (%s+0x58e15b5)\\n' "$0" "$*" "$0" >&2
kill -{signal} $$
"""


def dying_twice(tmp_path, with_signal, before=""):
    tool, runs, source = tmp_path / "bishengir-compile", tmp_path / "runs", tmp_path / "in.mlir"
    tool.write_text(DYING.format(runs=runs, signal=int(with_signal), before=before))
    tool.chmod(0o755)
    source.write_text("module {}")
    for _ in range(2):
        with pytest.raises(subprocess.CalledProcessError) as died:
            command = [str(tool), str(source), "--target=" + "x" * 400, "-o", str(tmp_path / "kernel")]
            AscendCompiler(Cache(tmp_path / "cache"), present=True).run(command)
    return died.value, len(runs.read_text().split())


def test_a_crash_is_named_and_kept_like_a_refusal(tmp_path):
    error, runs = dying_twice(tmp_path, signal.SIGSEGV)

    assert (key_line([error]), runs) == ("bishengir-compile died with <Signals.SIGSEGV: 11>", 1)
    assert b"0x0000" not in error.stderr
    assert (
        diagnose(f"MLIRCompilationError:\n{error.stderr.decode()}").cause
        == "The Ascend compiler crashed on the kernel."
    )


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("before", ["", 'loc("kernel.mlir":2:3): warning: this has no effect'])
def test_a_compiler_that_was_killed_runs_again(tmp_path, ending, before):
    error, runs = dying_twice(tmp_path, ending, before)

    assert (key_line([error]), runs) == (f"bishengir-compile died with {ending!r}", 2)
