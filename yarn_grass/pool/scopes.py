"""The receiving end of `sending`: a function in a worker, with the modules and classes that came with it.

Each pickle has a `Scope` of its own, so two that were sent with different values of one global never see each other's.
Only a class, and `sys.modules`, are shared by a process, so a scope puts its own back before it is used. What an
initializer changed is the worker's, and is laid over every later scope.
"""

import ast
import hashlib
import linecache
import marshal
import pickle
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import MAGIC_NUMBER
from io import BytesIO
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cloudpickle

from yarn_grass.errors import YarnGrassError
from yarn_grass.importing import nested_codes
from yarn_grass.pool.randomness import reseed

CACHED_FUNCTION: Any = type(cache(print))
CLASS_KEYS: "WeakKeyDictionary[type, str]" = WeakKeyDictionary()  # by which the client knows the classes that it sent
_NEVER_CHANGED_INSIDE = (type, ModuleType, FunctionType, str, bytes, int, float, type(None))


class LateModule(NamedTuple):
    """One that the client had not imported. It is run when it is first imported here."""

    code: CodeType
    package: str
    folders: list[str] | None  # if it is a package


class Scope:
    def __init__(self) -> None:
        self.value: Any = None
        self._modules: dict[str, ModuleType] = {}  # which are also its functions' globals
        self._holders: dict[str, Any] = {}
        self._imported: dict[str, ModuleType] = {}  # for an `import` inside a function
        self._late: dict[str, LateModule] = {}
        self._class_attributes: dict[type, dict[str, object]] = {}
        self._changes: dict[str, dict[str, object]] = {}

    @classmethod
    def load(cls, content: bytes, initializer: "Scope | None" = None) -> "Scope":
        unpickler = pickle.Unpickler(BytesIO(content))
        _FINDER.entered.clear()  # Loading sets the attributes of classes that are already here.
        scope: Scope = (loaded := unpickler.load())[0]
        scope.value, scope._imported, scope._late = loaded[1:]
        scope._holders, members, generators = unpickler.load()
        for key, names in members.items():
            _keep_only(scope._holders[key], names)
        for generator in generators:
            reseed(generator)
        if initializer:
            scope._inherit(initializer)
        for key, holder in scope._holders.items():
            if isinstance(holder, type):
                CLASS_KEYS[holder] = key
                scope._class_attributes[holder] = dict(vars(holder))
        return scope

    def enter(self) -> Any:
        """Gives its value, ready for use."""
        if self not in _FINDER.entered:
            _FINDER.enter(self)
            for name in self._late.keys() - self._imported.keys():
                sys.modules.pop(name, None)
            sys.modules.update(self._imported)
            for kind, attributes in self._class_attributes.items():
                _keep_only(kind, attributes)
                for name, value in attributes.items():
                    if name not in vars(kind) or vars(kind)[name] is not value:
                        setattr(kind, name, value)
        return self.value

    def initialize(self) -> None:
        """Calls its value, and notes what that changes."""
        function = self.enter()
        before = {key: {name: (each, _mark(each)) for name, each in found} for key, found in self._members()}
        function()
        for key, found in self._members():
            known = before.get(key, {})
            self._changes[key] = {
                name: each
                for name, each in found
                if name not in known or known[name][0] is not each or known[name][1] != _mark(each)
            }

    def overlaps(self, other: "Scope") -> bool:
        """Whether entering one undoes some of the other."""
        names, others = ({*each._imported, *each._late, *each._class_attributes} for each in (self, other))
        return not names.isdisjoint(others)

    def holder(self, key: str) -> Any:
        return self._holders[key]

    def namespace(self, key: str, attributes: Mapping[str, object]) -> dict[str, Any]:
        if key not in self._modules:
            self._modules[key] = ModuleType(key)
        vars(self._modules[key]).update(attributes)
        return vars(self._modules[key])

    def module(self, name: str, attributes: Mapping[str, object], left_behind: list[str]) -> ModuleType:
        self.namespace(name, attributes)["__getattr__"] = partial(_missing, name, left_behind)
        return self._modules[name]

    def find_late(self, name: str) -> ModuleSpec | None:
        if not (late := self._late.get(name)):
            return None
        spec = ModuleSpec(name, self, origin=late.code.co_filename)  # type: ignore[arg-type]
        spec.submodule_search_locations, spec.has_location = late.folders, True
        return spec

    def create_module(self, _spec: ModuleSpec) -> None:
        """As a loader."""

    def exec_module(self, module: ModuleType) -> None:
        exec(self._late[module.__name__].code, vars(module))
        self._imported[module.__name__] = module

    def _members(self) -> Iterator[tuple[str, list[tuple[str, object]]]]:
        for key, holder in (self._modules | self._holders).items():
            yield key, [(name, each) for name, each in vars(holder).items() if not name.startswith("__")]

    def _inherit(self, initializer: "Scope") -> None:
        for key, holder in (self._modules | self._holders).items():
            for name, value in initializer._changes.get(key, {}).items():
                with suppress(AttributeError):  # An enum's members cannot be set, and are the same.
                    setattr(holder, name, value)
        for name in self._late.keys() & initializer._late.keys() & initializer._imported.keys():
            self._imported[name] = initializer._imported[name]


class _Finder:
    """Knows which scopes are in force, and finds their late modules."""

    def __init__(self) -> None:
        self.entered: WeakKeyDictionary[Scope, None] = WeakKeyDictionary()

    def enter(self, scope: Scope) -> None:
        for other in [each for each in self.entered if each.overlaps(scope)]:
            del self.entered[other]
        self.entered[scope] = None
        if scope._late:
            _importers.update(dict.fromkeys(scope._late, scope))
            if self not in sys.meta_path:
                sys.meta_path.insert(0, self)

    def find_spec(self, name: str, _path: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        return _importers[name].find_late(name) if name in _importers else None


_FINDER = _Finder()
_importers: dict[str, Scope] = {}  # the latest that has each late module


def unpickled(content: bytes) -> Any:
    return Scope.load(content).enter()


def _keep_only(kind: type, names: Collection[str]) -> None:
    """The class is this process's one, and may have an attribute from a pickle of it that was made at another time."""
    for name in [name for name in vars(kind) if name not in names and not name.startswith("__")]:
        delattr(kind, name)


def _mark(value: Any) -> object:
    """Differs once the value has been changed in place."""
    if isinstance(value, CACHED_FUNCTION):
        return value.cache_info().currsize
    if isinstance(value, _NEVER_CHANGED_INSIDE):
        return None
    try:
        return hashlib.sha256(cloudpickle.dumps(value)).digest()
    except Exception:
        return object()


def identity(of: CodeType) -> tuple[object, ...]:
    return of.co_name, of.co_firstlineno, of.co_freevars, of.co_varnames[: of.co_argcount]


# What pickles call.


def code(magic: bytes, marshalled: bytes, source: str, path: str, wanted: tuple[object, ...]) -> Any:
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)  # for tracebacks
    if magic == MAGIC_NUMBER:
        return marshal.loads(marshalled)
    compiled = compile(source, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    alike = [each for each in nested_codes(compiled) if identity(each) == wanted]
    if len(alike) != 1:
        raise YarnGrassError(
            f"The function uses {wanted[0]} of {path}, whose source cannot be found, and the workers' Python is "
            "not of the client's version. Name one that is, with python= or python_archive=."
        )
    return alike[0]


def cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


def member(module: str, name: str) -> object:
    return getattr(import_module(module), name)


def new_lock(kind: str) -> object:
    return {"RLock": threading.RLock, "_local": threading.local}.get(kind, threading.Lock)()


def _missing(module: str, left_behind: list[str], name: str) -> object:
    if name in left_behind and not name.startswith("__"):
        # No default of `getattr` may hide this.
        raise YarnGrassError(f"{module}.{name} was not sent to the workers. Name it in the function's code.")
    raise AttributeError(f"module {module!r} has no attribute {name!r}")
