"""`make bench-steer-spark`: each paced job under Spark's best settings and under `steer`, in turns."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.frameworks.paced import PacedJobs, sandbox_with
from benchmarks.results import Benchmark, Row, Runs, in_turns, ratios, spread, table
from benchmarks.steered.spark_jobs import SLOW_HOST, PacedCase, SparkJobs, uneven_sizes
from yarn_grass.bench.testbed import say

_STEER = (sys.executable, "-m", "yarn_grass", "steer", "--speculate", "--")
_TUNING = (
    "speculation=true",
    "speculation.quantile=0.1",
    "speculation.multiplier=1.2",
    "speculation.efficiency.longRunTaskFactor=1",
)
_TUNED = [word for each in _TUNING for word in ("--conf", f"spark.{each}")]
_HEALTHY = "No straggler, in PySpark, on cold executors"
# Each is given the number of the run, from which any luck is drawn.
_CASES: dict[str, Callable[[int], PacedCase]] = {
    "18 tasks of 6 s, and one node is 8 times slower": lambda run: PacedCase((1,) * 18, 6, slow_host=SLOW_HOST),
    "18 tasks of 6 s, and one hangs for 60 s": lambda run: PacedCase((1,) * 18, 6, hang_s=60),
    "18 uneven tasks, each attempt slowed by a fresh draw": lambda run: PacedCase(
        uneven_sizes(18, run + 1), 4, tail_seed=run + 1
    ),
    _HEALTHY: lambda run: PacedCase((1,) * 12, 4, stages=2, is_warm=False, is_python=True),
}


def _measure(_: bytes) -> Iterator[Row]:
    with sandbox_with({"spark": ""}) as sandbox, tempfile.TemporaryDirectory() as folder:
        jobs = SparkJobs(sandbox, PacedJobs(sandbox, Path(folder)))
        say("Compiling the plugin, and warming the daemons")
        jobs.run(PacedCase((1,), 0), _STEER)
        for case, paced in _CASES.items():
            best = () if case == _HEALTHY else _TUNED  # A healthy job does best with no speculation.
            for run, steered in in_turns((False, True)):
                result = jobs.run(paced(run), _STEER) if steered else jobs.run(paced(run), options=best)
                times = {field: getattr(result, field) for field in ("stages_s", "slots_s", "command_s")}
                yield {"case": case, "steered": steered, **times}


def _tables(runs: Runs) -> dict[str, str]:
    rows = []
    for case, its in runs.by("case"):
        sparks, ours = its.where(steered=False), its.where(steered=True)
        over = (spread(ratios(ours[each], sparks[each]), ".2f") for each in ("stages_s", "slots_s", "command_s"))
        rows.append([case, *(spread(each["stages_s"], unit=" s") for each in (sparks, ours)), *over])
    headers = ["Paced Spark job", "Spark", "`steer --speculate`", "Ratio", "Of slot time", "Of the whole command"]
    return {"steer-spark": table(headers, rows)}


BENCHMARK = Benchmark(_measure, _tables)
