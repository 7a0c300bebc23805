"""Reading and writing results.json."""

import contextlib
import dataclasses
import io
import json
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from ascend_matrix.errors import UsageError
from ascend_matrix.files import replace_file
from ascend_matrix.results.record.records import SCHEMA_VERSION, Accuracy, CaseResult, Cell, RawCell, Run, Status

RESULTS_FILE = "results.json"
MAX_RESULTS_BYTES = 1_000_000_000
_Record = TypeVar("_Record")
_RUN, _CELL, _RAW_CELL, _ACCURACY = TypeAdapter(Run), TypeAdapter(Cell), TypeAdapter(RawCell), TypeAdapter(Accuracy)
# Tests are most of the file, so theirs are the only fields that are left out when they hold the default.
_OMITTED = {field.name: field.default for field in dataclasses.fields(CaseResult) if field.name != "message"}


def results_file(path: Path) -> Path:
    return path / RESULTS_FILE if path.is_dir() else path


def load_run(path: Path) -> Run:
    """Read a results folder, or the results.json in one."""
    path = results_file(path)
    document = _read_json(path, partial(_compact, {}))
    if not isinstance(document, dict) or not {"schema_version", "cells"} <= document.keys():
        raise UsageError(f"{path} is not the results.json of an ascend-matrix run. Give the folder that a run wrote.")
    if document["schema_version"] != SCHEMA_VERSION:
        raise UsageError(
            f"{path} has schema_version {document['schema_version']!r}, and this ascend-matrix reads only "
            f"{SCHEMA_VERSION}. If a newer release wrote it, upgrade ascend-matrix."
        )
    return _validate(_RUN, document, path)


def load_raw_cell(path: Path) -> RawCell:
    document = _read_json(path)
    if isinstance(document, dict) and document.get("status", Status.PASS) != Status.PASS:
        # The first release wrote `status`, with `pass` for a cell that had not stopped.
        document["stopped"] = document["status"]
    return _validate(_RAW_CELL, document, path)


def save_run(run: Run, folder: Path) -> None:
    # A cell at a time, so that a large run's text is in memory only once.
    head, opening, tail = dump_cell(dataclasses.replace(run, cells=())).partition(b'"cells":[')
    content = io.BytesIO()
    content.write(head + opening)
    content.writelines(b"," * bool(index) + dump_cell(cell) for index, cell in enumerate(run.cells))
    content.write(tail)
    replace_file(folder / RESULTS_FILE, content.getvalue())


def _compact(shared: dict[object, object], table: dict[str, Any]) -> object:
    """Shrink a large run as it is parsed: keep one copy of what cells repeat, and make each cell a record at once."""
    for name, value in table.items():
        if isinstance(value, str):
            table[name] = shared.setdefault(value, value)
    # What is damaged stays a dict, and is reported with its place when the whole run is validated.
    with contextlib.suppress(ValidationError):
        if "curve" in table:
            figure = _ACCURACY.validate_python(table)
            return shared.setdefault(figure, figure)
        if "tests" in table:
            return _CELL.validate_python(table)
    return table


def _read_json(path: Path, hook: Callable[[dict[str, Any]], object] | None = None) -> Any:
    try:
        if path.stat().st_size > MAX_RESULTS_BYTES:
            raise UsageError(f"{path} is larger than the limit of {MAX_RESULTS_BYTES:,} bytes. Is it the right file?")
        return json.loads(path.read_text(encoding="utf-8-sig"), object_hook=hook)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Give the folder that a run wrote.") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is truncated or is not JSON ({error}). Copy it again, or finish its run with --resume."
        ) from error


def _validate(adapter: TypeAdapter[_Record], document: object, path: Path) -> _Record:
    try:
        return adapter.validate_python(document)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        place = ".".join(map(str, first["loc"]))
        found = "" if isinstance(first["input"], dict | list) else f" (found {first['input']!r:.80})"
        raise UsageError(
            f"{path} is damaged at {place}: {first['msg']}{found}. Restore it, or run the matrix again."
        ) from error


def dump_cell(record: Run | Cell | RawCell) -> bytes:
    text = json.dumps(record, default=_fields, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return (text + "\n").encode(errors="backslashreplace")


def _fields(record: Any) -> dict[str, object]:
    values = ((name, getattr(record, name)) for name in record.__dataclass_fields__)
    if isinstance(record, CaseResult):
        return {name: value for name, value in values if value != _OMITTED.get(name, dataclasses.MISSING)}
    return {name: _finite(value) for name, value in values}


def _finite(value: object) -> object:
    """JSON has no infinity and no NaN, so they are written as the strings "inf", "-inf" and "nan"."""
    if isinstance(value, tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


# Fields that have a default in the records, and that outside scripts may rely on all the same.
_ALWAYS_WRITTEN = {
    "Cell": ("compiler", "reason", "warnings", "tests"),
    "CaseResult": ("message",),
    "Gate": ("reasons",),
    "Reason": ("test",),
}


class _Generator(GenerateJsonSchema):
    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return {"anyOf": [{"type": "number"}, {"enum": ["inf", "-inf", "nan"]}]}


def results_schema() -> dict[str, Any]:
    schema = TypeAdapter(Run).json_schema(schema_generator=_Generator)
    schema["required"] += ["schema_version", "gate"]
    for record, fields in _ALWAYS_WRITTEN.items():
        schema["$defs"][record]["required"] += fields
    return {"$schema": _Generator.schema_dialect} | schema | {"title": "ascend-matrix results.json"}
