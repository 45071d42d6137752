"""A fingerprint of all that a job could remember from one record to the next.

The state is made of scopes, each a mapping from names to values: the job's instance, its own classes, and the
globals, closures and default arguments of its own functions. A value that can change is pickled into a digest. The
pickler does not descend into code, and opens a new scope for each class, function or module that it meets, so a
change can be reported by the name that the job's author knows.
"""

import gc
import hashlib
import io
import json
import os
import pickle
import random
import re
import socket
import struct
import sys
import threading
import weakref
from argparse import Namespace
from collections import deque
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, Sized, ValuesView
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from itertools import chain, count
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
)
from typing import Any

from mrjob.protocol import _KeyCachingProtocol

from yarn_grass.config.units import KIB, MIB, format_size
from yarn_grass.importing import is_always_sent
from yarn_grass.pool import compiled_libraries
from yarn_grass.pool.effects import is_harmless_file, target_of

MOST_BYTES = 256 * MIB  # of pickled state. Comparing more would take seconds, and a good part of a worker's memory.
_LARGE_BYTES = 16 * KIB
_ATOMS = frozenset({NoneType, bool, int, float, complex, str, bytes, range})
_CONTAINERS = frozenset({list, dict, set})
_CODE = (type, FunctionType, ModuleType)
_UNCHANGING = (
    CodeType,
    GetSetDescriptorType,
    MemberDescriptorType,
    json.JSONDecoder,
    random.SystemRandom,
    struct.Struct,
    type(os.environ),  # which is compared apart
)
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
CACHE = type(lru_cache(print))
_PICKLING_HOOKS = ("__getstate__", "__reduce__", "__reduce_ex__")
_REACHING_ANY_GLOBAL = {"globals", "eval", "exec", "__globals__", "modules"}
_MRJOBS_OWN = {"arg_parser", "_cl_args", "_passthru_arg_dests", "_file_arg_dests", "_stdin", "_stdout", "_stderr"}
_KEY_CACHE = {"_last_key_encoded", "_last_key_decoded"}  # of mrjob's protocols
_CALLED_A_CACHE = re.compile("cache|memo(?!ry)", re.IGNORECASE)
_BOOKKEEPING = {"_abc_impl", "_value2member_map_"}

Scope = Callable[[], Mapping[str, object]]


@dataclass(frozen=True)
class _Digest:
    value: bytes
    size: int


class _TooLargeError(Exception):
    pass


class Fingerprint:
    def __init__(self, job: object, is_own: Callable[[str], bool], more: Scope = dict) -> None:
        """`job` is an instance or a class. `more` is state that none of its names leads to."""
        self.doubt: str | None = None  # why it cannot be compared, if it cannot
        self.has_skimmed = False  # A quick look has passed over a large table.
        self.handles: dict[str, object] = {}  # what the job can change the world through, unannounced
        self._job = job
        self._is_own = cache(is_own)
        self._scopes: list[tuple[str, Scope]] = [("", more)]  # each with what goes before its names
        self._libraries: list[tuple[str, Scope]] = []  # read last, once all the names that the job uses are known
        self._opened: dict[int, object] = {}  # held, so that no id is used again
        self._names: set[str] = set()  # that the job's code uses
        self._name = ""  # of the value being pickled
        self._size = 0
        self._large: dict[str, tuple[object, int]] = {}
        if not isinstance(job, type):
            self._scopes.append(("self.", lambda: _without(vars(job), _MRJOBS_OWN)))
        self._open(job if isinstance(job, type) else type(job))
        self._is_first = True
        self._first = self._take(quickly=False)
        self._is_first = False

    def change(self, quickly: bool = False) -> str | None:
        """In words, if there is one. A quick look takes a large table for the same if its length is."""
        now = {} if self.doubt else self._take(quickly)
        if self.doubt or now == self._first:
            return self.doubt
        changed = (name for name in now | self._first if now.get(name) != self._first.get(name))
        return f"{next(changed)} changes"

    def values(self) -> dict[str, object]:
        return {f"{prefix}{name}": value for prefix, scope in self._scopes for name, value in scope().items()}

    def _take(self, quickly: bool) -> dict[str, object]:
        marks: dict[str, object] = {}
        self._size = 0
        for prefix, scope in chain(self._scopes, self._libraries):  # which grow meanwhile
            for name, value in scope().items():
                name = f"{prefix}{name}"
                while name in marks:  # Two closures or classes may have one name.
                    name += " "
                marks[name] = self._mark(name, value, quickly)
        return marks

    def _mark(self, name: str, value: object, quickly: bool) -> object:
        kind = type(value)
        if kind in _ATOMS:
            return kind, value if kind is not float else repr(value)
        if isinstance(value, _CODE):
            return self._open(value)
        if quickly and (large := self._large.get(name)) and large[0] is value and large[1] == _length(value):
            self.has_skimmed = True
            return self._first[name]
        digest = self._digest(name, value)
        if digest.size > _LARGE_BYTES:
            self._large.setdefault(name, (value, _length(value)))
        return digest

    def _digest(self, name: str, value: object) -> _Digest:
        self._name, hashing = name.rstrip(), _Hashing(MOST_BYTES - self._size)
        try:
            _Pickler(hashing, self._reduce).dump(value)
        except _TooLargeError:
            self.doubt = self.doubt or f"{self._name} is too large to compare (over {format_size(MOST_BYTES)})"
        except Exception:
            self.doubt = self.doubt or f"{self._name} cannot be compared with its earlier self"
        self._size += hashing.size
        return _Digest(hashing.hash.digest(), hashing.size)

    def _reduce(self, value: Any) -> Any:
        """What stands for a value in the pickle, or NotImplemented for the value itself."""
        kind = type(value)
        if isinstance(value, _CODE):
            return self._open(value)
        if kind is Namespace:  # the job's options, which are in every fingerprint
            return NotImplemented
        if value is self._job or isinstance(value, _UNCHANGING) or _is_global_generator(value):
            return id(value)
        if kind is MethodType:  # which is pickled by its name, and may have been made of any function
            # Cython's functions cannot be pickled, and some builds of numpy have those.
            return value.__self__, id(value.__func__) if _is_global_generator(value.__self__) else value.__func__
        if isinstance(value, _KeyCachingProtocol):
            return kind, _without(vars(value), _KEY_CACHE)
        if isinstance(value, KeysView | ValuesView | ItemsView):
            return list(value)
        if kind is CACHE:
            return id(value) if self._is_a_librarys(value) else (value.__wrapped__, _cached(value))
        if isinstance(value, staticmethod | classmethod):
            return value.__func__
        if isinstance(value, property):
            return value.fget, value.fset, value.fdel
        if isinstance(value, cached_property):
            return value.func
        if isinstance(value, MappingProxyType):
            return dict(value)
        if isinstance(value, weakref.ref):
            return [value()]
        if isinstance(value, _LOCKS):
            return repr(value)
        if _leads_outside(value):
            self.handles[self._name] = value
        if isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
            return self._position(value)
        if any(vars(each).keys() & _PICKLING_HOOKS and self._is_own(each.__module__) for each in kind.__mro__[:-1]):
            getattr(value, "__dict__", None)  # Until it is asked for, the attributes may be kept without one.
            return gc.get_referents(value)  # Its own way of pickling may leave out just what changes.
        return NotImplemented

    def _position(self, file: io.IOBase) -> object:
        is_a_standard_stream = type(file).__module__.startswith("yarn_grass.") or file in (sys.stdout, sys.stderr)
        with suppress(OSError, ValueError):
            is_a_standard_stream = is_a_standard_stream or file.fileno() <= 2
        return id(file) if is_a_standard_stream or file.closed else [file.tell()]

    def _open(self, value: type | FunctionType | ModuleType) -> int:
        """Gives what stands for it."""
        if (number := id(value)) in self._opened:
            return number
        self._opened[number] = value
        if isinstance(value, FunctionType):
            self._open_function(value)
        elif isinstance(value, ModuleType) and self._is_own(value.__name__):
            self._scopes.append((f"{value.__name__}.", partial(_globals_of, vars(value))))
        elif isinstance(value, ModuleType):
            self._libraries.append((f"{value.__name__}.", partial(self._named_data, vars(value))))
        elif self._is_own(value.__module__):
            self._scopes.append((f"{value.__name__}.", partial(_attributes_of, value)))
            for other in (*value.__bases__, type(value)):
                self._open(other)
        return number

    def _open_function(self, function: FunctionType) -> None:
        if function.__globals__ is vars(compiled_libraries):  # our wrapper, which has the library's name
            return
        if self._is_a_librarys(function):
            if _is_installed(function.__module__):
                # Only those that it keeps now, since a table that it makes on first use is no change.
                names = list(_kept_by(function, _names_in(function.__code__)))
                self._libraries.append((f"{function.__module__}.", partial(_kept_by, function, names)))
            return
        self._scopes.append(("", partial(_held_by, function)))
        namespace = function.__globals__
        if self._is_own(str(namespace.get("__name__"))):
            names = sorted(set(_names_in(function.__code__)))
            self._names.update(names)
            if _REACHING_ANY_GLOBAL.intersection(names):
                self._scopes.append(("", partial(_globals_of, namespace)))
            else:
                self._scopes.append(("", lambda: {name: namespace[name] for name in names if name in namespace}))
            self._scopes.append(("the module ", partial(self._imported_late, names, namespace.get("__package__"))))

    def _is_a_librarys(self, function: Any) -> bool:
        """And not one that a library made for the job, which may hold the job's state."""
        module = str(getattr(function, "__module__", None))
        found = getattr(sys.modules.get(module), "__dict__", {}).get(getattr(function, "__name__", None))
        return found is function and not self._is_own(module)

    def _named_data(self, namespace: dict[str, object]) -> dict[str, object]:
        """Of a library's module, in which a job may leave a flag, or call a function that keeps a count."""
        named = [(name, namespace[name]) for name in sorted(self._names & namespace.keys() - {"modules"})]
        for _, value in named if self._is_first else ():  # A function that a lazy module loads later is no change.
            if type(value) is FunctionType and self._is_a_librarys(value):
                self._open(value)
        return {name: value for name, value in named if type(value) in _ATOMS or type(value) in _CONTAINERS}

    def _imported_late(self, names: list[str], package: str | None) -> dict[str, object]:
        """An import inside a function binds no global."""
        loaded = filter(sys.modules.__contains__, [*names, *(f"{package}.{name}" for name in names if package)])
        return {name: sys.modules[name] for name in loaded if self._is_own(name)}


def flush_handles(handles: Mapping[str, object]) -> None:
    """A fork does not finish its parent's files, and would repeat what the parent had left in their buffers."""
    for handle in handles.values():
        if isinstance(handle, io.IOBase) and not handle.closed:
            handle.flush()


class _Hashing:
    def __init__(self, most: int) -> None:
        self.hash = hashlib.sha256()
        self.size = 0
        self._most = most

    def write(self, data: Any) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else data
        self.size += len(view)
        if self.size > self._most:
            raise _TooLargeError
        self.hash.update(view)


class _Pickler(pickle.Pickler):
    def __init__(self, file: _Hashing, reduce: Callable[[object], object]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._reduce = reduce

    def reducer_override(self, value: object) -> Any:
        if value is tuple or (stand_in := self._reduce(value)) is NotImplemented:
            return NotImplemented
        return tuple, (), [stand_in]  # As an object's state, which may lead back to the object.


def _without(mapping: Mapping[str, object], names: set[str]) -> dict[str, object]:
    return {name: value for name, value in list(mapping.items()) if name not in names}


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _attributes_of(cls: type) -> dict[str, object]:
    return {
        name: value
        for name, value in list(vars(cls).items())
        if isinstance(value, FunctionType) or not (name in _BOOKKEEPING or _is_special(name))
    }


def _globals_of(namespace: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in list(namespace.items()) if not _is_special(name)}


def _held_by(function: FunctionType) -> dict[str, object]:
    if not (function.__closure__ or function.__defaults__ or function.__kwdefaults__ or vars(function)):
        return {}
    held = {f"{function.__name__}.{name}": value for name, value in vars(function).items()}
    if function.__defaults__ or function.__kwdefaults__:
        held[f"a default argument of {function.__name__}"] = function.__defaults__, function.__kwdefaults__
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            held[f"{name} in {function.__name__}"] = cell.cell_contents
    return held


def _is_installed(module: str) -> bool:
    return module.partition(".")[0] not in sys.stdlib_module_names and not is_always_sent(module)


def _kept_by(function: FunctionType, names: Iterable[str]) -> dict[str, object]:
    """The plain globals that a library's function names itself, and the sizes of its collections. Deeper down, and in
    what is called a cache, nearly every change would be a false alarm."""
    kept: dict[str, object] = {}
    for name in sorted(function.__globals__.keys() & names):
        value = function.__globals__[name]
        if _CALLED_A_CACHE.search(name) or _is_special(name):
            continue
        if type(value) in _ATOMS and value is not None:  # None often stands for an object that is made on first use.
            kept[name] = value
        elif isinstance(value, list | dict | set | deque):
            kept[name] = len(value)
        elif type(value) is count:
            kept[name] = repr(value)
    return kept


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _cached(function: Any) -> object:
    """Its size, and the values, which may be containers that the job fills. Not their order, which a hit changes."""
    held = (each for each in gc.get_referents(function) if type(each) is not object and not _is_index(each))
    return function.cache_info().misses, sorted(held, key=id)


def _is_index(held: object) -> bool:
    """Of a cache with a `maxsize`, which also refers to its keys and values directly."""
    return isinstance(held, dict) and type(next(iter(held.values()), None)).__name__ == "_lru_list_elem"


def _length(value: object) -> int:
    return len(value) if isinstance(value, Sized) else 0


def _is_global_generator(value: object) -> bool:
    """Those that the job seeded are compared apart, and the others' numbers are as good in any task."""
    numpys = getattr(sys.modules.get("numpy.random.mtrand"), "_rand", random)
    return value is vars(random)["_inst"] or value is numpys


def _leads_outside(value: object) -> bool:
    if isinstance(value, socket.socket) or type(value).__module__ == "sqlite3":
        return True
    with suppress(OSError, ValueError):
        if isinstance(value, io.IOBase) and value.writable() and value.fileno() > 2:
            return not is_harmless_file(target_of(value.fileno()), os.path.join(os.getcwd(), ""))
    return False
