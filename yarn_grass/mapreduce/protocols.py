"""Shortcuts through mrjob's stock protocols. Each gives the very bytes or objects that the protocol would."""

import json
from collections.abc import Callable
from json.encoder import encode_basestring_ascii
from typing import Any

from mrjob import protocol

Read = Callable[[bytes], tuple[Any, Any]]
Write = Callable[[Any, Any], bytes]

_KEYED_READS = (protocol._KeyCachingProtocol.read, protocol.TextProtocol.read, protocol.BytesProtocol.read)
_decode_json = json.JSONDecoder().decode


def belongs_to(method: object, stock: type) -> bool:
    """Whether this is a method of that very class. A subclass may differ in any way."""
    return type(getattr(method, "__self__", None)) is stock


def is_keyed(read: Read) -> bool:
    """Whether a line's key is exactly what comes before its first tab."""
    return getattr(read, "__func__", None) in _KEYED_READS


def is_json(method: object) -> bool:
    return belongs_to(method, protocol.StandardJSONProtocol)


def fast_write(write: Write) -> Write:
    return _write_json if is_json(write) else write


def _write_json(key: Any, value: Any) -> bytes:
    encoded_key = encode_basestring_ascii(key) if type(key) is str else json.dumps(key)
    return f"{encoded_key}\t{value if type(value) is int else json.dumps(value)}".encode()


def read_json(encoded: bytes) -> Any:
    return int(encoded) if encoded.isdigit() else _decode_json(encoded.decode())


def values_of(read: Read, lines: list[bytes]) -> list[Any] | None:
    """All the lines' values at once, if the protocol gives no key and they can be had that way."""
    if belongs_to(read, protocol.BytesValueProtocol):
        return lines
    if belongs_to(read, protocol.TextValueProtocol) and lines:
        try:
            return b"\n".join(lines).decode().split("\n")
        except UnicodeDecodeError:
            return None  # The protocol decides line by line.
    return None
