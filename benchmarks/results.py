"""What a benchmark measured, as a row for each run, and the cells and tables that are made of such rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TYPE_CHECKING, Any, TypeVar

from yarn_grass.typed_json import Json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RUNS = 3  # the fewest that a figure may rest on
Row = Json
_Contender = TypeVar("_Contender")


@dataclass(frozen=True)
class Runs:
    rows: Sequence[Row]

    def where(self, **fields: object) -> "Runs":
        return Runs([row for row in self.rows if fields.items() <= row.items()])

    def by(self, field: str) -> Iterator[tuple[Any, "Runs"]]:
        """In the order in which each value was first measured."""
        return ((value, self.where(**{field: value})) for value in dict.fromkeys(self[field]))

    def __getitem__(self, field: str) -> list[Any]:
        return [row[field] for row in self.rows]


@dataclass(frozen=True)
class Benchmark:
    """Its tables and plots go by the names under which the manual shows them."""

    measure: Callable[[bytes], Iterable[Row]]  # It is given a text, which not all need.
    tables: Callable[[Runs], Mapping[str, str]]
    plots: Callable[[Runs], Mapping[str, "Figure"]] = lambda runs: {}


def in_turns(contenders: Iterable[_Contender], runs: int = RUNS) -> Iterator[tuple[int, _Contender]]:
    """The order reverses in each round, so that a drift in the machine's speed touches all alike."""
    listed = list(contenders)
    return ((run, each) for run in range(runs) for each in listed[:: -1 if run % 2 else 1])


def spread(values: Iterable[float], form: str = ".1f", unit: str = "") -> str:
    """The median and the range. An infinite time is that of a run which never reached its goal."""
    known = sorted(values)
    if len(known) < RUNS:
        raise ValueError(f"A figure needs {RUNS} runs, and this has {len(known)}.")
    if math.isinf(median(known)):
        return "Never"
    most = "never" if math.isinf(known[-1]) else format(known[-1], form)
    return f"{median(known):{form}}{unit} ({known[0]:{form}} to {most})"


def ratios(values: Iterable[float], others: Iterable[float]) -> list[float]:
    """Round by round."""
    return [value / other for value, other in zip(values, others, strict=True)]


def savings(ours_s: Iterable[float], theirs_s: Iterable[float]) -> list[float]:
    return [1 - ratio for ratio in ratios(ours_s, theirs_s)]


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """In Markdown."""
    lines = ["| " + " | ".join(cells) + " |" for cells in (headers, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headers), *lines[1:]])
