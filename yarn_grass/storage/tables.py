"""Parquet and ORC files, read through pyarrow a row group or a stripe at a time. Only the ranges that those and the
wanted columns take are fetched.

pyarrow is imported only when a table is opened, so a node needs it only for a job that has one.
"""

import io
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import repeat
from types import MappingProxyType, ModuleType
from typing import Any

from yarn_grass.config.units import MIB
from yarn_grass.errors import InputError, UsageError, YarnGrassError
from yarn_grass.storage.location import Location
from yarn_grass.storage.partitions import table_folder

Batch = Any  # pyarrow's RecordBatch

_LEAST_PYARROW = 20
_BATCH_BYTES, _MOST_BATCH_ROWS = 4 * MIB, 8192
_STREAMING_BYTES = MIB
_OF_A_FILE = "If it is truncated or damaged, restore it."
_OF_A_COLUMN = f"{_OF_A_FILE} If one column is at fault, as with a time past 2262 in ORC, leave it out with --columns."
_LOGS_OF_TABLES = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def pyarrow_module(name: str = "pyarrow") -> ModuleType:
    try:
        module = import_module(name)
        if int(import_module("pyarrow").__version__.partition(".")[0]) >= _LEAST_PYARROW:
            return module
    except ImportError:
        pass
    raise UsageError(
        f"Parquet and ORC need pyarrow {_LEAST_PYARROW} or later, which {sys.executable} on {os.uname().nodename} "
        "lacks. Install it there, name another Python with --python, or on YARN send one with --python-archive."
    )


def check_have_no_log(files: Iterable[Location]) -> None:
    for folder in {str(top): top for top in map(table_folder, files)}.values():
        _check_has_no_log(folder)


def _check_has_no_log(folder: Location) -> None:
    """Such a table keeps the files of its earlier versions beside those of its present one, or one folder down."""
    for top in (folder, folder.parent):
        kind = next((kind for log, kind in _LOGS_OF_TABLES.items() if (top / log).entry()), None)
        if folder.path == (top / "data").path and (metadata := (top / "metadata").entry()) and metadata.is_folder:
            kind = "Iceberg" if metadata.location.children(lambda name: name.endswith(".metadata.json")) else kind
        if kind:
            raise UsageError(
                f"{top} is a table of {kind}, whose files also hold rows that were deleted or replaced. "
                "Export it as plain Parquet first."
            )


class RangedFile(io.RawIOBase):
    """The `size` bytes from `base` in a location, as a file that fetches just what is asked of it."""

    def __init__(self, location: Location, base: int, size: int, on_chunk: Callable[[], None] = lambda: None) -> None:
        self._location, self._base, self._size = location, base, size
        self._on_chunk = on_chunk
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = self._size - self._position if self._position >= 0 else 0
        data = io.BytesIO()
        if (length := left if size < 0 else min(size, left)) > 0:
            for chunk in self._location.read(self._base + self._position, length):
                self._position += data.write(chunk)
                self._on_chunk()
        return data.getvalue()


class TableFile(ABC):
    kind: str
    group: str  # its format's word for the rows that are stored together
    module: str

    def __init__(self, file: RangedFile, name: str, most_held: int) -> None:
        """`most_held` is how many bytes of the file may be in memory at once."""
        self.name = name
        self._library = pyarrow_module(self.module)
        with self._explaining():
            self.schema, self.weights = self._open(file, most_held)
        self.columns: list[str] = self.schema.names
        if twice := [column for column in set(self.columns) if self.columns.count(column) > 1]:
            raise InputError(f"{name} has several columns named {min(twice)!r}. Write it again with distinct names.")
        self.maps = {path for field in self.schema for path in _maps_in(field.name, field.type)}

    def batches(self, group: int, columns: Sequence[str]) -> Iterator[tuple[Batch, int]]:
        """Each with the number of rows in the whole group."""
        with self._explaining(_OF_A_COLUMN):
            yield from self._batches(group, list(columns))

    def rows(self, batch: Batch, shared: Mapping[str, object] = MappingProxyType({})) -> list[dict[str, Any]]:
        """Each has the `shared` columns too."""
        maps = "strict" if self.maps else None
        columns = []
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            with self._explaining(f"Python cannot hold a value of {name!r}. Leave that column out with --columns."):
                columns.append(column.to_pylist(maps_as_pydicts=maps))
        names = [*batch.schema.names, *shared]
        return _row_maker(len(names))(
            *names, zip(range(batch.num_rows), *columns, *map(repeat, shared.values()), strict=False)
        )

    @abstractmethod
    def _open(self, file: RangedFile, most_held: int) -> tuple[Any, list[int]]:
        """Its schema, and a number for each group that is in proportion to its rows, as far as that is known."""

    @abstractmethod
    def _batches(self, group: int, columns: list[str]) -> Iterator[tuple[Batch, int]]: ...

    @contextmanager
    def _explaining(self, remedy: str = _OF_A_FILE) -> Iterator[None]:
        try:
            yield
        except (YarnGrassError, MemoryError):
            raise
        except Exception as error:  # pyarrow raises many kinds, and its own have no common parent with OSError.
            raise InputError(
                f"{self.name} cannot be read as {self.kind} ({str(error).strip()[:300]}). {remedy}"
            ) from None


class ParquetFile(TableFile):
    kind, group, module = "Parquet", "row group", "pyarrow.parquet"

    def _open(self, file: RangedFile, most_held: int) -> tuple[Any, list[int]]:
        metadata = self._library.read_metadata(file)
        self._groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        fits = all(group.total_byte_size <= most_held for group in self._groups)
        self._file = self._library.ParquetFile(
            file,
            metadata=metadata,
            pre_buffer=fits,  # Neighbouring columns then come in one request.
            buffer_size=0 if fits else _STREAMING_BYTES,
            # Hive and Spark write these, and in nanoseconds a date such as 9999-12-31 would overflow unnoticed.
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        return self._file.schema_arrow, [group.num_rows for group in self._groups]

    def _batches(self, group: int, columns: list[str]) -> Iterator[tuple[Batch, int]]:
        rows, size = self._groups[group].num_rows, self._groups[group].total_byte_size
        for batch in self._file.iter_batches(_batch_rows(rows, size), [group], columns, use_threads=False):
            yield batch.select(columns), rows


class OrcFile(TableFile):
    kind, group, module = "ORC", "stripe", "pyarrow.orc"

    def _open(self, file: RangedFile, most_held: int) -> tuple[Any, list[int]]:
        self._file = self._library.ORCFile(file)
        return self._file.schema, [1] * self._file.nstripes  # pyarrow tells a stripe's rows only by reading it.

    def _batches(self, group: int, columns: list[str]) -> Iterator[tuple[Batch, int]]:
        # By number, since a name with a dot would be taken for a path. None at all would mean every one.
        stripe = self._file.read_stripe(group, sorted(map(self.columns.index, columns)) or [0]).select(columns)
        step = _batch_rows(stripe.num_rows, stripe.nbytes)
        for start in range(0, stripe.num_rows, step):
            yield stripe.slice(start, step), stripe.num_rows


TABLE_FILES: dict[str, type[TableFile]] = {"parquet": ParquetFile, "orc": OrcFile}


def _maps_in(path: str, kind: Any) -> Iterator[str]:
    """A struct's field is at `path.name`, a map's values at `path.*`, and a list's items at the list's own path."""
    if not kind.num_fields:
        return
    types = pyarrow_module().types
    if types.is_map(kind):
        yield path
        yield from _maps_in(f"{path}.*", kind.item_type)
    else:
        for field in map(kind.field, range(kind.num_fields)):
            yield from _maps_in(f"{path}.{field.name}" if types.is_struct(kind) else path, field.type)


def _batch_rows(rows: int, size: int) -> int:
    return max(1, min(_MOST_BATCH_ROWS, rows * _BATCH_BYTES // max(size, 1)))


@cache
def _row_maker(width: int) -> Callable[..., list[dict[str, Any]]]:
    """A dict display is the quickest way to make one, and takes a third less than pyarrow's `to_pylist`.

    It is given the columns' names, and then each row's number and values. Only `width` goes into its source.
    """
    names, values = ("".join(f"{letter}{place}, " for place in range(width)) for letter in "kv")
    items = ", ".join(f"k{place}: v{place}" for place in range(width))
    maker: Callable[..., list[dict[str, Any]]] = eval(f"lambda {names} rows: [{{{items}}} for _, {values} in rows]")
    return maker
