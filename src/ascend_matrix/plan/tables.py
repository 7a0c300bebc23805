"""The tables of matrix.toml with their keys in one spelling, and axes expanded into stacks.

`nox -l` lists the stacks through this module, so it uses only what nox itself needs.
"""

import collections
import itertools
import math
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
    # Each version, with all that an exclusion can name it by.
    named = {key: [{key: version} for version in versions] for key, versions in lists.items()}
    for names in () if "torch" in lists else named["torch-npu"]:
        names["torch"] = Version(torch_of(str(names["torch-npu"])))
    excluded: set[tuple[str | Version, ...]] = set()
    for rule in axes.get("exclude", []):
        wanted = {key: {_meaning(key, version) for version in as_list(value)} for key, value in rule.items()}
        matched = {
            axis: [names[axis] for names in own if all(names[key] in wanted[key] for key in names.keys() & wanted)]
            for axis, own in named.items()
        }
        if not all(matched.values()):
            raise UsageError(
                f"{where}.exclude has {rule}, which matches no combination. Mend its versions or remove it."
            )
        excluded.update(itertools.product(*matched.values()))
    count = count - len(excluded)
    if count > MAX_STACKS:
        raise UsageError(f"{where} expands into {count:,} stacks, and the limit is {MAX_STACKS}. Shorten its lists.")
    settings = {key: value for key, value in axes.items() if key not in (*COMPONENTS, "exclude")}
    kept = (combination for combination in itertools.product(*lists.values()) if combination not in excluded)
    tables = (dict(zip(lists, map(str, combination), strict=True)) for combination in kept)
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
