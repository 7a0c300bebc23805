"""The tables of matrix.toml with their keys in one spelling, and axes expanded into stacks.

`nox -l` lists the stacks through this module, so it uses the standard library alone.
"""

import collections
import itertools
import math
from pathlib import Path
from typing import Any

from ascend_matrix.errors import UsageError
from ascend_matrix.plan.cann import CannVersion

COMPONENTS = ("python", "triton-ascend", "torch", "torch-npu", "cann")
MAX_STACKS = 500
# The keys of these tables are the user's own names.
_NAMED = ("stacks", "variants")
_VERBATIM = ("env", "launch", "pairs", "images")


def normal_keys(value: Any, where: str = "the top level") -> Any:
    if isinstance(value, list):
        return [normal_keys(item, where) for item in value]
    if not isinstance(value, dict):
        return value
    table: dict[str, Any] = {}
    for written, inner in value.items():
        key = written.strip().lower().replace("_", "-")
        if key in table:
            raise UsageError(f"{where} has the key {key} twice, once spelled {written!r}. Keep one.")
        if key in _NAMED and isinstance(inner, dict):
            table[key] = {name: normal_keys(entry, f"{key}.{name!r}") for name, entry in inner.items()}
        else:
            table[key] = inner if key in _VERBATIM else normal_keys(inner, key)
    return table


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def torch_of(torch_npu: str) -> str:
    """torch_npu is numbered after the torch that it is built for."""
    return torch_npu.split(".post")[0].split("rc")[0]


def _spelled(component: str, version: str) -> str:
    if component == "cann":
        return str(CannVersion.parse(version))
    return version if version.endswith(".whl") else version.strip().lower().removeprefix("v")


def _combinations(axes: dict[str, Any], where: str) -> list[dict[str, Any]]:
    lists = {
        key: list(dict.fromkeys(_spelled(key, v) for v in as_list(axes[key]))) for key in COMPONENTS if key in axes
    }
    if (count := math.prod(map(len, lists.values()))) > MAX_STACKS:
        raise UsageError(f"{where} expands into {count:,} stacks, and the limit is {MAX_STACKS}. Shorten its lists.")
    settings = {key: value for key, value in axes.items() if key not in (*COMPONENTS, "exclude")}
    tables = [dict(zip(lists, versions, strict=True)) | settings for versions in itertools.product(*lists.values())]
    tables = [{"torch": torch_of(table["torch-npu"])} | table for table in tables]
    kept = tables
    for rule in axes.get("exclude", []):
        barred = {key: [_spelled(key, version) for version in as_list(value)] for key, value in rule.items()}
        excluded = [table for table in tables if all(table[key] in versions for key, versions in barred.items())]
        if not excluded:
            raise UsageError(
                f"{where}.exclude has {rule}, which matches no combination. Mend its versions or remove it."
            )
        kept = [table for table in kept if table not in excluded]
    return kept


def default_id(table: dict[str, Any]) -> str:
    release = table["triton-ascend"]
    release = Path(release).name.split("-")[1] if release.endswith(".whl") else release
    return f"ta{release}-torch{table['torch']}-cann{table['cann']}"


def stack_tables(document: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Every stack by its id: those written out, then those of the axes."""
    stacks = dict(document.get("stacks", {}))
    namesakes = collections.defaultdict(list)
    for number, axes in enumerate(as_list(document.get("axes", [])), start=1):
        for table in _combinations(axes, f"axes[{number}]"):
            namesakes[default_id(table)].append(table)
    for name, tables in namesakes.items():
        telling = {
            key: tag for key, tag in (("torch-npu", "npu"), ("python", "py")) if len({t[key] for t in tables}) > 1
        }
        for table in tables:
            stack_id = name + "".join(f"-{tag}{table[key]}" for key, tag in telling.items())
            if stack_id in stacks:
                raise UsageError(
                    f"the axes give the stack {stack_id}, which is defined already. Exclude or remove one."
                )
            stacks[stack_id] = table
    if len(stacks) > MAX_STACKS:
        raise UsageError(f"there are {len(stacks):,} stacks, and the limit is {MAX_STACKS}. Split the file.")
    return stacks
