"""Packing calls in the client. A call is a small pickle of its arguments, which refers to parcels: its function, any
class or function among its arguments, and any large argument.

A parcel is known by its digest, so each worker gets it once, however many calls share it. A value is pickled anew
every time that it is handed in, since only that shows whether it has changed. Each parcel has globals of its own on
a worker, so those of one call that share state are sent again as one, a `Joint`.
"""

import copy
import threading
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping, MutableMapping, MutableSequence, MutableSet
from dataclasses import dataclass
from functools import partial
from itertools import combinations, count
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, NamedTuple

import cloudpickle

from yarn_grass.config.units import KIB, MIB
from yarn_grass.executor.outcomes import PLAIN
from yarn_grass.executor.process import Joint, argument, call_bound, call_method, definition, functions_class
from yarn_grass.pool.depot import MOST_IN_MESSAGE, deposit, digest_of
from yarn_grass.pool.sending import (
    UNPICKLABLE,
    Sent,
    UnpicklableError,
    changeable_in,
    global_generator,
    goes_by_value,
    sent,
)
from yarn_grass.storage.location import Location

MOST_INLINE = 64 * KIB
# Beyond those that calls are waiting for, the latest are kept for the calls to come.
_KEPT, _KEPT_BYTES = 256, 256 * MIB
_DEFINITIONS_KEPT = 64
_MOST_COMPARED = 16  # of one call's definitions, pair by pair. Any more are taken to share state.
_MOST_SEARCHED, _DEEPEST = 16, 3  # members of a container, and containers within containers
_READERS = ("get", "index", "count", "__getitem__", "__contains__")  # a container's methods that leave it as it is

_Reduced = tuple[Callable[[str], object], tuple[str]]


@dataclass(eq=False)
class Parcel:
    name: str  # its digest and a number, since one that was forgotten may be made again
    size: int
    content: bytes  # unless it is in a file
    file: Location | None
    needs: tuple["Parcel", ...] = ()
    classes: tuple[type, ...] = ()  # of which its calls' results may be instances


# A call's arguments, its function, and what else it needs. The pickle is of a tuple, or with keywords, a list of both.
Packed = tuple[bytes, Parcel, tuple[Parcel, ...]]


class Parcels:
    """For any thread."""

    def __init__(self, folder: Location) -> None:
        self.unused: deque[tuple[str, Location | None]] = deque()  # each name, and the file to delete
        self.folder = folder
        self._numbers = count()
        self._lock = threading.Lock()
        self._live: weakref.WeakValueDictionary[str, Parcel] = weakref.WeakValueDictionary()
        self._latest: OrderedDict[Parcel, None] = OrderedDict()
        self._latest_bytes = 0

    def of_sent(self, found: Sent, copy_number: int = 0) -> Parcel:
        """Copies are loaded apart. Bytes after a pickle's end are not read."""
        parcel = self.of_content(found.content + bytes(copy_number))
        parcel.classes = tuple(found.classes.values())
        return parcel

    def of_content(self, content: bytes, needs: tuple[Parcel, ...] = ()) -> Parcel:
        digest = digest_of(content)
        with self._lock:
            if not (parcel := self._live.get(digest)):
                file = deposit(self.folder, content) if len(content) > MOST_IN_MESSAGE else None
                name = f"{digest}-{next(self._numbers)}"
                parcel = self._live[digest] = Parcel(name, len(content), b"" if file else content, file, needs)
                weakref.finalize(parcel, self.unused.append, (name, file)).atexit = False
            self._keep(parcel)
        return parcel

    def _keep(self, parcel: Parcel) -> None:
        self._latest_bytes += 0 if parcel in self._latest else parcel.size
        self._latest[parcel] = None
        self._latest.move_to_end(parcel)
        # One call's function and a few of its arguments stay, whatever their size.
        while len(self._latest) > _KEPT or (len(self._latest) > 4 and self._latest_bytes > _KEPT_BYTES):
            self._latest_bytes -= self._latest.popitem(last=False)[0].size


class _TooLargeError(Exception):
    pass


class _Buffer:
    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.room: float = 0

    def write(self, data: Any) -> None:
        self.room -= memoryview(data).nbytes
        if self.room < 0:
            raise _TooLargeError
        self.chunks.append(data if type(data) is bytes else memoryview(data).tobytes("A"))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer: _Buffer, define: Callable[[object], _Reduced]) -> None:
        super().__init__(buffer)
        self.needs: dict[Parcel, None] = {}
        self._define = define

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Parcel:
            self.needs.update(dict.fromkeys((*value.needs, value)))
            return argument, (value.name,)
        return self._define(value) if goes_by_value(value) else NotImplemented


class _Definition(NamedTuple):
    value: object
    sent: Sent
    parcel: Parcel


class Packer:
    """For one `map` or `submit`. It sends a class or function as that was when it first met it."""

    def __init__(
        self, parcels: Parcels, function: Any, bound: tuple[Any, ...] = (), keywords: Mapping[str, Any] | None = None
    ) -> None:
        """Every call gets a copy of `bound` before its own arguments, and of the `keywords`."""
        self._parcels = parcels
        self._definitions: dict[int, _Definition] = {}
        self._functions: dict[tuple[int, ...], Parcel] = {}  # by the ids of a call's definitions
        self._met: dict[Parcel, _Definition] = {}  # in this call
        self._functions_classes: dict[int, str] = {}
        self._buffer = _Buffer()
        self._pickler: _Pickler | None = None
        if bound or keywords:
            try:
                function = partial(call_bound, function, self._dump((bound, keywords or {}))[0])
            except UNPICKLABLE as error:
                raise _refusal(error) from None
        self._constants = dict(self._met)  # in every call
        self._function = self._define(function, "The function")
        self._functions_classes = {id(each): key for key, each in self._function.sent.classes.items()}

    def pack(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any] | None = None) -> Packed:
        if len(self._definitions) > _DEFINITIONS_KEPT or len(self._functions) > _DEFINITIONS_KEPT:
            self._definitions = {id(each.value): each for each in self._constants.values()}
            self._functions.clear()
        self._met = self._constants.copy()
        try:
            content, needs = self._pack(arguments, keywords)
        except UNPICKLABLE as error:
            raise _refusal(error) from None
        if not self._met:
            return content, self._function.parcel, tuple(needs)
        if (key := tuple([id(each.value) for each in self._met.values()])) not in self._functions:
            self._functions[key] = self._joined()
        return content, self._functions[key], (*needs, *self._met)

    def constant(self, value: object) -> object:
        """What stands for an argument that every call has, so that a large one is pickled only once."""
        try:
            lightened = self._lightened(value, {})
            self._constants |= self._met
            return copy.deepcopy(value) if lightened is value else lightened  # It may change once `map` returns.
        except UNPICKLABLE:  # Each call will fail with that.
            return value

    def _pack(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any] | None) -> tuple[bytes, list[Parcel]]:
        try:
            return self._dump([arguments, keywords] if keywords else arguments, MOST_INLINE)
        except _TooLargeError:
            if self._share_an_object([*arguments, *(keywords or {}).values()]):
                content, needs = self._dump([arguments, keywords] if keywords else arguments)
                return self._dump(self._parcels.of_content(content, tuple(needs)))
            memo: dict[int, object] = {}
            arguments = tuple(self._lightened(each, memo) for each in arguments)
            keywords = {name: self._lightened(each, memo) for name, each in (keywords or {}).items()}
            return self._dump([arguments, keywords] if keywords else arguments)

    def _joined(self) -> Parcel:
        """The function for this call's definitions."""
        sharing = [self._function, *self._met.values()]
        if len(sharing) <= _MOST_COMPARED:
            pairs = combinations(sharing, 2)
            sharing = [each for pair in pairs if pair[0].sent.shares_state_with(pair[1].sent) for each in pair]
        if not sharing:
            return self._function.parcel
        definitions = {each.parcel.name: each.value for each in sharing if each is not self._function}
        return self._parcels.of_sent(sent(Joint(self._function.value, definitions), "The function"))

    def _share_an_object(self, arguments: list[Any]) -> bool:
        """One that a call could change through either. In separate pickles it would become two."""
        pieces = {id(each): each for each in _pieces(arguments) if type(each) not in PLAIN and type(each) is not Parcel}
        seen: dict[int, object] = {}
        for piece in pieces.values() if len(pieces) > 1 else ():
            buffer = _Buffer()
            buffer.room = float("inf")
            (pickler := _Pickler(buffer, self._definition)).dump(piece)
            held = {key: each for key, each in changeable_in(pickler).items() if type(each) is not Parcel}
            if not seen.keys().isdisjoint(held):
                return True
            seen |= held
        return False

    def _lightened(self, value: Any, memo: dict[int, object], depth: int = 0) -> object:
        """With a parcel in place of each large part."""
        if id(value) not in memo:
            try:
                self._dump(value, MOST_INLINE)
                memo[id(value)] = value
            except _TooLargeError:
                memo[id(value)] = self._lightened_large(value, memo, depth)
        return memo[id(value)]

    def _lightened_large(self, value: Any, memo: dict[int, object], depth: int) -> object:
        # As in `[(table, number) for number in numbers]`.
        if _is_searched(value, depth):
            return tuple(self._lightened(each, memo, depth + 1) for each in value)
        content, needs = self._dump(value)
        return self._parcels.of_content(content, tuple(needs))

    def _dump(self, value: object, room: float = float("inf")) -> tuple[bytes, list[Parcel]]:
        # A cycle would keep the function's pickle, however large, until the next collection.
        pickler = self._pickler or _Pickler(self._buffer, partial(Packer._definition, weakref.proxy(self)))
        self._pickler = None
        self._buffer.room = room
        try:
            pickler.dump(value)
            found = b"".join(self._buffer.chunks), list(pickler.needs)
        finally:
            self._buffer.chunks.clear()
        pickler.clear_memo()
        pickler.needs.clear()
        self._pickler = pickler  # Only one that has succeeded is fit to be used again.
        return found

    def _definition(self, value: object) -> _Reduced:
        if key := self._functions_classes.get(id(value)):
            return functions_class, (key,)
        found = self._definitions.get(id(value)) or self._define(value, "An argument")
        copy_numbers = count(len(self._met))
        while self._met.setdefault(found.parcel, found).value is not value:  # Two closures that are alike stay two.
            found = found._replace(parcel=self._parcels.of_sent(found.sent, next(copy_numbers)))
            self._functions.clear()
        self._definitions[id(value)] = found
        return definition, (found.parcel.name,)

    def _define(self, value: object, called: str) -> _Definition:
        return _Definition(value, found := sent(value, called), self._parcels.of_sent(found))


def unbound(
    function: Any, arguments: tuple[Any, ...], keywords: Mapping[str, Any]
) -> tuple[object, tuple[Any, ...], Mapping[str, Any]]:
    """The same call, with the function's data as arguments.

    A function stays loaded, so a method's object or a partial's arguments would keep what a call did to them.
    """
    while type(function) is partial:
        function, arguments, keywords = function.func, function.args + arguments, function.keywords | dict(keywords)
    # An object that wraps a function is a decorator's, and stands for that function.
    is_object = callable(function) and not isinstance(function, type) and not hasattr(function, "__wrapped__")
    if is_object and isinstance(type(function).__call__, FunctionType):
        return call_method, (function, "__call__", *arguments), keywords
    if _may_change_its_object(function):
        return call_method, (function.__self__, function.__name__, *arguments), keywords
    return function, arguments, keywords


def _may_change_its_object(method: object) -> bool:
    if isinstance(method, BuiltinMethodType):
        is_container = isinstance(method.__self__, MutableSequence | MutableMapping | MutableSet)
        return is_container and method.__name__ not in _READERS
    if not isinstance(method, MethodType) or global_generator(method.__self__):  # Copies would all draw one number.
        return False
    return bool(getattr(method.__self__, method.__name__, None) == method)


def _refusal(error: Exception) -> UnpicklableError:
    if isinstance(error, UnpicklableError):
        return error
    return UnpicklableError(f"An argument cannot be sent to workers ({error}). Make it in the call.")


def _is_searched(value: object, depth: int) -> bool:
    return type(value) is tuple and len(value) <= _MOST_SEARCHED and depth < _DEEPEST


def _pieces(values: Any, depth: int = 0) -> Iterator[object]:
    for value in values:
        yield from _pieces(value, depth + 1) if _is_searched(value, depth) else [value]
