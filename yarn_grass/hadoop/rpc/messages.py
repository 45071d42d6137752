"""The messages of Hadoop's RPC layer, with only the fields that we use."""

from dataclasses import dataclass, field
from typing import Annotated

from pure_protobuf.annotations import Field, ZigZagInt, uint
from pure_protobuf.message import BaseMessage


@dataclass
class Token(BaseMessage):
    identifier: Annotated[bytes, Field(1)] = field(default=b"", repr=False)
    password: Annotated[bytes, Field(2)] = field(default=b"", repr=False)
    kind: Annotated[str, Field(3)] = ""
    service: Annotated[str, Field(4)] = ""


@dataclass
class RequestHeader(BaseMessage):
    call_id: Annotated[ZigZagInt, Field(3)]
    client_id: Annotated[bytes, Field(4)]
    kind: Annotated[int, Field(1)] = 2  # protocol buffers
    operation: Annotated[int, Field(2)] = 0  # the final packet


@dataclass
class ResponseHeader(BaseMessage):
    call_id: Annotated[uint, Field(1)] = uint(0)  # noqa: RUF009
    status: Annotated[int, Field(2)] = 0  # success
    exception: Annotated[str, Field(4)] = ""
    message: Annotated[str, Field(5)] = ""


@dataclass
class CallHeader(BaseMessage):
    method: Annotated[str, Field(1)]
    protocol: Annotated[str, Field(2)]
    version: Annotated[int, Field(3)] = 1


@dataclass
class ConnectionContext(BaseMessage):
    protocol: Annotated[str, Field(3)]


@dataclass
class SaslAuth(BaseMessage):
    method: Annotated[str, Field(1)] = ""
    mechanism: Annotated[str, Field(2)] = ""
    protocol: Annotated[str, Field(3)] = ""
    server_id: Annotated[str, Field(4)] = ""
    challenge: Annotated[bytes | None, Field(5)] = None


@dataclass
class Sasl(BaseMessage):
    state: Annotated[int, Field(2)] = 0
    token: Annotated[bytes | None, Field(3)] = None
    auths: Annotated[list[SaslAuth], Field(4)] = field(default_factory=list)
