"""Read what one pytest process and its workers streamed to disk, however they ended."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ascend_matrix.results.record.records import Outcome, RawCase
from ascend_matrix_plugin.shared.text import MAX_DETAIL, shortened

# Written by the runner once pytest has ended by itself, or at a limit. An interrupted pass has none.
ENDING_FILE = "ending"
DEADLINE = "deadline"
_FAILED, _INTERNAL_ERROR = "1", "3"
# The events that begin or end a test or the import of a file.
_OF_A_TEST = ("start", "result", "imported", "unwanted")
_LAST_WORDS = 1000
_RESULT = TypeAdapter(RawCase)


@dataclass
class Pass:
    # Test id -> feature, in the order of collection. None until a worker has collected.
    collected: dict[str, str] | None = None
    results: dict[str, RawCase] = field(default_factory=dict)
    imported: set[str] = field(default_factory=set)
    a_process_died: bool = False
    ending: str | None = None
    # A plugin or a conftest.py failed the session, apart from its tests.
    overruled: bool = False
    # A file outside the selection stopped at its import, which pytest counts as a failure.
    unwanted_stopped: bool = False
    deselected: int = 0
    filters: tuple[str, ...] = ()
    project_files: dict[str, str] = field(default_factory=dict)

    @property
    def status(self) -> int | None:
        if self.unwanted_stopped and self.ending == _FAILED and not self.overruled:
            return None
        return int(self.ending) if self.ending and self.ending != DEADLINE else None


def _events(path: Path) -> Iterator[dict[str, Any]]:
    for line in path.read_bytes().splitlines():
        try:
            yield json.loads(line)
        except ValueError:
            # A kill or a full disk cuts the last line short. That test runs again.
            return


def read_pass(folder: Path) -> Pass:
    ending = folder / ENDING_FILE
    found = Pass(ending=ending.read_text(encoding="utf-8") if ending.exists() else None)
    for path in sorted(folder.glob("*.jsonl")):
        unfinished, kind = None, None
        for event in _events(path):
            kind = event.pop("event")
            if kind == "collected":
                found.collected = (found.collected or {}) | {test["id"]: test["feature"] for test in event["tests"]}
            elif kind == "result":
                found.results.setdefault(event["id"], _result(event))
            elif kind == "imported" and unfinished:
                found.imported.add(unfinished["id"])
            elif kind == "project":
                found.project_files = event["files"] | found.project_files
            elif kind == "filters":
                found.deselected, found.filters = event["deselected"], tuple(event["options"])
            elif kind == "overruled":
                found.overruled = True
            elif kind == "unwanted":
                found.unwanted_stopped = True
            if kind in _OF_A_TEST:
                unfinished = event if kind == "start" else None
        found.a_process_died |= kind != "finished" or unfinished is not None
        death = _death(unfinished, path, found.ending) if unfinished else None
        if death:
            found.results.setdefault(death.id, death)
    return found


def _result(event: dict[str, Any]) -> RawCase:
    try:
        return _RESULT.validate_python(event)
    except ValidationError:
        # Another suite may well use the property name "accuracy" for figures of its own.
        return _RESULT.validate_python(event | {"accuracy": ()})


def _text(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace") if log.exists() else ""


def _death(start: dict[str, Any], events: Path, ending: str | None) -> RawCase | None:
    trace = _text(events.with_suffix(".fault")).partition("\nExtension modules:")[0]
    last_words = _text(events.with_suffix(".stderr")).strip()[-_LAST_WORDS:]
    fatal = re.match(r"Fatal Python error: (.*)", trace)
    if trace.startswith("Timeout ("):
        outcome, kind, message = Outcome.TIMEOUT, "timeout", f"ended at the limit of {start['limit']:g} s for a test"
    elif fatal:
        outcome, kind, message = Outcome.CRASHED, "crash", f"the worker died: {fatal[1]}"
    elif ending == DEADLINE:
        outcome, kind, message = Outcome.TIMEOUT, "timeout", "ended at the cell's deadline"
    elif ending not in (None, _INTERNAL_ERROR):
        outcome, kind, message = Outcome.CRASHED, "crash", "the worker exited, or was killed, as when memory runs out"
    else:
        return None
    return RawCase(
        id=start["id"],
        feature=start["feature"],
        outcome=outcome,
        kind=kind,
        message=f"{message}\nIts last words on stderr:\n{last_words}" if last_words else message,
        detail=shortened(trace, MAX_DETAIL),
    )
