"""Sums or averages columns of CSV files, for each value of another column: csvsum FILE -- --sum amount --by region

It needs `yarn-grass run`, which reads the rows. Whether 1.234 is a decimal depends on the rest of its file, so each
task also sends the marks that it saw, and its `Totals`, to a reducer, under the key [FILE].
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from itertools import pairwise
from typing import Any
from unicodedata import normalize

from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob

from yarn_grass import YarnGrassError
from yarn_grass.errors import UsageError
from yarn_grass.numerals import COMMA, POINT, Marks, fault_of, with_point
from yarn_grass.storage.delimited import read_rows

FILES_DELIMITER = "yarn-grass.input.file.delimiter"
LARGEST = 1e200
# What people and spreadsheets call a total, in lower case.
TOTAL_WORD = re.compile(
    "total[seit]?|totaal|totaux|summe|gesamt|ergebnis|razem|celkem|összesen|yhteensä|toplam|итого?|всего"
    "|合計|合计|小計|小计|総計|總計|总计|集計|汇总|합계|소계"
)
A_TOTAL = f"(sub|zwischen|gesamt|ins)?({TOTAL_WORD.pattern})"
TOTAL = re.compile(rf"\W*(grand |sub[- ]?)?({A_TOTAL}|sum)\W*", re.IGNORECASE)
TOTAL_OF_A_GROUP = re.compile(rf"{A_TOTAL}\W.{{1,60}}|.{{1,60}}\W{A_TOTAL}\W*", re.IGNORECASE)  # "East Total"
# With fewer rows than these, a row that has no such label may equal the sum of the others by chance.
LEAST_ROWS_UNLABELLED, LEAST_ROWS_IF_ROUND = 6, 20
MAX_TOTALS_HELD = 100  # for one file in one task
MAX_GROUPS_HELD = 200_000
REMEDY = "Remove it, or if it is a row like the others, give --keep-totals."

Sums = float | list[float | None] | None


@dataclass
class Totals:
    """Of one column in a stretch of one file, to tell a spreadsheet's totals from rows that are only called so."""

    rows: int = 0
    sum: Decimal = Decimal(0)
    first: Decimal = Decimal(0)
    last: Decimal = Decimal(0)
    largest: list[Decimal] = field(default_factory=lambda: [Decimal(0)] * 2)  # two magnitudes, the smaller first
    # For the last such rows: the label, the number, and the count and sum of the rows before it.
    called: list[tuple[str, str, int, str]] = field(default_factory=list)

    def add(self, number: Decimal, label: str | None) -> None:
        """The label is empty for a total that is a group of its own, and so spoils no other group's figure."""
        if label is not None:
            self.called = [*self.called[1 - MAX_TOTALS_HELD :], (label, str(number), self.rows, str(self.sum))]
        if abs(number) > self.largest[0]:
            self.largest = sorted([self.largest[1], abs(number)])
        self.first, self.last = self.first or number, number
        self.rows, self.sum = self.rows + 1, self.sum + number

    def to_json(self) -> list[Any]:
        return [self.rows, [str(each) for each in (self.sum, self.first, self.last, *self.largest)], self.called]

    @classmethod
    def from_json(cls, rows: int, numbers: list[str], called: list[Any]) -> "Totals":
        total, first, last, *largest = map(Decimal, numbers)
        return cls(rows, total, first, last, largest, called)

    @staticmethod
    def fault(file: str, stretches: Sequence["Totals"]) -> str | None:
        """From each task's, in the file's order. A subtotal is the sum of the rows up to the next one, on one side."""
        places, count, whole = [], 0, Decimal(0)
        for each in stretches:
            places += [(label, Decimal(own), count + at, whole + Decimal(up)) for label, own, at, up in each.called]
            count, whole = count + each.rows, whole + each.sum
        for number in (*(place[1] for place in places), *Totals._outstanding_ends(stretches, count)):
            if count > 2 and 2 * number == whole:
                return f"{file} has a row with the total of the others, {number}, which would count twice. {REMEDY}"
        edges = [("", Decimal(0), -1, Decimal(0)), *places, ("", Decimal(0), count, whole)]
        between = [(end[2] - start[2] - 1, end[3] - start[3] - start[1]) for start, end in pairwise(edges)]
        matches = []
        for (label, number, _, _), sides in zip(places, pairwise(between), strict=True):
            if label and (summed := max((size for size, total in sides if total == number), default=0)):
                matches.append((label, number, summed))
        # One row that equals one neighbour may be chance, and so may a few among many with such a name.
        if sum(summed for _, _, summed in matches) > 1 and 2 * len(matches) >= sum(bool(each[0]) for each in places):
            label, number, _ = matches[0]
            return f"{file} has a row called {label!r} with a subtotal, {number}, which would count twice. {REMEDY}"
        return None

    @staticmethod
    def _outstanding_ends(stretches: Sequence["Totals"], rows: int) -> Iterator[Decimal]:
        """The file's first or last number, if it could be a total whatever its row is called."""
        if rows < LEAST_ROWS_UNLABELLED:
            return
        filled = [each for each in stretches if each.rows]
        second = sorted(size for each in filled for size in each.largest)[-2]
        for number in (filled[0].first, filled[-1].last):
            is_round = len(number.normalize().as_tuple().digits) < 3
            if abs(number) > second and (rows >= LEAST_ROWS_IF_ROUND or not is_round):
                yield number


def totals_label(row: Mapping[str, Any]) -> str | None:
    """The cell that calls this row a total, if one does."""
    try:
        text = " ".join(row.values()).lower()
    except TypeError:  # A table's row, which no spreadsheet made, has only its first cell read.
        text = str(first := next(filter(None, row.values()), "")).lower()
        row = {"": first}
    if not TOTAL_WORD.search(text) and not text.lstrip().startswith("sum"):
        return None
    cells = (cell(row, name) for name in row)
    return next((each for each in cells if TOTAL.fullmatch(each) or TOTAL_OF_A_GROUP.fullmatch(each)), None)


class MRCsvSum(MRJob):
    JOBCONF = {f"yarn-grass.input.{each}": "true" for each in ("cut-anywhere", "combine-files", "repeat-header")}
    JOBCONF["yarn-grass.input.format"] = "csv"

    def configure_args(self) -> None:
        super().configure_args()  # type: ignore[no-untyped-call]
        add = self.add_passthru_arg
        add("--sum", action="append", default=[], metavar="COLUMN", help="Repeat it for a list of sums.")  # type: ignore[no-untyped-call]
        add("--mean", action="append", default=[], metavar="COLUMN", help="Of the cells that are not empty.")  # type: ignore[no-untyped-call]
        add("--by", metavar="COLUMN", help='Without it, the one key is "total".')  # type: ignore[no-untyped-call]
        add("--decimal-point", action="store_true", help="1.234 is a little over one.")  # type: ignore[no-untyped-call]
        add("--decimal-comma", action="store_true", help="1,234 is a little over one.")  # type: ignore[no-untyped-call]
        add("--keep-totals", action="store_true", help="Rows that look like totals are added too.")  # type: ignore[no-untyped-call]

    def load_args(self, args: Sequence[str]) -> None:
        super().load_args(args)  # type: ignore[no-untyped-call]
        if not self.options.sum and not self.options.mean:
            self.arg_parser.error("give --sum COLUMN or --mean COLUMN")

    def mapper_init(self) -> Iterator[tuple[Any, Any]]:
        if self.options.decimal_point and self.options.decimal_comma:
            raise YarnGrassError("Give --decimal-point or --decimal-comma, not both.")
        self.said = POINT if self.options.decimal_point else COMMA if self.options.decimal_comma else None
        self.marks: dict[str, Marks] = {}  # by file
        # An estimate has only sums, and sees only some of the file. So each number must be plain by itself.
        self.is_estimate = bool(jobconf_from_env("yarn-grass.estimate"))
        self.totals: dict[str, list[Totals]] = {}  # by file, for each column
        self.file = ""
        self.delimiter = ","
        self.summed: list[str] = []
        self.sums: dict[str, list[Decimal]] = {}
        if jobconf_from_env(FILES_DELIMITER) is None:  # On MapReduce a task gets one whole file, as lines.
            layout, rows = read_rows(iter(self.stdin), jobconf_from_env("mapreduce.map.input.file", "The input"))
            self.delimiter = layout.dialect.delimiter
            for row in rows:
                yield from self.mapper(None, row)

    def mapper(self, _: None, row: Mapping[str, Any]) -> Iterable[tuple[Any, Any]]:
        if (file := os.environ.get("mapreduce_map_input_file", "")) != self.file or not self.summed:  # noqa: SIM112
            self.begin_file(file, list(row))
        self.add(row)
        return self.take_sums() if len(self.sums) > MAX_GROUPS_HELD else ()

    def mapper_final(self) -> Iterator[tuple[Any, Any]]:
        yield from self.take_sums()
        for file, totals in () if self.is_estimate else self.totals.items():
            yield [file], [asdict(self.marks[file]), *(each.to_json() for each in totals)]

    def take_sums(self) -> Iterator[tuple[str, Sums]]:
        """A value has each column's sum, and then for each mean the number of its cells."""
        groups, self.sums = self.sums, {}
        return ((group, one_or_list(as_json(sums))) for group, sums in groups.items())

    def reducer(self, group: Any, values: Iterable[Any]) -> Iterator[tuple[str, Sums]]:
        if isinstance(group, list):
            marks, *columns = zip(*values, strict=True)
            refuse(Marks.joined(Marks(**each) for each in marks).fault())
            for stretches in columns:
                refuse(Totals.fault(group[0], [Totals.from_json(*each) for each in stretches]))
            return
        summed, means = len(self.options.sum), len(self.options.mean)
        sums = [Decimal(0)] * (summed + 2 * means)
        for value in values:
            numbers = value if isinstance(value, list) else [value]
            sums = [total + Decimal(repr(number)) for total, number in zip(sums, numbers, strict=True)]
        pairs = zip(sums[summed : summed + means], sums[summed + means :], strict=True)
        averages = [float(total / cells) if cells else None for total, cells in pairs]
        yield group, one_or_list([*as_json(sums[:summed]), *averages])

    def begin_file(self, file: str, header: list[str]) -> None:
        self.grouped = column(header, self.options.by) if self.options.by else None
        self.summed = [column(header, name) for name in (*self.options.sum, *self.options.mean)]
        if (delimiter := jobconf_from_env(FILES_DELIMITER)) is not None:
            self.delimiter = delimiter or ","  # A table's numbers have points.
        self.file = file
        self.marks.setdefault(file, Marks())
        self.totals.setdefault(file, [Totals() for _ in self.summed])

    def add(self, row: Mapping[str, Any]) -> None:
        # All are read before any is added, so that a bad row can be skipped whole.
        numbers = [self.number(row, name) for name in self.summed]
        if not any(numbers) and not any(cell(row, name) for name in row):
            return
        if any(numbers) and not self.options.keep_totals:
            label = totals_label(row)
            if label and self.grouped is not None and cell(row, self.grouped) == label:
                label = ""
            if label and self.is_estimate and (TOTAL.fullmatch(label) or not all(cell(row, name) for name in row)):
                refuse(f"A row is called {label!r}, and an estimate cannot check whether it is a total. {REMEDY}")
            for totals, number in zip(self.totals[self.file], numbers, strict=True):
                if number:
                    totals.add(number, label)
        # An accent may be stored with its letter or after it.
        group = "total" if self.grouped is None else normalize("NFC", cell(row, self.grouped))
        means = len(self.options.mean)
        sums = self.sums.get(group) or self.sums.setdefault(group, [Decimal(0)] * (len(numbers) + means))
        for index, number in enumerate(numbers):
            if number is not None:
                sums[index] += number
                if means and index >= len(numbers) - means:
                    sums[index + means] += 1

    def number(self, row: Mapping[str, Any], name: str) -> Decimal | None:
        if not (text := cell(row, name)):
            return None
        if fault := fault_of(text, self.said):
            refuse(f"In the column {name!r}, {fault}")
        if not self.said and self.marks[self.file].is_news(text):
            line = self.delimiter.join(cell(row, each) for each in row)
            marks = Marks() if self.is_estimate else self.marks[self.file]
            marks.note(text, self.delimiter, f"In the column {name!r} of the line {line[:200]!r}")
            if self.is_estimate:
                refuse(marks.fault())
        if not abs(float(text := with_point(text))) < LARGEST:
            refuse(f"In the column {name!r}, {text[:40]!r} is too large.")
        return Decimal(text)


def refuse(fault: str | None) -> None:
    if fault:
        raise YarnGrassError(fault)


def column(header: list[str], name: str) -> str:
    wanted = name.strip().casefold()
    found = [heading for heading in header if heading.casefold() in (wanted, f"{wanted} (2)")]
    if len(found) != 1:
        raise UsageError(  # No row is at fault, so none may be skipped for it.
            f"The header has {'several columns' if found else 'no column'} named {name!r}. It is {header}."
        )
    return found[0]


def cell(row: Mapping[str, Any], name: str) -> str:
    return "" if (value := row.get(name)) is None else str(value).strip()


def as_json(sums: Sequence[Decimal]) -> list[float | None]:
    """Sums are kept as decimals, so that cents add up."""
    return [int(total) if total.as_tuple().exponent == 0 else float(total) for total in sums]


def one_or_list(numbers: list[float | None]) -> Sums:
    return numbers if len(numbers) > 1 else numbers[0]


if __name__ == "__main__":
    MRCsvSum.run()  # type: ignore[no-untyped-call]
