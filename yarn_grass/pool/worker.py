"""A worker. It takes groups of attempts from the coordinator, and forks a child for each from its one thread. Or it is
resident: it keeps its data between calls, and answers them itself. Or its handler serves the connection in its own way.
"""

import logging
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Protocol

from yarn_grass import debug_log, native
from yarn_grass.errors import YarnGrassError
from yarn_grass.pool import protocol
from yarn_grass.pool.attempt import LOOK_EVERY_S, AttemptProcess
from yarn_grass.pool.bundle import certificate, read_secret
from yarn_grass.pool.contract import LEAN
from yarn_grass.pool.protocol import RECEIVE_BYTES, Unframer, connect, frame
from yarn_grass.pool.spec import RunSpec
from yarn_grass.typed_json import Json

HEARTBEAT_S = 2.0
INHERITED = "-"  # as the coordinator's host: the port is then a descriptor, which is already connected
_PRELOADED_SHARE = 0.2  # of a container


_log = logging.getLogger(__name__)


class Resident(Protocol):
    """Made once in each worker, as a `Handler` is."""

    def answer(self, request: Json, raw: bytes) -> tuple[object, bytes]:
        """The reply, and the bytes that go with it."""


def serve_calls(resident: Resident, connection: socket.socket, name: str, node: str) -> None:
    """Returns when the coordinator hangs up."""
    incoming, calls = Unframer(), list[protocol.Call]()
    with suppress(ConnectionError):
        connection.sendall(frame(protocol.Hello(name, node, os.getpid())))
        while True:
            while not calls or select.select([connection], [], [], 0)[0]:
                if not (data := connection.recv(RECEIVE_BYTES)):
                    return
                calls += [each for each in incoming.feed(data) if isinstance(each, protocol.Call)]
            call = calls.pop(0)
            if not call.number or all(later.number <= call.number for later in calls):
                connection.sendall(frame(_answer(resident, call)))


def _answer(resident: Resident, call: protocol.Call) -> protocol.Answer | protocol.CallFailed:
    try:
        return protocol.Answer(call.worker, *resident.answer(call.request, call.raw))
    except (Exception, SystemExit) as error:  # A user's file may parse its arguments as it is loaded.
        if isinstance(error, SystemExit) and error.code == 128 + signal.SIGTERM:
            raise
        return protocol.CallFailed(
            call.worker, str(error) if isinstance(error, YarnGrassError) else traceback.format_exc()
        )


def report_interval_s(workers: int) -> float:
    """Several reports a second, and fewer as workers grow, so the coordinator gets about 1,000 at most."""
    return max(0.1, workers / 1000)


class Running(Protocol):
    """An attempt that has begun."""

    id: str

    @property
    def pipes(self) -> Sequence[int]:
        """There may be news when one of these can be read."""

    def news(self) -> Iterator[protocol.Message]: ...

    def cut(self, keep: int) -> None: ...

    def grant_effects(self) -> None: ...

    def cancel(self) -> bool:
        """Whether it may be stopped now. If not, its end will come as news."""

    def stop(self) -> None: ...


class Worker:
    def __init__(self, begin: Callable[[protocol.Order], Running], connection: socket.socket) -> None:
        self._begin = begin
        self._connection = connection
        self._orders = Unframer()
        self._queue: deque[protocol.Order] = deque()
        self._child: Running | None = None
        self._sent_at = 0.0

    def serve(self, hello: protocol.Hello) -> None:
        """Returns when the coordinator hangs up."""
        try:
            self._send(hello)
            while self._step():
                pass
        except ConnectionError:
            pass
        finally:
            self._stop_child()

    def _step(self) -> bool:
        waiting = select.poll()  # which has no descriptor for a child to inherit
        waiting.register(self._connection, select.POLLIN)
        for pipe in self._child.pipes if self._child else ():
            waiting.register(pipe, select.POLLIN)
        # What a dead child started may hold its pipe open, so its death has to be looked for too.
        ready = dict(waiting.poll(1000 * (LOOK_EVERY_S if self._child else HEARTBEAT_S)))
        if self._connection.fileno() in ready:
            if not (data := self._connection.recv(RECEIVE_BYTES)):
                return False
            for order in self._orders.feed(data):
                self._obey(order)
        for message in self._child.news() if self._child else ():
            self._send(message)
            if isinstance(message, protocol.Ended):
                _log.debug("%s: %s", message.attempt, type(message).__name__)
                self._stop_child()
        if self._queue and not self._child:
            _log.debug("Starting %s", self._queue[0].attempt)
            self._child = self._begin(self._queue.popleft())
        if time.monotonic() - self._sent_at > HEARTBEAT_S:
            self._send(protocol.Alive())
        return True

    def _obey(self, order: protocol.Message) -> None:
        match order:
            case protocol.Run(group):
                self._queue.extend(group)
                self._send(protocol.Launched())
            case protocol.Cut(attempt, keep):
                self._cut(attempt, keep)
            case protocol.Grant(attempt) if self._child and self._child.id == attempt:
                self._child.grant_effects()
            case protocol.Cancel(attempt):
                self._cancel(attempt)
            case protocol.Withdraw(attempts):
                withdrawn = [queued.attempt for queued in self._queue if queued.attempt in attempts]
                self._queue = deque(queued for queued in self._queue if queued.attempt not in withdrawn)
                self._send(protocol.Withdrawn(withdrawn))

    def _cut(self, attempt: str, keep: int) -> None:
        if self._child and self._child.id == attempt:
            self._child.cut(keep)
        for place, queued in enumerate(list(self._queue)):
            if queued.attempt == attempt:
                self._queue[place] = queued._replace(size=min(queued.size, keep))
                self._send(protocol.CutMade(attempt, self._queue[place].size))

    def _cancel(self, attempt: str) -> None:
        if self._child and self._child.id == attempt:
            if not self._child.cancel():
                return
            self._stop_child()
        else:
            self._queue = deque(queued for queued in self._queue if queued.attempt != attempt)
        self._send(protocol.Stopped(attempt))

    def _stop_child(self) -> None:
        child, self._child = self._child, None
        if child:
            child.stop()

    def _send(self, message: protocol.Message) -> None:
        self._connection.sendall(frame(message))
        self._sent_at = time.monotonic()


def run_worker(spec: RunSpec, bundle: Path, scratch: Path, address: tuple[str, int], name: str, node: str) -> None:
    """Runs in the folder that holds the job's files."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    debug_log.set_up_for_pool(name, spec.verbose)
    resident_before = _resident_bytes() if spec.yarn else 0
    handler = spec.handler.build(bundle, spec.cluster)
    # YARN adds up the memory of a container's processes, so what an attempt inherits counts twice.
    may_shed = spec.yarn and spec.plan and sys.argv[-1] != LEAN
    if may_shed and _resident_bytes() - resident_before > spec.worker_memory * _PRELOADED_SHARE:
        _log.debug("Starting again without the job's libraries, which take too much memory")
        os.execv(sys.executable, [*sys.orig_argv, LEAN])
    if address[0] == INHERITED:
        wire = socket.socket(fileno=address[1])
    else:
        wire = connect(address, read_secret(bundle), certificate(bundle))
    with wire:
        wire.set_inheritable(False)
        _log.debug("Connected to the coordinator at %s:%d", *address)
        if spec.serves_itself:
            handler.serve(wire, scratch, name, node)
        elif spec.plan:
            report_s = report_interval_s(spec.workers)
            begin = partial(AttemptProcess, handler, os.getcwd(), scratch, report_s, wire)
            Worker(begin, wire).serve(protocol.Hello(name, node, os.getpid(), native.obstacle()))
        else:
            serve_calls(handler, wire, name, node)


def _resident_bytes() -> int:
    """As YARN reads it, which it can only on Linux."""
    if sys.platform != "linux":
        return 0
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def main(bundle: Path, scratch: str, host: str, port: str, name: str, node: str, *modes: str) -> None:
    (spec := RunSpec.load(bundle)).check_python()
    spec.handler.preload()
    if LEAN in modes:
        spec = replace(spec, handler=replace(spec.handler, config=spec.handler.config | {LEAN: True}))
    run_worker(spec, bundle, Path(scratch), (host, int(port)), name, node)
