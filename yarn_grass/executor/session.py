"""An executor's life: its pool, its record, the thread that coordinates its calls, and how all that ends.

Futures are completed on a second thread, so that neither a large result nor a user's callback delays the scheduling.
"""

import logging
import os
import queue
import secrets
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count
from typing import Any

from yarn_grass.config.settings import Settings
from yarn_grass.errors import UsageError, YarnGrassError
from yarn_grass.events import schema
from yarn_grass.events.record import RecordWriter
from yarn_grass.events.recorder import Recorder, log_messages
from yarn_grass.events.schema import Line
from yarn_grass.executor.coordinator import CallCoordinator
from yarn_grass.executor.ledger import Ledger, Pace, Span, Stream
from yarn_grass.executor.mapping import MapRun
from yarn_grass.executor.outcomes import failure, in_file, unpack
from yarn_grass.executor.parcels import Packer, Parcel, Parcels, unbound
from yarn_grass.executor.process import CallsConfig
from yarn_grass.importing import is_library
from yarn_grass.pool.depot import remove
from yarn_grass.pool.options import WorkerOptions
from yarn_grass.pool.sending import sent
from yarn_grass.pool.sharing import SharedPool
from yarn_grass.pool.spec import Component
from yarn_grass.storage.location import Location
from yarn_grass.ui.calls import CallsDisplay

_PACES_KEPT = 1024

_log = logging.getLogger(__name__)


class BrokenPoolError(BrokenProcessPool, YarnGrassError):
    """No call can be run any more."""


class ShutDownError(UsageError, RuntimeError):
    """A RuntimeError too, which is what the standard executors raise."""


@dataclass(frozen=True)
class CallOptions:
    idempotent: bool
    initializer: Callable[[], object] | None
    policy: str
    group_size: int | None
    name: str
    idle_s: float
    record: str | os.PathLike[str] | None
    shows_progress: bool
    handler: str


class _CallFuture(Future[Any]):
    def __init__(self, deliver: Callable[["_CallFuture", bytes], None]) -> None:
        super().__init__()
        self.parcels: tuple[Parcel, ...] = ()  # held until its result is loaded, which may need their classes
        self._deliver = deliver
        self._may_run: bool | None = None
        self._is_recalled = False
        self._deciding = threading.RLock()

    @property
    def is_wanted(self) -> bool:
        return not self.cancelled()

    def cancel(self) -> bool:
        if is_cancelled := super().cancel():
            self.decide()  # That tells `wait` and `as_completed`.
        return is_cancelled

    def recall(self) -> None:
        """One that went to a worker counts as running, but that may give it back unbegun."""
        self._is_recalled = not self.cancel()

    def begin(self) -> bool:
        if self._is_recalled:
            self._deliver(self, failure(CancelledError()))
        return not self._is_recalled and self.decide()

    def decide(self) -> bool:
        """Whether it is to run, and so can no longer be cancelled."""
        with self._deciding:
            if self._may_run is None:
                self._may_run = self.set_running_or_notify_cancel()
        return self._may_run

    def settle(self, first: int, outcomes: list[bytes]) -> None:
        self._deliver(self, outcomes[0])


class Session:
    def __init__(self, where: WorkerOptions, settings: Settings, options: CallOptions) -> None:
        self._lock = threading.RLock()  # over all that follows. Ctrl-C could come within a Condition's own `with`.
        self._changed = threading.Condition(self._lock)
        self._futures: set[_CallFuture] = set()  # that are not done
        self._maps: list[MapRun] = []  # that are not done
        self._held_maps: weakref.WeakSet[MapRun] = weakref.WeakSet()
        self._endless: list[MapRun] = []  # or perhaps so, at the shutdown
        self._is_shut = self._is_drained = False
        self._error: BaseException | None = None  # for every call that is not done
        self._done_calls = 0  # of futures, and of maps that are no longer listed

        self._ended = threading.Event()
        self._telling = threading.Lock()
        self._deliveries: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._submitted, self._map_numbers = Stream("calls"), count(1)
        self._pace_of: Callable[[object], Pace] = lru_cache(_PACES_KEPT)(lambda _: Pace())
        self._display = CallsDisplay(options.shows_progress)
        with ExitStack() as stack:
            self._open(where, settings, options, stack)
            self._threads = [
                threading.Thread(target=self._deliver_all, name="yarn-grass results", daemon=True),
                threading.Thread(target=self._coordinate, args=(stack.pop_all(),), name="yarn-grass", daemon=True),
            ]
        for thread in self._threads:
            thread.start()

    def submit(self, function: object, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Future[Any]:
        future = _CallFuture(self._deliver)
        future.add_done_callback(self._forget)
        pace = self._pace_of(_kind_of(function))
        try:
            with self._lock:
                self.check_open()
                self._futures.add(future)
            self._queue(future, pace, *unbound(function, arguments, keywords))
        except BaseException:  # After Ctrl-C it may not have been queued, and nothing must wait for it.
            future.cancel()
            raise
        return future

    def _queue(
        self, future: _CallFuture, pace: Pace, function: object, arguments: tuple[Any, ...], keywords: Mapping[str, Any]
    ) -> None:
        try:
            packed, parcel, needs = Packer(self._parcels, function).pack(arguments, keywords)
        except Exception as error:
            self._fail(future, error)
        else:
            future.parcels = (parcel, *needs)
            span = Span(future, pace, parcel, needs, 0, [packed])
            self._coordinator.add(self._submitted, span, starts_large=False)

    def map(
        self,
        function: object,
        iterables: Sequence[Iterable[Any]],
        deadline: float | None,
        most_calls: int | None,
        executor: object,
    ) -> Iterator[Any]:
        self.check_open()
        name = f"map{next(self._map_numbers)}"
        run = MapRun(name, function, iterables, self._parcels, self._coordinator, most_calls, self._discard)
        with self._lock:
            self.check_open()
            self._maps.append(run)
            self._held_maps.add(run)
        results = run.results(deadline, executor)
        weakref.finalize(results, self._abandon, run).atexit = False
        try:
            run.start()
        except (KeyboardInterrupt, SystemExit):
            run.cancel()
            raise
        return results

    def check_open(self) -> None:
        if isinstance(self._error, BrokenPoolError):
            raise BrokenPoolError(*self._error.args) from self._error.__cause__
        if self._is_shut:
            raise ShutDownError("cannot schedule new futures after shutdown")

    def shut_down(self, wait: bool, cancel_futures: bool) -> None:
        with self._lock:
            was_shut, self._is_shut = self._is_shut, True
            futures, maps = list(self._futures), list(self._maps)
            if not was_shut:  # Now, before a reader begins one that is to run in full.
                self._endless = [run for run in maps if run.was_begun and run.length is None]
        if cancel_futures:
            for future in futures:
                future.recall()
            for run in maps:
                run.fail(CancelledError())
        if not wait or threading.current_thread() in self._threads:
            if not was_shut:
                _in_background(partial(self._drain, maps))
            return
        try:
            unheard = self._drain(maps)
            self._ended.wait()
        except BaseException:
            self.abort()
            raise
        if unheard:
            raise unheard

    def shut_down_soon(self) -> None:
        """For the garbage collector, which may call it while any lock is held."""
        self._deliveries.put(partial(self.shut_down, wait=False, cancel_futures=False))

    def abort(self) -> None:
        """Stops the running calls too."""
        self._is_shut, self._error = True, self._error or CancelledError("The Executor was interrupted.")
        self._coordinator.wake()
        if threading.current_thread() not in self._threads:
            self._ended.wait()

    def _open(self, where: WorkerOptions, settings: Settings, options: CallOptions, stack: ExitStack) -> None:
        initializer = options.initializer and sent(options.initializer, "The initializer")
        started, started_at = time.monotonic(), time.time()
        self._record = options.record and stack.enter_context(closing(RecordWriter(options.record, "pool", started_at)))
        run_id = f"{started_at:.0f}{secrets.token_hex(4)}"
        recorder = Recorder(run_id, lambda: time.monotonic() - started, self._tell)
        recorder.note(schema.JobStarted(options.name, where.on, options.policy, options.group_size))
        stack.push(partial(self._note_end, recorder))
        pools_own = Recorder(run_id, lambda: time.monotonic() - started, self._tell_of_pool)
        pool = self.pool = stack.enter_context(
            closing(SharedPool(where, settings, options.name, options.idle_s, pools_own))
        )
        self._parcels = Parcels(pool.folder)
        parcel = self._parcels.of_sent(initializer) if initializer else None
        config = CallsConfig(str(pool.folder), options.idempotent, parcel.name if parcel else None)
        if where.on == "local":
            paths = [each for each in sys.path if not where.named_python or not is_library(f"{each}/x")]
            config = config._replace(working_folder=os.getcwd(), module_path=tuple(map(os.path.abspath, paths)))
        spec = replace(
            pool.spec,
            run_id=run_id,
            handler=Component(options.handler, config),
            policy=options.policy,
            group_size=options.group_size,
        )
        ledger = Ledger(pool.workers, options.idempotent, self._discard)
        lease = stack.enter_context(pool.lease(spec))
        self._coordinator = CallCoordinator(spec, lease, recorder, ledger, self._parcels, parcel, options.idle_s)

    def _drain(self, maps: list[MapRun]) -> BaseException | None:
        # An unread map may take its input from one that seems endless, since it has begun to read that.
        errors = [run.run_out() for run in maps if run not in self._endless]
        for run in self._endless:
            run.take_no_more()
        with self._lock:
            self._changed.wait_for(lambda: not self._futures)
        self._coordinator.close(self._submitted)
        self._is_drained = True
        self._coordinator.wake()
        return next(filter(None, errors), None)

    def _coordinate(self, stack: ExitStack) -> None:
        try:
            with stack:
                try:
                    while not self._error and not self._is_over():
                        self._coordinator.turn()
                        self._look_after()
                except Exception as error:
                    self._break(error)
                self._conclude()
        finally:
            self._ended.set()

    def _is_over(self) -> bool:
        return self._is_drained and not self._maps and self._coordinator.is_at_rest

    def _look_after(self) -> None:
        with self._lock:
            ended = [run for run in self._maps if run.is_done]
            self._maps = [run for run in self._maps if run not in ended]
            self._done_calls += sum(run.settled for run in ended)
            done = self._done_calls + sum(run.settled for run in self._maps)
            lengths = [run.length for run in self._maps]
            left = len(self._futures) + sum(max(run.fed, run.length or 0) - run.settled for run in self._maps)
        self._display.show(done, left, None not in lengths, len(self._coordinator.workers))
        if unused := [self._parcels.unused.popleft() for _ in range(len(self._parcels.unused))]:
            self._coordinator.forget([name for name, _ in unused])
            self._deliveries.put(partial(_delete, [file for _, file in unused if file]))

    def _break(self, error: Exception) -> None:
        _log.debug("The executor has failed", exc_info=not isinstance(error, YarnGrassError))
        broken = BrokenPoolError(str(error) if isinstance(error, YarnGrassError) else repr(error))
        broken.__cause__ = error.__cause__ if isinstance(error, YarnGrassError) else error
        self._error = broken

    def _conclude(self) -> None:
        """Before the pool's files go."""
        self._display.close()
        self._deliveries.put(None)
        self._threads[0].join()
        with self._lock:
            futures, maps = list(self._futures), list(self._held_maps)
        for run in maps:
            if self._error:
                run.fail(self._error)
            run.keep_results()
        for future in futures if self._error else ():
            if isinstance(self._error, BrokenPoolError) or not future.cancel():
                self._fail(future, self._error or CancelledError())

    def _note_end(self, recorder: Recorder, _kind: object, raised: BaseException | None, _frames: object) -> None:
        error = raised or self._error
        if isinstance(error, YarnGrassError):
            recorder.note(schema.JobFinished("failed", str(error)))
        else:
            recorder.note(schema.JobFinished("killed" if error else "succeeded"))

    def _deliver_all(self) -> None:
        while action := self._deliveries.get():
            try:
                action()
            except BaseException:  # A user's callback may raise anything, and the other futures still wait.
                _log.exception("A future's callback failed")
            del action

    def _deliver(self, future: _CallFuture, outcome: bytes) -> None:
        self._deliveries.put(partial(_complete, future, outcome, self.pool.folder))

    def _fail(self, future: _CallFuture, error: BaseException) -> None:
        if future.decide() and not future.done():
            future.set_exception(error)

    def _forget(self, future: Any) -> None:
        future.parcels = ()
        with self._lock:
            self._futures.discard(future)
            self._done_calls += not future.cancelled()
            if not self._futures:
                self._changed.notify_all()

    def _abandon(self, run: MapRun) -> None:
        """Its iterator has gone. If that was never begun, its calls are wanted for their effects."""
        run.abandon()
        if not run.is_done and run.suits_any_thread:
            self._deliveries.put(partial(_in_background, run.run_out))

    def _discard(self, outcomes: list[bytes]) -> None:
        if files := [self.pool.folder / stored.name for stored in map(in_file, outcomes) if stored]:
            self._deliveries.put(partial(_delete, files))

    def _tell(self, line: Line) -> None:
        with self._telling:
            if self._record:
                self._record.write(line)
        log_messages(line)

    def _tell_of_pool(self, line: Line) -> None:
        """Its hosts are not the record's slots."""
        if isinstance(line.event, schema.Message | schema.JobSubmitted):
            self._tell(line)


def _in_background(action: Callable[[], object]) -> None:
    with suppress(RuntimeError):  # Python is exiting, and the shutdown that it waits for does the same.
        threading.Thread(target=action, daemon=True).start()


def _complete(future: _CallFuture, outcome: bytes, folder: Location) -> None:
    result, error = unpack(outcome, folder)
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)


def _kind_of(function: Any) -> object:
    """The same for functions whose calls are likely to take as long."""
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__code__", None) or str(getattr(function, "__qualname__", type(function)))


def _delete(files: list[Location]) -> None:
    for file in files:
        remove(file)
