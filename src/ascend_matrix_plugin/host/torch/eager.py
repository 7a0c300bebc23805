"""Notices where `torch.compile` lets a function run eagerly, so that a pass says nothing of what it would generate."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from ascend_matrix_plugin.host.torch.operators import operators_run
from ascend_matrix_plugin.host.torch.tensors import on_device, tensors_in
from ascend_matrix_plugin.shared.observations import HostGap, current, tell_parent

_EAGER = "torch.compile ran a function eagerly, so the kernels that it would generate were not run"
_SUPPRESSED = "torch.compile failed and ran a graph eagerly, since suppress_errors is set: {!r:.200}"
# They hand the whole graph to CANN.
_BACKENDS_OF_CANN = ("npu", "npugraph_ex", "npugraphs")
_graphs_run = 0


def install() -> None:
    torch.compile = _noting_compiles(torch.compile)
    for backend in (torch._TorchCompileInductorWrapper, torch._TorchCompileWrapper):
        backend.__call__ = _noting_graphs(backend.__call__)


def _note(reason: str) -> None:
    if reason not in current().unchecked:
        current().unchecked.append(reason)
        tell_parent()


def _noting_compiles(plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def compile(model: Any = None, **options: Any) -> Any:
        compiled = plain(model, **_within_reach(options))
        # With no model it gives a decorator, which calls us again. A switch may have turned it off.
        if model is None or compiled is model:
            return compiled
        if not isinstance(compiled, torch.nn.Module):
            return _noting_calls(compiled)
        compiled.forward = _noting_calls(compiled.forward)
        return compiled

    return compile


def _within_reach(options: dict[str, Any]) -> dict[str, Any]:
    """What needs CANN or a chip's timings becomes a gap, once there is a graph to compile."""
    wishes = [options.get("mode") or "", *(name for name, value in (options.get("options") or {}).items() if value)]
    if options.get("backend") in _BACKENDS_OF_CANN:
        lacking = f"torch.compile's backend {options['backend']}"
    elif any(wish.replace("_", "-").startswith("max-autotune") for wish in wishes):
        lacking = "torch.compile's max-autotune"
    else:
        return options

    def backend(graph: object, inputs: object) -> None:
        raise HostGap(lacking)

    return options | {"backend": backend, "mode": None, "options": None}


def _noting_graphs(plain: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plain)
    def compile_graph(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            graph = plain(*args, **kwargs)
        except Exception as error:
            if torch._dynamo.config.suppress_errors and not isinstance(error, torch._dynamo.exc.RestartAnalysis):
                _note(_SUPPRESSED.format(error))
            raise

        # Without the graph's attributes, by which Dynamo would unwrap it.
        @functools.wraps(graph, updated=())
        def run(*inputs: Any) -> Any:
            __tracebackhide__ = True
            global _graphs_run
            _graphs_run += 1
            return graph(*inputs)

        return run

    return compile_graph


def _noting_calls(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo leaves a function alone under the stand-in's dispatch mode, and after too many recompiles."""

    @functools.wraps(compiled)
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        graphs, operators = _graphs_run, operators_run()
        result = compiled(*args, **kwargs)
        if _graphs_run == graphs and not torch._dynamo.config.disable:
            with torch._C.DisableTorchFunction():
                if operators_run() > operators or any(map(on_device, tensors_in(args, *kwargs.values()))):
                    _note(_EAGER)
        return result

    return call
