"""Coded elastic computing, of Yang and others (ISIT 2019), against its rivals, on paced workers."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from statistics import median

from matplotlib.figure import Figure

from benchmarks.results import RUNS, Benchmark, Row, Runs, savings, spread, table
from benchmarks.side_by_side import side_by_side
from benchmarks.training.elastic_race import (
    ELASTIC,
    FIXED,
    NEEDED,
    SHARINGS,
    ElasticRace,
    HeadCounts,
    Point,
    random_head_counts,
)
from benchmarks.training.paced import Pace
from yarn_grass.config.units import MIB

_DIP = "20, then 16, 12 and 10 from seconds 12, 18 and 24"
_CHURNS: dict[str, Callable[[int], HeadCounts]] = {
    "All 20": lambda _: {},
    _DIP: lambda _: {12: 16, 18: 12, 24: 10, 30: 14, 36: 18, 42: 20, 48: 15},
    "10 to 20, anew every 2 s": lambda seed: random_head_counts(2, seed),
}
_SWEEP_PRODUCT_S, _SWEEP_STEPS = 3.0, 40
_SWEEP = tuple(product((2, 18), (10, 1)))  # seconds to read the source, and between changes
_MOVERS = ("reshuffling", "rereading lost rows")


def _measure(_: bytes) -> Iterator[Row]:
    fields = {churn: (ELASTIC, FIXED, *(SHARINGS if churn == _DIP else ())) for churn in _CHURNS}
    races = {
        (churn, name, seed): ElasticRace(name, seed, _CHURNS[churn](seed)).run
        for churn, seed in product(_CHURNS, range(RUNS))
        for name in fields[churn]
    }
    for (churn, name, seed), points in side_by_side(races, 3).items():
        last = points[-1]
        yield {
            "churn": churn,
            "contender": name,
            "seconds": last.at_s if last.excess <= ElasticRace.close_enough else math.inf,
            "workers": _mean_workers(points),
            "moved_mib": last.moved_bytes / MIB,
            "curve": [(each.at_s, each.excess, each.workers) for each in points] if churn == _DIP and not seed else [],
        }
    sweep = {
        (read_s, every_s, name, seed): ElasticRace(
            name, seed, random_head_counts(every_s, seed), Pace(_SWEEP_PRODUCT_S, read_s), 0.0, _SWEEP_STEPS
        ).run
        for (read_s, every_s), seed, name in product(_SWEEP, range(RUNS), (ELASTIC, *_MOVERS))
    }
    for (read_s, every_s, name, _seed), points in side_by_side(sweep, 9).items():
        yield {"read_s": read_s, "every_s": every_s, "contender": name, "seconds": points[-1].at_s}


def _mean_workers(points: list[Point]) -> float:
    total = sum(after.workers * (after.at_s - before.at_s) for before, after in pairwise(points))
    return total / (points[-1].at_s - points[0].at_s)


def _saved(runs: Runs, rival: str) -> str:
    return spread(savings(*(runs.where(contender=each)["seconds"] for each in (ELASTIC, rival))), ".0%")


def _tables(runs: Runs) -> dict[str, str]:
    fixed = []
    for churn in _CHURNS:
        its = runs.where(churn=churn)
        times = (spread(its.where(contender=each)["seconds"], unit=" s") for each in (ELASTIC, FIXED))
        workers = median(its.where(contender=ELASTIC)["workers"])
        fixed.append([churn, *times, _saved(its, FIXED), f"{1 - NEEDED / workers:.0%}"])
    rivals = (
        [name.capitalize(), spread(its["seconds"], unit=" s"), spread(its["moved_mib"], unit=" MiB")]
        for name, its in runs.where(churn=_DIP).by("contender")
    )
    sweep = (
        [f"{read_s} s", f"{every_s} s", *(_saved(runs.where(read_s=read_s, every_s=every_s), it) for it in _MOVERS)]
        for read_s, every_s in _SWEEP
    )
    return {
        "coded-fixed": table(["Workers alive", "Coded elastic", "A fixed code", "Time saved", "At most"], fixed),
        "coded-rivals": table(["Scheme", "Time", "Data moved to survivors"], rivals),
        "coded-sweep": table(
            ["Reading the source takes", "A change every", *(f"Saved on {it}" for it in _MOVERS)], sweep
        ),
    }


def _plots(runs: Runs) -> dict[str, Figure]:
    figure = Figure(figsize=(8, 6), layout="constrained")
    losses, counts = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    for name, its in runs.where(churn=_DIP).by("contender"):
        at_s, excess, workers = zip(*its["curve"][0], strict=True)
        losses.semilogy(at_s, excess, label=name)
        counts.step(at_s, workers)
    losses.set(title="Workers that leave and join", ylabel="Loss over the least, as a share of it")
    counts.set(xlabel="Seconds, paced", ylabel="Workers with data")
    losses.legend()
    return {"coded": figure}


BENCHMARK = Benchmark(_measure, _tables, _plots)
