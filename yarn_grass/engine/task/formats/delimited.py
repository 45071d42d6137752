"""`--format csv`. A row's position is where it starts."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

from yarn_grass.config.units import format_count
from yarn_grass.engine.planner.splits import FILES_CHECKED_FIRST, FileSplit, InputFile
from yarn_grass.engine.task.reader import (
    Examined,
    InputFormat,
    ReadOptions,
    Record,
    Rows,
    Source,
    Stretch,
    StretchReader,
    whole_lines,
)
from yarn_grass.storage import delimited
from yarn_grass.storage.delimited import LONGEST_CUT_RECORD, Decode, Layout, MalformedRowError, Row
from yarn_grass.storage.formats import can_cut
from yarn_grass.storage.location import Location
from yarn_grass.storage.partitions import partition_values


class CsvInputFormat(InputFormat):
    def __init__(self, options: ReadOptions) -> None:
        super().__init__(options)
        self._latest: tuple[InputFile, Layout, Row] | None = None  # A sample has thousands of pieces of one file.

    def examine(self, file: InputFile, location: Location) -> Examined:
        layout, folders = self._describe(file, location)
        titles = f"{file.name} has {format_count(layout.titles, 'line')} above its header, {layout.columns!s:.200}."
        return Examined((), [*layout.columns, *folders], f"{titles} Those are passed over." if layout.titles else None)

    def reader(self, piece: FileSplit, location: Location) -> "CsvReader":
        layout, folders = self._describe(piece.file, location)
        if layout.titles and piece.file.number >= FILES_CHECKED_FIRST:
            self.options.on_titles(piece.file.name)
        return CsvReader(piece, Source(piece, location, self.options), self.options, layout, folders)

    def _describe(self, file: InputFile, location: Location) -> tuple[Layout, Row]:
        if not self._latest or self._latest[0] is not file:
            options = self.options
            lines = whole_lines(
                Source(FileSplit(file, 0, 0), location, options).text(), file.name, options.max_line, True
            )
            layout, _ = delimited.find_layout(lines, file.name, _decoder(options), options.reading.delimiter)
            self._latest = file, layout, partition_values(file.uri)
        return self._latest[1:]


class CsvReader(StretchReader):
    source: Source

    def __init__(self, piece: FileSplit, source: Source, options: ReadOptions, layout: Layout, folders: Row) -> None:
        super().__init__(piece)
        self.source = source
        self.delimiter = layout.dialect.delimiter
        self._options = options
        self._layout = layout
        self._folders = {name: value for name, value in folders.items() if name not in layout.columns}
        self._name = piece.file.name
        self._longest = options.max_line
        self._trusted_width: int | None = None
        self._assumed_start: int | None = None  # of a record, where only the look of the lines before it says so

    def stretches(self, may_be_cut: bool) -> Iterator[Stretch]:
        layout, source = self._layout, self.source
        if may_be_cut:
            self._longest = LONGEST_CUT_RECORD
            # Looking far back for each of a sample's small pieces would read the whole file many times over.
            self._trusted_width = len(layout.header) if self._options.is_sample else None
        if source.is_transformed:
            start, chunks = layout.start, _after(source.text(), layout.start)
        else:
            found = layout.dialect.start_before(source.read, self.piece.start, layout.start, self._trusted_width)
            if found is None:
                raise delimited.cannot_cut(self._name, self.piece.start)
            start, chunks = found, source.raw(found)
            self._assumed_start = found if self._trusted_width else None
            self.line_bytes = max(0, min(layout.start, self.piece.end) - self.piece.start)
        lines = whole_lines(chunks, self._name, self._options.max_line, cr_ends_lines=True)
        for starts, records in delimited.whole_records(lines, layout.dialect, start, self._name, self._longest):
            yield Stretch(len(records), starts.__getitem__, partial(self._take, starts, records))

    def _take(
        self, starts: list[int], records: list[bytes], first: int, stop: int
    ) -> tuple[Rows, Callable[[int], Record]]:
        def record(number: int) -> Record:
            content = records[number].rstrip(b"\r\n")
            return Record(self._name, {"offset": starts[number]}, content, self.source.is_transformed)

        self._check_could_be_cut(starts[first:stop], records[first:stop])
        rows: Rows = []
        numbers = []
        for number, row in enumerate(self._layout.rows(records[first:stop], _decoder(self._options)), first):
            if isinstance(row, MalformedRowError):
                if row.is_of_quotes and delimited.has_line_break(records[number]):  # It may have swallowed good rows.
                    raise delimited.unclosed(self._name, starts[number])
                self._options.reject(record(number), row)
            elif row:
                rows.append(row)
                numbers.append(number)
        if self._folders:
            rows = [row | self._folders for row in rows]
        if wanted := self._options.reading.columns:
            rows = [{name: row[name] for name in wanted if name in row} for row in rows]
        return rows, lambda index: record(numbers[index])

    def _check_could_be_cut(self, starts: list[int], records: list[bytes]) -> None:
        """A piece that starts within one of these must have found that out."""
        width, dialect = self._trusted_width, self._layout.dialect
        if max(map(len, records)) <= self._longest and not (width and any(b'"' in record for record in records)):
            return
        if self._assumed_start is not None and any(record.count(b'"') % 2 for record in records):
            self._check_starts_a_record(self._assumed_start)
            self._assumed_start = None
        for start, record in zip(starts, records, strict=True):
            if delimited.has_line_break(record):
                if len(record) > self._longest:
                    raise delimited.too_long(self._name, start, self._longest)
                if width and dialect.has_lines_like_rows(record, width):
                    raise delimited.cannot_cut(self._name, start)

    def _check_starts_a_record(self, offset: int) -> None:
        """A lone quote may close a field whose lines were taken for rows, so this looks back as an exact run does."""
        dialect, read = self._layout.dialect, self.source.read
        known = dialect.start_before(read, offset, self._layout.start, None)
        if known is None or dialect.records(read(known, offset - known))[1]:
            raise delimited.cannot_cut(self._name, offset)


def _decoder(options: ReadOptions) -> Decode:
    if not options.encoding:
        return delimited.as_mrjob_decodes
    return partial(bytes.decode, encoding=options.encoding if can_cut(options.encoding) else "utf-8")


def _after(chunks: Iterator[bytes], size: int) -> Iterator[bytes]:
    for chunk in chunks:
        if len(chunk) > size:
            return chain([chunk[size:]], chunks)
        size -= len(chunk)
    return chunks
