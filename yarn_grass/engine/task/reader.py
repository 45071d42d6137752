"""What every input format shares: its two interfaces, a file's bytes as they are to be read, and keeping track of how
far the attempt has got. The formats themselves are in `formats`.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

from yarn_grass.config.units import KIB, MIB, format_size
from yarn_grass.engine.jobs.formats import Reading
from yarn_grass.engine.planner.splits import FileSplit, InputFile
from yarn_grass.errors import InputError
from yarn_grass.storage import formats
from yarn_grass.storage.codecs import decompressed
from yarn_grass.storage.location import CHUNK_BYTES, Location

Block = bytes  # whole lines, each ended by a newline. In what jobs write a CR is data, unlike in a user's file.
Rows = list[dict[str, Any]]
# Given an offset in the piece and the bytes at hand from there, says how many of them may be dealt.
Grant = Callable[[int, int], int]

MAX_LINE_SHARE = 8  # of a worker's memory
LEAST_READ_AHEAD, _MOST_READ_AHEAD = KIB, 64 * KIB
_COMPRESSED_SLICE_BYTES = 16 * KIB  # so that progress through a compressed file is smooth
_BURST_BYTES = 16 * MIB
_QUOTED_CHARACTERS = 200


class Record(NamedTuple):
    """One of the input's, for a message or to be saved."""

    file: str
    place: dict[str, int]  # its offset, or in a table its group and its row there
    content: bytes | dict[str, Any]
    is_decoded: bool = False  # Its offset is not in the file as that is stored.

    def __str__(self) -> str:
        place = ", ".join(f"{name.replace('_', ' ')} {number}" for name, number in self.place.items())
        place += " of its decoded text" if self.is_decoded else ""
        if isinstance(self.content, dict):
            return f"in {self.file} at {place}, on the row {self.content!r:.{_QUOTED_CHARACTERS}}"
        line = self.content[:_QUOTED_CHARACTERS].decode(errors="replace")
        return f"in {self.file} at {place}, on the line {line!r}"


class Cursor(Protocol):
    @property
    def offset(self) -> int:
        """How far it is into the bytes or the rows that it was last given."""


class Meter:
    """Costs the hot loops nothing: `probe`, which another thread calls, asks them where they are."""

    def __init__(self) -> None:
        self.place: Callable[[], str] = str  # in words, for when no one record is at hand
        self.find: Callable[[int], Record] | None = None  # from its offset in the block, if that is of the input
        self._beats = 0
        self._signs: tuple[Callable[[], object], ...] = ()
        self._reached = 0.0
        # Replaced whole, for the other thread's sake: a block, the shares before and after it, and what is walking
        # it from which offset.
        self._state: tuple[Sized, float, float, Cursor | None, int] = (b"", 0.0, 0.0, None, 0)

    def beat(self) -> None:
        self._beats += 1

    def reach(self, share: float) -> None:
        self.enter(b"", share, share)

    def enter(
        self, block: Sized, share_before: float, share_after: float, find: Callable[[int], Record] | None = None
    ) -> None:
        """A reader is about to hand out this block."""
        self.find = find
        self._state = (block, share_before, share_after, None, 0)
        self.beat()

    def walk(self, cursor: Cursor, block: Sized, start: int = 0) -> None:
        """The cursor is about to be given a block from `start` on. A filter may have made that block from ours."""
        entered, before, after, _, _ = self._state
        if block is entered:
            self._state = (block, before, after, cursor, start)
        elif isinstance(entered, bytes) and isinstance(block, bytes) and entered.endswith(block):  # A header was read.
            self._state = (entered, before, after, cursor, start + len(entered) - len(block))

    @contextmanager
    def watching(self, sign: Callable[[], object]) -> Iterator[None]:
        """Meanwhile any change in what `sign` gives counts as life."""
        outer = self._signs
        self._signs = (*outer, sign)
        try:
            yield
        finally:
            self._signs = outer
            self.beat()

    def probe(self) -> tuple[float, object]:
        block, before, after, cursor, start = self._state
        within = min(1.0, (start + cursor.offset) / len(block)) if cursor and block else 0.0
        self._reached = max(self._reached, before + (after - before) * within)
        return self._reached, (self._beats, *(sign() for sign in self._signs))

    def record(self) -> Record | None:
        """The one at hand."""
        _, _, _, cursor, start = self._state
        return self.find(start + cursor.offset) if cursor and self.find else None

    def where(self) -> str:
        return str(self.record() or self.place())


def whole_lines(chunks: Iterable[bytes], name: str, max_line: int, cr_ends_lines: bool = False) -> Iterator[bytes]:
    """The same bytes, in chunks that end where a line does, or where the stream does."""
    held: list[bytes] = []
    held_size = 0
    for chunk in filter(None, chunks):
        end = chunk.rfind(b"\n") + 1
        if cr_ends_lines:
            # Not a CR at the very end, which may be half of a CRLF.
            end = max(end, chunk.rfind(b"\r", end, len(chunk) - 1) + 1)
        if end:
            yield b"".join([*held, chunk[:end]])
            held, held_size = [], 0
        held.append(chunk[end:])
        held_size += len(chunk) - end
        if held_size > max_line:
            raise InputError(
                f"{name} has a line of over {format_size(max_line)}, an eighth of a worker's memory. "
                "Raise --worker-memory, or read the file in a mapper_raw."
            )
    if held_size:
        yield b"".join(held)


def ended(text: bytes) -> Block:
    """The last line of a stream may lack its newline."""
    return text if not text or text.endswith(b"\n") else text + b"\n"


def fail(record: Record, error: Exception) -> None:
    raise InputError(f"A record is malformed, {record}. {error} Mend it, or give --skip-bad-records.")


@dataclass(frozen=True)
class ReadOptions:
    users_file: bool  # and not an earlier step's output, which is taken byte for byte
    encoding: str | None
    max_line: int
    skips_lines_from: int | None = None  # bytes, with the line's end
    reading: Reading = Reading()  # noqa: RUF009
    is_sample: bool = False
    reject: Callable[[Record, Exception], None] = fail  # a record that the format itself cannot read
    on_chunk: Callable[[], None] = lambda: None
    on_maps: Callable[[set[str]], None] = lambda paths: None  # of a table that is about to be read
    on_titles: Callable[[str], None] = lambda name: None  # of a file of CSV, which the client has not mentioned


class Source:
    """A file's bytes, to its end, but asking for little more than a piece of it until more is wanted."""

    def __init__(self, piece: FileSplit, location: Location, options: ReadOptions) -> None:
        self._piece = piece
        self._location = location
        self._options = options
        self.decodes_first = not formats.can_cut(options.encoding)
        self.is_transformed = piece.file.is_compressed or self.decodes_first  # so that it is read only whole
        self.consumed = 0  # of the file, for the text that has been given
        self._fetched = 0

    def read(self, offset: int, length: int) -> bytes:
        return b"".join(self._location.read(self._piece.file.base + offset, length))

    def raw(self, offset: int) -> Iterator[bytes]:
        file = self._piece.file
        # A file's first bytes tell its format.
        ahead = min(max(self._piece.size // 4, LEAST_READ_AHEAD), _MOST_READ_AHEAD) if offset else _MOST_READ_AHEAD
        while offset < file.size:
            length = min(file.size, max(self._piece.end, offset) + ahead) - offset
            for chunk in self._location.read(file.base + offset, length):
                step = _COMPRESSED_SLICE_BYTES if self.is_transformed else len(chunk)
                for position in range(0, len(chunk), step):
                    self._fetched += len(part := chunk[position : position + step])
                    yield part
            offset += length
            ahead *= 4

    def text(self) -> Iterator[bytes]:
        """From its start, once that has been found to be text."""
        name, encoding = self._piece.file.name, self._options.encoding
        chunks = self._in_bursts(decompressed(self.raw(0), name)) if self.is_transformed else self.raw(0)
        first = next(chunks, b"")
        if self._options.users_file:
            formats.check_start(name, first, encoding)
        chunks = chain([first], chunks)
        yield from formats.as_utf8(chunks, encoding, name) if self.decodes_first and encoding else chunks

    def content(self) -> Iterator[bytes]:
        """Whatever it is, decompressed, and in UTF-8 if an encoding was named."""
        name, encoding = self._piece.file.name, self._options.encoding
        chunks = decompressed(self.raw(0), name)
        return formats.as_utf8(chunks, encoding, name) if encoding else chunks

    def _in_bursts(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """A decoder and a mapper that take short turns keep pushing each other out of the processor's cache."""
        most, count = min(_BURST_BYTES, self._options.max_line // 4), 1
        while burst := [(chunk, self._fetched) for chunk in islice(chunks, count)]:
            for chunk, fetched in burst:
                self.consumed = fetched
                yield chunk
            count = max(1, min(2 * count, most // CHUNK_BYTES))


class RecordReader(ABC):
    """Reads the records whose positions are in one piece of a file."""

    def __init__(self, piece: FileSplit) -> None:
        self.piece = piece
        self.line_bytes = 0  # of the records dealt so far, as they are stored
        self.reached = 0  # the position of the next record, from the piece's start
        self.delimiter = ""  # between its fields, if it has them

    @abstractmethod
    def blocks(
        self, meter: Meter, share_before: float, share: float, grant: Grant | None = None
    ) -> Iterator[Block | Rows]:
        """With `grant`, only as far as that allows. The piece is so large a `share` of the task."""


class Examined(NamedTuple):
    """What the client learns of a file before any work."""

    seams: Sequence[int] = ()
    columns: Sequence[str] = ()
    notice: str | None = None


class InputFormat(ABC):
    """One is made for each task, and one in the client."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options

    @abstractmethod
    def examine(self, file: InputFile, location: Location) -> Examined:
        """Raises if the file is not of this format."""

    @abstractmethod
    def reader(self, piece: FileSplit, location: Location) -> RecordReader: ...


class Stretch(NamedTuple):
    """Some records that follow one another."""

    count_of_records: int
    position: Callable[[int], int]  # of each by its number, and then of what follows the last
    # Those from one number and below another, and how to find one of them from its place in what is given.
    take: Callable[[int, int], tuple[Block | Rows, Callable[[int], Record]]]


class StretchReader(RecordReader):
    """For a format that gives each record's position. This deals those of the piece."""

    source: Source | None = None  # if it reads one

    @abstractmethod
    def stretches(self, may_be_cut: bool) -> Iterator[Stretch]:
        """They hold all of the piece's records, and may hold others before and after those."""

    def blocks(
        self, meter: Meter, share_before: float, share: float, grant: Grant | None = None
    ) -> Iterator[Block | Rows]:
        piece, done = self.piece, 0.0
        whole = self.source if self.source and self.source.is_transformed else None
        meter.place = lambda: f"in {piece.file.name}, after offset {piece.start}"
        for count, position, take in self.stretches(bool(grant) or piece.size < piece.file.size):
            first_from = partial(bisect_left, range(count), key=position)
            first, end = (0, count) if whole else (first_from(piece.start), first_from(piece.end))
            while first < end:
                start, stop = position(first), end
                if grant:
                    if not (granted := grant(start - piece.start, max(1, min(position(end), piece.end) - start))):
                        return
                    stop = first_from(start + granted)
                self.reached = whole.consumed if whole else position(stop) - piece.start
                self.line_bytes = whole.consumed if whole else self.line_bytes + position(stop) - start
                before, done = done, min(1.0, self.reached / max(piece.size, 1))
                meter.reach(share_before + share * before)
                block, find = take(first, stop)
                meter.enter(block, share_before + share * before, share_before + share * done, find)
                yield block
                first = stop
            if not whole and position(count) >= piece.end:
                break
        meter.reach(share_before + share)
