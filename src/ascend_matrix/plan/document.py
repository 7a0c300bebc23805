"""The shape of matrix.toml."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from ascend_matrix.plan.cann import CannVersion
from ascend_matrix.plan.tables import as_list
from ascend_matrix.plan.toml_tables import Filled, OneOrMore, Table, among
from ascend_matrix_plugin.shared.evidence import SUFFICIENT

_SUFFICIENT = [level.value for level in SUFFICIENT]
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


def _requirement(text: str) -> str:
    try:
        return str(Requirement(text))
    except InvalidRequirement:
        raise ValueError('Write a requirement, such as "fastapi<0.124"') from None


def _python(text: str) -> str:
    if not re.fullmatch(r"3\.[1-9]\d(\.\d+)?", text.strip()):
        raise ValueError('Write a Python version from 3.10 on, such as "3.11"')
    return text.strip()


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("A variable's name has only letters, digits and _")
    return name


def _few_chips(names: tuple[str, ...]) -> tuple[str, ...]:
    distinct = tuple(dict.fromkeys(names))
    if len(distinct) > MAX_CHIPS:
        raise ValueError(f"That is {len(distinct):,} chips, and the limit is {MAX_CHIPS}. Shorten the list")
    return distinct


def _storable(options: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(options, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("An option cannot be a date, inf or nan. Write it as text, in quotes") from None
    return options


def _module(name: str) -> str:
    if not all(part.isidentifier() for part in name.strip().removesuffix(".*").split(".")):
        raise ValueError('Write the name that Python imports, such as "my_package._C", or "package.*" for all of one')
    return name.strip()


Python = Annotated[str, AfterValidator(_python)]
Exact = Annotated[str, AfterValidator(exact_version)]
Release = Annotated[str, AfterValidator(release_or_wheel)]
Cann = Annotated[str, AfterValidator(lambda text: str(CannVersion.parse(text)))]
Variable = Annotated[str, AfterValidator(_variable)]
Module = Annotated[str, AfterValidator(_module)]
Chips = Annotated[OneOrMore[str], AfterValidator(_few_chips)]


class _StackSettings(Table):
    default: bool = Field(default=True, description="false: runs only with --all or --stack")
    chip: Chips = Field(default=(), description="The chips to compile for, one cell each")
    ascendnpu_ir: Exact | None = Field(
        default=None, description="The compiler to use on the host, in place of this CANN's"
    )


class StackTable(_StackSettings):
    python: Python
    triton_ascend: Release = Field(description="A version, or the path of a wheel")
    torch: Exact
    torch_npu: Exact
    cann: Cann


class Exclusion(Table):
    python: OneOrMore[Python] = ()
    triton_ascend: OneOrMore[Release] = ()
    torch: OneOrMore[Exact] = ()
    torch_npu: OneOrMore[Exact] = ()
    cann: OneOrMore[Cann] = ()


class AxesTable(_StackSettings):
    python: Annotated[OneOrMore[Python], Filled]
    triton_ascend: Annotated[OneOrMore[Release], Filled]
    torch: Annotated[OneOrMore[Exact], Filled] = Field(default=(), description="Left out, it follows torch-npu")
    torch_npu: Annotated[OneOrMore[Exact], Filled]
    cann: Annotated[OneOrMore[Cann], Filled]
    exclude: list[Exclusion] = Field(default=[])


class VariantTable(Table):
    extends: str = Field(default="baseline", description="The built-in variant to start from")
    env: dict[Variable, Annotated[str, Field(pattern=r"^[^\x00]*$")]] = Field(default={})
    unset: OneOrMore[Variable] = ()
    launch: Annotated[dict[str, Any], AfterValidator(_storable)] = Field(
        default={}, description="Options added to every kernel launch"
    )


class SuiteTable(Table):
    path: str | None = Field(default=None, description="Your tests; left out, the bundled suite")
    install: OneOrMore[str] = Field(
        default=(), description='Requirements and project folders that they need, such as ".[test]"'
    )
    overrides: OneOrMore[Annotated[str, AfterValidator(_requirement)]] = Field(
        default=(), description="Requirements that replace what other packages ask of the same package"
    )
    stand_in_modules: OneOrMore[Module] = Field(
        default=(), description="Modules that need a native NPU library; on the host they import as empty stand-ins"
    )
    variants: OneOrMore[str] = Field(default=(), description="The variants to run; left out, all")


class PolicyTable(Table):
    min_evidence: Annotated[str, among(*_SUFFICIENT)] = Field(default="npu", json_schema_extra={"enum": [*_SUFFICIENT]})
    full: bool = Field(default=False, description="Demand full, unfiltered runs on both sides")
    block: OneOrMore[str] = Field(default=(), description="The kinds of warning that block a release")
    required: OneOrMore[str] = Field(
        default=(), description="Patterns over STACK or STACK/VARIANT; left out, every cell"
    )
    pairs: dict[str, str] = Field(
        default={}, description="A candidate's stack, and the baseline stack to judge it against"
    )


class MatrixFile(Table):
    model_config = ConfigDict(title="matrix.toml")

    chip: Chips = Field(default=(), description="For stacks that name none")
    vendor_index: str | None = Field(default=None, description="Asked for the vendor's wheels that your index lacks")
    images: dict[str, str] = Field(
        default={}, description="A CANN version or stack id, and the container image to use for it"
    )
    stacks: dict[str, StackTable] = Field(default={})
    axes: Annotated[list[AxesTable], BeforeValidator(as_list)] = Field(default=[])
    variants: dict[str, VariantTable] = Field(default={})
    suite: SuiteTable = SuiteTable()
    policy: PolicyTable = PolicyTable()
