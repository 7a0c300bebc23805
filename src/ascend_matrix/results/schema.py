"""The JSON Schema of results.json."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from ascend_matrix.results.records import Run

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
