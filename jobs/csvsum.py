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
SPACED = "total[seit]?|totaal|totaux|summ[ae]|suma|gesamt|ergebnis|razem|celkem|összesen|yhteensä|toplam|итого?|всего"
UNSPACED = "合計|合计|小計|小计|総計|總計|总计|集計|汇总|합계|소계"
TOTAL_WORD = re.compile(f"{SPACED}|{UNSPACED}")
A_TOTAL = f"(sub|zwischen|gesamt|ins|teil|end|del)?({TOTAL_WORD.pattern})"
TOTAL = re.compile(rf"\W*(grand |sub[- ]?)?({A_TOTAL}|sum)\W*", re.IGNORECASE)
TOTAL_OF_A_GROUP = re.compile(  # "East Total"
    rf"{A_TOTAL}\W.{{1,60}}|.{{1,60}}(\W{A_TOTAL}|{UNSPACED})\W*", re.IGNORECASE
)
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
    # For the last such rows: the label, the number, and the count and sum of the rows before it.
    called: list[tuple[str, str, int, str]] = field(default_factory=list)
    # The first and the last row, which may be totals with no label: the number, and whether the first cell is blank.
    ends: list[tuple[Decimal, bool] | None] = field(default_factory=list)
    largest: list[Decimal] = field(default_factory=lambda: [Decimal(0)] * 2)  # two magnitudes, the smaller first

    def add(self, number: Decimal, label: str | None = None, as_an_end: tuple[Decimal, bool] | None = None) -> None:
        """The label is empty for a total that is a group of its own, and so spoils no other group's figure."""
        if label is not None:
            self.called = [*self.called[1 - MAX_TOTALS_HELD :], (label, str(number), self.rows, str(self.sum))]
        if abs(number) > self.largest[0]:
            self.largest = sorted([self.largest[1], abs(number)])
        self.ends = [self.ends[0] if self.rows else as_an_end, as_an_end]
        self.rows, self.sum = self.rows + 1, self.sum + number

    def to_json(self) -> list[Any]:
        ends = [end and (str(end[0]), end[1]) for end in self.ends]
        return [self.rows, str(self.sum), self.called, ends, list(map(str, self.largest))]

    @classmethod
    def from_json(cls, rows: int, total: str, called: list[Any], ends: list[Any], largest: list[str]) -> "Totals":
        ends = [end and (Decimal(end[0]), end[1]) for end in ends]
        return cls(rows, Decimal(total), called, ends, list(map(Decimal, largest)))

    @staticmethod
    def fault(file: str, stretches: Sequence["Totals"]) -> str | None:
        """From each task's, in the file's order. A subtotal is the sum of the rows up to the next one, on one side."""
        places, count, whole = [], 0, Decimal(0)
        for each in stretches:
            places += [(label, Decimal(own), count + at, whole + Decimal(up)) for label, own, at, up in each.called]
            count, whole = count + each.rows, whole + each.sum
        if count > 2 and whole / 2 in (*(place[1] for place in places), *Totals._suspect_ends(stretches, count)):
            return f"{file} has a row with the total of the others, {whole / 2}, which would count twice. {REMEDY}"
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
    def _suspect_ends(stretches: Sequence["Totals"], rows: int) -> Iterator[Decimal]:
        """The file's first and last numbers, if they would hardly equal the sum of the others by chance."""
        filled = [each for each in stretches if each.rows]
        second = sorted(size for each in filled for size in each.largest)[-2]
        for number, is_nameless in filter(None, (filled[0].ends[0], filled[-1].ends[1])):
            is_round = len(number.normalize().as_tuple().digits) < 3
            has_rows_enough = rows >= (LEAST_ROWS_IF_ROUND if is_round else LEAST_ROWS_UNLABELLED)
            if is_nameless or (abs(number) > second and has_rows_enough):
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
            self.note_if_total(row, numbers)
        # An accent may be stored with its letter or after it.
        group = "total" if self.grouped is None else normalize("NFC", cell(row, self.grouped))
        means = len(self.options.mean)
        sums = self.sums.get(group) or self.sums.setdefault(group, [Decimal(0)] * (len(numbers) + means))
        for index, number in enumerate(numbers):
            if number is not None:
                sums[index] += number
                if means and index >= len(numbers) - means:
                    sums[index + means] += 1

    def note_if_total(self, row: Mapping[str, Any], numbers: Sequence[Decimal | None]) -> None:
        label, group = totals_label(row), "" if self.grouped is None else cell(row, self.grouped)
        if label == group:
            label = ""
        if label and self.is_estimate and (TOTAL.fullmatch(label) or not all(cell(row, name) for name in row)):
            refuse(f"A row is called {label!r}, and an estimate cannot check whether it is a total. {REMEDY}")
        # Only a row's first number is judged, since a later column of small counts often matches by chance.
        is_first = True
        for totals, number in zip(self.totals[self.file], numbers, strict=True):
            if number and is_first:
                # A row in a named group is data, even if it balances the other groups, as in a journal.
                totals.add(number, label, None if group else (number, not cell(row, next(iter(row)))))
                is_first = False
            elif number:
                totals.add(number)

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
