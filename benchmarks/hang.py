"""`make bench-hang`: what an attempt that hangs for ever costs a local job. Paced."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import paced_job
from benchmarks.results import Benchmark, Row, Runs, in_turns, spread, table
from yarn_grass.bench.testbed import RUN, mrjob_counts, timed
from yarn_grass.errors import YarnGrassError

# Tasks, seconds for each, workers, and the task that hangs.
_CASES = ((1, 2, 2, 0), (8, 1, 2, 7), (16, 2, 8, 3))
_LINE = "x\n"


def _seconds(text: Path, tasks: int, workers: int, job_options: list[str]) -> float:
    size = text.stat().st_size
    options = ["--workers", str(workers), "--split-size", str(size // tasks)]
    seconds, output = timed([*RUN, paced_job.__file__, text, *options, "--", *job_options])
    if mrjob_counts(output) != {_LINE.strip(): size // len(_LINE)}:
        raise YarnGrassError("The job gave the wrong count.")
    return seconds


def _measure(_: bytes) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="yarn-grass-") as folder:
        for tasks, task_s, workers, hung in _CASES:
            text = Path(folder, "input")
            text.write_text(_LINE * round(tasks * task_s / paced_job.SECONDS_PER_LINE))
            case = f"{tasks} of {task_s} s on {workers} workers, and task {hung + 1} hangs"
            for _run, hangs in in_turns((False, True)):
                seconds = _seconds(text, tasks, workers, [f"--hang={hung}"] if hangs else [])
                yield {"case": case, "hangs": hangs, "seconds": seconds}


def _tables(runs: Runs) -> dict[str, str]:
    rows = (
        [case, *(spread(its.where(hangs=hangs)["seconds"], unit=" s") for hangs in (False, True))]
        for case, its in runs.by("case")
    )
    return {"hang": table(["Tasks", "Without the hang", "With it"], rows)}


BENCHMARK = Benchmark(_measure, _tables)
