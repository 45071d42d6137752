"""The messages between a coordinator, its workers and their attempts, and the wire that carries them.

A connection begins with proof of the run's secret. The coordinator sends a nonce. The worker answers with its own
nonce and a proof over both, and the coordinator with a proof of its own. All three are of fixed size, so nothing is
parsed before it is proved. If the run has a certificate, mutual TLS takes the place of this challenge: see `tls`.

Each message is then its length, its fields as JSON, and its `raw` bytes if it has any. `Unframer` checks the fields.
What passes between a client and its hosts carries pickles, so a `Seal` authenticates each such message as well.
"""

import hmac
import json
import secrets
import socket
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

from yarn_grass.config.units import GIB, KIB, MIB
from yarn_grass.errors import YarnGrassError
from yarn_grass.native import Obstacle
from yarn_grass.pool.contract import Finding
from yarn_grass.typed_json import Json, MalformedError, from_json, to_json

NONCE_BYTES = PROOF_BYTES = 32
RECEIVE_BYTES = 256 * KIB
_MAX_MESSAGE_BYTES = 256 * MIB
_MAX_RAW_BYTES = 64 * GIB
_LENGTH = struct.Struct(">I")
_CONNECT_TIMEOUT_S = 60.0
_PROBE_EVERY_S = 20


# From a worker.


class Hello(NamedTuple):
    """Every peer's first message."""

    name: str
    node: str = ""
    pid: int = 0
    twin: Obstacle | None = None  # why it does without the compiled module


class Alive(NamedTuple):
    """There is no other news. An attempt says so to its worker too."""


class Launched(NamedTuple):
    """It has its group, and is starting on it."""


class Progress(NamedTuple):
    attempt: str
    done: float


class CutMade(NamedTuple):
    attempt: str
    kept: int
    parts: int = 1  # into which it would have the rest divided


class Found(NamedTuple):
    attempt: str
    finding: Finding


class Succeeded(NamedTuple):
    attempt: str
    result: Any  # which the coordinator checks against its stage's `result_type`


class Failed(NamedTuple):
    attempt: str
    summary: str
    details: str
    retry: bool


class InputLost(NamedTuple):
    attempt: str
    files: list[str]


class Stopped(NamedTuple):
    attempt: str


class Withdrawn(NamedTuple):
    attempts: list[str]


class Returned(NamedTuple):
    """The outcomes of an attempt's next calls."""

    attempt: str
    took_s: float  # so far
    limit: int  # It begins no more than so many of its calls.
    raw: bytes = b""
    death: str | None = None  # how its process ended, during the call after these
    was_killed: bool = False


class CannotCall(NamedTuple):
    """Its initializer gave this outcome, or its process for calls keeps ending so."""

    raw: bytes = b""
    death: str = ""


class Printed(NamedTuple):
    stream: int
    raw: bytes = b""


class Excuse(NamedTuple):
    """From an attempt to its worker alone: this open file or socket is no effect."""

    target: str


# To a worker.


class Order(NamedTuple):
    attempt: str
    payload: Any  # which the worker checks against its handler's `payload_type`
    size: int
    watched: bool  # for effects


class Run(NamedTuple):
    group: list[Order]
    raw: bytes = b""  # Where tasks' input travels with them, `size` bytes of it for each.


class Withdraw(NamedTuple):
    attempts: list[str]


class Share(NamedTuple):
    """Something that calls refer to, by a name that begins with its digest. It is in `raw`, or in a file."""

    name: str
    place: str | None = None
    raw: bytes = b""


class Forget(NamedTuple):
    names: list[str]


class Cut(NamedTuple):
    attempt: str
    keep: int


class Grant(NamedTuple):
    attempt: str


class Cancel(NamedTuple):
    attempt: str


# Between a client and resident workers. On YARN these pass through the ApplicationMaster, so each names its worker.


class Call(NamedTuple):
    worker: str
    request: Any
    number: int = 0  # A call with a number is void once one with a higher number has come.
    raw: bytes = b""


class Answer(NamedTuple):
    worker: str
    reply: Any
    raw: bytes = b""


class CallFailed(NamedTuple):
    worker: str
    error: str


class Want(NamedTuple):
    workers: int


class Release(NamedTuple):
    worker: str


class Recalled(NamedTuple):
    """The cluster wants it back, and will soon take it."""

    worker: str


# Between a client and its hosts, sealed inside a `Call` or an `Answer`. Each names a worker that the host runs.


class Admit(NamedTuple):
    worker: str
    spec: Any  # a `RunSpec`
    runs_script: bool  # whether a fork will not do
    digest: str = ""  # of its packed bundle, which is in `raw` or in a file, if it has one
    place: str | None = None
    raw: bytes = b""


class Piped(NamedTuple):
    worker: str
    raw: bytes = b""


class Exited(NamedTuple):
    worker: str
    explanation: str


class Gone(NamedTuple):
    """Every peer's last message, which is made up for it."""

    worker: str
    why: str


Ended = Succeeded | Failed | InputLost | Stopped
Message = (
    Hello
    | Alive
    | Launched
    | Progress
    | CutMade
    | Found
    | Ended
    | Withdrawn
    | Returned
    | CannotCall
    | Printed
    | Excuse
    | Run
    | Withdraw
    | Share
    | Forget
    | Cut
    | Grant
    | Cancel
    | Call
    | Answer
    | CallFailed
    | Want
    | Release
    | Recalled
    | Admit
    | Piped
    | Exited
    | Gone
)
_WithRaw = Returned | CannotCall | Printed | Run | Share | Call | Answer | Admit | Piped
_KINDS: dict[str, type[Message]] = {kind.__name__: kind for kind in get_args(Message)}


class WireError(YarnGrassError):
    pass


def proof(secret: bytes, role: bytes, coordinator_nonce: bytes, worker_nonce: bytes) -> bytes:
    return hmac.digest(secret, role + coordinator_nonce + worker_nonce, "sha256")


def frame(message: Message) -> bytes:
    fields: Json = {"kind": type(message).__name__}
    raw = b""
    if isinstance(message, _WithRaw) and message.raw:
        raw, fields["raw"], message = message.raw, len(message.raw), message._replace(raw=b"")
    body = json.dumps(fields | to_json(message)).encode()
    return b"".join([_LENGTH.pack(len(body)), body, raw])


class Unframer:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Message]:
        self._buffer += data
        while len(self._buffer) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._buffer)[0]
            if end > _MAX_MESSAGE_BYTES:
                raise WireError(f"A message of {end:,} bytes is over the limit.")
            if len(self._buffer) < end:
                return
            message, raw_size = _parsed(self._buffer[_LENGTH.size : end])
            if len(self._buffer) < end + raw_size:
                return
            if raw_size and isinstance(message, _WithRaw):
                message = message._replace(raw=cast(bytes, self._buffer[end : end + raw_size]))
            del self._buffer[: end + raw_size]
            yield message


def _parsed(body: bytearray) -> tuple[Message, int]:
    """With the size of the raw bytes that follow it."""
    try:
        fields = json.loads(body.decode())
        kind, raw_size = _KINDS[fields["kind"]], fields.pop("raw", 0)
        if type(raw_size) is not int or not 0 <= raw_size <= _MAX_RAW_BYTES:
            raise WireError("A message's raw part has an impossible size.")
        return from_json(kind, fields), raw_size
    except MalformedError as error:
        raise WireError(f"A message is malformed ({error}).") from None
    except (ValueError, RecursionError, KeyError, TypeError):
        raise WireError("A message is not JSON, or is of no known kind.") from None


class Seal:
    """One direction of a channel. A message that was forged, changed, repeated, dropped or meant for another fails."""

    def __init__(self, secret: bytes, sender: str, receiver: str) -> None:
        self._key = hmac.digest(secret, json.dumps(["seal", sender, receiver]).encode(), "sha256")
        self._count = 0

    def close(self, message: Message) -> bytes:
        content = frame(message)
        return self._next_tag(content) + content

    def open(self, sealed: bytes) -> Message:
        content = sealed[PROOF_BYTES:]
        if not hmac.compare_digest(sealed[:PROOF_BYTES], self._next_tag(content)):
            raise WireError("A message does not bear the run's seal.")
        (message,) = Unframer().feed(content)
        return message

    def _next_tag(self, content: bytes) -> bytes:
        self._count += 1
        tag = hmac.new(self._key, self._count.to_bytes(8, "big"), "sha256")
        tag.update(content)
        return tag.digest()


def tune(connection: socket.socket) -> None:
    """Messages go at once, and a host that vanishes without hanging up is missed within minutes."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):  # macOS has the second for the first
        if option := getattr(socket, name, None):
            connection.setsockopt(socket.IPPROTO_TCP, option, _PROBE_EVERY_S)


def connect(address: tuple[str, int], secret: bytes, certificate: Path | None = None) -> socket.socket:
    """The worker's side."""
    try:
        connection = socket.create_connection(address, _CONNECT_TIMEOUT_S)
        tune(connection)
        if certificate:
            from yarn_grass.pool import tls  # Slow to import, for a local worker.

            connection = tls.context(certificate, is_server=False).wrap_socket(connection)
        elif not _exchange_proofs(connection, secret):
            connection.close()
            raise WireError(f"{address[0]}:{address[1]} is not this run's coordinator.")
    except OSError as error:
        raise WireError(f"Cannot reach the coordinator at {address[0]}:{address[1]}: {error}.") from None
    connection.settimeout(None)
    return connection


def _exchange_proofs(connection: socket.socket, secret: bytes) -> bool:
    """Whether the other end knows the secret too."""
    theirs, ours = _receive(connection, NONCE_BYTES), secrets.token_bytes(NONCE_BYTES)
    connection.sendall(ours + proof(secret, b"worker", theirs, ours))
    return hmac.compare_digest(_receive(connection, PROOF_BYTES), proof(secret, b"coordinator", theirs, ours))


def _receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size and (more := connection.recv(size - len(data))):
        data += more
    return data
