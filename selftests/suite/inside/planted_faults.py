"""A pytest plugin that breaks the installed triton-ascend, in memory, in the way that PLANTED_FAULT names."""

import os

import pytest


@pytest.fixture(autouse=True)
def planted_fault(monkeypatch):
    import triton.language as tl
    from triton.language import semantic
    from triton.triton_patch.language import semantic as ascend_semantic

    store, dot = semantic.store, ascend_semantic.dot

    def store_everything(pointer, value, mask, *rest):
        return store(pointer, value, None, *rest)

    def dot_in_float16(*arguments):
        builder = arguments[-1]
        return semantic.cast(semantic.cast(dot(*arguments), tl.float16, builder), tl.float32, builder)

    faults = {
        "swapped operation": (semantic, "sub", semantic.add),
        "dropped mask": (semantic, "store", store_everything),
        "float16 accumulation": (ascend_semantic, "dot", dot_in_float16),
    }
    monkeypatch.setattr(*faults[os.environ["PLANTED_FAULT"]])
