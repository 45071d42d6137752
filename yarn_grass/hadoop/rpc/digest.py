"""SASL's DIGEST-MD5 (RFC 2831), with which Hadoop proves a token."""

import hashlib
from base64 import b64encode
from dataclasses import dataclass
from urllib.request import parse_http_list, parse_keqv_list

from yarn_grass.errors import ClusterError
from yarn_grass.hadoop.rpc.messages import Token

_NONCE_COUNT = "00000001"


@dataclass(frozen=True)
class Answer:
    response: bytes
    expected_reply: bytes  # proves that the server knows the password too


def answer_token(challenge: bytes, token: Token, uri: str, client_nonce: str) -> Answer:
    return answer(
        challenge, b64encode(token.identifier).decode(), b64encode(token.password).decode(), uri, client_nonce
    )


def answer(challenge: bytes, user: str, password: str, uri: str, client_nonce: str) -> Answer:
    try:
        offer = parse_keqv_list(parse_http_list(challenge.decode()))
        realm, nonce = offer["realm"], offer["nonce"]
    except (ValueError, KeyError, IndexError):
        raise ClusterError("Hadoop sent a DIGEST-MD5 challenge that cannot be read.") from None
    if "auth" not in offer.get("qop", "auth").split(","):
        raise ClusterError("This release supports only hadoop.rpc.protection=authentication.")
    secret = _md5(_md5(f"{user}:{realm}:{password}".encode()) + f":{nonce}:{client_nonce}".encode()).hex()

    def digest(method: str) -> str:
        request = _md5(f"{method}:{uri}".encode()).hex()
        return _md5(f"{secret}:{nonce}:{_NONCE_COUNT}:{client_nonce}:auth:{request}".encode()).hex()

    response = (
        f'charset=utf-8,username="{user}",realm="{realm}",nonce="{nonce}",nc={_NONCE_COUNT},'
        f'cnonce="{client_nonce}",digest-uri="{uri}",response={digest("AUTHENTICATE")},qop=auth'
    )
    return Answer(response.encode(), f"rspauth={digest('')}".encode())


def _md5(data: bytes) -> bytes:
    return hashlib.md5(data, usedforsecurity=False).digest()
