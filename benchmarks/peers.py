"""The figures that `yarn-grass bench` measures, against stock mrjob, Hadoop, Spark and Python's own pool."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from statistics import geometric_mean, median

from matplotlib.figure import Figure

from benchmarks.results import RUNS, Benchmark, Row, Runs, ratios, spread, table
from yarn_grass.bench.contenders import OURS
from yarn_grass.bench.programs import generate
from yarn_grass.bench.testbed import VOCABULARY, own_sandbox
from yarn_grass.config.units import MIB
from yarn_grass.errors import YarnGrassError

_COPIES_OF_THE_TEXT = 16
_YARN_FILES, _YARN_FILE_BYTES = 2, 64 * MIB  # a split for each core, whichever the contender
_SHAPE_PEERS = {"mrjob-off": "Stock mrjob", "spark-rdd": "PySpark"}
_SHORT_RUNS = 5  # where a run takes only seconds


def _bench(arguments: str, *more: str, runs: int = RUNS, variables: Mapping[str, str] | None = None) -> Iterator[Row]:
    command = [sys.executable, "-m", "yarn_grass", "bench", "--json", f"--runs={runs}", *arguments.split(), *more]
    report = json.loads(subprocess.check_output(command, env={**os.environ, **(variables or {})}))
    for scenario in report["scenarios"]:
        for each in scenario["contenders"]:
            if each["not_run"]:
                raise YarnGrassError(f"{each['name']} was not run: {each['not_run']}.")
            for seconds, start_up_s in zip_longest(each["times_s"], each["start_ups_s"]):
                case = scenario["job"] or scenario["title"]
                yield {"case": case, "contender": each["name"], "seconds": seconds, "start_up_s": start_up_s}


def _on_yarn(arguments: str, *more: str) -> Iterator[Row]:
    with own_sandbox({}) as sandbox:
        yield from _bench(f"--on yarn {arguments}", *more, variables=sandbox.env())


def _seconds(runs: Runs, contender: str, with_start_up: bool = True) -> list[float]:
    rows = runs.where(contender=contender).rows
    return [row["seconds"] - (0 if with_start_up else row["start_up_s"]) for row in rows]


def _over(runs: Runs, contender: str, ours: str = OURS, with_start_up: bool = True) -> list[float]:
    return ratios(_seconds(runs, contender, with_start_up), _seconds(runs, ours, with_start_up))


def _standings(runs: Runs, labels: Mapping[str, str], ours: str = OURS) -> str:
    rows = (
        [
            label,
            spread(_seconds(runs, name), unit=" s"),
            spread(runs.where(contender=name)["start_up_s"], unit=" s"),
            *("" if name == ours else spread(_over(runs, name, ours, each), ".2f") for each in (True, False)),
        ]
        for name, label in labels.items()
    )
    return table(["Contender", "Whole command", "Its start-up", "Over the first row", "Without start-ups"], rows)


def _measure_shapes(text: bytes) -> Iterator[Row]:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(text * _COPIES_OF_THE_TEXT)
        yield from _bench("--scenario shapes --against mrjob-off,spark-rdd", f"--input={file.name}")


def _mean_over(runs: Runs, peer: str, with_start_up: bool) -> list[float]:
    """For each round, the geometric mean over the jobs."""
    of_jobs = [_over(job, peer, OURS, with_start_up) for _, job in runs.by("case")]
    return [geometric_mean(of_round) for of_round in zip(*of_jobs, strict=True)]


def _shape_tables(runs: Runs) -> dict[str, str]:
    times = (
        [f"`{name}`", *(spread(_seconds(job, each), ".2f" if each == OURS else ".1f", " s") for each in field)]
        for name, job in runs.by("case")
        for field in [(OURS, *_SHAPE_PEERS)]
    )
    start_ups = [spread(runs.where(contender=each)["start_up_s"], ".2f", " s") for each in (OURS, *_SHAPE_PEERS)]
    means = (
        [label, *(spread(_mean_over(runs, peer, each), unit=" times") for each in (True, False))]
        for peer, label in {"mrjob-off": "Stock mrjob, `-r local`", "spark-rdd": "PySpark, with RDDs"}.items()
    )
    return {
        "shapes": table(["Job", OURS, *_SHAPE_PEERS.values()], [*times, ["Start-up, within each", *start_ups]]),
        "shape-means": table(["Its time over yarn-grass's", "With start-up", "Without start-up"], means),
    }


def _shape_plot(runs: Runs) -> dict[str, Figure]:
    figure, jobs = Figure(figsize=(9, 3.6), layout="constrained"), dict(runs.by("case"))
    for axes, with_start_up in zip(figure.subplots(1, 2, sharex=True, sharey=True), (True, False), strict=True):
        for offset, (peer, label) in zip((-0.2, 0.2), _SHAPE_PEERS.items(), strict=True):
            each = [_over(job, peer, OURS, with_start_up) for job in jobs.values()]
            each.append(_mean_over(runs, peer, with_start_up))
            whiskers = [[median(it) - min(it) for it in each], [max(it) - median(it) for it in each]]
            places = [place + offset for place in range(len(each))]
            axes.barh(places, list(map(median, each)), 0.4, xerr=whiskers, label=label, error_kw={"linewidth": 1})
        axes.axvline(1, color="black", linewidth=1, linestyle=":")
        axes.set_yticks(range(len(jobs) + 1), [*jobs, "geometric mean"])
        axes.set(title=f"{'With' if with_start_up else 'Without'} start-up", xlabel="Times as long as yarn-grass")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].invert_yaxis()
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return {"shapes": figure}


def _word_count_tables(runs: Runs) -> dict[str, str]:
    labels = {
        f"{OURS}-plain": "`run`, with the plain job",
        OURS: "`run`, with the bundled `wordcount`",
        "loop": "A bare Python loop in two processes",
        "spark-dataframe": "Spark, with DataFrames",
    }
    return {"word-count": _standings(runs, labels, f"{OURS}-plain")}


def _measure_on_yarn(_: bytes) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="yarn-grass-") as folder:
        for number in range(_YARN_FILES):
            passages = generate.passages(number, _YARN_FILE_BYTES, generate.vocabulary(VOCABULARY))
            Path(folder, str(number)).write_bytes(b"\n".join(passages) + b"\n")
        yield from _on_yarn("--against java-on,mrjob-on", f"--input={folder}")


def _yarn_tables(runs: Runs) -> dict[str, str]:
    labels = {
        f"{OURS}-plain": "`run --on yarn`, with the plain job",
        OURS: "`run --on yarn`, with the bundled `wordcount`",
        "mrjob-on": "Stock mrjob, `-r hadoop`, with the plain job",
        "java-on": "Hadoop's example WordCount, in Java",
    }
    return {"word-count-on-yarn": _standings(runs, labels, f"{OURS}-plain")}


def _hurt_node(scenario: str) -> Benchmark:
    labels = {
        OURS: "`run --on yarn`",
        f"{OURS}-uncut": "The same with `--split-size whole`, so that no task is cut",
        f"{OURS}-none": "The same with `--policy none`",
        "streaming-on": "Hadoop streaming, with speculation",
    }
    return Benchmark(
        lambda _: _on_yarn(f"--scenario {scenario} --against streaming-on"),
        lambda runs: {scenario: _standings(runs, labels)},
    )


def _format_tables(runs: Runs) -> dict[str, str]:
    cases = {
        "zstd": ("`wordcount` on 1 GiB as zstd, against the plain text", f"{OURS}-zstd", OURS),
        "parquet": ("Reading 8,388,608 rows of Parquet on one worker, against pyarrow alone", OURS, "to_pylist"),
    }
    rows = (
        [label, *(spread(_seconds(its, it), ".2f", " s") for it in (one, other)), spread(_over(its, one, other), ".2f")]
        for case, its in runs.by("case")
        for label, one, other in [cases[case]]
    )
    return {"formats": table(["Job", "Time", "The other's time", "Ratio"], rows)}


def _fastest(runs: Runs, family: str) -> str:
    names: Sequence[str] = [name for name, _ in runs.by("contender") if name.startswith(family)]
    return min(names, key=lambda name: median(_seconds(runs, name)))


def _measure_calls(_: bytes) -> Iterator[Row]:
    yield from _bench("--scenario calls,slow-calls --against processpool", runs=_SHORT_RUNS)


def _call_tables(runs: Runs) -> dict[str, str]:
    rows = []
    for case, its in runs.by("case"):
        field = (_fastest(its, "processpool"), OURS, f"{OURS}-idempotent")
        _, is_paced, workers = case.partition(": ")
        label = f"Paced: {workers}" if is_paced else case
        times = [spread(_seconds(its, each), ".2f", " s") for each in field]
        rows.append([label, *times, spread(_over(its, field[2], field[0]), ".2f")])
    headers = ["Calls", "`ProcessPoolExecutor`", "`Executor`", "With `idempotent=True`", "The last over the first"]
    return {"calls": table(headers, rows)}


def _warm_pool_tables(runs: Runs) -> dict[str, str]:
    warm, cold = f"{OURS}-warm", f"{OURS}-cold"
    cells = [spread(_seconds(runs, each), unit=" s") for each in (warm, cold)]
    opening = spread(runs.where(contender=warm)["start_up_s"], unit=" s")
    headers = ["Opening the pool", "Ten jobs on that pool", "Ten jobs with workers of their own", "Ratio"]
    return {"warm-pool": table(headers, [[opening, *cells, spread(_over(runs, cold, warm))]])}


SHAPES = Benchmark(_measure_shapes, _shape_tables, _shape_plot)
WORD_COUNT = Benchmark(lambda _: _bench("--size 512MiB --against loop,spark-dataframe"), _word_count_tables)
WORD_COUNT_ON_YARN = Benchmark(_measure_on_yarn, _yarn_tables)
SLOW_NODE = _hurt_node("slow-node")
FROZEN_NODE = _hurt_node("frozen-node")
FORMATS = Benchmark(lambda _: _bench("--scenario formats --against none"), _format_tables)
CALLS = Benchmark(_measure_calls, _call_tables)
WARM_POOL = Benchmark(lambda _: _on_yarn("--scenario warm-pool --against none"), _warm_pool_tables)
