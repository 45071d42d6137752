"""The coordinator's sockets. Nothing here blocks, so a frozen worker delays no other."""

import hmac
import secrets
import select
import selectors
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from yarn_grass.pool.protocol import (
    NONCE_BYTES,
    PROOF_BYTES,
    RECEIVE_BYTES,
    Gone,
    Hello,
    Message,
    Unframer,
    WireError,
    frame,
    proof,
    tune,
)

_ANSWER_BYTES = NONCE_BYTES + PROOF_BYTES
_MAX_STRANGERS = 256


@dataclass(eq=False)
class _Peer:
    connection: socket.socket
    heard_at: float
    nonce: bytes = field(default_factory=lambda: secrets.token_bytes(NONCE_BYTES))
    answer: bytes = b""
    name: str | None = None
    incoming: Unframer = field(default_factory=Unframer)
    outgoing: bytearray = field(default_factory=bytearray)


class RpcServer:
    """Gives (worker, message). A worker's first message is `Hello`, and its last is `Gone`."""

    def __init__(
        self, host: str, secret: bytes, listen_at: tuple[str, int] | None = None, certificate: Path | None = None
    ) -> None:
        """By default it listens at `host`, which is where workers call it, on any free port."""
        self._secret = secret
        self._tls = None
        if certificate:
            from yarn_grass.pool import tls  # Slow to import, for a local run.

            self._tls = tls.context(certificate, is_server=True)
        self._listener = socket.create_server(listen_at or (host, 0), backlog=1024)
        self._listener.setblocking(False)
        self.address: tuple[str, int] = (host, self._listener.getsockname()[1])
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._strangers: dict[_Peer, None] = {}  # not yet proved, the oldest first
        self._workers: dict[str, _Peer] = {}

    def receive(self, timeout_s: float) -> Iterator[tuple[str, Message]]:
        for key, ready in self._selector.select(timeout_s):
            if key.fileobj is self._listener:
                self._accept()
            elif key.data:
                yield from self._serve(key.data, ready & selectors.EVENT_READ, ready & selectors.EVENT_WRITE)

    def receive_from(self, name: str, timeout_s: float) -> Iterator[tuple[str, Message]]:
        """For a peer that has much unsent. The others have to wait."""
        waiting = select.poll()
        waiting.register((peer := self._workers[name]).connection, select.POLLIN | select.POLLOUT)
        for _, ready in waiting.poll(1000 * timeout_s):
            yield from self._serve(peer, ready & ~select.POLLOUT, ready & select.POLLOUT)

    def wake_on(self, alarm: socket.socket) -> None:
        """`receive` returns at once while this can be read."""
        self._selector.register(alarm, selectors.EVENT_READ)

    def unsent(self, name: str) -> int:
        return len(peer.outgoing) if (peer := self._workers.get(name)) else 0

    def send(self, worker: str, message: Message) -> None:
        if peer := self._workers.get(worker):
            peer.outgoing += frame(message)
            with suppress(OSError):  # The next read finds it gone.
                self._flush(peer)

    def silent_for(self, seconds: float) -> list[str]:
        since = time.monotonic() - seconds
        return [name for name, peer in self._workers.items() if peer.heard_at < since]

    def hang_up(self, worker: str) -> None:
        if peer := self._workers.get(worker):
            self._drop(peer)

    def close(self) -> None:
        for peer in [*self._workers.values(), *self._strangers]:
            self._drop(peer)
        self._selector.close()
        self._listener.close()

    def close_inherited(self) -> None:
        """In a forked worker: lets go of the coordinator's sockets without disturbing them."""
        for key in self._selector.get_map().values():
            if isinstance(key.fileobj, socket.socket):
                key.fileobj.close()

    def _serve(self, peer: _Peer, can_read: int, can_write: int) -> Iterator[tuple[str, Message]]:
        if peer.connection.fileno() < 0:
            return
        try:
            if can_write:
                self._flush(peer)
            if can_read:
                yield from self._read(peer)
        except BlockingIOError:  # Only a handshake, or part of a record, has come.
            pass
        except (OSError, WireError):
            self._drop(peer)
            if peer.name:
                yield peer.name, Gone(peer.name, "disconnected")

    def _accept(self) -> None:
        with suppress(OSError):
            connection, _ = self._listener.accept()
            connection.setblocking(False)
            if self._tls:  # Reading does the handshake.
                connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
            if len(self._strangers) >= _MAX_STRANGERS:
                self._drop(next(iter(self._strangers)))
            peer = _Peer(connection, time.monotonic())
            self._strangers[peer] = None
            self._selector.register(connection, selectors.EVENT_READ, peer)
            tune(connection)
            if not self._tls:
                peer.outgoing += peer.nonce
                self._flush(peer)

    def _read(self, peer: _Peer) -> Iterator[tuple[str, Message]]:
        unproved = 0 if self._tls else _ANSWER_BYTES - len(peer.answer)
        if not (data := peer.connection.recv(unproved or RECEIVE_BYTES)):
            raise ConnectionResetError
        peer.heard_at = time.monotonic()
        if unproved:
            self._check_proof(peer, data)
            return
        for message in peer.incoming.feed(data):
            if peer.name is None:
                if not isinstance(message, Hello) or message.name in self._workers:
                    raise WireError("A worker did not introduce itself.")
                del self._strangers[peer]
                peer.name = message.name
                self._workers[peer.name] = peer
            yield peer.name, message

    def _check_proof(self, peer: _Peer, data: bytes) -> None:
        peer.answer += data
        if len(peer.answer) == _ANSWER_BYTES:
            nonce, given = peer.answer[:NONCE_BYTES], peer.answer[NONCE_BYTES:]
            if not hmac.compare_digest(given, proof(self._secret, b"worker", peer.nonce, nonce)):
                raise WireError("Wrong secret.")
            peer.outgoing += proof(self._secret, b"coordinator", peer.nonce, nonce)
            self._flush(peer)

    def _flush(self, peer: _Peer) -> None:
        with suppress(BlockingIOError):
            del peer.outgoing[: peer.connection.send(peer.outgoing)]
        wanted = selectors.EVENT_READ | (selectors.EVENT_WRITE if peer.outgoing else 0)
        self._selector.modify(peer.connection, wanted, peer)

    def _drop(self, peer: _Peer) -> None:
        self._strangers.pop(peer, None)
        self._workers.pop(peer.name or "", None)
        if peer.connection.fileno() >= 0:
            with suppress(KeyError):  # Ctrl-C may have come in the middle of registering it.
                self._selector.unregister(peer.connection)
            peer.connection.close()
