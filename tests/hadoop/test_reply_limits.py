"""Replies without end, from a server on loopback."""

import socketserver
import threading
import time
import zlib
from contextlib import contextmanager, suppress
from itertools import chain, repeat

import pytest

from yarn_grass.config.units import MIB
from yarn_grass.errors import ClusterError
from yarn_grass.hadoop.authentication import Access
from yarn_grass.hadoop.resource_manager import ResourceManager
from yarn_grass.hadoop.webhdfs import WebHdfs

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
SPACES = b" " * 2**16


@pytest.fixture(autouse=True)
def _with_a_small_limit(monkeypatch):
    monkeypatch.setattr("yarn_grass.hadoop.replies.MAX_REPLY_BYTES", 2 * MIB)


@contextmanager
def serving(reply):
    """`reply` gives the pieces to send, from the request's first line and the server's address."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            request = list(iter(self.rfile.readline, b"\r\n"))
            with suppress(OSError):
                for piece in reply(request[0], url):
                    self.wfile.write(piece)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, url = True, f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield url
        finally:
            server.shutdown()


def gzipped():
    packer = zlib.compressobj(wbits=31)
    while True:
        yield packer.compress(SPACES) + packer.flush(zlib.Z_SYNC_FLUSH)


def dripping(piece):
    while True:
        time.sleep(0.01)
        yield piece


@pytest.mark.parametrize(
    ("start", "rest", "message"),
    [
        (OK + b"\r\n", lambda: repeat(SPACES), "over the limit of 2 MiB"),
        (OK + b"Content-Encoding: gzip\r\n\r\n", gzipped, "over the limit of 2 MiB"),
        # The newest Pythons give up on these first.
        (
            b"",
            lambda: repeat(b"HTTP/1.1 100 Continue\r\nA: " + SPACES[:9999] + b"\r\n\r\n"),
            "over the limit|HTTPException",
        ),
        (b"HTTP/1.1 500 Broken\r\n\r\n", lambda: repeat(SPACES), "HTTP 500 Broken"),
        (b"HTTP/1.1 307 Moved\r\nLocation: /again\r\n\r\n", lambda: repeat(SPACES), "it is a standby"),
    ],
    ids=["body", "gzip", "interim replies", "error", "redirect"],
)
def test_a_reply_may_be_only_so_large(start, rest, message):
    with serving(lambda *_: chain([start], rest())) as url, pytest.raises(ClusterError, match=message):
        ResourceManager.at(url, Access("ishmael")).for_polling().nodes()


@pytest.mark.parametrize(("start", "piece"), [(OK + b"A: ", b"a"), (CHUNKED, b"1\r\n \r\n")], ids=["header", "body"])
def test_a_reply_may_be_only_so_slow(start, piece):
    with (
        serving(lambda *_: chain([start], dripping(piece))) as url,
        pytest.raises(ClusterError, match="did not end within the limit of 2 s"),
    ):
        ResourceManager.at(url, Access("ishmael", 1.0)).nodes()


def test_a_file_is_bounded_only_by_its_length():
    def reply(request, url):
        if b"/data" not in request:
            return [f"HTTP/1.1 307 Moved\r\nLocation: {url}/data\r\nConnection: close\r\n\r\n".encode()]
        return chain([OK + b"\r\n"], repeat(SPACES))

    received = []
    with serving(reply) as url, pytest.raises(ClusterError, match="past byte 8,388,608"):
        received.extend(map(len, WebHdfs(url, Access("ishmael")).read("/file", 0, 8 * MIB)))
    assert sum(received) == 8 * MIB
    with serving(reply) as url, pytest.raises(ClusterError, match="past its listed length"):
        sum(map(len, WebHdfs(url, Access("ishmael")).read_on("/file", 0)))
