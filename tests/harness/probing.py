"""What the installed Triton offers. Everything here is found by looking, never from a version number."""

import ast
import contextlib
import functools
import importlib
import inspect
import re
import textwrap
import traceback

import pytest
import triton
import triton.language as tl

# How a front end says that it does not offer a dtype, a block size or an option. Any other error is a failure.
REFUSALS = re.compile(
    # A function that refuses 32 bits is of no use at all, so that is a failure too, unless it takes uint32.
    r"Expected dtype .* but got (fp16|bf16|u?int(8|16|64))"
    r"|Expected dtype .*'uint32'.* but got int32"
    r"|atomic_\w+ does not support \w+\. All support dtypes"
    r"|sort only supports int8.*"
    r"|input arg type does not match"
    r"|KeyError\(\(triton\.language\..*"
    r"|must be a power of 2"
    r"|unexpected keyword argument \W*\w+"
)
# libdevice means to print this, but the printing itself raises, so only the traceback shows it.
UNSAID_REFUSAL = re.compile(r'(?<=static_print\(")[^"]* is unsu?p+orted for now')


def optional_module(*names):
    for name in names:
        with contextlib.suppress(ModuleNotFoundError):
            return importlib.import_module(name)
    return None


# The names that a kernel's source may use. triton-ascend 3.2.1 renamed `extra.ascend`, and added `extension`.
MODULES = {
    "tl": tl,
    "libdevice": optional_module(*(f"triton.language.extra.{name}.libdevice" for name in ("cann", "ascend", "cuda"))),
    "extension": optional_module("triton.language.extra.cann.extension"),
}
# Where 3.2.1 put the names that it took out of `tl` and did not move to `extension`.
MOVED = {"tl.tanh": ["tl.math.tanh"], "tl.math.rint": ["libdevice.rint"]}


def unavailable(reason):
    pytest.skip(f"unavailable: {reason}")


def lookup(name):
    """The object behind a name such as `tl.math.rint`, or None."""
    module, *path = name.split(".")
    return functools.reduce(lambda owner, part: getattr(owner, part, None), path, MODULES.get(module))


def homes(name):
    """Where a release may keep the function."""
    return [name, f"extension.{name.rpartition('.')[2]}", *MOVED.get(name, ())]


def takes(name, parameter):
    """Whether this release's function has the parameter."""
    function = next(filter(None, map(lookup, homes(name))), None)
    return function is not None and parameter in inspect.signature(getattr(function, "fn", function)).parameters


@functools.cache
def _is_placeholder(name):
    function = lookup(name)
    definition = getattr(function, "fn", function)
    if not inspect.isfunction(definition):
        return False
    # One inside an `if` refuses only some calls, which `_refusal` sees when they are made.
    body = ast.parse(textwrap.dedent(inspect.getsource(definition))).body[0].body
    return any(isinstance(line, ast.Expr) and ast.unparse(line).endswith("static_assert(False)") for line in body)


def locate(name):
    """How this release spells a function. A test that needs a missing one ends as unavailable."""
    if name.partition(".")[0] not in MODULES:
        return name
    spelling = next((home for home in homes(name) if lookup(home) is not None), None)
    if spelling is None:
        unavailable(f"this Triton has no {name}")
    if _is_placeholder(spelling):
        unavailable(f"{name} is a placeholder that refuses every call")
    # One function under two names is one kernel, and is compiled once.
    shortest = f"tl.{name.rpartition('.')[2]}"
    return shortest if lookup(shortest) is lookup(spelling) else spelling


def libentry():
    module = optional_module("triton.runtime.libentry") or unavailable("this Triton has no libentry")
    return module.libentry()


def _refusal(error):
    while error.__cause__ is not None:
        error = error.__cause__
    # A CompilationError's own text quotes the kernel's source, which may hold these very words.
    said = getattr(error, "error_message", None) or repr(error)
    lines = "\n".join(frame.line for frame in traceback.extract_tb(error.__traceback__))
    return REFUSALS.search(said) or UNSAID_REFUSAL.search(lines)


def first_accepted(attempt, forms):
    """Call `attempt` with each form of a call until the front end takes one."""
    for form in forms[:-1]:
        try:
            return attempt(form)
        except triton.CompilationError as error:
            if _refusal(error) is None:
                raise
    return attempt(forms[-1])


@contextlib.contextmanager
def refusals_as_unavailable():
    try:
        yield
    except triton.CompilationError as error:
        refusal = _refusal(error)
        if refusal is None:
            raise
        unavailable(f"the front end refuses this case: {refusal[0]}")
