"""Mutual TLS between an ApplicationMaster, its workers and its client, on a cluster that protects its own traffic.

The client makes one key and certificate for the run, which travel in the bundle. Each end shows that certificate and
trusts no other, so the cluster's keystores are not needed, and neither is anything on a node but Python's `ssl`.
"""

import select
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

_RECORD_BYTES = 16384  # the most that TLS puts in one record


def issue(certificate: Path) -> None:
    """Writes a new key and its certificate into that one file."""
    # Only a client has this library.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, serial = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number()
    name = x509.Name.from_rfc4514_string(f"CN=yarn-grass {serial:x}")
    # It ends with its run, so its dates need only suit any node's clock.
    dates = datetime(1970, 1, 1), datetime(9999, 12, 31)
    builder = x509.CertificateBuilder(name, name, key.public_key(), serial, *dates)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    certificate.touch(mode=0o600)
    certificate.write_bytes(private + builder.sign(key, hashes.SHA256()).public_bytes(pem))


def context(certificate: Path, is_server: bool) -> ssl.SSLContext:
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    made.minimum_version = ssl.TLSVersion.TLSv1_3
    made.check_hostname = False
    made.verify_mode = ssl.CERT_REQUIRED
    made.load_cert_chain(certificate)
    made.load_verify_locations(certificate)
    made.sslsocket_class = _Socket
    if is_server:
        made.num_tickets = 0  # A ticket would wake a worker's `poll`, and leave its `recv` waiting.
    return made


class _Socket(ssl.SSLSocket):
    """Behaves as a plain socket does: it moves many records in a call, and raises a plain socket's errors."""

    def recv(self, buflen: int = _RECORD_BYTES, flags: int = 0) -> bytes:
        """Takes whole records, even past `buflen`, since `poll` cannot see the rest of one that was begun."""
        waiting = select.poll()
        waiting.register(self, select.POLLIN)
        with _plain_errors():
            records = [super().recv(_RECORD_BYTES)]
        with suppress(BlockingIOError, ConnectionError), _plain_errors():  # The next call meets the same.
            while records[-1] and len(records) * _RECORD_BYTES < buflen and waiting.poll(0):
                records.append(super().recv(_RECORD_BYTES))
        return b"".join(records)

    def send(self, data: Any, flags: int = 0) -> int:
        sent = 0
        with suppress(BlockingIOError), _plain_errors():
            while sent < len(data):
                sent += super().send(data[sent : sent + _RECORD_BYTES])
        return sent


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
        raise BlockingIOError from None
    except ssl.SSLError as error:
        raise ConnectionResetError(str(error)) from None
