"""Which of a repository's Python files can load which. Any folder may be on the import path."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from ascend_matrix.run.changed.sources import Source

_SCRIPT = re.compile(r"[\w-]+\.py\b")


class Graph:
    """Holds the files that were added, and all that they can load."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.files = set(files)
        # A file or a folder, without `.py`, by the name under which it would be imported.
        self._named: dict[str, set[Path]] = defaultdict(set)
        for file in self.files:
            for place in (file.with_suffix(""), *file.parents):
                self._named[place.name].add(place)
        # None for a file that cannot be read.
        self.sources: dict[Path, Source | None] = {}
        self._found: dict[tuple[str, Path | None], set[Path]] = {}
        self._loaded_by: dict[Path, set[Path]] = defaultdict(set)

    def add(self, starts: Iterable[Path]) -> None:
        waiting = list(starts)
        while waiting:
            file = waiting.pop()
            if file not in self.sources:
                for other in self._read(file):
                    self._loaded_by[other].add(file)
                    waiting.append(other)

    def _read(self, file: Path) -> Iterator[Path]:
        yield from self.files.intersection(folder / "__init__.py" for folder in file.parents)
        try:
            source = self.sources[file] = Source(file.read_bytes())
        except (SyntaxError, OSError):
            self.sources[file] = None
            return
        for name in source.modules():
            yield from self.files_of(name, file)
        for script in {script for text in source.texts for script in _SCRIPT.findall(text)}:
            yield from self.files.intersection(Path(f"{place}.py") for place in self._named.get(script[:-3], ()))

    def files_of(self, name: str, importer: Path) -> set[Path]:
        """Those that importing `name` may run."""
        key = name, importer if name.startswith(".") else None
        if key not in self._found:
            self._found[key] = set(self._search(name, importer))
        return self._found[key]

    def _search(self, name: str, importer: Path) -> Iterator[Path]:
        parts = name.lstrip(".").split(".")
        if dots := len(name) - len(name.lstrip(".")):
            places = {Path(os.path.normpath(importer.joinpath(*[".."] * dots)))}
        else:
            places = self._named.get(parts.pop(0), set())
        for place in places:
            for depth in range(len(parts) + 1):
                module = place.joinpath(*parts[:depth])
                if module not in self._named.get(module.name, ()):
                    break
                yield from self.files & {Path(f"{module}.py"), module / "__init__.py"}

    def loading(self, files: Iterable[Path]) -> list[Path]:
        """These files, and all that can load one of them, through others too. The nearest come first."""
        found = sorted(files)
        seen = set(found)
        for file in found:
            new = self._loaded_by[file] - seen
            seen |= new
            found += sorted(new)
        return found
