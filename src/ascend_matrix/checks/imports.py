"""Whether the stack imports, and whether its parts find what they expect of each other."""

import ast
import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ascend_matrix.checks.environment import Environment, Step, key_line, run_steps
from ascend_matrix.checks.remedies import Installer, needs
from ascend_matrix.results.advise.diagnosis import diagnose
from ascend_matrix.results.record.records import Check, Severity

_TORCH, _TRITON, _TORCH_NPU = (Step("import", name) for name in ("torch", "triton", "torch_npu"))
# remote_driver.py is a script, which starts work when it is imported.
_BACKEND_MODULE = re.compile(r"(triton/backends/(?!nvidia/|amd/)\w+/(?!remote_)[\w/]+?)(?:/__init__)?\.py")
_NEEDS_CANN = re.compile(r"lib(hccl|ascendcl|ascend_hal|torch_npu)\.so: cannot open")
# Some modules ask for the chip as they are imported, which is no fault where there is none.
_NEEDS_DEVICE = re.compile(rf"0 active drivers|ASCEND_HOME_PATH is not set|{_NEEDS_CANN.pattern}")


def check_imports(
    environment: Environment, environ: Mapping[str, str], scratch: Path, *, with_torch_npu: bool
) -> Iterator[Check]:
    """`with_torch_npu` imports that too, which takes CANN and the driver."""
    installed = environment.distributions
    names = referred_to(environment.folder_of("torch-npu") / "torch_npu") if "torch-npu" in installed else {}
    files = environment.wheel_files("triton-ascend")
    modules = sorted(found[1].replace("/", ".") for found in map(_BACKEND_MODULE.fullmatch, files) if found)
    essential = [_TORCH, *([_TORCH_NPU] if with_torch_npu else []), _TRITON]
    steps = [*essential, *(Step("resolve", name) for name in names), *(Step("import", name) for name in modules)]
    failures = {step: error for step, error in run_steps(environment, steps, environ, scratch).items() if error}
    failed = next((step for step in essential if step in failures), None)
    if failed:
        yield _failed_import(environment, failed, failures[failed], with_torch_npu)
        return
    *others, last = (step.subject for step in essential)
    yield Check(name="imports", severity=Severity.OK, message=f"{', '.join(others)} and {last} import.")
    if names:
        yield _triton_names(environment, names, [step.subject for step in failures if step.action == "resolve"])
    failed_modules = {step.subject: error for step, error in failures.items() if step.action == "import"}
    errors = [
        f"{name} ({key_line(failed_modules[name])})"
        for name in _outermost(failed_modules)
        if with_torch_npu or not _NEEDS_DEVICE.search(failed_modules[name])
    ]
    if errors:
        message = f"Modules of triton-ascend's backend do not import here: {'; '.join(errors)}."
        yield Check(name="backend-modules", severity=Severity.WARNING, message=message)


def _outermost(failed: Collection[str]) -> list[str]:
    """What lies inside a module that failed says nothing more."""
    return [name for name in failed if not any(name.startswith(f"{other}.") for other in failed)]


def _failed_import(environment: Environment, step: Step, error: str, has_device: bool) -> Check:
    message = f"`import {step.subject}` fails: {key_line(error)}."
    if not has_device and _NEEDS_CANN.search(error):
        message += " This release loads CANN on import, so its Triton names were not checked."
        return Check(name="imports", severity=Severity.WARNING, message=message)
    installer, pins = Installer.of(environment), environment.pins("")
    absent = [need for name, need in needs(pins.python).items() if name not in environment.distributions]
    remedy: tuple[str, ...]
    if "Two accelerators" in error:
        remedy = (installer.install_cpu_torch(pins.torch),)
    elif error.startswith("ModuleNotFoundError") and absent and step != _TORCH:
        remedy = (installer.install(*absent),)
    elif step == _TORCH_NPU:
        # The cause lies in CANN or the driver, where no one command mends it.
        diagnosis = diagnose(error)
        message, remedy = f"{message} {diagnosis.cause} {diagnosis.remedy}" if diagnosis else message, ()
    elif step == _TRITON:
        remedy = installer.install_triton_ascend(pins.triton_ascend)
    else:
        # With its dependencies, which may bring upstream triton back.
        again = installer.install("--force-reinstall", f"torch=={pins.torch}")
        remedy = (again, installer.uninstall("triton"), *installer.install_triton_ascend(pins.triton_ascend))
    return Check(name="imports", severity=Severity.BROKEN, message=message, remedy=remedy)


def _triton_names(environment: Environment, names: Mapping[str, str], missing: list[str]) -> Check:
    triton_ascend = f"triton-ascend {environment.distributions['triton-ascend']}"
    torch_npu = f"torch_npu {environment.distributions['torch-npu']}"
    if not missing:
        message = f"{triton_ascend} has all {len(names)} Triton names that {torch_npu} refers to."
        return Check(name="triton-names", severity=Severity.OK, message=message)
    listed = ", ".join(f"{name} (in {names[name]})" for name in _outermost(missing))
    return Check(
        name="triton-names",
        severity=Severity.WARNING,
        message=f"{torch_npu} refers to Triton names that {triton_ascend} lacks or cannot import: {listed}. "
        "Your own kernels still run; torch.compile may fail. `ascend-matrix suggest` lists pairs that fit.",
    )


def referred_to(package: Path) -> dict[str, str]:
    """Dotted Triton name -> the first file of `package` that uses it with no `try` around it."""
    names: dict[str, str] = {}
    for file in sorted(package.rglob("*.py")):
        source = file.read_bytes()
        if b"import triton" in source or b"from triton" in source:
            for name in _names_in(source):
                names.setdefault(name, str(file.relative_to(package.parent)))
    return names


def _names_in(source: bytes) -> list[str]:
    try:
        # The vendor's invalid escape sequences are not our user's concern.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = list(_unguarded(ast.parse(source)))
    except SyntaxError:
        # Written for a newer Python than the runner's.
        return []
    names, modules = [], {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                names.append(alias.name)
                top = alias.name.partition(".")[0]
                modules[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names += [f"{node.module}.{alias.name}".removesuffix(".*") for alias in node.names]
    names += [
        f"{modules[node.value.id]}.{node.attr}"
        for node in nodes
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Load)
        and isinstance(node.value, ast.Name)
        and node.value.id in modules
    ]
    return [name for name in names if name.startswith("triton.")]


def _unguarded(node: ast.AST) -> Iterator[ast.AST]:
    if not (isinstance(node, ast.Try) and node.handlers):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _unguarded(child)
