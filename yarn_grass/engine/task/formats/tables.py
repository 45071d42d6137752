"""Parquet and ORC. A row has no offset, so the file's bytes are shared out among its row groups or stripes by their
rows, and each group's evenly among its own. Splits are planned between groups, and a cut may fall between any two rows.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, pairwise

from yarn_grass.engine.planner.splits import FileSplit, InputFile
from yarn_grass.engine.task.reader import Examined, InputFormat, Record, Rows, Stretch, StretchReader
from yarn_grass.storage.location import Location
from yarn_grass.storage.partitions import partition_values
from yarn_grass.storage.tables import TABLE_FILES, Batch, RangedFile, TableFile


class TableInputFormat(InputFormat):
    def examine(self, file: InputFile, location: Location) -> Examined:
        table = self._open(file, location)
        seams = sorted({0, *_boundaries(table, file)} - {file.size})
        return Examined(seams, [*table.columns, *partition_values(file.uri)])

    def reader(self, piece: FileSplit, location: Location) -> "TableReader":
        table = self._open(piece.file, location)
        self.options.on_maps(table.maps)
        return TableReader(piece, table, self.options.reading.columns)

    def _open(self, file: InputFile, location: Location) -> TableFile:
        ranged = RangedFile(location, file.base, file.size, self.options.on_chunk)
        return TABLE_FILES[file.format](ranged, file.name, 2 * self.options.max_line)


class TableReader(StretchReader):
    def __init__(self, piece: FileSplit, table: TableFile, wanted: tuple[str, ...] | None) -> None:
        super().__init__(piece)
        self._table = table
        self._columns = [name for name in wanted or table.columns if name in table.columns]
        folders = partition_values(piece.file.uri)
        # Where the file has the column too, it has its type as well.
        self._folders = {name: folders[name] for name in wanted or folders if name in folders.keys() - self._columns}

    def stretches(self, may_be_cut: bool) -> Iterator[Stretch]:
        piece = self.piece
        if not any(self._table.weights):
            self.line_bytes = piece.size
        for group, (start, end) in enumerate(pairwise(_boundaries(self._table, piece.file))):
            # Rows may outnumber bytes, and then a whole group may have one position.
            if start < piece.end and max(end, start + 1) > piece.start and self._table.weights[group]:
                before = 0
                for batch, rows in self._table.batches(group, self._columns):
                    position = partial(_position, start, end - start, rows, before)
                    yield Stretch(batch.num_rows, position, partial(self._take, group, before, batch))
                    before += batch.num_rows

    def _take(
        self, group: int, before: int, batch: Batch, first: int, stop: int
    ) -> tuple[Rows, Callable[[int], Record]]:
        def record(index: int) -> Record:
            """Made afresh, since the mapper may have changed its row."""
            place = {self._table.group.replace(" ", "_"): group, "row": before + first + index}
            return Record(self._table.name, place, self._rows(batch, first + index, 1)[0])

        return self._rows(batch, first, stop - first), record

    def _rows(self, batch: Batch, first: int, count: int) -> Rows:
        return self._table.rows(batch.slice(first, count), self._folders)


def _boundaries(table: TableFile, file: InputFile) -> list[int]:
    """Where each group starts, and where the last ends."""
    total = max(1, sum(table.weights))
    return [before * file.size // total for before in accumulate(table.weights, initial=0)]


def _position(start: int, size: int, rows: int, before: int, number: int) -> int:
    return start + (before + number) * size // rows
