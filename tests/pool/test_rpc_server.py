import random
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import pytest

from yarn_grass.pool import protocol, tls
from yarn_grass.pool.rpc_server import RpcServer

HELLO = protocol.Hello("worker")
GONE = ("worker", protocol.Gone("worker", "disconnected"))


def issued(file):
    tls.issue(file)
    return file


@pytest.fixture(params=["plain", "tls"])
def certificate(request, tmp_path):
    return issued(tmp_path / "certificate") if request.param == "tls" else None


@pytest.fixture
def server(certificate):
    with closing(RpcServer("127.0.0.1", b"secret", certificate=certificate)) as server:
        yield server


def while_serving(server, function):
    """What the function returns, and what the server heard meanwhile."""
    heard = []
    with ThreadPoolExecutor() as threads:
        future = threads.submit(function)
        while not future.done():
            heard += server.receive(0.01)
    return future.result(), heard


def joined(server, certificate, address=None):
    connection, _ = while_serving(server, lambda: protocol.connect(address or server.address, b"secret", certificate))
    connection.sendall(protocol.frame(HELLO))
    assert next_heard(server) == [("worker", HELLO)]
    return connection


def next_heard(server):
    while not (heard := list(server.receive(1))):
        pass
    return heard


@contextmanager
def tapped(server, change=lambda data: data):
    """An address that leads to the server, and the bytes that have gone towards it."""
    seen = bytearray()

    def pass_on():
        with listener.accept()[0] as near, socket.create_connection(server.address) as far, suppress(OSError):
            while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                if source is near:
                    seen.extend(data)
                    far.sendall(change(data))
                else:
                    near.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=pass_on, daemon=True).start()
        yield listener.getsockname(), seen


def test_a_peer_that_is_behind_is_served_alone_until_it_has_caught_up(server, certificate):
    answer, got = protocol.Answer("w", None, random.Random(1).randbytes(20_000_000)), []

    def read():
        with connection:
            incoming = protocol.Unframer()
            while not got:
                select.select([connection], [], [])
                got.extend(incoming.feed(connection.recv(protocol.RECEIVE_BYTES)))

    connection = joined(server, certificate)
    server.send("worker", answer)
    assert server.unsent("worker")
    threading.Thread(target=read, daemon=True).start()
    while not (heard := list(server.receive_from("worker", 1))):
        pass
    assert heard == [GONE]
    assert got == [answer]


def test_messages_of_every_size_arrive_whole_and_in_order(server, certificate):
    draws = random.Random(2)
    sent = [protocol.Answer("w", None, draws.randbytes(int(2 ** draws.uniform(0, 21)))) for _ in range(100)]

    def send():
        with connection:
            for message in sent:
                connection.sendall(protocol.frame(message))

    connection = joined(server, certificate)
    _, heard = while_serving(server, send)
    while GONE not in heard:
        heard += next_heard(server)
    assert [message for _, message in heard[:-1]] == sent


def test_a_worker_learns_that_the_coordinator_has_hung_up(server, certificate):
    with joined(server, certificate) as connection:
        server.hang_up("worker")
        assert connection.recv(protocol.RECEIVE_BYTES) == b""
        with pytest.raises(ConnectionError):
            while True:
                connection.sendall(bytes(100_000))


def test_only_tls_hides_a_message(server, certificate):
    with tapped(server) as (address, seen), joined(server, certificate, address) as connection:
        connection.sendall(protocol.frame(message := protocol.Answer("w", None, b"a salary")))
        assert next_heard(server) == [("worker", message)]
    assert (b"a salary" in seen) == (certificate is None)


@pytest.mark.parametrize("certificate", ["tls"], indirect=True)
def test_a_message_that_was_altered_ends_the_connection(server, certificate):
    altering = threading.Event()

    def change(data):
        return data[:-1] + bytes([data[-1] ^ 1]) if altering.is_set() else data

    with tapped(server, change) as (address, _), joined(server, certificate, address) as connection:
        altering.set()
        connection.sendall(protocol.frame(protocol.Answer("w", None, b"a salary")))
        assert next_heard(server) == [GONE]


def test_another_runs_worker_is_refused(server, certificate, tmp_path):
    other = certificate and issued(tmp_path / "other")
    with pytest.raises(protocol.WireError):
        while_serving(server, lambda: protocol.connect(server.address, b"other", other))
    joined(server, certificate).close()


@pytest.mark.parametrize("certificate", ["tls"], indirect=True)
def test_trusting_the_coordinator_is_not_enough_to_join(server, certificate, tmp_path):
    context = tls.context(issued(tmp_path / "other"), is_server=False)
    context.load_verify_locations(certificate)

    def join():
        with context.wrap_socket(socket.create_connection(server.address)) as connection, suppress(ConnectionError):
            connection.sendall(protocol.frame(HELLO))
            connection.recv(1)

    assert while_serving(server, join)[1] == []


def test_a_silent_stranger_delays_nobody(server, certificate):
    with socket.create_connection(server.address) as stranger:
        stranger.sendall(b"\x16\x03")
        joined(server, certificate).close()
        assert next_heard(server) == [GONE]
