"""What can be done with a file or folder, wherever it is."""

from __future__ import annotations

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from yarn_grass.config.units import KIB, MIB
from yarn_grass.hadoop.replicas import Copies

CHUNK_BYTES = 256 * KIB
DEFAULT_BLOCK_BYTES = 128 * MIB


@dataclass(frozen=True)
class Layout:
    """How HDFS is to keep a new file. None leaves it to the site."""

    copies: Copies = Copies.ALL
    replication: int | None = None
    block_size: int | None = None


USUAL, PROMPT, EXPENDABLE = Layout(), Layout(Copies.SOON), Layout(Copies.ONE)


@dataclass(frozen=True)
class Chunks:
    """Content that can be gone through again, so that a write whose DataNode dies can start over on another."""

    make: Callable[[], Iterator[bytes]]

    def __iter__(self) -> Iterator[bytes]:
        return self.make()


@dataclass(frozen=True)
class FileStatus:
    location: Location
    is_folder: bool
    size: int
    modified: int  # in the file system's own unit: only for telling whether a file has changed
    block_size: int = DEFAULT_BLOCK_BYTES
    is_stream: bool = False  # a pipe or device, which can be read only once
    is_encrypted: bool = False  # in one of HDFS's encryption zones
    # Known only after `Location.inspect`.
    is_open: bool = False  # still being written, so that it may go on past `size`
    block_hosts: Sequence[tuple[int, list[str]]] = ()  # each block's offset, and the hosts that hold it

    def chunks(self) -> Chunks:
        return Chunks(lambda: self.location.read(0, self.size))

    def content(self) -> bytes:
        return b"".join(self.chunks())


class Location(ABC):
    def __init__(self, path: str) -> None:
        self.path = path  # absolute

    def __truediv__(self, name: str) -> Location:
        return self._at(posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return self._at(self.path.rpartition("/")[0] or "/")

    @abstractmethod
    def __str__(self) -> str:
        """The form that `locate` takes."""

    @property
    @abstractmethod
    def uri(self) -> str:
        """The full form, as Hadoop shows it to a task."""

    @abstractmethod
    def _at(self, path: str) -> Location: ...

    @abstractmethod
    def entry(self) -> FileStatus | None: ...

    @abstractmethod
    def children(self, wanted: Callable[[str], bool] = bool) -> list[FileStatus]:
        """The entries whose names are wanted, in order of name."""

    @abstractmethod
    def read(self, offset: int, length: int, copies: Copies = Copies.ALL) -> Iterator[bytes]:
        """Exactly these bytes, or an error."""

    @abstractmethod
    def write(self, chunks: Iterable[bytes], layout: Layout = USUAL) -> None:
        """Creates a file, which must not exist, in a folder that does."""

    @abstractmethod
    def move_in(self, file: str | Path, on_chunk: Callable[[], None], layout: Layout = USUAL) -> None:
        """Like `write`, from a local file that is no longer needed."""

    @abstractmethod
    def make_folder(self, private: bool = False) -> None:
        """Makes its parents too, which are never private."""

    @abstractmethod
    def rename(self, target: Location) -> None:
        """In one step, and never onto something that exists."""

    @abstractmethod
    def delete(self) -> None:
        """Removes a file, a link, or a folder with all that is in it, if it is there."""

    @abstractmethod
    def copy_access_from(self, other: Location) -> None:
        """Its group, mode and ACL."""

    def exchange(self, other: Location) -> bool:
        """Swaps the two in one step. False, with nothing done, where the file system cannot."""
        return False

    def sync(self, with_contents: bool = False) -> None:  # noqa: B027
        """Makes a folder's entries outlast a power cut. HDFS has journalled them, and replicated each closed file."""

    def resolved(self) -> str:
        """The same for every path to it."""
        return self.uri

    def link_target(self) -> Location:
        """Itself, unless it is a symbolic link."""
        return self

    def inspect(self, file: FileStatus) -> FileStatus:
        """This file's entry, with what a listing does not tell."""
        return file
