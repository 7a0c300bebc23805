"""Which public functions of the installed Triton have no test."""

import inspect

import triton

from harness.probing import MODULES, homes, lookup

EXEMPT = {"tl.str_to_ty": "the launcher's parser of signatures, which no kernel can call"}


def _is_function(value):
    is_loop = inspect.isclass(value) and hasattr(value, "__next__")
    is_callable = is_loop or inspect.isfunction(value) or isinstance(value, triton.JITFunction)
    return is_callable and value.__module__.startswith("triton.")


def public_functions():
    owners = [owner for owner in (*MODULES, "tl.math") if lookup(owner)]
    names = [f"{owner}.{name}" for owner in owners for name in dir(lookup(owner)) if not name.startswith("_")]
    return [name for name in names if _is_function(lookup(name))]


def report(features):
    """The text to show, and whether every function is tested or exempt. An alias shares its function's test."""
    tested = {id(lookup(home)) for feature in features for home in homes(feature)}
    public = public_functions()
    untested = [name for name in public if id(lookup(name)) not in tested]
    lines = [f"{len(public) - len(untested)} of {len(public)} public functions have a test"]
    lines += [f"exempt: {name}, {EXEMPT[name]}" if name in EXEMPT else f"untested: {name}" for name in untested]
    return "\n".join(lines), set(untested) <= set(EXEMPT)
