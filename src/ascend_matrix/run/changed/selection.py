"""Choose the test files that a change can affect. A test wrongly left out is a false pass, so doubt runs them all."""

import contextlib
import gc
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ascend_matrix.envs.requirements import local_paths
from ascend_matrix.files import near
from ascend_matrix.plan.suite import Suite, files_in, is_output
from ascend_matrix.report.text import plural
from ascend_matrix.run.changed.graph import Graph
from ascend_matrix.run.changed.history import History, history_since
from ascend_matrix.run.changed.nearest import nearest_tests
from ascend_matrix.run.changed.sources import Source

_PROSE = (".md", ".rst")
# Of the repository's top folders, those whose scripts matter only to a test that is seen to load them.
_BESIDE_THE_PRODUCT = ("doc", "docs", "example", "examples", "benchmark", "benchmarks", "tutorials")
# Python, pytest or an installer runs these unasked.
_UNASKED = ("conftest.py", "setup.py", "sitecustomize.py", "usercustomize.py")
_SETTINGS = re.compile(r"pyproject\.toml|setup\.(py|cfg)|tox\.ini|pytest\.(ini|toml)")
_PLUGIN_OPTION = re.compile(r"""(?<![\w-])-p[\s"',=]*([\w.]+)""")
# `name = module` or `name = module:object`, in any of the three ways to declare entry points.
_ENTRY_POINT = re.compile(r"""=\s*["']?([\w.]+)""")
_ENTRY_POINTS = re.compile(r"entry[-_]points.*?(?=^\[(?![^\n]*entry[-_]points)|\Z)|\.plugins\b.*", re.S | re.M)
_MOST_NAMED = 5


@dataclass(frozen=True)
class Selection:
    # From the suite's root. None for all of the suite, and empty for none of it.
    files: tuple[str, ...] | None
    why: str
    # The nearest to the change, if they are a small part of those. A failure among them saves running the others.
    first: tuple[str, ...] = ()


class _CannotTellError(Exception):
    """The message says why all tests must run."""


def select(ref: str, suite: Suite, pytest_args: Sequence[str], results: Sequence[Path]) -> Selection:
    """`results` are folders that runs write to."""
    history = history_since(ref, suite.root)
    untracked = [path for path in history.untracked() if not _is_left_by_a_run(path, history.root, results)]
    changed = sorted({*history.changed(), *untracked})
    lead = f"{plural(len(changed), 'file')} changed since {ref} ({history.base[:9]})"
    with _without_gc():
        analysis = _Analysis(history, suite, pytest_args)
    try:
        _refuse_code_elsewhere(suite, history.root)
        causes = analysis.causes(changed) if changed else {}
    except _CannotTellError as doubt:
        return Selection(None, f"{lead}. All tests run, because {doubt}.", analysis.nearest(changed, None))
    if not causes:
        return Selection((), f"{lead}. No test is affected, so nothing was run or checked, and no results are written.")
    names = [os.path.relpath(file, suite.root) for file in causes]
    lines = [f"  {name}: {cause}" for name, cause in zip(names, causes.values(), strict=True)]
    if len(lines) > _MOST_NAMED + 1:
        lines[_MOST_NAMED:] = [f"  and {len(lines) - _MOST_NAMED} more"]
    # Nothing shows what the tests in notebooks or text files import, so they always run.
    others = [os.path.relpath(file, suite.root) for file in files_in(suite.root) if file.suffix != ".py"]
    why = "\n".join([f"{lead}, which can affect {plural(len(names), 'test file')}:", *lines])
    return Selection((*names, *sorted(others)), why, analysis.nearest(changed, causes))


@contextlib.contextmanager
def _without_gc() -> Iterator[None]:
    """Searching a large project's syntax trees for garbage takes longer than parsing them."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _refuse_code_elsewhere(suite: Suite, root: Path) -> None:
    """Git was asked only about the suite's repository, which may be a submodule or lie beside the project."""
    around = [suite.project] if suite.project in root.parents and (suite.project / ".git").exists() else []
    for path in (*local_paths((*suite.install, *suite.extra), suite.project), *around):
        if not path.is_relative_to(root):
            raise _CannotTellError(f"{path} is outside the suite's repository, so its changes are not known")


def _is_left_by_a_run(path: Path, root: Path, results: Sequence[Path]) -> bool:
    places = [place for place in (path, *path.parents) if root in place.parents]
    return any(place in results or place.suffix == ".egg-info" or is_output(place) for place in places)


def _is_a_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists()


class _Analysis:
    def __init__(self, history: History, suite: Suite, pytest_args: Sequence[str]) -> None:
        self._history, self._suite = history, suite
        files = {*files_in(history.root), *files_in(suite.root)}
        python = {file for file in files if file.suffix == ".py"}
        self._in_suite = {file for file in python if file.is_relative_to(suite.path)}
        self._graph = Graph(python)
        settings = [file.read_text("utf-8", "replace") for file in files if _SETTINGS.fullmatch(file.name)]
        self._settings = [*settings, " ".join(pytest_args)]
        self._for_all = {file for name in self._plugins() for file in self._graph.files_of(name, suite.root)}
        self._for_all |= {file for file in python if file.name in _UNASKED[2:]}
        conftests = {file for file in python if file.name == "conftest.py"}
        self._for_all |= {file for file in conftests if file in self._in_suite or file.parent in suite.path.parents}
        self._graph.add(self._in_suite | self._for_all)

    def _plugins(self) -> Iterator[str]:
        """Modules that pytest or another library may load by name."""
        for text in self._settings:
            yield from _PLUGIN_OPTION.findall(text)
            for section in _ENTRY_POINTS.findall(text):
                yield from (name for name in _ENTRY_POINT.findall(section) if not name.startswith("."))

    def nearest(self, changed: Sequence[Path], selected: Collection[Path] | None) -> tuple[str, ...]:
        tests = set(filter(self._has_tests, self._in_suite if selected is None else selected))
        found: set[Path] = set()
        for path in self._graph.sources.keys() & changed:
            found |= nearest_tests(self._graph, path, self._history.earlier(path), tests.__contains__)
            if len(found) > len(tests) / 2:
                return ()
        return tuple(os.path.relpath(file, self._suite.root) for file in sorted(found))

    def causes(self, changed: Sequence[Path]) -> dict[Path, str]:
        """Each affected file of the suite, and why it is."""
        if any("--doctest" in text for text in self._settings):
            raise _CannotTellError("the suite has doctests, whose imports are not followed")
        causes: dict[Path, str] = {}
        for path in changed:
            for file in sorted(self._affected_by(path)):
                causes.setdefault(file, "it changed" if file in changed else f"it uses {near(path)}")
        if code := [path for path in changed if path.suffix == ".py"]:
            sources = self._graph.sources.items()
            unreadable = sorted(file for file, source in sources if source is None or source.loads_anything())
            for file in unreadable:
                for test in self._reached_from({file}, f"{near(file)}, which may load {near(code[0])}"):
                    causes.setdefault(test, f"what {near(file)} loads or starts cannot be read from its source")
            if unreadable:
                # Code that nothing is seen to import may be loaded too, and register what it likes.
                self._graph.add(code)
                for path in code:
                    self._refuse_effects(set(self._graph.loading([path])), str(near(path)))
        return dict(sorted(causes.items()))

    def _affected_by(self, path: Path) -> set[Path]:
        name, sources = near(path), self._graph.sources
        may_be_data = path.is_relative_to(self._suite.root) or any(map(_is_a_package, path.parents))
        if path.suffix in _PROSE and not may_be_data:
            readers = {
                file
                for file, source in sources.items()
                if source
                and any(text.endswith((path.name, f"*{path.suffix}")) or text == path.suffix for text in source.texts)
            }
            return self._reached_from(readers, str(name))
        if not path.exists():
            raise _CannotTellError(f"{name} was deleted")
        if path.suffix != ".py" or path.name in _UNASKED or path.is_symlink():
            raise _CannotTellError(f"any test may depend on {name}")
        same = {file for file in sources if file.name == path.name or file.is_symlink()}
        same = {file for file in same if file.resolve() == path.resolve()}
        tests = self._reached_from(same, str(name))
        is_aside = path.relative_to(self._history.root).parts[0] in _BESIDE_THE_PRODUCT and not same
        if not is_aside:
            if not any(map(self._has_tests, tests)):
                raise _CannotTellError(f"no test is seen to import {name}, so something else may load it")
            self._refuse_changed_effects(path)
            self._refuse_effects(set(self._graph.loading(same)), str(name))
        return tests

    def _has_tests(self, file: Path) -> bool:
        source = self._graph.sources[file]
        return source is None or source.has_tests()

    def _reached_from(self, files: set[Path], what: str) -> set[Path]:
        affected = set(self._graph.loading(files))
        if shared := sorted(affected & self._for_all):
            raise _CannotTellError(f"{near(shared[0])} serves every test and uses {what}")
        return affected & self._in_suite

    def _refuse_changed_effects(self, path: Path) -> None:
        try:
            before, now = Source(self._history.earlier(path)), Source(path.read_bytes())
        except SyntaxError:
            raise _CannotTellError(f"{near(path)} cannot be read as Python, now or before the change") from None
        if [effect.code for effect in before.effects()] != [effect.code for effect in now.effects()]:
            raise _CannotTellError(f"what {near(path)} does as it is imported has changed")
        # Other tests may have counted on an import that is gone, or may be touched by a new one.
        for name in sorted({one.name for one in before.imports} ^ {one.name for one in now.imports}):
            imported = Graph(self._graph.files)
            imported.add(file for file in self._graph.files_of(name, path) if file != path)
            for file, source in imported.sources.items():
                if source is None or any(source.effects()):
                    raise _CannotTellError(
                        f"the imports of {near(path)} changed, and importing {near(file)} has effects"
                    )

    def _refuse_effects(self, affected: set[Path], what: str) -> None:
        """A test can use a registered operator, or a patched function, without importing the file that made it."""
        for file in sorted(affected):
            if source := self._graph.sources[file]:
                imports = [one for one in source.imports if affected.intersection(self._graph.files_of(one.name, file))]
                names = source.defined() | {one.alias or one.name.partition(".")[0] for one in imports}
                for effect in source.effects():
                    if "*" in names or effect.names & names:
                        raise _CannotTellError(
                            f"{near(file)}:{effect.line} runs on import, and may hand code of {what} to any test"
                        )
