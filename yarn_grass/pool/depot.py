"""What is too large for a message goes through a file in the pool's private folder, here or in HDFS.

The sealed message then carries the file's digest, so its content is authenticated as the message is.
"""

import hashlib
import secrets
from contextlib import suppress

from yarn_grass.config.units import MIB
from yarn_grass.errors import YarnGrassError
from yarn_grass.storage.location import PROMPT, Chunks, Location

MOST_IN_MESSAGE = MIB


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def deposit(folder: Location, content: bytes) -> Location:
    file = folder / secrets.token_hex(12)
    file.write(Chunks(lambda: (content[start : start + MIB] for start in range(0, len(content), MIB))), PROMPT)
    return file


def collect(file: Location, digest: str) -> bytes:
    entry = file.entry()
    if not entry or digest_of(content := entry.content()) != digest:
        raise YarnGrassError(f"{file} has been changed or removed since the pool wrote it. Leave that folder alone.")
    return content


def remove(file: Location) -> None:
    with suppress(YarnGrassError, OSError):  # It then goes with the pool's folder.
        file.delete()
