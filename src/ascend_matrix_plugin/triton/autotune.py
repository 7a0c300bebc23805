"""A chip may choose any autotune configuration, so each runs from the same inputs and what they wrote is compared.

Values may rightly differ, as partial sums for each block do. So the test itself judges: see `hooks/choices.py`.
"""

import importlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ascend_matrix_plugin.host.torch.buffers import Buffer, buffers_of, difference, past_the_device
from ascend_matrix_plugin.shared import observations
from ascend_matrix_plugin.shared.exceptions import causes, key_line


@dataclass
class _Result:
    """What some configurations agree on: the content of each buffer that they changed."""

    written: dict[str, Any]
    configs: list[Any] = field(default_factory=list)


def prune_configs(on_host: bool, plain: Callable[..., Any], tuner: Any, kwargs: dict[str, Any]) -> list[Any]:
    """Every tuner, the vendor's and the libraries' own too, calls this just before it times anything."""
    __tracebackhide__ = True
    configs = list(plain(tuner, kwargs))
    if len(configs) < 2 or kwargs.get("warmup", True):
        return configs
    choice = os.environ.get(observations.CHOICE)
    accepted, refused = _compile(tuner, configs, kwargs, warn=choice is None)
    if choice is None:
        disagreements = _compare(tuner, accepted, configs, kwargs)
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


def _compare(tuner: Any, accepted: list[Any], configs: list[Any], kwargs: dict[str, Any]) -> dict[str, str]:
    """Returns the choices that the test must judge, each with how it differs from another."""
    __tracebackhide__ = True
    kernel, seen = tuner.base_fn.__name__, observations.current()
    with past_the_device():
        buffers = list(buffers_of({**tuner.nargs, **kwargs}))
    results: list[_Result] = []
    ran = set()
    for config, compiled in accepted:
        # Options that the release ignores, such as num_warps, give the same binary again.
        identity = (repr(config.kwargs), config.pre_hook, getattr(compiled, "kernel", id(config)))
        if identity in ran:
            continue
        ran.add(identity)
        try:
            written = _written_by(tuner, config, kwargs | config.all_kwargs(), buffers)
        except observations.LaunchRefused as error:
            seen.hazard("autotune", f"{kernel}: the configuration {_named(config, configs)} faults: {error}")
            raise
        same = next((result for result in results if not difference(buffers, result.written, written)), None)
        if same is None:
            same = _Result(written)
            results.append(same)
        same.configs.append(config)
    if len(results) < 2:
        return {}

    def disagreement(config: Any, result: _Result, other: _Result) -> str:
        how = difference(buffers, other.written, result.written) or difference(buffers, result.written, other.written)
        this, that = _named(config, configs), _named(other.configs[0], configs)
        return f"{kernel}: the configuration {this} disagrees with {that}: {how}"

    usual, *odd = sorted(results, key=lambda result: -len(result.configs))
    for text in (disagreement(config, result, usual) for result in odd for config in result.configs):
        seen.hazard("autotune", text)
        seen.disagreements.add(text)
    pairs = [*((result, usual) for result in odd), (usual, odd[0])]
    return {_choice(tuner, one.configs[0]): disagreement(one.configs[0], one, other) for one, other in pairs}


def _written_by(tuner: Any, config: Any, arguments: dict[str, Any], buffers: list[Buffer]) -> dict[str, Any]:
    """Launch one configuration as the tuner would, and put back what it changed."""
    __tracebackhide__ = True
    everything = {**tuner.nargs, **arguments}
    if config.pre_hook:
        config.pre_hook(everything)
    tuner.pre_hook(everything)
    try:
        tuner.fn.run(*tuner.nargs.values(), **arguments)
        with past_the_device():
            return {each.name: each.live.clone() for each in buffers if not torch.equal(each.live, each.before)}
    finally:
        tuner.post_hook(everything, exception=None)
        with past_the_device():
            for buffer in buffers:
                buffer.live.copy_(buffer.before)


def _named(config: Any, configs: list[Any]) -> str:
    """By its constants, and by those options in which the configurations differ."""
    values = config.all_kwargs()
    varied = [name for name in values if any(other.all_kwargs().get(name) != values[name] for other in configs)]
    return ", ".join(f"{name}={values[name]}" for name in dict.fromkeys([*config.kwargs, *varied]))
