"""Reading a table for `train`: which columns are features, what each holds, and all that is wrong with them.

A column is of numbers if at least half of its filled cells are. That is guessed from its first batch, so that the table
is read once. If the rest proves a guess wrong, it is read again.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from yarn_grass.errors import InputError, UsageError, suggest
from yarn_grass.events.recorder import Recorder
from yarn_grass.numerals import is_numeric
from yarn_grass.training.arrays import DOUBLE, Array, slices
from yarn_grass.training.cells import Batch, Problems, flag_with
from yarn_grass.training.columns import Names, Numbers
from yarn_grass.training.tables import Table

MAX_CLASSES, MAX_CATEGORIES = 1000, 100
_LEAST_COUNTED = 1000  # distinct values, which are enough to tell an id by
_MOST_UNKNOWN = 20
_LEAST_ROWS_TOTALLED, _TOTALS_ROUNDING = 6, 1e-4
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/]\d\d?[-/]\d{4})([ T]\d|$)")
_ID_SHARE = 0.95  # of the rows, that have a value of their own
_LEAST_ROWS_OF_AN_ID, _LEAST_IF_SO_NAMED = 20, 5
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uuid|guid|key)|^(index|row.?(num|number|names?)?|unnamed: 0))$|[a-z]I[Dd]$")


@dataclass(frozen=True)
class Choice:
    """The columns that the user named. Each entry is one name, or several with commas between them."""

    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    max_categories: int = MAX_CATEGORIES

    @property
    def names(self) -> list[str]:
        entries = [*self.columns, *self.ignore, *self.categorical]
        return entries + [name.strip() for entry in entries for name in entry.split(",")]


@dataclass
class Tally:
    """What one column has held so far."""

    name: str
    is_text: bool | None = None  # None: it has had only blanks
    is_settled: bool = False
    filled: int = 0
    like_numbers: int = 0
    are_truths: bool = True
    names: Names = field(default_factory=Names)

    @property
    def is_misread(self) -> bool:
        return not self.is_settled and bool(self.is_text) != (2 * self.like_numbers < self.filled)


@dataclass(frozen=True)
class Surveyed:
    values: Array  # mapped from a file: for each row, the value of each feature's column and then of the target
    tallies: list[Tally]
    target: str
    labels: Names  # of the classes, if there are any
    layout: list[str]  # all of the columns, if they go by their places, and otherwise none


class Survey:
    def __init__(self, table: Table, target: str | None, choice: Choice, has_classes: bool, mark: str | None) -> None:
        self._table, self._choice, self._has_classes, self._mark = table, choice, has_classes, mark
        usual = [name for name in table.columns if name not in table.optional]
        if len(table.columns) < 2 or not usual:
            raise InputError(f"{table.name} has no rows of two or more columns. It needs features and a target.")
        unknown: list[str] = []
        asked = columns_named(table, [] if target is None else [target], unknown, may_be_lists=False)
        self._chosen, self._ignored, self._categorical = (
            columns_named(table, entries, unknown) for entries in (choice.columns, choice.ignore, choice.categorical)
        )
        if unknown:
            raise UsageError("\n".join(unknown))
        self._target = (asked or [name for name in usual if name not in table.partitions] or usual)[-1]
        if self._target in self._ignored:
            raise UsageError(f"--ignore names {self._target!r}, which is the target. Name another with --target.")
        if asked and f"{self._target} (2)" in table.columns:
            raise UsageError(f"{table.name} has several columns named {target!r}. Rename all but the target.")
        left_out = {self._target, *self._ignored}
        self._features = [name for name in self._chosen or usual if name not in left_out]
        if not self._features:
            raise InputError(f"{table.name} has no column besides its target. It needs features too.")

    def run(self, path: Path, recorder: Recorder) -> Surveyed:
        """The values are written to `path`."""
        tallies = [Tally(name, True, True) if name in self._categorical else Tally(name) for name in self._features]
        labels, problems = self._read(tallies, path)
        if any(tally.is_misread for tally in tallies):
            tallies = [Tally(each.name, bool(each.is_text) != each.is_misread, True) for each in tallies]
            labels, problems = self._read(tallies, path)
        if not path.stat().st_size:
            problems.check(self._table.name, self._remedy)
            raise InputError(f"{self._table.name} has no rows of data.")
        values = np.memmap(path, DOUBLE, "r").reshape(-1, len(tallies) + 1)
        # Plain numbers alone are a matrix that the user has prepared, so what is only doubtful does not stop them.
        is_matrix = all(not tally.is_text and not tally.are_truths and tally.filled == len(values) for tally in tallies)
        for place, tally in enumerate(tallies):
            if tally.is_text:
                self._judge_text(tally, problems)
            elif tally.name not in self._chosen and _is_numeric_id(tally, values[:, place]):
                doubt = f"The column {tally.name!r} looks like an id: nearly every row has a whole number of its own."
                if is_matrix:
                    recorder.warn(f"{doubt} To leave it out, add {flag_with('--ignore', [tally.name])}")
                else:
                    problems.refuse_column(tally.name, f"{doubt} If it is a feature, name it in --columns.")
        numeric = [at for at, tally in enumerate(tallies) if not tally.is_text and not tally.are_truths]
        if _ends_in_totals(values, numeric + [len(tallies)] * (not labels)):
            problems.add(f"{self._ends[1]}: it holds the totals of the rows above it. Remove it.")
        if fault := fault_of_classes(labels, self._table.name):
            problems.add(fault)
        if not self._table.has_header:
            self._check_first_row(tallies, labels, values[0], problems)
        problems.check(self._table.name, self._remedy)
        return Surveyed(values, tallies, self._target, labels, [] if self._table.has_header else self._table.columns)

    def _read(self, tallies: list[Tally], path: Path) -> tuple[Names, Problems]:
        labels, problems = Names(are_classes=True), Problems()
        numbers = Numbers(self._mark, problems)
        self._ends = ["", ""]  # the places of the first row and the last
        with open(path, "wb") as file:
            for batch in self._table.batches([*self._features, self._target], problems):
                self._ends = [self._ends[0] or batch.place(0), batch.place(batch.rows - 1)]
                values = [self._feature(tally, batch, numbers) for tally in tallies]
                file.write(np.column_stack([*values, self._targets(batch, labels, numbers, problems)]).tobytes())
        numbers.finish()
        return labels, problems

    def _feature(self, tally: Tally, batch: Batch, numbers: Numbers) -> Array:
        cells = batch.cells[tally.name]
        tally.filled += cells.filled
        tally.like_numbers += cells.like_numbers
        tally.are_truths = tally.are_truths and cells.are_truths
        if tally.is_text is None and cells.filled:
            tally.is_text = 2 * cells.like_numbers < cells.filled
        if not tally.is_text:
            return numbers.read(batch, tally.name, "Mend it, or give the column to --ignore or --categorical.")
        if len(tally.names) > max(self._choice.max_categories, _LEAST_COUNTED):
            return np.zeros(batch.rows)  # It will be refused.
        return tally.names.read(cells.written, cells.is_blank)

    def _targets(self, batch: Batch, labels: Names, numbers: Numbers, problems: Problems) -> Array:
        cells = batch.cells[self._target]
        problems.add_many(
            "rows with no target",
            np.flatnonzero(cells.is_blank).tolist(),
            lambda row: f"{batch.place(row, self._target)}: {_missing(cells.text(row))} Fill it in, or remove the row.",
        )
        if not self._has_classes:
            return numbers.read(batch, self._target, "If the target is a class, give --model logistic.")
        return labels.read(cells.written, cells.is_blank) if len(labels) <= MAX_CLASSES else np.zeros(batch.rows)

    def _judge_text(self, tally: Tally, problems: Problems) -> None:
        name, distinct, most = tally.name, len(tally.names), self._choice.max_categories
        least = _LEAST_IF_SO_NAMED if _ID_NAME.search(name) else _LEAST_ROWS_OF_AN_ID
        example = f"such as {tally.names.names[0][:40]!r}" if distinct else ""
        is_id = name not in self._categorical and distinct >= max(least, _ID_SHARE * sum(tally.names.counts))
        if (is_id or distinct > most) and all(map(_DATE.match, tally.names.names)):
            remedy = "Make numbers or a few categories of them first, such as an age in days or a weekday."
            problems.refuse_column(name, f"The column {name!r} holds many dates, {example}. {remedy}")
        elif is_id:
            why = f"nearly every row has a value of its own, {example}"
            problems.refuse_column(name, f"The column {name!r} looks like an id: {why}.")
        elif distinct > most:
            count = f"{'at least ' * (sum(tally.names.counts) < tally.filled)}{distinct:,} different values"
            problems.refuse_column(
                name, f"The column {name!r} has {count}, {example}, and --max-categories allows {most:,}."
            )

    def _check_first_row(self, tallies: list[Tally], labels: Names, first: Array, problems: Problems) -> None:
        """A header with numbers in it, such as years, is taken for a row. Its words are then in no other."""
        texts = [(tally.names, code) for tally, code in zip(tallies, first, strict=False) if tally.is_text]
        for kind, columns in (("class", [(labels, first[-1])] if labels else []), ("category", texts)):
            cells = [(names.names[int(code)], names.counts[int(code)]) for names, code in columns if code >= 0]
            if cells and all(rows == 1 and not is_numeric(name) for name, rows in cells):
                problems.add(
                    f"{self._ends[0]}: no other row has the {kind} {cells[0][0]!r}. If this line is the header, "
                    "name its target with --target. If not, add a header."
                )
                return

    def _remedy(self, refused: Iterable[str]) -> str:
        if not (names := [name for name in refused if name != self._target]):
            return "Choose another --target."
        return f"To leave {'those columns' if names[1:] else 'that column'} out, add {flag_with('--ignore', names)}"


def columns_named(table: Table, entries: Iterable[str], unknown: list[str], may_be_lists: bool = True) -> list[str]:
    """Messages for the names that the table lacks are added to `unknown`."""
    found: dict[str, None] = {}
    for entry in entries:
        for name in entry.split(",") if may_be_lists and not table.find(entry) else [entry]:
            if column := table.find(name):
                found[column] = None
            elif len(unknown) < _MOST_UNKNOWN:
                unknown.append(f"{table.name} has no column {name!r}. {suggest(name, table.columns):.1000}")
    return list(found)


def _missing(target: str) -> str:
    return f"the target is missing, since {target!r} counts as blank." if target else "the target is missing."


def fault_of_classes(labels: Names, table: str) -> str | None:
    if len(labels) > MAX_CLASSES:
        return f"{table} has over {MAX_CLASSES:,} classes. Check --target, or use --model linear."
    if len(labels) == 1:
        return f"Every row of {table} has the class {labels.names[0]!r}. Check --target: two are needed."
    return None


def _ends_in_totals(values: Array, places: list[int]) -> bool:
    """Whether in half of these columns, and at least two, the last row is the sum of the others and above each."""
    last = values[-1, places]
    if len(values) < _LEAST_ROWS_TOTALLED or not np.isfinite(last).any():
        return False
    sums, largest = np.zeros(len(places)), np.zeros(len(places))
    for some in slices(0, len(values) - 1, values.shape[1]):
        part = np.nan_to_num(values[some][:, places], posinf=0, neginf=0)
        sums, largest = sums + part.sum(axis=0), np.maximum(largest, np.abs(part).max(axis=0))
    totals = int((np.isclose(last, sums, rtol=_TOTALS_ROUNDING, atol=0) & (np.abs(last) > largest)).sum())
    return totals >= max(2, len(places) / 2)


def _is_numeric_id(tally: Tally, values: Array) -> bool:
    """Only by its name can it be told from a year, or a price."""
    if not _ID_NAME.search(tally.name) or tally.filled < _LEAST_IF_SO_NAMED:
        return False
    numbers = values[np.isfinite(values)]
    return not (numbers % 1).any() and len(np.unique(numbers)) >= _ID_SHARE * tally.filled
