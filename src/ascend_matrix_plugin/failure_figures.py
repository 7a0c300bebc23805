"""How a test failed, in the fields of the results' `Failure`, so that a known failure can be seen to get worse."""

import math
import re
import signal
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ascend_matrix_plugin.stream_limits import shortened

_MAX_KEY_LINE = 300
# In the messages of torch.testing and numpy.testing.
_COUNTS = re.compile(r"Mismatched elements: (\d+) / (\d+)")
_WORST = re.compile(
    r"(?:Greatest absolute|Max absolute|Absolute) difference(?: among violations)?: (nan|inf|[\d.]+(?:e[-+]?\d+)?)"
)
_COMPILER_ERROR = re.compile(
    r"(?:\berror: (?!Failed to run \w+ pipeline)|Fail! Reason: |LLVM ERROR: )(\S.*?)(?: \(possible reason.*)?$",
    re.MULTILINE,
)


def failure_figures(causes: Iterable[BaseException]) -> dict[str, Any]:
    """An error's own `figures` count before what can be read from its message."""
    errors = list(causes)
    figures = _in_message(str(errors[0]))
    figures["key_line"] = shortened(key_line(errors), _MAX_KEY_LINE).replace("\n", " ")
    stated = (getattr(error, "figures", None) for error in errors)
    return figures | next((given for given in stated if isinstance(given, dict)), {})


def _in_message(text: str) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    if counts := _COUNTS.search(text):
        figures |= {"wrong_values": int(counts[1]), "total_values": int(counts[2])}
    elif re.search(r"Scalars are not (close|equal)", text):
        figures |= {"wrong_values": 1, "total_values": 1}
    if (worst := _WORST.search(text)) and math.isfinite(float(worst[1])):
        # Either library would have named a NaN or an infinity as the greatest difference.
        figures |= {"worst_error": float(worst[1]), "non_finite_values": 0}
    return figures


def key_line(errors: list[BaseException]) -> str:
    """A compiler's first complaint, else the first line of the root cause."""
    for error in errors:
        said = getattr(error, "stderr", None)
        text = said.decode(errors="replace") if isinstance(said, bytes) else str(said or error)
        if not isinstance(error, AssertionError) and (found := _COMPILER_ERROR.search(text)):
            return found[1].strip()
    root = errors[0] if isinstance(errors[0], AssertionError) else errors[-1]
    if isinstance(root, subprocess.CalledProcessError) and -root.returncode in set(signal.Signals):
        # Python's own words come after the whole command line, where they would be cut off.
        program = root.cmd if isinstance(root.cmd, str) else Path(root.cmd[0]).name
        return f"{program} died with {signal.Signals(-root.returncode)!r}"
    # Triton's CompilationError quotes the kernel first, and keeps what is wrong with it apart.
    lines = str(getattr(root, "error_message", None) or root).strip().splitlines()
    return f"{type(root).__name__}: {lines[0]}" if lines else type(root).__name__
