"""What will go wrong under `torch.compile`. torch_npu's Inductor needs a device, so its source is read."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from ascend_matrix.checks.environment import Environment
from ascend_matrix.results.judge.catalogue import Harm, catalogue
from ascend_matrix.results.record.records import Check, Severity

_AGGRESSIVE_AUTOTUNE = "INDUCTOR_ASCEND_AGGRESSIVE_AUTOTUNE"
_MOVED_MODULE = "torch._inductor.triton_heuristics"
# Every generated kernel imports from one of these.
_HELPERS = ("npu_triton_helpers.py", "runtime/triton_helpers.py")


def check_inductor(environment: Environment, environ: Mapping[str, str]) -> Iterator[Check]:
    if not {"torch", "torch-npu"} <= environment.distributions.keys():
        return
    backend = environment.folder_of("torch-npu") / "torch_npu" / "_inductor"
    torch_npu = f"torch_npu {environment.distributions['torch-npu']}"
    module = environment.folder_of("torch") / f"{_MOVED_MODULE.replace('.', '/')}.py"
    is_aggressive = environ.get(_AGGRESSIVE_AUTOTUNE, "").lower() in ("1", "true")
    if is_aggressive and _holds(backend / "__init__.py", _MOVED_MODULE) and not module.exists():
        yield Check(
            name="inductor",
            severity=Severity.WARNING,
            message=f"Under {_AGGRESSIVE_AUTOTUNE}, {torch_npu} imports {_MOVED_MODULE}, which this torch lacks. "
            "Your own kernels still run; torch.compile fails.",
            remedy=(f"unset {_AGGRESSIVE_AUTOTUNE}",),
            sources=("https://github.com/Ascend/pytorch/issues/97",),
        )
    if "triton-ascend" not in environment.distributions:
        return
    needs_extension = any(_holds(backend / name, "extension = tl.extra.cann.extension") for name in _HELPERS)
    if needs_extension and not (environment.folder_of("triton-ascend") / "triton/language/extra/cann").is_dir():
        yield Check(
            name="inductor",
            severity=Severity.WARNING,
            message=f"The kernels that {torch_npu} generates import tl.extra.cann, which triton-ascend "
            f"{environment.distributions['triton-ascend']} lacks. Your own kernels still run; torch.compile fails. "
            "`ascend-matrix suggest --needs torch.compile` lists stacks that fit.",
        )
    else:
        yield from _known_faults(environment, torch_npu)


def _holds(source: Path, text: str) -> bool:
    return source.exists() and text.encode() in source.read_bytes()


def _known_faults(environment: Environment, torch_npu: str) -> Iterator[Check]:
    """These depend on the graph, so only the suite's measurements can tell of them."""
    pins = environment.pins("")
    faults = [fault for fault in catalogue().values() if fault.layer == "inductor" and fault.covers_versions(pins)]
    faults.sort(key=lambda fault: list(Harm).index(fault.harm))
    lines = [f"{fault.id} ({fault.harm.value}): {fault.condition} {fault.remedy}" for fault in faults]
    if faults:
        yield Check(
            name="inductor-faults",
            severity=Severity.WARNING,
            message="\n".join([f"If you use torch.compile, {torch_npu} has these known faults.", *lines]),
            sources=tuple(address for fault in faults for address in fault.confirmed_by),
        )
