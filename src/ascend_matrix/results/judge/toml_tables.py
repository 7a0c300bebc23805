"""Tables of expectations.toml as people type them, and messages for their mistakes."""

import difflib
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import ErrorDetails


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("It is empty. Fill it in")
    return text.strip()


Text = Annotated[str, AfterValidator(_filled)]
_ONE_OR_MORE = BeforeValidator(lambda value: tuple(value) if isinstance(value, list | tuple) else (value,))
Texts = Annotated[tuple[Text, ...], Field(min_length=1), _ONE_OR_MORE]


def _choices(typed: str, allowed: Collection[str]) -> str:
    close = difflib.get_close_matches(typed, allowed, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Use one of: {', '.join(allowed)}."


def among(*allowed: str) -> AfterValidator:
    def known(words: tuple[str, ...]) -> tuple[str, ...]:
        for word in words:
            if word.lower().replace("-", "_") not in allowed:
                raise ValueError(f"`{word}` is not known. {_choices(word.lower(), allowed)}")
        return tuple(word.lower().replace("-", "_") for word in words)

    return AfterValidator(known)


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, alias_generator=lambda name: name.replace("_", "-"))

    @model_validator(mode="before")
    @classmethod
    def _in_one_spelling(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        keys = {name.replace("_", "-"): str(field.alias) for name, field in cls.model_fields.items()}
        normal = {}
        for typed, value in table.items():
            key = typed.strip().lower().replace("_", "-")
            key = keys.get(key, key)
            if key not in keys.values():
                raise ValueError(f"unknown key `{typed}`. {_choices(key, list(keys.values()))}")
            if key in normal:
                raise ValueError(f"`{key}` is given twice, once as `{typed}`. Remove one.")
            normal[key] = value
        return normal


def explain(problem: ErrorDetails) -> str:
    """Where the mistake is, what it is, and what to do."""
    steps, kind = problem["loc"], problem["type"]
    entry = f"[[{steps[0]}]] {steps[1] + 1}: " if len(steps) > 1 and isinstance(steps[1], int) else ""
    key = ".".join(step for step in (steps[2:] if entry else steps) if isinstance(step, str))
    if kind == "missing":
        return f"{entry}`{key}` is missing. Add it."
    advice = {
        "string_type": "Write it as text, in quotes.",
        "list_type": f"Start each entry with [[{key}]].",
        "too_short": "Name at least one, or leave the key out.",
    }.get(kind, problem["msg"].removeprefix("Value error, ").removesuffix(".") + "." * (problem["msg"][-1] != "?"))
    if isinstance(problem["input"], dict) or not key:
        return f"{entry}{key}{': ' * bool(key)}{advice}"
    return f"{entry}{key} = {_as_typed(problem['input']):.200}: {advice}"


def _as_typed(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_typed, value))}]"
    return f'"{value}"' if isinstance(value, str) else str(value)
