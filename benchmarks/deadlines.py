"""`make bench-deadline` and `make bench-deadline-yarn`: how late an answer is, and how much of the input it covers."""

import json
import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from random import Random
from typing import Any

import click

from benchmarks.results import Benchmark, Row, Runs, spread, table
from benchmarks.stragglers import BYTES_PER_S, WORKERS, schedules, work_s_by
from tests.support.records import record_lines
from yarn_grass.bench import testbed
from yarn_grass.bench.paced import run_paced
from yarn_grass.bench.testbed import RUN, mrjob_counts, some_sandbox, timed
from yarn_grass.config.units import MIB, format_size
from yarn_grass.errors import YarnGrassError
from yarn_grass.exits import clean_exit

LOCAL_RUNS, LOCAL_DEADLINES_S = 15, (3.0, 10.0)
YARN_RUNS, YARN_DEADLINE_S, YARN_BYTES, YARN_SLOWDOWN = 5, 30, 1024 * MIB, 8
YARN_LISTINGS = 8  # of the one file, since runs that read all of the input would agree for nothing


def _measure(_: bytes) -> Iterator[Row]:
    shortest_s, longest_s = LOCAL_DEADLINES_S
    size = round(1.25 * WORKERS * BYTES_PER_S * longest_s)
    for seed in range(LOCAL_RUNS):
        deadline_s = round(shortest_s + (longest_s - shortest_s) * seed / (LOCAL_RUNS - 1), 2)
        speeds = schedules(Random(seed))
        run = run_paced([size], speeds, BYTES_PER_S, [f"--deadline={deadline_s}s", f"--seed={seed}"], plan_splits=True)
        share = run.coverage * size / BYTES_PER_S / work_s_by(speeds, deadline_s)
        yield {"deadline_s": deadline_s, "spare_s": deadline_s - run.wall_s, "share": share}


def _tables(runs: Runs) -> dict[str, str]:
    met = f"{sum(spare_s >= 0 for spare_s in runs['spare_s'])} of {len(runs.rows)}"
    cells = [met, spread(runs["spare_s"], ".2f", " s"), spread(runs["share"], ".0%")]
    return {"deadline": table(["Deadlines met", "Time to spare", "Coverage, as a share of the fluid limit"], [cells])}


BENCHMARK = Benchmark(_measure, _tables)


def on_yarn(runs: int, text: bytes, records: Path | None) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="yarn-grass-")))
        sandbox = stack.enter_context(some_sandbox())
        hdfs, path, copies = sandbox.cluster().hdfs, f"/tmp/{folder.name}", math.ceil(YARN_BYTES / len(text))
        stack.callback(hdfs.delete, path)
        hdfs.write(path, text * copies)
        # The first containers of a cluster wait for its daemons to load their classes, so that run is not an equal one.
        (words := folder / "words").write_bytes(b"warm up\n" * 3)
        timed([*RUN, "wordcount", words, "--on=yarn", "--workers=3", "--split-size=8"], sandbox.env())
        stack.callback(sandbox.slow, 3, 1)
        sandbox.slow(3, YARN_SLOWDOWN)
        inputs, copies, coverages = [f"hdfs://{path}"] * YARN_LISTINGS, copies * YARN_LISTINGS, []
        for seed in range(runs):
            output, record = folder / str(seed), (records or folder) / f"{seed}.jsonl"
            options = [f"--deadline={YARN_DEADLINE_S}s", f"--seed={seed}", "--workers=3", f"--record={record}"]
            seconds, _ = timed([*RUN, "wordcount", *inputs, "--on=yarn", "-o", output, *options], sandbox.env())
            coverages.append(_checked(output, text, copies))
            began_s = next(line["t"] for line in record_lines(record) if line["event"] == "attempt_started")
            covering = f"covering {coverages[-1]:.1%}, with its first task at {began_s:.1f} s"
            print(f"--deadline {YARN_DEADLINE_S}s: {seconds:.1f} s, {covering}", flush=True)
        print(
            f"Of {format_size(copies * len(text))}, the most is {max(coverages) / min(coverages):.2f} times the least."
        )


def _checked(output: Path, text: bytes, copies: int) -> float:
    """The counts must be those of exactly the lines that the output claims. Gives its coverage."""
    partial: dict[str, Any] = {"coverage": 1.0, "left_out": []}
    if not (output / "_SUCCESS").exists():
        partial = json.loads((output / "_PARTIAL").read_bytes())
    expected = counts_outside(text, copies, partial["left_out"])
    found = mrjob_counts(b"".join(part.read_bytes() for part in output.glob("part-*")))
    if found != {word.decode(): count for word, count in expected.items()}:
        raise YarnGrassError("The counts are not those of the ranges that the output claims.")
    return float(partial["coverage"])


def counts_outside(text: bytes, copies: int, left_out: Sequence[Mapping[str, int]]) -> Counter[bytes]:
    """The words of so many copies of a text of whole lines, without the lines that start in a gap."""
    counts: Counter[bytes] = Counter()
    for gap in left_out:
        (first, start), (last, end) = divmod(gap["start"], len(text)), divmod(gap["end"], len(text))
        # The gap is whole copies, but for a stretch between these two offsets, which it has once more or once less.
        copies -= last - first
        stretch = testbed.lines_from(text, min(start, end), max(start, end)).split()
        (counts.subtract if start < end else counts.update)(Counter(stretch))
    counts.update({word: copies * count for word, count in Counter(text.split()).items()})
    return +counts


@click.command()
@click.argument("text", required=False)
@click.option("--runs", type=click.IntRange(1), default=YARN_RUNS)
@click.option("--records", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Keeps them there.")
def main(text: str | None, runs: int, records: Path | None) -> None:
    with clean_exit():
        on_yarn(runs, testbed.text_of(text) if text else testbed.standard_library(), records)


if __name__ == "__main__":
    main()
