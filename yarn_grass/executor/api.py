"""`yarn_grass.Executor`, and what it makes of its arguments."""

import atexit
import concurrent.futures
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, ClassVar, ParamSpec, TypeVar, cast

from yarn_grass.config.settings import load_settings
from yarn_grass.config.values import parse_group_size, size_of, time_limit
from yarn_grass.errors import UsageError
from yarn_grass.executor.session import CallOptions, Session
from yarn_grass.pool.options import WorkerOptions, check_worker_memory
from yarn_grass.pool.sharing import SharedPool
from yarn_grass.scheduler.policies import DEFAULT_POLICY, policy_named

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Path = str | os.PathLike[str]
_IDLE_S = 60.0
_OPEN: "weakref.WeakSet[Session]" = weakref.WeakSet()


class BadValueError(UsageError, ValueError):
    """A ValueError too, which is what the standard executors raise."""


class BadTypeError(UsageError, TypeError):
    """Likewise."""


class Executor(concurrent.futures.Executor):
    """Runs calls on a pool of workers, here or on YARN. It returns once it has one, and keeps them until `shutdown`.

    With `idempotent`, a running call may be copied or restarted by the `policy`, and one on a lost worker is run again.
    Without it no call begins twice. On YARN, containers that have been idle for `idle_timeout` are given back. The
    keywords from `record` on are `make_runner`'s.
    """

    _HANDLER: ClassVar[str] = "yarn_grass.executor.worker:CallHandler"

    def __init__(
        self,
        workers: int | None = None,
        *,
        max_workers: int | None = None,
        on: str = "local",
        idempotent: bool = False,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        idle_timeout: float | str | None = None,
        progress: bool = True,
        record: _Path | None = None,
        policy: str | None = None,
        group_size: int | str = "auto",
        queue: str | None = None,
        name: str | None = None,
        worker_memory: int | str | None = None,
        python: str | None = None,
        python_archive: _Path | None = None,
        config: _Path | None = None,
        resource_manager: str | None = None,
        webhdfs: str | None = None,
        user: str | None = None,
        keytab: _Path | None = None,
        principal: str | None = None,
        ca_file: _Path | None = None,
    ) -> None:
        if workers is not None and max_workers is not None:
            raise BadTypeError("max_workers is another name for workers. Give one of them.")
        workers = _count("workers", workers) or _count("max_workers", max_workers)
        if initializer is not None and not callable(initializer):
            raise BadTypeError(f"The initializer must be callable, and is {initializer!r}.")
        if not isinstance(idempotent, bool):
            raise BadTypeError(f"idempotent is {idempotent!r}, and must be True or False.")
        if policy_named(policy := policy or DEFAULT_POLICY) and policy != DEFAULT_POLICY and not idempotent:
            raise UsageError(f"The policy {policy} repeats calls. If that is safe, give idempotent=True.")
        check_worker_memory(memory := size_of("worker_memory", worker_memory))
        options = CallOptions(
            idempotent,
            initializer and partial(initializer, *initargs),
            policy,
            parse_group_size(group_size),
            name or "yarn-grass Executor",
            time_limit("idle_timeout", idle_timeout) or _IDLE_S,
            record,
            progress,
            self._HANDLER,
        )
        settings = load_settings(
            config,
            resource_manager=resource_manager,
            webhdfs=webhdfs,
            user=user,
            keytab=keytab,
            principal=principal,
            ca_file=ca_file,
        )
        self._session = Session(WorkerOptions(on, workers, queue, memory, python, python_archive), settings, options)
        self._max_workers = self._session.pool.workers  # Libraries that take any executor look for this.
        weakref.finalize(self, self._session.shut_down_soon).atexit = False
        _OPEN.add(self._session)

    def submit(
        self, fn: Callable[_Arguments, _Result], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> Future[_Result]:
        """The function and its arguments are sent as they are now."""
        return self._session.submit(fn, args, kwargs)

    def map(
        self,
        fn: Callable[..., _Result],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[_Result]:
        """It reads an iterator only so far ahead, or with `buffersize` only so many. `chunksize` is not needed."""
        _count("chunksize", chunksize)
        deadline = None if timeout is None else time.monotonic() + timeout
        return self._session.map(fn, iterables, deadline, _count("buffersize", buffersize), self)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._session.shut_down(wait, cancel_futures)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """After Ctrl-C it does not wait for the calls."""
        if kind and issubclass(kind, KeyboardInterrupt):
            self._session.abort()
        else:
            self.shutdown()


class _LentPool:
    """An Executor's pool, for a borrower. It holds the Executor, which would shut down if it were dropped."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._executor._session.pool, name)


def pool_of(executor: object, settled: Mapping[str, object]) -> SharedPool:
    """For a `pool=`. `settled` are the caller's other keywords, where the Executor has already decided them."""
    if not isinstance(executor, Executor):
        raise UsageError(f"pool= takes an open yarn_grass.Executor, not {executor!r}.")
    if given := [name for name, value in settled.items() if value is not None]:
        raise UsageError(f"With pool=, {given[0]}= is the Executor's to choose. Give it there.")
    executor._session.check_open()
    return cast(SharedPool, _LentPool(executor))


def _count(name: str, given: int | None) -> int | None:
    if given is not None and (isinstance(given, bool) or not hasattr(given, "__index__")):
        raise BadTypeError(f"{name} is {given!r}, and must be a whole number.")
    if given is not None and given < 1:
        raise BadValueError(f"{name} must be greater than 0, and is {given}.")
    return given and int(given)


def _finish_all() -> None:
    """As with the standard executors, a program waits at its end for the calls that it left, except after Ctrl-C."""
    for session in list(_OPEN):
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            session.abort()
        else:
            session.shut_down(wait=True, cancel_futures=False)


atexit.register(_finish_all)
os.register_at_fork(after_in_child=_OPEN.clear)
