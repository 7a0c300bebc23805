"""Takes from a kernel all that its disagreement does not need."""

import contextlib
import io
import re

from harness.kernels import build
from traced import blames_the_library

from ascend_matrix_plugin.shared.observations import HostGap, LaunchRefused

# pattern: what is simpler. No offset grows, and no two lanes come to share one.
SIMPLER = {
    r"\(tl\.arange\(0, \d+\)[^()]* cut\) & | & \(tl\.arange\(0, \d+\)[^()]* cut\)": "",
    r", (\(tl\.arange\(0, \d+\)[^()]* cut\)|inside)(, other=-?\d)?(?=\))": "",
    r"(?<!sizes)(?<!figures) \+ (shift|gap|[137])\b(?! \*)": "",
    r"(?<=\] \* )[23]\b": "1",
}


def _without_a_statement(lines):
    for first in reversed(range(len(lines))):
        indent = re.match(" *", lines[first])[0]
        after = next((at for at in range(first + 1, len(lines)) if not lines[at].startswith(f"{indent} ")), len(lines))
        # Without it, a while loop would never end.
        if not lines[first].endswith("+= 1"):
            yield lines[:first] + lines[after:]
        if after > first + 1:
            yield lines[:first] + [line[4:] for line in lines[first + 1 : after]] + lines[after:]


def _smaller(source):
    yield from map("\n".join, _without_a_statement(source.splitlines()))
    for pattern, simpler in SIMPLER.items():
        for found in re.finditer(pattern, source):
            yield source[: found.start()] + simpler + source[found.end() :]


def _kind(error):
    return type(error), blames_the_library(error)


def reduced(kernel, error, compare):
    """The body and the error of the smallest kernel found for which `compare` raises an error of the same kind."""
    source = "\n".join(line[4:] for line in kernel.src.splitlines()[1:])
    tried = set()
    while untried := next((one for one in _smaller(source) if one not in tried), None):
        tried.add(untried)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                compare(build(kernel.arg_names, [untried]))
        except (AssertionError, LaunchRefused) as other:
            if _kind(other) == _kind(error):
                source, error = untried, other
        except Exception as other:
            if not isinstance(other, SyntaxError | HostGap) and "CompilationError" not in type(other).__name__:
                raise
    return source, error
