"""One `map`: taking its input a window at a time, and giving its results in order.

The standard map reads all of its input at once, so a program may change that as soon as `map` returns. Input that
could change is therefore packed ahead, up to a size, and held until the window reaches it. An iterator may be endless,
so its rest is advanced by whoever reads the results, or by `shutdown`, and one bound to its thread works.
The window is sized from what calls have taken, in time and in bytes.
"""

import pickle
import sys
import threading
import time
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import TimeoutError as FutureTimeoutError
from copy import copy
from itertools import islice, repeat
from operator import length_hint
from typing import Any, NamedTuple

from yarn_grass.config.units import MIB
from yarn_grass.errors import UsageError
from yarn_grass.executor.coordinator import CallCoordinator
from yarn_grass.executor.ledger import TASK_S, Pace, Span, Stream
from yarn_grass.executor.outcomes import PLAIN, InFile, Raised, failure, fetched, unpack
from yarn_grass.executor.parcels import MOST_INLINE, Packer, Parcel, Parcels, unbound

_CALLS_EACH, _TASKS_EACH, _LEAST_EACH = 64, 16, 2  # in the window, for each worker
_MOST_CALLS, _MOST_BYTES = 250_000, 128 * MIB
_AHEAD_AT_ONCE = 1024  # calls
_HOLD_S = 0.005  # for which calls are gathered, before they are handed on
_START_S = 1.0  # after which `map` reads no further ahead in an iterator, and returns if a result is ready
_BEING_READ = -1  # among the outcomes
_A_DICT = dict[object, object]()
_VIEWS = type(_A_DICT.keys()), type(_A_DICT.values()), type(_A_DICT.items())
_CONTAINERS = (list, deque, set, dict, bytearray, array, *_VIEWS)


class _Batch(NamedTuple):
    """Calls in a row, packed."""

    calls: list[bytes]
    function: Parcel
    needs: tuple[Parcel, ...]


class MapRun:
    def __init__(
        self,
        name: str,
        function: object,
        iterables: Sequence[Iterable[Any]],
        parcels: Parcels,
        coordinator: CallCoordinator,
        most_calls: int | None,
        discard: Callable[[list[bytes]], None],
    ) -> None:
        self.fed = self.settled = 0
        self.is_wanted = True
        self.was_begun = False
        self.is_unreadable = False  # Its iterator was dropped unread.
        self._stream, self._pace = Stream(name), Pace()
        bare, bound, keywords = unbound(function, (), {})
        if PLAIN.issuperset(map(type, (*bound, *keywords.values()))):
            self._packer = Packer(parcels, function)
        else:
            self._packer = Packer(parcels, bare, bound, keywords)
        self._folder = parcels.folder
        self._coordinator = coordinator
        self._most_calls = most_calls or _MOST_CALLS
        self._discard = discard
        self.length = min((size for each in iterables if (size := length_hint(each, -1)) >= 0), default=None)
        self.suits_any_thread = all(type(each) in (*_CONTAINERS, tuple, range, repeat) for each in iterables)
        steady = list(map(self._steady, iterables))
        self._input: Iterator[tuple[Any, ...]] | None = zip(*steady, strict=False)
        self._reads_ahead = not most_calls and not all(map(_is_constant, steady))
        self._is_in_memory = any(type(each) is tuple or _is_array(each) for each in steady)
        self._plain = self._packer.pack(())  # for the function and the needs of a call whose arguments are plain
        self._classes: deque[tuple[int, list[type]]] = deque()  # held until so many results have been loaded
        self._ahead: deque[_Batch | bytes] = (
            deque()
        )  # taken and not fed. Bytes are the outcome of one that was refused.
        self._is_fed = False
        self._taken = self._taken_bytes = 0
        self._shared: tuple[Parcel, ...] = ()  # by the latest calls, and so counted once
        self._read = 0
        self._feeding = threading.RLock()
        self._fetching = threading.Lock()
        self._lock = threading.RLock()  # over all that follows. Ctrl-C could come within a Condition's own `with`.
        self._changed = threading.Condition(self._lock)
        self._outcomes: dict[int, list[bytes]] = {}  # by the first one's number
        self._ending: BaseException | None = None  # for a reader that has had all that was fed
        self._failure: BaseException | None = None  # for one that would have to wait

    @property
    def is_done(self) -> bool:
        return not self.is_wanted or (self._is_fed and self.settled == self.fed)

    def start(self) -> None:
        until = time.monotonic() + _START_S
        self._feed(self._window(), lambda: bool(self.settled) and time.monotonic() > until)
        if self._reads_ahead:
            self._read_ahead(until)
        if self._ending:
            error, self._ending = self._ending, None
            raise error

    def results(self, deadline: float | None, _executor: object) -> Iterator[Any]:
        """It holds the executor, which would shut down if it were dropped."""
        self.was_begun, loads = True, pickle.loads
        try:
            while outcomes := self._next(deadline):
                for place, outcome in enumerate(outcomes):
                    held = [loads(outcome)]  # and let go of, so that a result lasts no longer than its reader wants
                    if type(held[0]) is Raised or type(held[0]) is InFile:
                        with self._fetching:
                            (held[0], error), outcomes[place] = unpack(outcomes[place], self._folder), b""
                        if error is not None:
                            raise error
                    yield held.pop()
        finally:
            self.cancel(keeps_results=False)

    def run_out(self) -> BaseException | None:
        """Returns once all of its input has been handed on. Gives an error of the input's that nobody will read."""
        while not self._is_fed and self.is_wanted:
            with self._lock:
                self._changed.wait_for(lambda: self.fed - self.settled <= self._window() // 2 or not self.is_wanted, 1)
            self._feed(self._window() - (self.fed - self.settled))
        return self._ending if self.is_unreadable and not self.was_begun else None

    def take_no_more(self) -> None:
        """Its input may be endless."""
        if not self._is_fed:
            self._end_feeding(
                UsageError(
                    "The Executor was shut down before this map had taken all of its input, whose length is unknown. "
                    "Read its results before the shutdown, or give it a list."
                )
            )

    def abandon(self) -> None:
        self.is_unreadable = True
        self._discard_all()

    def cancel(self, keeps_results: bool = True) -> None:
        was_done, self.is_wanted = self.is_done, False
        if not was_done:
            self._coordinator.drop(self._stream)
        if not keeps_results:
            self._discard_all()

    def fail(self, error: BaseException) -> None:
        with self._lock:
            if not self.is_done:
                self._failure = error
                self.cancel()
            self._changed.notify_all()

    def keep_results(self) -> None:
        """The pool's files are about to go."""
        with self._fetching, self._lock:
            for outcomes in list(self._outcomes.values()):
                outcomes[:] = [fetched(outcome, self._folder) for outcome in outcomes]

    def begin(self) -> bool:
        return self.is_wanted

    def settle(self, first: int, outcomes: list[bytes]) -> None:
        with self._lock:
            self.settled += len(outcomes)
            if self.is_unreadable or not self.is_wanted:
                self._discard(outcomes)
            else:
                self._outcomes[first] = outcomes
            self._changed.notify_all()

    def _steady(self, iterable: Iterable[Any]) -> Iterable[Any]:
        if type(iterable) in _CONTAINERS:
            return tuple(iterable)
        if _is_array(iterable):
            return copy(iterable)
        if type(iterable) is repeat and (count := length_hint(iterable, -1)):
            constant = self._packer.constant(next(iterable))
            return repeat(constant) if count < 0 else repeat(constant, count)
        return iterable

    def _read_ahead(self, until: float) -> None:
        with self._feeding:
            while self._input is not None and self.is_wanted:
                may_be_endless = not self._is_in_memory and (time.monotonic() > until or self._taken >= _MOST_CALLS)
                if may_be_endless or self._taken_bytes > _MOST_BYTES:
                    return
                self._take(self._input, _AHEAD_AT_ONCE, _HOLD_S)
                self._feed(min(self._window(), self._taken) - self.fed)  # The workers need not wait for the rest.
            self.length, self.suits_any_thread = self._taken, True

    def _window(self) -> int:
        """How many calls may have been taken and not read."""
        workers, pace = self._coordinator.ledger.workers, self._pace
        calls = max(_CALLS_EACH, _TASKS_EACH * TASK_S * pace.calls / pace.seconds if pace.seconds > 0 else 0)
        size = self._taken_bytes / max(1, self._taken) + pace.outcome_bytes / max(1.0, pace.calls)
        return int(min(self._most_calls, max(_LEAST_EACH * workers, min(calls * workers, _MOST_BYTES / max(1, size)))))

    def _next(self, deadline: float | None) -> list[bytes]:
        """Empty at the end."""
        while self._classes and self._classes[0][0] <= self._read:
            self._classes.popleft()
        while True:
            window = self._window()
            if (room := window - (self.fed - self._read)) >= max(1, window // 8):
                self._feed(room, lambda: self._read in self._outcomes or _left_s(deadline) == 0)
            with self._lock:
                if self._read not in self._outcomes:
                    if self._failure:
                        raise self._failure
                    if self._is_fed and self._read == self.fed:
                        if self._ending:
                            raise self._ending
                        return []
                    if _left_s(deadline) == 0:
                        raise FutureTimeoutError
                    if self._read < self.fed:
                        self._changed.wait(_left_s(deadline))
                if self._read in self._outcomes:
                    self._outcomes[_BEING_READ] = outcomes = self._outcomes.pop(self._read)
                    self._read += len(outcomes)
                    return outcomes

    def _feed(self, count: int, has_better_to_do: Callable[[], bool] = lambda: False) -> None:
        with self._feeding:
            last, bytes_before = self.fed + count, self._taken_bytes
            while not self._is_fed and self.is_wanted and self.fed < last:
                started, fed_before = time.monotonic(), self.fed
                if self._input is not None and not self._ahead:
                    # An iterator may block at any moment, and a long call should not wait for that.
                    may_hold = self.suits_any_thread or self._pace.share_of_task < 1 / _CALLS_EACH
                    self._take(self._input, last - self.fed, _HOLD_S if may_hold else 0.0)
                while self._ahead and self.fed < last:
                    self._hand_on(last - self.fed)
                is_full = self._taken_bytes - bytes_before > _MOST_BYTES and self.fed - self._read >= self._window()
                is_slow = time.monotonic() - started > _HOLD_S and self.fed - fed_before < _CALLS_EACH
                if self._input is None and not self._ahead:
                    self._end_feeding(self._ending)
                elif is_full or (is_slow and has_better_to_do()):
                    break

    def _take(self, given: Iterator[tuple[Any, ...]], count: int, hold_s: float) -> None:
        """Packs so many calls, or fewer if that takes `hold_s`."""
        calls: list[bytes] = []
        _, function, needs = self._plain
        dumps, now, are_plain = pickle.dumps, time.monotonic, PLAIN.issuperset
        until, last, refusal = now() + hold_s, self._taken + count, None
        try:
            for arguments in islice(given, count):
                if not are_plain(map(type, arguments)) or len(packed := dumps(arguments)) > MOST_INLINE:
                    try:
                        packed, its_function, its_needs = self._packer.pack(arguments)
                    except Exception as error:
                        refusal = failure(error)
                        break
                    # Or a worker would be sent the parcels of calls that it never gets.
                    if its_needs != needs or its_function is not function:
                        self._hold(_Batch(calls, function, needs))
                        calls, function, needs = [], its_function, its_needs
                calls.append(packed)
                if now() > until:
                    break
            else:
                if self._taken + len(calls) < last:
                    self._input = None
        except Exception as error:
            self._input, self._ending = None, error
        finally:
            self._hold(_Batch(calls, function, needs))
        if refusal:
            self._taken += 1
            self._ahead.append(refusal)

    def _hold(self, batch: _Batch) -> None:
        if batch.calls:
            self._taken += len(batch.calls)
            self._taken_bytes += sum(map(len, batch.calls))
            parcels = batch.needs if batch.function is self._plain[1] else (*batch.needs, batch.function)
            self._taken_bytes += sum(each.size for each in parcels if each not in self._shared)
            self._shared = parcels
            if classes := [kind for each in batch.needs for kind in each.classes]:
                self._classes.append((self._taken, classes))
            self._ahead.append(batch)

    def _hand_on(self, most: int) -> None:
        if isinstance(batch := self._ahead.popleft(), bytes):
            self.fed += 1
            self.settle(self.fed - 1, [batch])
            return
        if rest := batch.calls[most:]:
            self._ahead.appendleft(batch._replace(calls=rest))
        span = Span(self, self._pace, batch.function, batch.needs, self.fed, batch.calls[:most])
        self.fed += len(span.calls)
        self._coordinator.add(self._stream, span, starts_large=True)

    def _end_feeding(self, ending: BaseException | None) -> None:
        with self._feeding, self._lock:
            self._input, self._is_fed, self._ending = None, True, ending
            self._ahead.clear()
            self._changed.notify_all()
        self._coordinator.close(self._stream)

    def _discard_all(self) -> None:
        outcomes, self._outcomes = self._outcomes, {}
        for each in list(outcomes.values()):
            self._discard(each)


def _is_array(value: object) -> bool:
    return "numpy" in sys.modules and type(value) is sys.modules["numpy"].ndarray


def _is_constant(steady: Any) -> bool:
    """Whether its items would be the same if they were taken later."""
    if type(steady) is tuple:
        return PLAIN.issuperset(map(type, steady))
    return type(steady) in (range, repeat, str, bytes) or (_is_array(steady) and not steady.dtype.hasobject)


def _left_s(deadline: float | None) -> float | None:
    return None if deadline is None else max(0.0, deadline - time.monotonic())
