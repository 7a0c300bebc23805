"""Has the stack import one module of its triton from a damaged copy. The shared environment stays as it is."""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec


class _Mutant:
    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        # Read late, since each cell is a fork that gets its variables after Python has started.
        if name == os.environ.get("TRITON_MUTANT_MODULE"):
            return importlib.util.spec_from_file_location(name, os.environ["TRITON_MUTANT_FILE"])
        return None


sys.meta_path.insert(0, _Mutant)
