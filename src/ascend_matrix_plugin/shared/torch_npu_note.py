"""Which torch_npu a cell's pytest ran on the CPU, left in its folder of events for the runner."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_FILE = "torch_npu.json"


@dataclass(frozen=True)
class TorchNpuNote:
    ran: Literal["wheel", "stand-in"] | None
    # Why none did, or why the stand-in did unasked.
    reason: str | None = None

    @classmethod
    def read(cls, folder: Path) -> "TorchNpuNote | None":
        path = folder / _FILE
        return cls(**json.loads(path.read_text(encoding="utf-8"))) if path.exists() else None

    def write(self, folder: Path) -> None:
        # Every worker writes the same, while the runner may be reading.
        draft = folder / f"{os.getpid()}.torch_npu"
        draft.write_text(json.dumps(vars(self)), encoding="utf-8")
        draft.replace(folder / _FILE)
