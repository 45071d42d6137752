"""The token file that YARN gives a container."""

from io import BytesIO

from yarn_grass.errors import ClusterError
from yarn_grass.hadoop.rpc.messages import Token

_MAGIC = b"HDTS\0"
NO_CREDENTIALS = _MAGIC + b"\0\0"


def parse_token_file(content: bytes) -> list[Token]:
    if not content.startswith(_MAGIC):
        raise ClusterError("The container's token file is not in the format that Hadoop writes by default.")
    stream = BytesIO(content[len(_MAGIC) :])
    tokens = []
    for _ in range(_length(stream)):
        _alias, identifier, password, kind, service = (_take(stream, _length(stream)) for _ in range(5))
        tokens.append(Token(identifier, password, kind.decode(errors="replace"), service.decode(errors="replace")))
    return tokens


def _length(stream: BytesIO) -> int:
    """Hadoop's vint: one byte up to 127, or else a byte that says how many follow."""
    first = int.from_bytes(_take(stream, 1), "big", signed=True)
    if first >= 0:
        return first
    if not -116 <= first <= -113:
        raise ClusterError("The container's token file holds an impossible length.")
    return int.from_bytes(_take(stream, -112 - first), "big")


def _take(stream: BytesIO, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ClusterError("The container's token file is cut short.")
    return data
