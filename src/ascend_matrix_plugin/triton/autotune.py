"""Has every configuration of Triton's autotuners checked, since a chip may choose any."""

import importlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from ascend_matrix_plugin.shared import observations
from ascend_matrix_plugin.shared.exceptions import causes, key_line
from ascend_matrix_plugin.triton.candidates import Candidate, compare


def prune_configs(on_host: bool, plain: Callable[..., Any], tuner: Any, kwargs: dict[str, Any]) -> list[Any]:
    """Every tuner, the vendor's and the libraries' own too, calls this just before it times anything."""
    __tracebackhide__ = True
    configs = list(plain(tuner, kwargs))
    if len(configs) < 2 or kwargs.get("warmup", True):
        return configs
    choice = os.environ.get(observations.CHOICE)
    accepted, refused = _compile(tuner, configs, kwargs, warn=choice is None)
    if choice is None:
        candidates = _candidates(tuner, accepted, configs, kwargs)
        disagreements = compare(tuner.base_fn.__name__, candidates, {**tuner.nargs, **kwargs})
        observations.current().choices |= disagreements if on_host else {}
    if not on_host:
        return configs
    # A CPU's timings say nothing. The tuner still repeats a launch and meets each kind of refusal, as on a chip.
    tuner.do_bench = importlib.import_module("triton").runtime.driver.active.get_benchmarker()
    tuner.cache_results = False
    # The chosen one runs alone, or another would fill in what it leaves unwritten.
    chosen = [config for config, _ in accepted if _choice(tuner, config) == choice]
    observations.current().made_the_choice |= bool(chosen)
    return chosen[:1] or [*(config for config, _ in accepted[:2]), *refused]


def forget_earlier_tests(layers: Sequence[Any]) -> None:
    """Make a kernel's decorators tune anew in each test, so that no finding depends on the order of the tests."""
    tuners = [layer for layer in layers if hasattr(type(layer), "prune_configs") and len(layer.configs) != 1]
    seen = observations.current()
    if not tuners or getattr(layers[0], "_tuned_for", None) is seen:
        return
    layers[0]._tuned_for = seen
    for tuner in tuners:
        tuner.cache = {}
    # LibEntry remembers the choice too, for each device.
    for layer in layers:
        remembered = vars(layer).get("kernel_cache", ())
        for cache in [remembered] if isinstance(remembered, dict) else remembered:
            cache.clear()


def _choice(tuner: Any, config: Any) -> str:
    return f"{tuner.base_fn.__name__}: {config}"


def _compile(tuner: Any, configs: list[Any], kwargs: dict[str, Any], warn: bool) -> tuple[list[Any], list[Any]]:
    """Returns each configuration that compiles with its kernel, and one that was refused for each kind of error."""
    __tracebackhide__ = True
    accepted = []
    refused: dict[type, Any] = {}
    # Refused with the same constants and for the same reason.
    alike: dict[tuple[str, str], list[Any]] = {}
    for config in configs:
        try:
            compiled = tuner.fn.run(*tuner.nargs.values(), **kwargs | config.all_kwargs() | {"warmup": True})
            accepted.append((config, compiled))
        except (observations.HostGap, observations.ExecutorFault):
            raise
        except Exception as error:
            refused.setdefault(type(error), config)
            alike.setdefault((repr(config.kwargs), key_line(list(causes(error)))), []).append(config)
    for (_, reason), (first, *others) in alike.items() if warn else ():
        more = f", like {len(others)} more with its constants" if others else ""
        warning = f"{tuner.base_fn.__name__}: the configuration {_named(first, configs)} is refused{more}: {reason}"
        observations.current().warnings.append(warning)
    return accepted, list(refused.values())


def _candidates(tuner: Any, accepted: list[Any], configs: list[Any], kwargs: dict[str, Any]) -> list[Candidate]:
    distinct: dict[object, Any] = {}
    for config, compiled in accepted:
        # Options that the release ignores, such as num_warps, give the same binary again.
        distinct.setdefault((repr(config.kwargs), config.pre_hook, getattr(compiled, "kernel", id(config))), config)
    return [
        Candidate(_named(config, configs), _choice(tuner, config), partial(_launched, tuner, config, kwargs))
        for config in distinct.values()
    ]


@contextmanager
def _launched(tuner: Any, config: Any, kwargs: dict[str, Any]) -> Iterator[None]:
    """As the tuner would launch it, between its hooks."""
    __tracebackhide__ = True
    arguments = kwargs | config.all_kwargs()
    everything = {**tuner.nargs, **arguments}
    if config.pre_hook:
        config.pre_hook(everything)
    tuner.pre_hook(everything)
    try:
        tuner.fn.run(*tuner.nargs.values(), **arguments)
        yield
    finally:
        tuner.post_hook(everything, exception=None)


def _named(config: Any, configs: list[Any]) -> str:
    """By its constants, and by those options in which the configurations differ."""
    values = config.all_kwargs()
    varied = [name for name in values if any(other.all_kwargs().get(name) != values[name] for other in configs)]
    return ", ".join(f"{name}={values[name]}" for name in dict.fromkeys([*config.kwargs, *varied]))
