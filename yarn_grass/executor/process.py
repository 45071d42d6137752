"""The process in which a worker's calls run. It lasts from call to call, so that an initializer's work and a loaded
function are kept, and is replaced if a call kills it.

It shares a `Board` with its worker. Before each call it takes a ticket there, and after it writes the outcome. So
the worker can take back the calls that have not begun, report those that have ended, and tell which one was running at
a death, all without a word from a process that may be busy, frozen or dead.
"""

import _thread
import io
import marshal
import mmap
import multiprocessing
import os
import pickle
import signal
import sys
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from yarn_grass.config.units import MIB
from yarn_grass.errors import YarnGrassError
from yarn_grass.executor import outcomes
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.pool.depot import MOST_IN_MESSAGE, collect, deposit, digest_of
from yarn_grass.pool.scopes import Scope
from yarn_grass.storage import locate
from yarn_grass.storage.local import LocalLocation
from yarn_grass.storage.location import Location

MOST_CALLS = 8192  # in a task
_ROOM = 2 * MOST_IN_MESSAGE  # for a task's outcomes. It ends early once half of that is used.
_LEAST_LOADED, _MOST_LOADED, _LOADED_BYTES = 4, 256, 64 * MIB  # of the functions that stay loaded

_Batch = list[tuple[str, list[bytes]]]  # each function's parcel, with the arguments of its calls


class CallsConfig(NamedTuple):
    folder: str  # the pool's
    idempotent: bool
    initializer: str | None  # its parcel
    # For local workers, which are to see what the client does.
    working_folder: str | None = None
    module_path: tuple[str, ...] = ()


class Joint(NamedTuple):
    """A function, in one pickle with the classes and functions among its arguments that share state."""

    function: Any
    definitions: dict[str, Any]  # by the names of the parcels that they stand in for


class Board:
    def __init__(self) -> None:
        self.tickets = multiprocessing.get_context("fork").Semaphore(0)
        memory = memoryview(mmap.mmap(-1, 4 * (MOST_CALLS + 2) + _ROOM))
        self.ended = memory[:4].cast("I")  # how many calls have
        self.offsets = memory[4 : 4 * (MOST_CALLS + 2)].cast("I")  # where each one's outcome starts
        self.outcomes = memory[4 * (MOST_CALLS + 2) :]

    def open(self, calls: int) -> None:
        self.ended[0] = 0
        for _ in range(calls):
            self.tickets.release()

    def take_back(self) -> int:
        """Gives how many calls will now never begin."""
        count = 0
        while self.tickets.acquire(False):
            count += 1
        return count

    def read(self, first: int) -> list[bytes]:
        """The outcomes from this one on."""
        offsets = self.offsets[first : self.ended[0] + 1].tolist()
        content = self.outcomes[: offsets[-1]].tobytes()
        return [content[start:end] for start, end in pairwise(offsets)]


@dataclass
class Shelf:
    """A worker's parcels, as files that outlast its process of calls. A large one is only named until it is needed."""

    folder: Path
    new_cluster: Callable[[], Cluster]

    def put(self, name: str, place: str | None, content: bytes) -> None:
        if place:
            (self.folder / f"{name}.place").write_bytes(os.fsencode(place))
        else:
            (self.folder / name).write_bytes(content)

    def remove(self, name: str) -> None:
        for file in (name, f"{name}.place"):
            (self.folder / file).unlink(missing_ok=True)

    def get(self, name: str) -> bytes:
        with suppress(FileNotFoundError):
            return (self.folder / name).read_bytes()
        file = self.locate(os.fsdecode((self.folder / f"{name}.place").read_bytes()))
        content = collect(file, name.partition("-")[0])
        draft = self.folder / f"{name}.{os.getpid()}"
        if isinstance(file, LocalLocation):
            draft.symlink_to(file.path)
        else:
            draft.write_bytes(content)
        draft.replace(self.folder / name)
        return content

    def locate(self, place: str) -> Location:
        return locate(place, self._cluster)

    @cached_property
    def _cluster(self) -> Cluster:
        return self.new_cluster()


class Caller:
    """In the process of calls."""

    current: "Caller"

    def __init__(self, config: CallsConfig, shelf: Shelf, board: Board, orders: Connection, lifeline: int) -> None:
        self._config = config
        self.shelf = shelf
        self._board = board
        self._orders = orders
        self._lifeline = lifeline
        self._is_a_fork = False
        self._loading_s = 0.0
        self._initializer: Scope | None = None
        self._loaded: OrderedDict[str, tuple[Scope, int]] = OrderedDict()
        self.scope = Scope()  # of the function that is being called
        self._joined: dict[str, Any] = {}

    def serve(self) -> None:
        """Says first how the initializer ended, and then how long each batch took, and how much of that was loading."""
        Caller.current = self
        os.register_at_fork(after_in_child=lambda: setattr(self, "_is_a_fork", True))
        _thread.start_new_thread(_end_with_worker, (self._lifeline,))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        assert isinstance(sys.stdout, io.TextIOWrapper)
        sys.stdout.reconfigure(line_buffering=True)
        self._report(self._initialize())
        with suppress(EOFError):
            while True:
                batch = marshal.loads(self._orders.recv_bytes())
                started, self._loading_s = time.monotonic(), 0.0
                self._run(batch)
                self._report((time.monotonic() - started, self._loading_s))

    def definition(self, name: str) -> Any:
        return self._joined[name] if name in self._joined else self._scope_of(name).enter()

    def _function(self, name: str) -> Any:
        self.scope = self._scope_of(name)
        value = self.scope.enter()
        function, self._joined = value if type(value) is Joint else (value, {})
        return function

    def _scope_of(self, name: str) -> Scope:
        if name not in self._loaded:
            started, content = time.monotonic(), self.shelf.get(name)
            self._loaded[name] = Scope.load(content, self._initializer), len(content)
            self._loading_s += time.monotonic() - started
            sizes = [size for _, size in self._loaded.values()]
            while len(sizes) > _LEAST_LOADED and (sum(sizes) > _LOADED_BYTES or len(sizes) > _MOST_LOADED):
                self._loaded.popitem(last=False)
                del sizes[0]
        self._loaded.move_to_end(name)
        return self._loaded[name][0]

    def _initialize(self) -> bytes | None:
        config = self._config
        try:
            if config.working_folder:
                os.chdir(config.working_folder)
            sys.path[1:1] = config.module_path
            if config.initializer:
                self._initializer = Scope.load(self.shelf.get(config.initializer))
                self._initializer.initialize()
        except BaseException as error:
            return outcomes.pack_exception(error)
        return None

    def _run(self, batch: _Batch) -> None:
        board, loads, dumps, plain = self._board, pickle.loads, pickle.dumps, outcomes.PLAIN
        take_ticket, ended, offsets, room = board.tickets.acquire, board.ended, board.offsets, board.outcomes
        count = end = 0
        for name, calls in batch:
            function = None
            for packed in calls:
                if end > _ROOM - MOST_IN_MESSAGE or not take_ticket(False):
                    return
                try:
                    if function is None:
                        function = self._function(name)
                    given = loads(packed)
                    result = function(*given) if type(given) is tuple else function(*given[0], **given[1])
                    outcome = dumps(result) if type(result) in plain else _packed(result)
                except BaseException as error:
                    if self._is_a_fork:
                        _end_fork(error)
                    outcome = outcomes.pack_exception(error)
                if self._is_a_fork:
                    _end_fork(None)
                given = result = None
                if len(outcome) > MOST_IN_MESSAGE:
                    outcome = self._in_file(outcome)
                start, end, count = end, end + len(outcome), count + 1
                room[start:end] = outcome
                offsets[count] = end
                ended[0] = count

    def _in_file(self, outcome: bytes) -> bytes:
        try:
            file = deposit(self.shelf.locate(self._config.folder), outcome)
        except YarnGrassError as error:
            return outcomes.failure(YarnGrassError(f"The call ended, but its result could not be saved. {error}"))
        return outcomes.pack_file(file.name, digest_of(outcome), len(outcome))

    def _report(self, news: object) -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # A call may have put anything there.
                stream.flush()
        self._orders.send_bytes(marshal.dumps(news))  # type: ignore[arg-type]


def _packed(result: object) -> bytes:
    try:
        return outcomes.pack_result(result)
    except Exception as error:
        raise YarnGrassError(f"The call's result cannot be sent back ({error}). Return plain data.") from None


def _end_fork(error: BaseException | None) -> NoReturn:
    """A call's own child has come back here, where it would answer for its parent."""
    code = error.code if isinstance(error, SystemExit) else int(error is not None)
    os._exit(code if isinstance(code, int) else int(code is not None))


def _end_with_worker(lifeline: int) -> None:
    """Nobody else would stop this process group."""
    with suppress(OSError):
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)


# What the pickles of arguments call.


def definition(name: str) -> Any:
    return Caller.current.definition(name)


def functions_class(key: str) -> Any:
    return Caller.current.scope.holder(key)


def call_bound(function: Callable[..., object], bound: bytes, /, *arguments: Any) -> Any:
    """Each call of a map gets its own copy of a method's object, or of a partial's arguments."""
    first, keywords = pickle.loads(bound)
    return function(*first, *arguments, **keywords)


def call_method(owner: object, name: str, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(owner, name)(*arguments, **keywords)


def argument(name: str) -> Any:
    """A copy for each call, which is free to change it."""
    return pickle.loads(Caller.current.shelf.get(name))
