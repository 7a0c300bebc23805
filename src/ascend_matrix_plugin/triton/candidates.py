"""Runs each configuration that an autotuner may choose from the same inputs, and compares what they wrote.

Values may rightly differ, as partial sums for each block do. So the test itself judges: see `hooks/choices.py`.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from ascend_matrix_plugin.host.torch.buffers import Buffer, buffers_of, difference, past_the_device
from ascend_matrix_plugin.shared import observations


class Candidate(NamedTuple):
    name: str
    # What `observations.CHOICE` holds when the test runs again with this one.
    choice: str
    # Inside it, the arguments hold what this one wrote.
    launched: Callable[[], AbstractContextManager[object]]


@dataclass
class _Result:
    """What some candidates agree on: the content of each buffer that they changed."""

    written: dict[str, Any]
    candidates: list[Candidate] = field(default_factory=list)


def compare(kernel: str, candidates: Sequence[Candidate], arguments: Mapping[str, Any]) -> dict[str, str]:
    """Returns the choices that the test must judge, each with how it differs from another."""
    __tracebackhide__ = True
    seen = observations.current()
    with past_the_device():
        buffers = list(buffers_of(arguments))
    results: list[_Result] = []
    for candidate in candidates:
        try:
            written = _written_by(candidate, buffers)
        except observations.LaunchRefused as error:
            seen.hazard("autotune", f"{kernel}: the configuration {candidate.name} faults: {error}")
            raise
        same = next((result for result in results if not difference(buffers, result.written, written)), None)
        if same is None:
            same = _Result(written)
            results.append(same)
        same.candidates.append(candidate)
    if len(results) < 2:
        return {}

    def disagreement(candidate: Candidate, result: _Result, other: _Result) -> str:
        how = difference(buffers, other.written, result.written) or difference(buffers, result.written, other.written)
        return f"{kernel}: the configuration {candidate.name} disagrees with {other.candidates[0].name}: {how}"

    usual, *odd = sorted(results, key=lambda result: -len(result.candidates))
    for text in (disagreement(candidate, result, usual) for result in odd for candidate in result.candidates):
        seen.hazard("autotune", text)
        seen.disagreements.add(text)
    pairs = [*((result, usual) for result in odd), (usual, odd[0])]
    return {one.candidates[0].choice: disagreement(one.candidates[0], one, other) for one, other in pairs}


def _written_by(candidate: Candidate, buffers: list[Buffer]) -> dict[str, Any]:
    """It puts back what the launch changed."""
    __tracebackhide__ = True
    try:
        with candidate.launched(), past_the_device():
            return {each.name: each.live.clone() for each in buffers if not torch.equal(each.live, each.before)}
    finally:
        with past_the_device():
            for buffer in buffers:
                buffer.live.copy_(buffer.before)
