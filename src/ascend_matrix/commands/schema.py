"""`schema`: print the JSON Schema of results.json or matrix.toml."""

import argparse
import json
from collections.abc import Callable

from ascend_matrix.plan.document import MatrixFile
from ascend_matrix.results.record.store import results_schema

_SCHEMAS: dict[str, Callable[[], object]] = {"results": results_schema, "matrix": MatrixFile.model_json_schema}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="results", type=_stem, choices=_SCHEMAS, help="default: results")


def _stem(name: str) -> str:
    return name.lower().partition(".")[0]


def run(args: argparse.Namespace) -> int:
    print(json.dumps(_SCHEMAS[args.file](), indent=2))
    return 0
