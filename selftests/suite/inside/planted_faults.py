"""A pytest plugin that breaks the installed triton-ascend, in memory, in another way for each test."""

import json
import os
import re

import pytest


@pytest.fixture(autouse=True)
def planted_fault(request, monkeypatch):
    import triton.language as tl
    from torch._inductor.async_compile import AsyncCompile
    from triton.language import semantic
    from triton.language.extra.ascend import libdevice
    from triton.runtime import libentry
    from triton.triton_patch.language import semantic as ascend_semantic

    store, dot, tan = semantic.store, ascend_semantic.dot, libdevice.tan
    generate = AsyncCompile.triton

    def store_everything(pointer, value, mask, *rest):
        return store(pointer, value, None, *rest)

    def dot_in_float16(*arguments):
        builder = arguments[-1]
        # The compiler would drop a plain cast there and back.
        half = semantic.cast(dot(*arguments).__mul__(0.5, _builder=builder), tl.float16, builder)
        return semantic.cast(half.__add__(half, _builder=builder), tl.float32, builder)

    @tl.core.extern
    def cancelling_tan(x, _builder=None):
        return tan(x, _builder=_builder).__add__(1.0, _builder=_builder).__add__(-1.0, _builder=_builder)

    def no_cache(entry, *arguments, grid, warmup):
        return entry.fn.run(*arguments, grid=grid, warmup=warmup)

    def generate_a_sum(compiler, name, source, **how):
        return generate(compiler, name, re.sub(r"(tmp\d+) - (tmp\d+)", r"\1 + \2", source), **how)

    faults = {
        "generated sum": (AsyncCompile, "triton", generate_a_sum),
        "silent assertion": (semantic, "device_assert", lambda *arguments: None),
        "libentry without a cache": (libentry.LibEntry, "run", no_cache),
        "tan that cancels": (libdevice, "tan", cancelling_tan),
        "swapped operation": (semantic, "sub", semantic.add),
        "dropped mask": (semantic, "store", store_everything),
        "float16 accumulation": (ascend_semantic, "dot", dot_in_float16),
    }
    monkeypatch.setattr(*faults[json.loads(os.environ["PLANTED_FAULTS"])[request.node.nodeid]])
