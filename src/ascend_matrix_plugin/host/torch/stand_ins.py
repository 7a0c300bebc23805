"""Modules that take the place of those that need CANN or a chip."""

import functools
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, NoReturn

import torch

from ascend_matrix_plugin.shared.observations import HostGap
from ascend_matrix_plugin.shared.variables import set_variables

_INHERITED = "ASCEND_MATRIX_STAND_IN_MODULES"
_OPERATORS = "torch.ops."


class StandIn(ModuleType):
    """Nearly any name exists, so that importing it works. Calling one that we lack is the host executor's gap."""

    def __init__(self, name: str, /, **members: Any) -> None:
        super().__init__(name)
        vars(self).update({"__path__": [], "__spec__": ModuleSpec(name, None, is_package=True), **members})

    def __getattr__(self, name: str) -> Any:
        whole = f"{self.__name__}.{name}"
        if whole in _finder.effects or PathFinder.find_spec(whole, self.__path__):
            return importlib.import_module(whole)
        if name == "_schema" and whole.startswith(_OPERATORS):
            raise HostGap(whole)
        # Some operators and classes that users call start with an underscore. Other such names are Python's probes.
        if re.match(r"_(?!npu_|[A-Z])", name):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return StandIn(whole)

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise HostGap(self.__name__)

    def __mro_entries__(self, bases: tuple[object, ...]) -> tuple[type]:
        """A class may inherit from it. Only making an object of that class is a gap."""

        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            raise HostGap(self.__name__)

        return (type(self.__name__, (), {"__new__": refuse, "__init_subclass__": lambda *args, **kwargs: None}),)

    def __instancecheck__(self, value: object) -> bool:
        return False

    def __getitem__(self, parameters: object) -> "StandIn":
        """For generic classes and annotations, such as `Base[int]`. To look up a value is a gap."""
        if isinstance(parameters, int | str | slice):
            raise HostGap(self.__name__)
        return self

    def __or__(self, other: object) -> "StandIn":
        return self

    __ror__ = __or__


class _Operators(torch._ops._OpNamespace):  # type: ignore[misc]
    """A namespace of `torch.ops` that a native library would fill. What Python code defines in it still works."""

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(StandIn(f"{_OPERATORS}{self.name}"), name)

    def __delattr__(self, name: str) -> None:
        self.__dict__.pop(name, None)


def stand_in_for_operators(namespace: str, known: Mapping[str, Callable[..., Any]]) -> None:
    # In place, since a project may add to a namespace that torch_npu has filled.
    operators = getattr(torch.ops, namespace)
    operators.__class__ = _Operators
    vars(operators).update(known)


@functools.cache
def _allow_registrations() -> None:
    """Python code gives shape functions to the operators that its native library, which is absent, would define."""
    for name in ("impl", "_register_fake"):
        setattr(torch.library.Library, name, _unless_undefined(getattr(torch.library.Library, name)))


def _unless_undefined(register: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(register)
    def lenient(library: Any, *args: Any, **kwargs: Any) -> Any:
        # torch checks which module registers.
        if "_stacklevel" in kwargs:
            kwargs["_stacklevel"] += 1
        try:
            return register(library, *args, **kwargs)
        except RuntimeError as error:
            if not isinstance(getattr(torch.ops, library.ns), _Operators) or "does not exist" not in str(error):
                raise
            return None

    return lenient


class _Finder:
    def __init__(self) -> None:
        # Nothing in these packages is imported.
        self.packages: set[str] = set()
        # What is done just before a module is imported.
        self.effects: dict[str, Callable[[], None]] = {}
        # These modules are not run, but the files in their folders are imported as usual.
        self.modules: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self.effects:
            self.effects[name]()
        if any(f"{name}.".startswith(f"{package}.") for package in self.packages):
            return self.empty(name)
        if not any(f"{name}.".startswith(f"{module}.") for module in self.modules):
            return None
        others = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        real = next(filter(None, others), None)
        if real and name not in self.modules:
            return real
        return self.empty(name, (real and real.submodule_search_locations) or ())

    def empty(self, name: str, folders: Iterable[str] = ()) -> ModuleSpec:
        loader: Any = self
        spec = ModuleSpec(name, loader)
        spec.submodule_search_locations = list(folders)
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return StandIn(spec.name, __path__=spec.submodule_search_locations)

    def exec_module(self, module: ModuleType) -> None:
        """There is nothing to run."""


_finder = _Finder()


def replace_packages(modules: Iterable[StandIn]) -> None:
    """Replace the packages of these modules whole."""
    for module in modules:
        sys.modules[module.__name__] = module
        _finder.packages.add(module.__name__.partition(".")[0])
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def on_import(name: str, effect: Callable[[], None]) -> None:
    _finder.effects[name] = effect


def stand_in_as_parent_did() -> None:
    stand_in_for(os.environ.get(_INHERITED, "").split())


def stand_in_for(names: Iterable[str]) -> None:
    """Replace modules, whole `package.*`, or namespaces of `torch.ops`, here and in the processes that this starts."""
    for name in names:
        set_variables({_INHERITED: " ".join({*os.environ.get(_INHERITED, "").split(), name})})
        namespace = name.removeprefix(_OPERATORS).removesuffix(".*")
        if name == f"{namespace}.*":
            _finder.packages.add(namespace)
        elif name == namespace:
            _finder.modules.add(name)
            # torch_npu imports some in advance, such as torchair.
            sys.modules.pop(name, None)
        else:
            stand_in_for_operators(namespace, {})
            _allow_registrations()
