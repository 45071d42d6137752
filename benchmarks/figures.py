"""`make figures`: measures the manual's figures again, and rewrites its tables and plots.

Each benchmark's runs are kept in measured/, and the manual is drawn from those files alone. A page marks a table's
place with the lines `<!-- figure: NAME -->` and `<!-- end -->`.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import click

from benchmarks import bounded_policies, deadlines, growth, hang, intervals, max_error, peers, sorting, watch_jobs
from benchmarks.results import Benchmark, Row, Runs
from benchmarks.simulated import grass_paper, grouping_paper, policies, prediction
from benchmarks.steered import race, spark_race
from benchmarks.training import accuracy, coded_paper, timed_paper
from yarn_grass.bench import testbed
from yarn_grass.errors import UsageError
from yarn_grass.exits import clean_exit

ROOT = Path(__file__).parents[1]
MEASURED = Path(__file__).with_name("measured")
PAGES = (ROOT / "README.md", ROOT / "docs/benchmarks.md", ROOT / "docs/papers.md")
PLACE = re.compile(r"(?<=<!-- figure: )([\w-]+) -->\n.*?(?=<!-- end -->)", re.DOTALL)

BENCHMARKS: dict[str, Benchmark] = {
    "shapes": peers.SHAPES,
    "word-count": peers.WORD_COUNT,
    "word-count-on-yarn": peers.WORD_COUNT_ON_YARN,
    "slow-node": peers.SLOW_NODE,
    "frozen-node": peers.FROZEN_NODE,
    "sort": sorting.BENCHMARK,
    "growth": growth.BENCHMARK,
    "formats": peers.FORMATS,
    "hang": hang.BENCHMARK,
    "policies": policies.BENCHMARK,
    "prediction": prediction.BENCHMARK,
    "deadline": deadlines.BENCHMARK,
    "bounds": bounded_policies.BENCHMARK,
    "intervals": intervals.BENCHMARK,
    "max-error": max_error.BENCHMARK,
    "steer": race.BENCHMARK,
    "steer-spark": spark_race.BENCHMARK,
    "watch": watch_jobs.BENCHMARK,
    "calls": peers.CALLS,
    "warm-pool": peers.WARM_POOL,
    "train": accuracy.BENCHMARK,
    "grass-paper": grass_paper.BENCHMARK,
    "grouping-paper": grouping_paper.BENCHMARK,
    "coded-paper": coded_paper.BENCHMARK,
    "timed-paper": timed_paper.BENCHMARK,
}


def stored(name: str) -> Runs:
    return Runs(list(map(json.loads, (MEASURED / f"{name}.jsonl").read_text().splitlines())))


def published() -> list[str]:
    """Those whose runs are kept, and so whose tables are in the manual."""
    return [name for name in BENCHMARKS if (MEASURED / f"{name}.jsonl").exists()]


def stored_tables() -> dict[str, str]:
    return {title: text for name in published() for title, text in BENCHMARKS[name].tables(stored(name)).items()}


def with_tables(page: str, tables: Mapping[str, str]) -> str:
    return PLACE.sub(lambda place: f"{place[1]} -->\n{tables[place[1]]}\n", page)


def _measure(name: str, text: bytes) -> Runs:
    rows = []
    for row in BENCHMARKS[name].measure(text):
        rows.append(row)
        testbed.say(f"{name}: {_line(row)[:200]}")
    return Runs(rows)


def _line(row: Row) -> str:
    return json.dumps(json.loads(json.dumps(row), parse_float=lambda text: float(f"{float(text):.5g}")))


def _plot(name: str, runs: Runs, folder: Path) -> None:
    for title, figure in BENCHMARKS[name].plots(runs).items():
        folder.mkdir(parents=True, exist_ok=True)
        figure.savefig(file := folder / f"{title}.png")
        testbed.say(f"Drew {file}")


def _redraw(names: Iterable[str]) -> None:
    tables = stored_tables()
    for page in PAGES:
        page.write_text(with_tables(page.read_text(), tables))
    for name in names:
        _plot(name, stored(name), ROOT / "docs")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--text", metavar="FILE", help="For the benchmarks that read one.  [default: Python's standard library]")
@click.option("--publish", is_flag=True, help="Keep the runs, and rewrite the manual's tables and plots.")
@click.option("--redraw", is_flag=True, help="Only rewrite the manual, from the runs that are kept.")
def main(names: Sequence[str], text: str | None, publish: bool, redraw: bool) -> None:
    with clean_exit():
        if publish and not text:
            raise UsageError("The manual's figures are of Moby-Dick. Give INPUT=FILE, as docs/benchmarks.md says.")
        content = testbed.text_of(text) if text else testbed.standard_library()[: 2**20].rpartition(b"\n")[0] + b"\n"
        for name in () if redraw else names or published():
            runs = _measure(name, content)
            if publish:
                (MEASURED / f"{name}.jsonl").write_text("".join(f"{_line(row)}\n" for row in runs.rows))
            else:
                _plot(name, runs, ROOT / "build" / "plots")
            print(*BENCHMARKS[name].tables(runs).values(), sep="\n\n", end="\n\n", flush=True)
        if publish or redraw:
            _redraw(names or published())


if __name__ == "__main__":
    main()
