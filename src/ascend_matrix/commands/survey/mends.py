"""What would let a test file be imported: a package, a folder on the import path, or a stand-in."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name

from ascend_matrix.commands.survey import layout
from ascend_matrix.commands.survey.listed import listed_requirements
from ascend_matrix.plan.suite import files_in

_FRAME = re.compile(r"(\S.*\.py):\d+: in ")
_INSTALLED = re.compile(r"/site-packages/(\w+)")
_MISSING = re.compile(r"No module named '([\w.]+)'")
# Only from a package can the name be that of a module.
_MISSING_NAME = re.compile(
    r"cannot import name '(\w+)' from (?:partially initialized module )?'([\w.]+)'.*(__init__\.py|unknown location)\)"
)
_LIBRARY = re.compile(r"OSError: .*\.so\b|ImportError: \S+\.so[\d.]*: (cannot open shared|undefined symbol)")
# A module of these names that has no source is one that a build makes. Any other may be a slip of the pen.
_BUILT = re.compile(r"_\w+|\w+_(C|cpp|ext)")
_NATIVE_SOURCES = (".cpp", ".cc", ".cxx")
# A namespace is a name, or two that a macro joins. A name in capitals is a macro that the build sets.
_OPERATORS = re.compile(
    r"^\s*TORCH_LIBRARY(?:_FRAGMENT|_EXPAND)?\(\s*(?:(_?[a-z_C]\w*[a-z\d]|_C)|\w+\((\w*[a-z_]\w*),\s*(\w+)\))\s*,", re.M
)
_OF_CANN = ("acl", "hccl", "tbe", "te", "torchair")
_OF_THE_STACK = ("torch", "torch_npu", "triton")
_PACKAGE_OF = {"PIL": "pillow", "cv2": "opencv-python", "sklearn": "scikit-learn", "google": "protobuf"}


@dataclass(frozen=True)
class Mend:
    # `unlisted` is a module that no list of the project provides. A package of that name may be a stranger's.
    kind: Literal["install", "stand-in", "unlisted"]
    name: str


def native_names() -> tuple[str, ...]:
    """The compiled modules and namespaces of operators that the project's sources declare."""
    modules = [name for folder in (Path(), *layout.packages_below()) for name in layout.extensions_in(folder)]
    # A build may name its extension after the Python package that it fills.
    compiled = [name for name in modules if "." in name or not any(Path().glob(f"**/{name}/__init__.py"))]
    sources = (file for file in files_in(Path()) if file.suffix in _NATIVE_SOURCES and file.is_file())
    found = {"".join(parts) for file in sources for parts in _OPERATORS.findall(file.read_text("utf-8", "replace"))}
    spaces = {name for name in found if not re.search("[A-Z]{2}", name)}
    return (*dict.fromkeys(compiled), *(f"torch.ops.{name}" for name in sorted(spaces - {"aten"})))


class Mender:
    def __init__(self) -> None:
        self._files = sorted((file for file in files_in(Path()) if file.suffix == ".py"), key=lambda f: len(f.parts))
        self._listed = {name: need for one in reversed(listed_requirements()) for name, need in one.needs.items()}

    def mends(self, log: str, skips: Sequence[str]) -> list[Mend]:
        """From pytest's short tracebacks, and the reasons for which whole files were skipped."""
        return list(dict.fromkeys(self._mends([*log.splitlines(), *(f"E {reason}" for reason in skips)])))

    def _mends(self, lines: Sequence[str]) -> Iterator[Mend]:
        innermost = None
        # The installed packages that a traceback has passed through, since it last left the project.
        packages: list[str] = []
        for line in lines:
            if frame := _FRAME.match(line):
                innermost = Path(frame[1]) if Path(frame[1]) in self._files else innermost
                installed = _INSTALLED.search(frame[1])
                if installed:
                    packages.append(installed[1])
                elif Path(frame[1]) == innermost:
                    packages = []
            elif not line.startswith("E "):
                continue
            elif missing := _MISSING.search(line):
                # A library may import a later Triton's module for its GPU kernels. The project's own import must fail.
                if packages and missing[1].startswith("triton.") and packages[-1] not in _OF_THE_STACK:
                    yield Mend("stand-in", missing[1])
                yield from self._for_module(missing[1])
            elif (missing := _MISSING_NAME.search(line)) and self._place_of(missing[2].partition(".")[0]):
                yield from self._for_module(f"{missing[2]}.{missing[1]}")
            elif _LIBRARY.search(line) and (foreign := [name for name in packages if name not in _OF_THE_STACK]):
                # What a library imports for other hardware. One that the project imports itself is likely needed.
                if foreign[-1] != foreign[0]:
                    yield Mend("stand-in", f"{foreign[-1]}.*")
            elif _LIBRARY.search(line) and "OSError" in line and innermost and not _is_of_the_suite(innermost):
                yield Mend("stand-in", _module_name(innermost))

    def _for_module(self, name: str) -> Iterator[Mend]:
        top, _, below = name.partition(".")
        if top in _OF_THE_STACK:
            return
        place = self._place_of(top)
        package = canonicalize_name(_PACKAGE_OF.get(top, top))
        listed = [self._listed[one] for one in (package, f"py{package}", f"python-{package}") if one in self._listed]
        if place and below:
            if _BUILT.fullmatch(name.rpartition(".")[2]):
                yield Mend("stand-in", name)
        elif listed and not (place and place.name == top):
            yield Mend("install", str(listed[0]))
        elif place:
            yield Mend("install", f"./{place}")
        elif top in _OF_CANN or _BUILT.fullmatch(top):
            yield Mend("stand-in", top)
        else:
            yield Mend("unlisted", top)

    def _place_of(self, top: str) -> Path | None:
        """The folder that `suite.install` must name for the project's own module or package of this name."""
        for file in self._files:
            module = file.parent if file.name == "__init__.py" else file.with_suffix("")
            if module.name == top and not (module.parent / "__init__.py").exists():
                return module if file.name == "__init__.py" else file.parent
        return None


def _is_of_the_suite(file: Path) -> bool:
    return file.name.startswith(("test", "conftest"))


def _module_name(file: Path) -> str:
    parts = [] if file.stem == "__init__" else [file.stem]
    packages = [folder for folder in file.parents if folder.name and (folder / "__init__.py").exists()]
    return ".".join([*file.parent.relative_to(packages[-1].parent).parts, *parts] if packages else parts)
