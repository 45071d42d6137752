"""Writing rows as Parquet. A column's type is the narrowest that holds all of its values.

Readers take one file's schema for that of all, and would round or refuse what another holds. So each task says which
schema it wrote, and if those differ, a last stage has each part `conform` to the one that holds them all.

A dict is a struct, unless an input table has a map at the same path. Until it is written, a map's type is a large list
of keys and values, since Arrow has no map whose keys are of no type yet.
"""

import datetime
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import chain
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from yarn_grass.config.units import MIB
from yarn_grass.engine.jobs.formats import PARQUET_CODECS
from yarn_grass.engine.task.formats.output import RowOutputFormat, Written
from yarn_grass.errors import UsageError
from yarn_grass.storage.tables import Batch, RangedFile, pyarrow_module

Schema = Any  # pyarrow's

_ROW_GROUP_BYTES = 16 * MIB  # in memory
# pyarrow would take most of these for one another without a word, and lose something by it. A subclass comes first.
_KINDS = (
    bool,
    Integral,
    Decimal,
    Real,
    datetime.datetime,
    datetime.date,
    datetime.time,
    datetime.timedelta,
    str,
    bytes,
)
_MAY_MIX = ({Integral, Real}, {Integral, Decimal})


class ParquetOutputFormat(RowOutputFormat):
    def __init__(self, folder: Path, suffix: str, beat: Callable[[], None], maps: Collection[str]) -> None:
        """`maps` are their paths in the input, and grow as the task opens tables."""
        super().__init__(folder, suffix, beat)
        self._maps = maps
        self._arrow = pyarrow_module()
        self._schema: Schema | None = None

    def finish(self) -> Written:
        files = super().finish().files
        return Written(files, self._schema.serialize().to_pybytes() if files and self._schema else None)

    def _encode(self, rows: list[dict[str, Any]]) -> bytes:
        names = list(dict.fromkeys(chain.from_iterable(rows)))
        if not names or not all(isinstance(name, str) for name in names):
            raise UsageError(
                f"A row of Parquet needs a column that is not a partition's, and text for its names: {names!r:.200}."
            )
        columns, types = {}, {}
        for name in names:
            columns[name], types[name] = _column(name, [row.get(name) for row in rows], self._maps)
        batch, schema = self._arrow.record_batch(columns), self._arrow.schema(types)
        self._schema = _unified([self._schema, schema]) if self._schema else schema
        stream = self._arrow.BufferOutputStream()
        with self._arrow.ipc.new_stream(stream, batch.schema) as writer:
            writer.write_batch(batch)
        encoded: bytes = stream.getvalue().to_pybytes()
        return encoded

    def _write_part(self, chunks: Iterator[bytes], path: Path) -> None:
        _write(chain.from_iterable(map(self._arrow.ipc.open_stream, chunks)), self._schema, path, self._suffix)


def common_schema(serialized: Sequence[bytes]) -> bytes:
    common: bytes = _unified(list(map(_schema_from, serialized))).serialize().to_pybytes()
    return common


def conform(part: RangedFile, schema: bytes, path: Path, suffix: str) -> None:
    batches = pyarrow_module("pyarrow.parquet").ParquetFile(part).iter_batches(8192, use_threads=False)
    _write(batches, _schema_from(schema), path, suffix)


def _schema_from(serialized: bytes) -> Schema:
    arrow = pyarrow_module()
    return arrow.ipc.read_schema(arrow.py_buffer(serialized))


def _write(batches: Iterable[Batch], schema: Schema, path: Path, suffix: str) -> None:
    arrow, parquet = pyarrow_module(), pyarrow_module("pyarrow.parquet")
    schema = arrow.schema([field.with_type(_storable(field.type)) for field in schema])
    held: list[Batch] = []
    size = 0
    with (
        _explaining("The rows"),
        open(path, "wb") as file,
        parquet.ParquetWriter(file, schema, compression=PARQUET_CODECS[suffix]) as writer,
    ):
        for batch in chain(batches, [None]):
            if batch is not None:
                held.append(_with_schema(batch, schema))
                size += batch.nbytes
            if held and (batch is None or size >= _ROW_GROUP_BYTES):
                writer.write_table(arrow.Table.from_batches(held))
                held, size = [], 0


def _storable(kind: Any) -> Any:
    """Parquet has no struct without fields. Another task's dicts may yet supply some."""
    arrow = pyarrow_module()
    if arrow.types.is_large_list(kind):
        keys, values = (_storable(field.type) for field in kind.value_type)
        return arrow.map_(arrow.string() if arrow.types.is_null(keys) else keys, values)
    if arrow.types.is_struct(kind):
        return arrow.struct([field.with_type(_storable(field.type)) for field in kind] or [("empty", arrow.null())])
    return arrow.list_(_storable(kind.value_type)) if arrow.types.is_list(kind) else kind


def _with_schema(batch: Batch, schema: Schema) -> Batch:
    if batch.schema == schema:
        return batch
    arrow, columns = pyarrow_module(), []
    for field in schema:
        column = batch[field.name] if field.name in batch.schema.names else arrow.nulls(batch.num_rows, field.type)
        with _explaining(f"The column {field.name!r}"):
            # Through Python, which fills in a struct's missing fields, and refuses a number that would be rounded.
            columns.append(column if column.type == field.type else arrow.array(column.to_pylist(), field.type))
    return arrow.record_batch(columns, schema=schema)


def _column(name: str, values: list[Any], maps: Collection[str]) -> tuple[Any, Any]:
    """Its array, and its type for unifying with those of other rows."""
    with _explaining(f"The column {name!r}"):
        if any(f"{path}.".startswith(f"{name}.") for path in maps):
            kind = _type_with_maps(name, values, maps)
            return pyarrow_module().array(values, _storable(kind)), kind
        _check_kinds(name, values)
        array = pyarrow_module().array(values)
        return array, array.type


def _type_with_maps(path: str, values: list[Any], maps: Collection[str]) -> Any:
    arrow, values = pyarrow_module(), [each for each in values if each is not None]
    if values and all(isinstance(each, list | tuple) for each in values):
        return arrow.list_(_type_with_maps(path, list(chain.from_iterable(values)), maps))
    if not values or not all(isinstance(each, dict) for each in values):
        return _column(path, values, ())[1]
    if path not in maps:
        names = dict.fromkeys(chain.from_iterable(values))
        return arrow.struct(
            {name: _type_with_maps(f"{path}.{name}", [each.get(name) for each in values], maps) for name in names}
        )
    keys = _column(f"{path}'s keys", list(chain.from_iterable(values)), ())[1]
    items = _type_with_maps(f"{path}.*", [item for each in values for item in each.values()], maps)
    return arrow.large_list(arrow.struct({"key": keys, "value": items}))


def _check_kinds(name: str, values: list[Any]) -> None:
    kinds = set(map(type, values))
    plain = {next((each for each in _KINDS if issubclass(kind, each)), None): kind for kind in kinds}
    plain.pop(None, None)
    if len(plain) > 1 and set(plain) not in _MAY_MIX:
        found = " and ".join(sorted(kind.__name__ for kind in plain.values()))
        raise _unwritable(f"The column {name!r}", f"it has {found}")
    if (
        datetime.datetime in kinds
        and len({each.tzinfo is None for each in values if type(each) is datetime.datetime}) > 1
    ):
        raise _unwritable(f"The column {name!r}", "only some of its times have a zone")
    if (
        dicts := [each for each in values if isinstance(each, dict)]
        if any(issubclass(kind, dict) for kind in kinds)
        else []
    ):
        for key in dict.fromkeys(chain.from_iterable(dicts)):
            _check_kinds(f"{name}.{key}", [each.get(key) for each in dicts])
    if kinds & {list, tuple, set}:
        _check_kinds(name, [item for each in values if isinstance(each, list | tuple | set) for item in each])


def _unified(schemas: list[Schema]) -> Schema:
    with _explaining("The rows"):
        unified = pyarrow_module().unify_schemas(schemas, promote_options="permissive")
    # That is permissive enough to make bytes of text, and floats of decimals.
    leaves = {leaf for schema in schemas for field in schema for leaf in _leaves(field.name, field.type)}
    for name, kind in sorted(leaves):
        if (name, other := {"string": "binary", "decimal": "double"}.get(kind)) in leaves:
            raise _unwritable(f"The column {name!r}", f"it has both {kind} and {other}")
    return unified


def _leaves(name: str, kind: Any) -> Iterator[tuple[str, str]]:
    """The plain types within one, each with its path."""
    if not kind.num_fields:
        yield name, "decimal" if pyarrow_module().types.is_decimal(kind) else str(kind)
    for field in map(kind.field, range(kind.num_fields)):
        yield from _leaves(f"{name}.{field.name}", field.type)


@contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:  # pyarrow's are these too
        raise _unwritable(what, f"{error!s:.300}") from None


def _unwritable(what: str, why: str) -> UsageError:
    return UsageError(f"{what} cannot be written as Parquet: {why}. Yield values of one type for each column.")
