"""Sending a user's function to workers, with the values that it can see at the time. `scopes` is the receiving end.

cloudpickle copies a function's code, closure and globals. Four things are added to that. Of the user's own modules,
only the members that the code names are sent. One that the code imports, and the client has not, is sent as its code.
Code carries its file's source, for tracebacks and for a worker whose Python cannot run the client's bytecode. And a
random generator that nobody seeded draws other numbers in each worker.

The pickle travels only in the run's bundle, which nobody else can write to, or under a seal.
"""

import dis
import linecache
import marshal
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from importlib.util import MAGIC_NUMBER, find_spec, resolve_name
from io import BytesIO
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle

from yarn_grass.errors import UsageError
from yarn_grass.importing import file_of, is_always_sent, is_library, nested_codes
from yarn_grass.pool import scopes
from yarn_grass.pool.randomness import is_generator, unseeded
from yarn_grass.pool.scopes import CACHED_FUNCTION, LateModule, Scope

UNPICKLABLE = (pickle.PicklingError, TypeError, ValueError, RuntimeError, AttributeError)
_REGISTRY_LOCK = threading.RLock()
_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock, threading.local)}
_GLOBAL_GENERATORS = {"random": "_inst", "numpy.random.mtrand": "_rand"}
_MODULE_ATTRIBUTES = ("__name__", "__package__", "__file__")
_CODES_KEPT = 4096
_SENT_CLASSES: "WeakValueDictionary[str, type]" = WeakValueDictionary()


class UnpicklableError(UsageError, pickle.PicklingError):
    pass


class Sent:
    def __init__(self, content: bytes, pickler: "_Pickler") -> None:
        self.content = content
        # While these are held, an instance that comes back is of the caller's own class.
        self.classes = {key: each for key, each in pickler.holders.items() if isinstance(each, type)}
        self._pickler = pickler

    def shares_state_with(self, other: "Sent") -> bool:
        """Whether the code of either could change what the other's sees. Sent apart, each would have its own copy."""
        return self._reaches(other) or other._reaches(self) or not self._changeable.keys().isdisjoint(other._changeable)

    def _reaches(self, other: "Sent") -> bool:
        ours, theirs = self._pickler, other._pickler
        assigned = set[str]().union(*map(_globals_assigned_in, ours.codes))
        spaces = theirs.module_spaces.union(theirs.globals_ref)
        return not (assigned.isdisjoint(theirs.names) and ours.module_spaces.isdisjoint(spaces))

    @cached_property
    def _changeable(self) -> dict[int, object]:
        return changeable_in(self._pickler) | {id(each): each for each in self._pickler.holders.values()}


def changeable_in(pickler: pickle.Pickler) -> dict[int, object]:
    """The data that it has pickled, by id. What has a hash of its own is taken to be a constant."""
    memo: dict[int, tuple[int, object]] = pickler.memo.copy()
    hashings: tuple[object, ...] = (None, object.__hash__)
    return {
        key: each
        for key, (_, each) in memo.items()
        if type(each).__hash__ in hashings and not isinstance(each, type | FunctionType | ModuleType)
    }


def pickled(function: object, called: str = "The gradient") -> bytes:
    return sent(function, called).content


def sent(value: object, called: str) -> Sent:
    modules, names, late = _own_modules(), set[str](), dict[str, LateModule]()
    with _by_value(modules):
        while True:  # A module's member may be a function that names more.
            pickler = _Pickler(content := BytesIO(), modules, names)
            imported = {name: module for name, module in modules.items() if names.issuperset(name.split("."))}
            try:
                pickler.dump((pickler.scope, value, imported, late))
                members = {key: list(vars(each)) for key, each in pickler.holders.items() if isinstance(each, type)}
                pickler.dump((pickler.holders, members, unseeded(pickler.generators)))
            except UNPICKLABLE as error:
                raise UnpicklableError(
                    f"{called} uses {_culprit(value)} that cannot be sent to workers ({error}). "
                    "Make that inside the function, or in a helper under functools.cache."
                ) from None
            wanted = pickler.imports.union(*(_imports_in(each.code, each.package) for each in late.values()))
            more = {name: found for name in sorted(wanted - late.keys()) if (found := _late_module(name))}
            new_names = pickler.names.union(*(name.split(".") for name in wanted)) - names
            names, late = names | new_names, late | more
            is_imported = (names.issuperset(name.split(".")) for name in modules.keys() - imported.keys())
            if not more and new_names.isdisjoint(pickler.left_behind) and not any(is_imported):
                whole = Sent(content.getvalue(), pickler)
                _SENT_CLASSES.update(whole.classes)
                return whole


def sent_class(key: str) -> type:
    if (found := _SENT_CLASSES.get(key)) is None:
        name = key.partition("@")[0]
        raise UsageError(f"The call gave a {name}, and this process no longer has that class. Keep a reference to it.")
    return found


def global_generator(value: object) -> tuple[str, str] | None:
    """Its module and name, if it is the generator behind `random`'s functions, or numpy's."""
    places = _GLOBAL_GENERATORS.items()
    return next(
        ((module, name) for module, name in places if getattr(sys.modules.get(module), name, ()) is value), None
    )


def goes_by_value(value: object) -> bool:
    """Whether it is a function, class or module that a worker could not import."""
    if isinstance(value, ModuleType):
        return value.__name__ in _own_modules()
    if not isinstance(value, type | FunctionType | CACHED_FUNCTION):
        return False
    found = module = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is not value or value.__module__ == "__main__" or _is_own(value.__module__, module)


@dataclass
class _Namespace:
    """Stands for some functions' globals, so that on a worker those are their module's members too."""

    key: str
    attributes: dict[str, object]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: BytesIO, modules: dict[str, ModuleType], members: set[str]) -> None:
        super().__init__(file)
        self.scope = Scope()
        self.names: set[str] = set()  # that the code which was pickled could ask a module for
        self.codes: list[CodeType] = []
        self.imports: set[str] = set()
        self.left_behind: set[str] = set()
        self.holders: dict[str, object] = {}  # the classes and named functions, whose attributes can be set
        self.generators: list[object] = []
        self.module_spaces: set[int] = set()  # the id of each own module's `vars`
        self._modules = modules
        self._members = members
        self._sources: dict[str, str] = {}

    def reducer_override(self, value: Any) -> Any:
        if value is self.scope:
            return Scope, ()
        if isinstance(value, _Namespace):
            return Scope.namespace, (self.scope, value.key, value.attributes)
        if isinstance(value, CodeType):
            self.names.update(_names_in(value))
            self.codes.append(value)
            if (path := value.co_filename) not in self._sources:
                self._sources[path] = "".join(linecache.getlines(path))
            return scopes.code, (MAGIC_NUMBER, _marshalled(value), self._sources[path], path, scopes.identity(value))
        if isinstance(value, ModuleType) and self._modules.get(value.__name__) is value:
            return self._reduce_module(value)
        # cloudpickle would copy these too, if they are inside one of the user's packages.
        if isinstance(value, ModuleType) and _is_compiled(value):
            return import_module, (value.__name__,)
        if isinstance(value, type) and _is_compiled(sys.modules.get(value.__module__)) and not goes_by_value(value):
            return NotImplemented
        if isinstance(value, CACHED_FUNCTION) and value.__module__ in {"__main__", *self._modules}:
            return scopes.cached, (value.__wrapped__, value.cache_parameters())
        if type(value) in _LOCKS and not (hasattr(value, "locked") and value.locked()):
            return scopes.new_lock, (_LOCKS[type(value)].__name__,)  # It only ever guarded one process.
        if is_generator(type(value)):
            if place := global_generator(value):
                return scopes.member, place
            self.generators.append(value)
        if isinstance(value, FunctionType):
            return self._reduce_function(value)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) > 2:
            self.holders[f"{value.__qualname__}@{id(value)}"] = value
        return reduced

    def _reduce_function(self, function: FunctionType) -> Any:
        space = function.__globals__
        if id(space) not in self.globals_ref:
            name = str(space.get("__name__"))
            key = name if getattr(sys.modules.get(name), "__dict__", None) is space else f"{name}@{id(space)}"
            self.globals_ref[id(space)] = _Namespace(key, _attributes(space))
        if (reduced := super().reducer_override(function)) is not NotImplemented:
            self.imports |= _imports_in(function.__code__, space.get("__package__"))
            if "<" not in function.__qualname__:
                self.holders[f"{function.__module__}:{function.__qualname__}"] = function
        return reduced

    def _reduce_module(self, module: ModuleType) -> Any:
        self.module_spaces.add(id(vars(module)))
        members = {name: member for name, member in vars(module).items() if name in self._members}
        self.left_behind.update(left_behind := sorted(vars(module).keys() - members.keys()))
        return Scope.module, (self.scope, module.__name__, _attributes(vars(module)), left_behind), members


def _attributes(space: dict[str, Any]) -> dict[str, object]:
    found = {name: space[name] for name in _MODULE_ATTRIBUTES if name in space}
    return found | ({"__path__": list(space["__path__"])} if "__path__" in space else {})


_loaded: tuple[list[ModuleType], dict[str, ModuleType]] = [], {}


def _own_modules() -> dict[str, ModuleType]:
    """Looked for again only when a module has been imported."""
    global _loaded
    if (now := list(sys.modules.values())) != _loaded[0]:
        _loaded = now, {name: module for name, module in sys.modules.copy().items() if _is_own(name, module)}
    return _loaded[1]


def _is_own(name: str, module: object) -> bool:
    """In Python, or a package with no __init__.py."""
    if type(module) is not ModuleType or module.__name__ != name:
        return False
    path = file_of(module) or next((f"{each}/__init__.py" for each in vars(module).get("__path__", ())), "")
    return _is_own_file(name, path)


@cache
def _is_own_file(name: str, path: str) -> bool:
    """Workers have their own numpy and cloudpickle."""
    is_theirs = is_always_sent(name) or name.partition(".")[0] in ("numpy", "cloudpickle")
    return path.endswith(".py") and not is_theirs and not is_library(path)


def _is_compiled(module: object) -> bool:
    return (file_of(module) or "").endswith(tuple(EXTENSION_SUFFIXES))


def _late_module(name: str) -> LateModule | None:
    """None unless it is the user's own, and has not been imported."""
    if name in sys.modules or not (spec := _spec_of(name)):
        return None
    folders = None if spec.submodule_search_locations is None else list(spec.submodule_search_locations)
    path = spec.origin or next((f"{each}/__init__.py" for each in folders or ()), "")
    if not _is_own_file(name, path):
        return None
    try:
        code = compile(Path(path).read_bytes() if spec.origin else b"", path, "exec", dont_inherit=True)
    except (OSError, SyntaxError, ValueError) as error:
        raise UsageError(f"Cannot send the module {name} to workers: {error}.") from None
    return LateModule(code, name.rpartition(".")[0] if folders is None else name, folders)


def _spec_of(name: str) -> ModuleSpec | None:
    """It runs no package on the way."""
    package, _, last = name.rpartition(".")
    with suppress(ImportError, ValueError):
        if not package:
            return find_spec(name)
        if package in sys.modules:
            folders = getattr(sys.modules[package], "__dict__", {}).get("__path__")
        else:
            folders = (above := _spec_of(package)) and above.submodule_search_locations
        return PathFinder.find_spec(last, list(folders)) if folders else None
    return None


@contextmanager
def _by_value(modules: dict[str, ModuleType]) -> Iterator[None]:
    with _REGISTRY_LOCK:
        added = [modules[name] for name in modules.keys() - cloudpickle.list_registry_pickle_by_value()]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)


def _culprit(function: Any) -> str:
    while isinstance(function, partial):
        function = function.func
    if not isinstance(function := getattr(function, "__func__", function), FunctionType):
        return "something"
    names = set(_names_in(function.__code__))
    seen = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    seen |= zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    for name in sorted(seen):
        try:
            _Pickler(BytesIO(), _own_modules(), names).dump(seen[name])
        except UNPICKLABLE:
            return f"{name}, which holds something"
    return "something"


def _marshalled(code: CodeType) -> bytes:
    """The bytes depend on reference counts. Those of a fresh copy never vary, so the same code has the same digest."""
    # marshal's version 2 ignores the counts, but cannot hold a constant slice, which Python 3.14's code has.
    return marshal.dumps(marshal.loads(marshal.dumps(code)))


@lru_cache(_CODES_KEPT)
def _names_in(code: CodeType) -> frozenset[str]:
    """Its strings too, for `getattr`."""
    texts = (text for each in nested_codes(code) for text in (*each.co_names, *each.co_consts))
    return frozenset(name for text in texts if isinstance(text, str) for name in text.split("."))


@lru_cache(_CODES_KEPT)
def _globals_assigned_in(code: CodeType) -> frozenset[str]:
    steps = (step for each in nested_codes(code) for step in dis.get_instructions(each))
    return frozenset(step.argval for step in steps if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"))


@lru_cache(_CODES_KEPT)
def _imports_in(code: CodeType, package: str | None) -> frozenset[str]:
    """Every name that could be a module which it imports, with the packages above it."""
    found: set[str] = set()
    for each in nested_codes(code):
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError):
                    name = resolve_name("." * level.argval + step.argval, package)
                    found |= {name, *(f"{name}.{member}" for member in members.argval or ())}
        if not {"import_module", "__import__"}.isdisjoint(each.co_names):
            found |= {text for text in each.co_consts if isinstance(text, str) and text[:1].isidentifier()}
    return frozenset(name.rsplit(".", depth)[0] for name in found for depth in range(name.count(".") + 1))
