"""The one way in which our TOML files are checked: tables as people type them, and messages for their mistakes."""

import difflib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from ascend_matrix.errors import UsageError
from ascend_matrix.files import read_toml
from ascend_matrix.plan.tables import as_list, normal_keys

T = TypeVar("T")
_MISTAKES_SHOWN = 20
_ADVICE = {
    "string_type": "Write it as text, in quotes.",
    "model_type": "Write it as a table.",
    "too_short": "Name at least one, or leave the key out.",
}


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("It is empty. Fill it in")
    return text.strip()


Text = Annotated[str, AfterValidator(_filled)]
OneOrMore = Annotated[
    tuple[T, ...],
    BeforeValidator(
        lambda value: value if isinstance(value, tuple) else tuple(as_list(value)),
        json_schema_input_type=str | list[str],
    ),
]
Filled = Field(min_length=1)
Texts = Annotated[OneOrMore[Text], Filled]


def choices(typed: str, allowed: Collection[str]) -> str:
    close = difflib.get_close_matches(typed, allowed, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Use one of: {', '.join(allowed)}."


def among(*allowed: str) -> AfterValidator:
    def known(word: str) -> str:
        normal = word.strip().lower().replace("-", "_")
        if normal not in allowed:
            raise ValueError(f"`{word}` is not known. {choices(normal, allowed)}")
        return normal

    return AfterValidator(known)


def _dashed(name: str) -> str:
    return name.replace("_", "-")


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", alias_generator=_dashed)

    @model_validator(mode="before")
    @classmethod
    def _with_known_keys(cls, table: Any) -> Any:
        """A field's name stands for its key, as `tests` does for `test`."""
        if not isinstance(table, dict):
            return table
        keys = {_dashed(name): str(field.alias) for name, field in cls.model_fields.items()}
        known = {}
        for typed, value in table.items():
            key = keys.get(_dashed(typed)) or str(typed)
            if key not in keys.values():
                raise ValueError(f"`{typed}` is not a known key. {choices(key, list(keys.values()))}")
            if key in known:
                raise ValueError(f"`{key}` is given twice. Keep one.")
            known[key] = value
        return known


_File = TypeVar("_File", bound=Table)


def load_tables(path: Path, shape: type[_File]) -> _File:
    written = read_toml(path)
    try:
        return shape.model_validate(normal_keys(written))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except ValidationError as error:
        mistakes = "\n  ".join(map(_explain, error.errors()[:_MISTAKES_SHOWN]))
        raise UsageError(f"{path}: {mistakes}") from None


def _explain(problem: ErrorDetails) -> str:
    """Where the mistake is, what it is, and what to do."""
    steps, kind, value = problem["loc"], problem["type"], problem["input"]
    entry = ""
    if len(steps) > 1 and isinstance(steps[1], int) and (len(steps) > 2 or isinstance(value, dict)):
        entry, steps = f"[[{steps[0]}]] {steps[1] + 1}: ", steps[2:]
    key = ".".join(f'"{step}"' if "." in step else step for step in steps if isinstance(step, str))
    if kind == "missing":
        return f"{entry}`{key}` is missing. Add it."
    advice = _ADVICE.get(kind) or problem["msg"].removeprefix("Value error, ")
    if kind == "list_type":
        advice = f"Start each entry with [[{key}]]."
    if not advice.endswith((".", "?")):
        advice += "."
    if not key:
        return entry + advice
    return f"{entry}{key}: {advice}" if isinstance(value, dict) else f"{entry}{key} = {_as_typed(value):.200}: {advice}"


def _as_typed(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_typed, value))}]"
    return f'"{value}"' if isinstance(value, str) else str(value)
