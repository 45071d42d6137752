"""Tables that are text: CSV, and lines of JSON dicts as `run` writes them.

`storage/delimited.py` finds a CSV file's delimiter, titles and records, and pyarrow parses those.
"""

import codecs
import csv
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, chain, takewhile
from typing import Any, NamedTuple

from yarn_grass.config.units import KIB, MIB, format_size
from yarn_grass.errors import InputError
from yarn_grass.numerals import BLANKS, is_numeric
from yarn_grass.storage import delimited, formats
from yarn_grass.storage.codecs import decompressed
from yarn_grass.storage.location import FileStatus
from yarn_grass.storage.tables import pyarrow_module
from yarn_grass.training.cells import Batch, Cells, Problems, pa

_HEAD_BYTES, _HEAD_ROWS, _LEAST_HEAD_LINES = 256 * KIB, 200, 5
# Each column of a batch has a fixed cost, so a wide table's batches are larger.
_BATCH_BYTES, _BATCH_BYTES_A_COLUMN, _LONGEST_RECORD = 4 * MIB, 16 * KIB, 64 * MIB
_JSON_LINE = re.compile(rb'(?:(?:#|//|```).*\n)*\s*(?:(?:null|true|false|[-\d"\[{][^\t\r\n]*)\t)?\{ *"')
_JSON_DOCUMENT = re.compile(rb'\s*(\[\s*\{\s*"|\{\s*\n\s*")')
_LIBSVM = re.compile(rb"\s*(?:#.*\n)*[-+\d.,eE]+(?: +(?:qid|\d+):[-+\d.eE]+)+ *(?:#.*)?\r?(?:\n|\Z)")
_KEY = "key"

Split = Callable[[bytes], tuple[list[bytes], bytes]]  # into records, and the start of one whose quote is open


class Expected(NamedTuple):
    """What is known of a table before it is read."""

    named: Collection[str] = ()  # some of its columns, by which a header with numbers in it is known
    least_columns: int = 2
    keeps_blank_rows: bool = False
    widths: Collection[int] = ()  # if it has no header: the numbers of columns that it may have


class Text:
    """A file's content, decompressed and in UTF-8."""

    def __init__(self, file: FileStatus, name: str, encoding: str | None) -> None:
        self.name, self._file, self._encoding = name, file, encoding
        try:
            formats.check_start(name, next(self._stored(), b""), encoding)
        except formats.NotTextError as error:
            raise InputError(f"{error.what}. Save it as CSV, or as Parquet or ORC with no codec around it.") from None

    def head(self) -> bytes:
        """With some whole lines, however wide they are. It is not kept, since a table may have thousands of files."""
        head = b""
        for block in self._blocks(_HEAD_BYTES):
            head += block
            if len(head) > _LONGEST_RECORD or _line_ends(head) >= _LEAST_HEAD_LINES:
                break
        return head

    def records(
        self, split: Split, size: int, start: int = 0, line: int = 1
    ) -> Iterator[tuple[list[bytes], list[int]]]:
        """From the offset `start`, which is on `line`, about `size` bytes at a time. Each comes with its line."""
        held = b""
        for block in chain(self._blocks(size), [None]):
            records, still_open = split(held + (b"\n" if block is None else block[start:]))
            start = max(0, start - len(block or b""))
            # The last may go on in the next block.
            held = b"".join([*records[-1:], still_open]) if block else still_open
            records = records[:-1] if block else records
            if _line_ends(b"".join(records)) == len(records):
                lines = list(range(line, line + len(records) + 1))
            else:
                lines = list(accumulate(map(_line_ends, records), initial=line))
            line = lines.pop()
            yield records, lines
            if len(held) > _LONGEST_RECORD:
                limit = format_size(_LONGEST_RECORD)
                raise InputError(f"{self.name}, line {line}: the row is over {limit}. Are its quotes closed?")
        if held:
            raise _unclosed(self.name, line)

    def _stored(self) -> Iterator[bytes]:
        return decompressed(self._file.chunks(), self.name)

    def _blocks(self, size: int) -> Iterator[bytes]:
        block, mark = bytearray(), codecs.BOM_UTF8
        for chunk in formats.as_utf8(self._stored(), self._encoding or "utf-8", self.name):
            block += chunk
            if len(block) >= size:
                yield bytes(block).removeprefix(mark)
                block, mark = bytearray(), b""
        if block:
            yield bytes(block).removeprefix(mark)


class CsvFile:
    def __init__(self, text: Text, head: bytes, expected: Expected) -> None:
        self.name, self._text = text.name, text
        layout, _ = delimited.find_layout(iter([head]), self.name, _decoded, None, expected.least_columns > 1)
        self._dialect = replace(layout.dialect, is_padded=layout.dialect.delimiter != "\t")
        self._delimiter = layout.dialect.delimiter
        self._nothing = b" \r\n" if expected.keeps_blank_rows else f' \t\r\n"\xa0{self._delimiter}'.encode()
        if expected.widths:
            layout = self._from_first_line(layout, head)
        records = self._dialect.records(head[layout.start :])[0][:_HEAD_ROWS]
        first, rows = layout.header, delimited.cells_of(self._dialect, [_decoded(each) for each in records])
        if len(first) not in expected.widths:  # Empty cells at the end are then a margin.
            first = first[: max(map(delimited.extent, [first, *rows]))]
        self.has_header = not expected.widths and _is_header(first, rows, expected.named)
        self.columns = delimited.distinct_names(first) if self.has_header else numbered(len(first))
        # A column with no name is a margin, or the index that pandas and R write first.
        self.optional = self.columns[: len(list(takewhile(lambda cell: not cell, first))) if self.has_header else 0]
        self._start = layout.start if self.has_header else self._first_row(head[: layout.header_start])
        self._line = 1 + _line_ends(head[: self._start])
        header = head[layout.header_start : layout.start].strip()
        self._repeated = (
            ()
            if all(map(is_numeric, filter(None, first))) or not self.has_header
            else (header, codecs.BOM_UTF8 + header)
        )

    def _first_row(self, above: bytes) -> int:
        """Where a table with no header starts. What looked like a title is a sparse row if it has all the columns."""
        records = self._dialect.records(above.removeprefix(codecs.BOM_UTF8))[0]
        for at, cells in enumerate(delimited.cells_of(self._dialect, list(map(_decoded, records)))):
            if len(cells) >= len(self.columns) and any(cells) and not cells[0].lower().startswith("sep="):
                return len(above) - sum(map(len, records[at:]))
        return len(above)

    def _from_first_line(self, layout: delimited.Layout, head: bytes) -> delimited.Layout:
        """With no header there are no titles either, and a sparse row is a row."""
        records = self._dialect.records(head)[0]
        first = delimited.cells_of(self._dialect, [_decoded(next(filter(bytes.strip, records), b""))])[0]
        if _is_counting(first):
            raise InputError(
                f"{self.name} starts with 0,1,2, as pandas names columns, and the model had no header. "
                "If that line is a header, remove it. If it is a row, write its 0 as 0.0."
            )
        return replace(layout, header=first, start=0, header_start=0)

    def batches(self, wanted: Sequence[str], problems: Problems) -> Iterator[Batch]:
        numbers = {name: number for number, name in enumerate(self.columns)}
        headings = {name: f"{number + 1} ({name})" for name, number in numbers.items() if self.has_header}
        size = min(max(_BATCH_BYTES, _BATCH_BYTES_A_COLUMN * len(self.columns)), _LONGEST_RECORD)
        for records, lines in self._text.records(self._dialect.records, size, self._start, self._line):
            kept = [
                at
                for at, each in enumerate(records)
                if each.strip(self._nothing) and each.strip() not in self._repeated
            ]
            records, lines = [records[at] for at in kept], [lines[at] for at in kept]
            if not records:
                continue
            self._check_quotes(records, lines)
            places = [numbers[name] for name in wanted]
            if (arrays := self._parsed(b"".join(records), places)) is None:
                arrays, lines = self._parsed_singly(records, lines, places, problems)
            cells = dict(zip(wanted, map(Cells, arrays), strict=True))
            yield Batch(self.name, cells, lines, headings=headings, delimiter=self._delimiter)

    def _check_quotes(self, records: list[bytes], lines: list[int]) -> None:
        """pyarrow would let a quote that was left open swallow the rows up to the next one."""
        if lines[-1] - lines[0] >= len(lines) or delimited.has_line_break(records[-1]):
            for record, line in zip(records, lines, strict=True):
                try:
                    if delimited.has_line_break(record):
                        next(self._dialect.reader([record.decode().rstrip()]))
                except csv.Error:
                    raise _unclosed(self.name, line) from None

    def _parsed(self, block: bytes, places: list[int]) -> list[Any] | None:
        """None if rows differ in length, or a quote follows a space, which pyarrow would take for text."""
        if b' "' in block and re.search(rb'(?:^|[\r\n%b]) +"' % re.escape(self._delimiter.encode()), block):
            return None
        library, names = pyarrow_module("pyarrow.csv"), numbered(len(self.columns))
        with suppress(pa.ArrowInvalid):
            table = library.read_csv(
                pa.BufferReader(block),
                library.ReadOptions(column_names=names, block_size=len(block) + 1, use_threads=False),
                library.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
                library.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), include_columns=[names[at] for at in places]
                ),
            )
            return [column.combine_chunks() for column in table.columns[: len(places)]]
        return None

    def _parsed_singly(
        self, records: list[bytes], lines: list[int], places: list[int], problems: Problems
    ) -> tuple[list[Any], list[int]]:
        """Empty cells past the last column are a margin."""
        width, rows = len(self.columns), delimited.cells_of(self._dialect, [each.decode() for each in records])
        fits = [delimited.extent(row) <= width <= len(row) for row in rows]
        problems.add_many(
            "rows of the wrong length",
            [at for at, row in enumerate(rows) if not fits[at] and any(row)],
            lambda at: f"{self.name}, line {lines[at]}: {len(rows[at])} columns, and not {width}. Mend or remove it.",
        )
        kept = [at for at in range(len(rows)) if fits[at]]
        return [pa.array([rows[at][place] for at in kept], pa.string()) for place in places], [lines[at] for at in kept]


class JsonLinesFile:
    """Each line is a dict, alone or after a key and a tab. What a line lacks is blank."""

    has_header = True

    def __init__(self, text: Text) -> None:
        self.name, self._text = text.name, text
        names: dict[str, None] = {}
        has_keys = False
        for pairs, _ in self._pairs(Problems()):
            names |= dict.fromkeys(chain.from_iterable(row for _, row in pairs))
            has_keys = has_keys or any(key is not None for key, _ in pairs)
        self.optional = [_KEY] if has_keys and _KEY not in names else []
        self.columns = [*self.optional, *names]

    def batches(self, wanted: Sequence[str], problems: Problems) -> Iterator[Batch]:
        for pairs, lines in self._pairs(problems):
            cells = {}
            for name in wanted:
                values = [key for key, _ in pairs] if name in self.optional else [row.get(name) for _, row in pairs]
                kinds = set(map(type, values))
                if kinds & {list, dict} and name not in self.optional:
                    problems.refuse_column(name, f"The column {name!r} holds lists or dicts, and not single values.")
                    values, kinds = [None] * len(values), set()
                if kinds <= {float, type(None)}:
                    cells[name] = Cells(pa.array(values, pa.float64()))
                else:
                    cells[name] = Cells(pa.array(list(map(_as_text, values)), pa.string()))
            yield Batch(self.name, cells, lines)

    def _pairs(self, problems: Problems) -> Iterator[tuple[list[tuple[Any, dict[str, Any]]], list[int]]]:
        for records, lines in self._text.records(lambda block: (block.splitlines(keepends=True), b""), _BATCH_BYTES):
            pairs = {line: _pair_in(each) for line, each in zip(lines, records, strict=True) if not each.isspace()}
            problems.add_many(
                "lines that are no dict",
                [line for line, pair in pairs.items() if not pair],
                lambda line: f"{self.name}, line {line}: it is not a dict in JSON. Mend or remove it.",
            )
            yield list(filter(None, pairs.values())), [line for line, pair in pairs.items() if pair]


def open_text(text: Text, expected: Expected) -> CsvFile | JsonLinesFile:
    head = text.head()
    if _LIBSVM.match(head):
        raise InputError(
            f"{text.name} is in the sparse format of libsvm, and only dense data is read. Load it with scikit-learn's "
            "load_svmlight_file, and save it with numpy.savez(file, X=X.toarray(), y=y)."
        )
    if _JSON_DOCUMENT.match(head):
        raise InputError(f"{text.name} is one JSON document. Save it with a dict on each line, or as CSV.")
    if _JSON_LINE.match(head):
        return JsonLinesFile(text)
    return CsvFile(text, head, expected)


def numbered(count: int, first: int = 1) -> list[str]:
    """The names of columns that have none."""
    return [str(number) for number in range(first, first + count)]


def _is_header(first: list[str], rows: list[list[str]], named: Collection[str]) -> bool:
    numbers = list(filter(is_numeric, first))
    if set(named).intersection(first).difference(numbered(len(first))):
        return True
    if numbers:
        return _is_counting(first)
    # In a table of text alone, the cells of a row of data come again beneath it.
    others = [row for row in rows if row[: len(first)] != first]
    words = {at: cell for at, cell in enumerate(first) if cell and cell.lower() not in BLANKS}
    beneath = {at: [row[at] for row in others if at < len(row)] for at in words}
    again = sum(cell in beneath[at] for at, cell in words.items())
    if 2 * again == len(words):  # as in `x,spam`, where the target is named for one of its classes
        return any(_is_out_of_place(words[at], cells) for at, cells in beneath.items())
    return 2 * again < len(words)


def _is_out_of_place(word: str, beneath: list[str]) -> bool:
    """Above numbers, or above a few categories of which it is none."""
    are_categories = 2 * len(set(beneath)) <= len(beneath)
    return 2 * sum(map(is_numeric, beneath)) > len(beneath) or (are_categories and word not in beneath)


def _is_counting(cells: list[str]) -> bool:
    """As pandas names columns."""
    numbers = list(filter(is_numeric, cells))
    return len(numbers) > 2 and numbers == numbered(len(numbers), 0)


def _pair_in(line: bytes) -> tuple[Any, dict[str, Any]] | None:
    key, _, value = line.strip().rpartition(b"\t")
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(value.decode()), dict):
            return json.loads(key) if key not in (b"", b"null") else None, row
    return None


def _as_text(value: object) -> bytes | None:
    if value is None:
        return None
    # JSON can spell half of a surrogate pair, which UTF-8 cannot.
    return (json.dumps(value) if isinstance(value, list | dict) else str(value)).encode(errors="replace")


def _decoded(record: bytes) -> str:
    """Of the head, which may end in the middle of a character."""
    return record.decode(errors="ignore")


def _line_ends(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def _unclosed(name: str, line: int) -> InputError:
    return InputError(f'{name}, line {line}: its quotes are not closed. A quote within a quoted field is written "".')
