"""The tables of matrix.toml with their keys in one spelling, and axes expanded into stacks.

`nox -l` lists the stacks through this module, so it uses only what nox itself needs.
"""

import collections
import itertools
import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

from packaging.version import Version

from ascend_matrix.errors import UsageError
from ascend_matrix.plan.cann import CannVersion

COMPONENTS = ("python", "triton-ascend", "torch", "torch-npu", "cann")
MAX_STACKS = 500
# Of one table of axes, before its exclusions.
MAX_COMBINATIONS = 100_000
# The keys of these tables are the user's own names.
_NAMED = ("stacks", "variants", "bounds")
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
        if key in (*_NAMED, "pairs", "images") and isinstance(inner, dict):
            _refuse_unquoted_dots(key, inner)
        if key in _NAMED and isinstance(inner, dict):
            table[key] = {name: normal_keys(entry, f"{key}.{name!r}") for name, entry in inner.items()}
        else:
            table[key] = inner if key in _VERBATIM else normal_keys(inner, key)
    return table


def _refuse_unquoted_dots(key: str, named: dict[str, Any]) -> None:
    """TOML reads the dots of a name without quotes as tables within tables."""
    for name, entry in named.items():
        parts = [name]
        while isinstance(entry, dict) and entry:
            part, entry = next(iter(entry.items()))
            if key in _NAMED and (not isinstance(entry, dict) or part.strip().lower() in _VERBATIM):
                break
            parts.append(part)
        if len(parts) > 1:
            name = ".".join(parts)
            raise UsageError(f'{key}.{name} has dots in its name. Put the name in quotes: {key}."{name}".')


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def torch_of(torch_npu: str) -> str:
    """torch_npu is numbered after the torch that it is built for."""
    return Version(torch_npu).base_version


def _meaning(component: str, version: str) -> str | Version:
    """Equal for all spellings of one version. As text, it is the normal spelling."""
    if component == "cann":
        return str(CannVersion.parse(version))
    return version.strip() if component == "python" or version.endswith(".whl") else Version(version)


def _combinations(axes: dict[str, Any], where: str) -> list[dict[str, Any]]:
    lists = {key: dict.fromkeys(_meaning(key, v) for v in as_list(axes[key])) for key in COMPONENTS if key in axes}
    count = math.prod(map(len, lists.values()))
    if count > MAX_COMBINATIONS:
        raise UsageError(
            f"{where} has {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}. Shorten its lists."
        )
    # For each component, the places on its axis that a version stands for.
    places = {key: {version: {place} for place, version in enumerate(versions)} for key, versions in lists.items()}
    if "torch" not in lists:
        places["torch"] = collections.defaultdict(set)
        for place, version in enumerate(lists["torch-npu"]):
            places["torch"][Version(torch_of(str(version)))].add(place)
    excluded: set[tuple[int, ...]] = set()
    for rule in axes.get("exclude", []):
        matched: dict[str, Collection[int]] = {key: range(len(versions)) for key, versions in lists.items()}
        for key, value in rule.items():
            axis = key if key in lists else "torch-npu"
            named = (place for version in as_list(value) for place in places[key].get(_meaning(key, version), ()))
            matched[axis] = {place for place in named if place in matched[axis]}
        if not all(matched.values()):
            raise UsageError(
                f"{where}.exclude has {rule}, which matches no combination. Mend its versions or remove it."
            )
        excluded.update(itertools.product(*matched.values()))
    count = count - len(excluded)
    if count > MAX_STACKS:
        raise UsageError(f"{where} expands into {count:,} stacks, and the limit is {MAX_STACKS}. Shorten its lists.")
    settings = {key: value for key, value in axes.items() if key not in (*COMPONENTS, "exclude")}
    spelled = {key: list(map(str, versions)) for key, versions in lists.items()}
    tables = [
        {key: spelled[key][place] for key, place in zip(lists, combination, strict=True)}
        for combination in itertools.product(*(range(len(versions)) for versions in lists.values()))
        if combination not in excluded
    ]
    return [{"torch": torch_of(table["torch-npu"])} | table | settings for table in tables]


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
