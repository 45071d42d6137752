"""Calling resident workers, or a shared pool's hosts, on YARN. Their master only passes messages on, so it needs no
numpy, holds no data and unpickles nothing. The client connects to it, so no node has to reach the client.
"""

import os
import queue
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from yarn_grass.config.units import MIB
from yarn_grass.errors import YarnGrassError
from yarn_grass.events import schema
from yarn_grass.events.recorder import Recorder
from yarn_grass.events.schema import Line
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.pool import protocol
from yarn_grass.pool.bundle import Launch, certificate, read_secret
from yarn_grass.pool.options import WorkerOptions
from yarn_grass.pool.protocol import RECEIVE_BYTES, Unframer, WireError, connect, frame
from yarn_grass.pool.registry import CLIENT, DirectFleet, WorkerRegistry, presence
from yarn_grass.pool.rpc_server import RpcServer
from yarn_grass.pool.spec import RunSpec

_CLIENT_LIMIT_S = 120.0
_WAIT_S = 1.0
_ENDING_LIMIT_S = 30.0
_MOST_UNSENT = 32 * MIB  # to the client, before the workers have to wait for it


def relay(registry: WorkerRegistry, server: RpcServer, gives_notice: bool) -> None:
    """In the ApplicationMaster. Returns when the client has gone, so no application outlives its caller."""
    fleet = DirectFleet(registry, gives_notice)
    give_up_at: float | None = time.monotonic() + _CLIENT_LIMIT_S
    while give_up_at is None or time.monotonic() < give_up_at:
        is_behind = server.unsent(CLIENT) > _MOST_UNSENT
        for sender, message in server.receive_from(CLIENT, _WAIT_S) if is_behind else fleet.receive(_WAIT_S):
            match message:
                case _ if sender != CLIENT:
                    server.send(CLIENT, message)
                case protocol.Hello():
                    give_up_at = None
                case protocol.Gone():
                    return
                case protocol.Want(workers):
                    fleet.want(workers)
                case protocol.Release(worker):
                    fleet.release(worker)
                case protocol.Call():
                    fleet.call(message)
    raise YarnGrassError("The client never reached the ApplicationMaster. Start it on a host that can reach the nodes.")


class RelayedFleet:
    """A `Fleet` in the client."""

    def __init__(
        self,
        connection: socket.socket,
        recorder: Recorder,
        why_it_ended: Callable[[], YarnGrassError],
        alarm: socket.socket | None = None,
    ) -> None:
        """A wait for messages ends when `alarm` can be read."""
        self._waiting = select.poll()
        for each in filter(None, (connection, alarm)):
            self._waiting.register(each, select.POLLIN)
        self._connection = connection
        self._recorder = recorder
        self._why_it_ended = why_it_ended
        self._incoming = Unframer()
        self._tell(protocol.Hello(CLIENT))

    def want(self, workers: int) -> None:
        self._tell(protocol.Want(workers))

    def call(self, call: protocol.Call) -> None:
        self._tell(call)

    def receive(self, timeout_s: float) -> list[tuple[str, protocol.Message]]:
        if self._connection.fileno() not in dict(self._waiting.poll(1000 * max(0.0, timeout_s))):
            return []
        data = b""
        with suppress(OSError):
            data = self._connection.recv(RECEIVE_BYTES)
        if not data:
            raise self._why_it_ended()
        news: list[tuple[str, protocol.Message]] = []
        for message in self._incoming.feed(data):
            if isinstance(message, protocol.Hello | protocol.Gone):
                self._recorder.note(presence(message))
            if isinstance(message, protocol.Hello):
                news.append((message.name, message))
            elif isinstance(message, protocol.Gone | protocol.Recalled | protocol.Answer | protocol.CallFailed):
                news.append((message.worker, message))
        return news

    def release(self, worker: str) -> None:
        self._tell(protocol.Release(worker))

    def _tell(self, message: protocol.Message) -> None:
        try:
            self._connection.sendall(frame(message))
        except OSError:
            raise self._why_it_ended() from None


class RelayedApplication:
    """The application is followed on a thread, which hears where its master listens, and how it ended."""

    def __init__(self, cluster: Cluster, worker_memory: int, recorder: Recorder) -> None:
        from yarn_grass.pool.yarn.client import YarnApplication  # The master imports this module too.

        self._recorder = recorder
        self._news: queue.Queue[schema.RelayOpened | YarnGrassError] = queue.Queue()
        self.application = YarnApplication(cluster, worker_memory, recorder, self._hear)
        self._stack = ExitStack()
        self._stack.callback(self.application.close)

    def start(
        self,
        spec: RunSpec,
        bundle: Path,
        launch: Launch,
        name: str,
        where: WorkerOptions,
        alarm: socket.socket | None = None,
    ) -> RelayedFleet:
        """Its folder must have been staged."""
        follower = threading.Thread(target=self._follow, args=(spec, bundle, launch, name, where), daemon=True)
        follower.start()
        if isinstance(ready := self._news.get(), YarnGrassError):
            raise ready
        try:
            connection = connect((ready.host, ready.port), read_secret(bundle), certificate(bundle))
        except WireError as error:
            raise YarnGrassError(f"{error} This needs a client that can reach the nodes.") from None
        self._stack.callback(follower.join, _ENDING_LIMIT_S)
        self._stack.callback(connection.close)
        self._stack.callback(_hang_up, connection)
        return RelayedFleet(connection, self._recorder, self._why_it_ended, alarm)

    def close(self) -> None:
        self._stack.close()

    def _follow(self, spec: RunSpec, bundle: Path, launch: Launch, name: str, where: WorkerOptions) -> None:
        from yarn_grass.pool.yarn.client import ApplicationOptions

        try:
            options = ApplicationOptions(name, where.queue, os.fspath(where.python_archive or ""))
            self.application.run(spec, bundle, launch, options)
            self._news.put(YarnGrassError("The connection to the ApplicationMaster broke."))
        except Exception as error:
            self._news.put(error if isinstance(error, YarnGrassError) else YarnGrassError(repr(error)))

    def _hear(self, line: Line) -> None:
        if isinstance(line.event, schema.RelayOpened):
            self._news.put(line.event)
        elif isinstance(line.event, schema.Message):
            self._recorder.note(line.event)

    def _why_it_ended(self) -> YarnGrassError:
        with suppress(queue.Empty):
            if isinstance(ending := self._news.get(timeout=_ENDING_LIMIT_S), YarnGrassError):
                return ending
        return YarnGrassError("The ApplicationMaster has gone.")


def _hang_up(connection: socket.socket) -> None:
    """Closing is not enough where a fork of the client holds it too."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
