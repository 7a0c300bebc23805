"""Has every tiling of a kernel that Inductor wrote checked, since a chip may choose any.

Its tuner times the tilings at the first launch, ignores those that fault, and keeps the winner for every later size.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ascend_matrix_plugin.shared import observations
from ascend_matrix_plugin.shared.cache import digest
from ascend_matrix_plugin.triton.candidates import Candidate, compare

_OWN_SEARCH = "Inductor searched for a tiling of its own by timing, so a chip may choose one that was not run"
# They repeat what the blocks say.
_UNNAMED = ("split_axis", "split_blocks")


class _Tiling(NamedTuple):
    name: str
    launcher: Any
    # In later releases of torch_npu several tilings share a launcher, and this gives it their blocks.
    plan: dict[str, Any] | None = None

    def choose(self, tuner: Any) -> None:
        tuner.launchers = [self.launcher]
        if self.plan:
            tuner._set_best_candidate(self.plan, self.launcher)


@dataclass
class _Tuning:
    tilings: list[_Tiling]
    # The test's observations, and the sizes at which it has had the tilings compared.
    test: observations.Observations | None = None
    sizes: set[tuple[object, ...]] = field(default_factory=set)


_tunings: WeakKeyDictionary[Any, _Tuning] = WeakKeyDictionary()
_timings = 0


def time_once(kernel_call: Callable[[], object], *_: object, **__: object) -> float:
    """Takes the place of Inductor's timer, since a CPU's timings say nothing."""
    global _timings
    _timings += 1
    kernel_call()
    return 1.0


def run_on_host(plain: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    if tuner.triton_interpret:
        return plain(tuner, *args, **kwargs)
    tuning, seen = _tuning_of(tuner), observations.current()
    kernel, choice = tuner.fn.__name__, os.environ.get(observations.CHOICE)
    launch = partial(plain, tuner, *args, **kwargs)
    candidates = [
        Candidate(tiling.name, f"{kernel}: {tiling.name}", partial(_launched, tuner, tiling, launch))
        for tiling in tuning.tilings
    ]
    if tuning.test is not seen:
        # So that no finding depends on the order of the tests.
        tuning.test, tuning.sizes = seen, set()
        for tiling in tuning.tilings:
            _name_as_used(tiling)
    sizes = tuple(value for value in args if isinstance(value, int))
    is_tuned = len(candidates) > 1 and sizes not in tuning.sizes
    if is_tuned and choice is None:
        seen.choices |= compare(kernel, candidates, _by_name(tuner, args))
    tuning.sizes.add(sizes)
    number = next((number for number, one in enumerate(candidates) if one.choice == choice), 0)
    tuning.tilings[number].choose(tuner)
    seen.made_the_choice |= candidates[number].choice == choice
    if is_tuned and len(tuning.sizes) == 1:
        # As on a chip, where the tuner must undo what its timed launches do to the arguments.
        tuner.bench(tuner.launchers[0], *args, **{name: kwargs[name] for name in kwargs.keys() & {"grid"}})
    timings = _timings
    result = launch()
    if _timings > timings and _OWN_SEARCH not in seen.unchecked:
        seen.unchecked.append(_OWN_SEARCH)
    return result


def run_on_device(plain: Callable[..., Any], tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The tuner chooses, and its launch counts as any other."""
    __tracebackhide__ = True
    result = plain(tuner, *args, **kwargs)
    seen = observations.current()
    seen.kernels.add(digest(tuner.fn.src)[:16])
    seen.launches += 1
    return result


def _tuning_of(tuner: Any) -> _Tuning:
    if tuner not in _tunings:
        if not tuner.launchers:
            tuner.precompile()
        planned = [
            _Tiling(_named(entry["candidate"]["full_config"]), entry["launcher"], entry["candidate"])
            for entry in getattr(tuner, "compiled_candidate_entries", ())
        ]
        _tunings[tuner] = _Tuning(planned or [_Tiling(_named(one.config.kwargs), one) for one in tuner.launchers])
    return _tunings[tuner]


def _named(constants: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in constants.items() if name not in _UNNAMED)


def _by_name(tuner: Any, args: tuple[Any, ...]) -> dict[str, Any]:
    names = [parameter.name for parameter in tuner.fn.params if not parameter.is_constexpr]
    names += [f"argument {number}" for number in range(len(names), len(args))]
    return dict(zip(names, args, strict=False))


def _name_as_used(tiling: _Tiling) -> None:
    """The view by kernel hears of a launch through this call, which Inductor's launchers leave out."""
    tiling.launcher.__globals__["bin"].launch_metadata(None, None)


@contextmanager
def _launched(tuner: Any, tiling: _Tiling, launch: Callable[[], object]) -> Iterator[None]:
    __tracebackhide__ = True
    tiling.choose(tuner)
    launch()
    yield
