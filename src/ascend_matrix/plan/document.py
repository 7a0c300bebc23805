"""The shape of matrix.toml, and messages for mistakes in it."""

import difflib
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from packaging.utils import parse_wheel_filename
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from ascend_matrix.errors import UsageError
from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.tables import as_list
from ascend_matrix_plugin.shared.evidence import SUFFICIENT

T = TypeVar("T")
# The compilers know about 40.
MAX_CHIPS = 100


def exact_version(text: str) -> str:
    try:
        return str(Version(text))
    except InvalidVersion:
        raise ValueError('Write one exact version, such as "2.7.1.post2"') from None


def release_or_wheel(text: str) -> str:
    if not text.endswith(".whl"):
        return exact_version(text)
    if parse_wheel_filename(Path(text).name)[0] != "triton-ascend":
        raise ValueError("Name a wheel of triton-ascend")
    return text


def _python(text: str) -> str:
    if not re.fullmatch(r"3\.[1-9]\d(\.\d+)?", text.strip()):
        raise ValueError('Write a Python version from 3.10 on, such as "3.11"')
    return text.strip()


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("A variable's name has only letters, digits and _")
    return name


def _few_chips(names: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(names))
    if len(distinct) > MAX_CHIPS:
        raise ValueError(f"That is {len(distinct):,} chips, and the limit is {MAX_CHIPS}. Shorten the list")
    return distinct


def _sufficient(word: str) -> str:
    if word.strip().lower() not in SUFFICIENT:
        raise ValueError(f"Write {' or '.join(repr(level.value) for level in SUFFICIENT)}")
    return word.strip().lower()


def _module(name: str) -> str:
    if not all(part.isidentifier() for part in name.strip().split(".")):
        raise ValueError('Write the name that Python imports, such as "my_package._C"')
    return name.strip()


Python = Annotated[str, AfterValidator(_python)]
Exact = Annotated[str, AfterValidator(exact_version)]
Release = Annotated[str, AfterValidator(release_or_wheel)]
Cann = Annotated[str, AfterValidator(lambda text: str(CannVersion.parse(text)))]
Variable = Annotated[str, AfterValidator(_variable)]
Module = Annotated[str, AfterValidator(_module)]
OneOrMore = Annotated[list[T], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
Chips = Annotated[OneOrMore[str], AfterValidator(_few_chips)]
Filled = Field(min_length=1)


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, alias_generator=lambda name: name.replace("_", "-"))


class _StackSettings(_Table):
    default: bool = Field(default=True, description="false: runs only with --all or --stack")
    chip: Chips = Field(default=[], description="The chips to compile for, one cell each")
    ascendnpu_ir: Exact | None = Field(
        default=None, description="The compiler to use on the host, in place of this CANN's"
    )


class StackTable(_StackSettings):
    python: Python
    triton_ascend: Release = Field(description="A version, or the path of a wheel")
    torch: Exact
    torch_npu: Exact
    cann: Cann


class Exclusion(_Table):
    python: OneOrMore[Python] = []
    triton_ascend: OneOrMore[Release] = []
    torch: OneOrMore[Exact] = []
    torch_npu: OneOrMore[Exact] = []
    cann: OneOrMore[Cann] = []


class AxesTable(_StackSettings):
    python: Annotated[OneOrMore[Python], Filled]
    triton_ascend: Annotated[OneOrMore[Release], Filled]
    torch: Annotated[OneOrMore[Exact], Filled] = Field(default=[], description="Left out, it follows torch-npu")
    torch_npu: Annotated[OneOrMore[Exact], Filled]
    cann: Annotated[OneOrMore[Cann], Filled]
    exclude: list[Exclusion] = []


class VariantTable(_Table):
    extends: str = Field(default="baseline", description="The built-in variant to start from")
    env: dict[Variable, Annotated[str, Field(pattern=r"^[^\x00]*$")]] = {}
    unset: OneOrMore[Variable] = []
    launch: dict[str, Any] = Field(default={}, description="Options added to every kernel launch")


class SuiteTable(_Table):
    path: str | None = Field(default=None, description="Your tests; left out, the bundled suite")
    install: OneOrMore[str] = Field(
        default=[], description='Requirements and project folders that they need, such as ".[test]"'
    )
    stand_in_modules: OneOrMore[Module] = Field(
        default=[], description="Modules that need a native NPU library; on the host they import as empty stand-ins"
    )
    variants: OneOrMore[str] = Field(default=[], description="The variants to run; left out, all")


class PolicyTable(_Table):
    min_evidence: Annotated[str, AfterValidator(_sufficient)] = Field(
        default="npu", json_schema_extra={"enum": [level.value for level in SUFFICIENT]}
    )
    full: bool = Field(default=False, description="Demand full, unfiltered runs on both sides")
    block: OneOrMore[str] = Field(default=[], description="The kinds of warning that block a release")
    required: OneOrMore[str] = Field(
        default=[], description="Patterns over STACK or STACK/VARIANT; left out, every cell"
    )
    pairs: dict[str, str] = Field(
        default={}, description="A candidate's stack, and the baseline stack to judge it against"
    )


class MatrixFile(_Table):
    model_config = ConfigDict(title="matrix.toml")

    chip: Chips = Field(default=[], description="For stacks that name none")
    vendor_index: str | None = Field(default=None, description="Asked for the vendor's wheels that your index lacks")
    images: dict[str, str] = Field(
        default={}, description="A CANN version or stack id, and the container image to use for it"
    )
    stacks: dict[str, StackTable] = {}
    axes: Annotated[list[AxesTable], BeforeValidator(as_list)] = []
    variants: dict[str, VariantTable] = {}
    suite: SuiteTable = SuiteTable()
    policy: PolicyTable = PolicyTable()


_TABLES: dict[str, type[_Table]] = {
    "stacks": StackTable,
    "axes": AxesTable,
    "exclude": Exclusion,
    "variants": VariantTable,
    "suite": SuiteTable,
    "policy": PolicyTable,
}


def _explain(problem: ErrorDetails) -> str:
    steps = [f"[{s + 1}]" if isinstance(s, int) else f".{s}" if "." not in s else f'."{s}"' for s in problem["loc"]]
    key, value = "".join(steps).removeprefix("."), problem["input"]
    if problem["type"] == "missing":
        return f"{key} is missing. Add it."
    if problem["type"] == "extra_forbidden":
        table = next((_TABLES[str(s)] for s in reversed(problem["loc"][:-1]) if s in _TABLES), MatrixFile)
        known = [str(field.alias) for field in table.model_fields.values()]
        close = difflib.get_close_matches(str(problem["loc"][-1]), known, n=1)
        return f"{key} is not a known key. " + (f"Did you mean {close[0]}?" if close else f"Use: {', '.join(known)}.")
    if problem["type"] == "string_type" and isinstance(value, int | float):
        return f"{key} = {value!r} is not text. Put it in quotes; without them, 3.10 would read as 3.1."
    fix = "Write it as a table" if problem["type"] == "model_type" else problem["msg"].removeprefix("Value error, ")
    return f"{key} = {value!r:.100}: {fix}."


def validate(document: dict[str, Any]) -> MatrixFile:
    try:
        return MatrixFile.model_validate(document)
    except ValidationError as error:
        raise UsageError("\n  ".join(_explain(problem) for problem in error.errors()[:20])) from None
