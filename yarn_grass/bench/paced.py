"""Paced jobs on the real local pool, whose workers each have a speed that the scheduler is never told. The grouping
paper's profiles N, I1 and I2 run so, at ten times the paper's speed.
"""

import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from random import Random

from yarn_grass.bench import paced_sum
from yarn_grass.bench.contenders import OURS
from yarn_grass.bench.harness import NONE, Harness
from yarn_grass.bench.measuring import ContenderResult, Run, ScenarioResult
from yarn_grass.bench.paced_sum import Luck
from yarn_grass.bench.spells import Schedule
from yarn_grass.bench.testbed import RUN, children_cpu_s, mrjob_counts, reaping_orphans, say, timed
from yarn_grass.errors import YarnGrassError
from yarn_grass.events.record import read_record
from yarn_grass.events.schema import Line
from yarn_grass.events.state import recorded_jobs
from yarn_grass.simulation.scenario import Goal, fluid_limit
from yarn_grass.simulation.workload import BUILT_IN

LINE_BYTES = 50
_KEYS = 20

_TIME_SCALE = 0.1
_SPELL_S = 3.0  # A worker's speed is drawn anew this often on average, whatever it is running.
_LASTING_S = 600.0
_TASK_BYTES = 40 * LINE_BYTES
_FLUID = "fluid-limit"
_FIELD = {
    OURS: (),
    NONE: ("--policy=none",),
    **{f"{OURS}-replicate-g{size}": ("--policy=replicate", f"--group-size={size}") for size in (1, 10, "auto")},
}


@dataclass(frozen=True)
class PacedRun:
    wall_s: float  # of the whole command
    map_s: float  # from the start of the first map attempt to the end of the map stage
    cpu_s: float
    coverage: float
    record: list[Line]


def run_paced(
    sizes: Sequence[int],
    schedules: Sequence[Schedule],
    bytes_per_s: float,
    options: Sequence[str] = (),
    *,
    divisible: bool = False,
    plan_splits: bool = False,
    luck: Luck | None = None,
) -> PacedRun:
    """There is a file of each size, in whole lines, and a worker for each schedule. The answer is checked.

    Each file is one task, unless `plan_splits` leaves the splits to `run`, which also makes them divisible.
    A schedule counts from when the first task starts. A line should take well under a task's time.
    """
    with tempfile.TemporaryDirectory(prefix="yarn-grass-") as name:
        folder = Path(name).resolve()
        files = write_input(folder / "input", sizes)
        paced_sum.write_paces(folder / "pace", bytes_per_s, schedules, luck)
        splits = [] if plan_splits else ["--split-size", str(max(sizes) + LINE_BYTES) if divisible else "whole"]
        command = [*RUN, paced_sum.__file__, f"{folder}/input", "-o", f"{folder}/output", *splits, *options]
        command += ["--workers", str(len(schedules)), "--record", f"{folder}/record", "--", f"--pace={folder}/pace"]
        # Its own cache, so that no run learns from another or from the user's.
        cpu_before_s = children_cpu_s()
        with reaping_orphans():
            wall_s, _ = timed(command, {"YARN_GRASS_CACHE": f"{folder}/cache"})
        cpu_s = children_cpu_s() - cpu_before_s
        coverage = _check(folder / "output", files)
        record = list(read_record(folder / "record"))
    return PacedRun(wall_s, _map_s(record), cpu_s, coverage, record)


def write_input(folder: Path, sizes: Sequence[int]) -> list[Path]:
    folder.mkdir()
    chance = Random(0)
    files = [folder / f"{number:06d}" for number in range(len(sizes))]
    for file, size in zip(files, sizes, strict=True):
        lines = (b"k%d %d " % (chance.randrange(_KEYS), chance.randrange(10**6)) for _ in range(_line_count(size)))
        file.write_bytes(b"".join(line.ljust(LINE_BYTES - 1, b".") + b"\n" for line in lines))
    return files


def _line_count(size: int) -> int:
    return max(1, round(size / LINE_BYTES))


def _check(output: Path, files: list[Path]) -> float:
    """The sums must be those of exactly the lines that the output claims. Gives the share of bytes that it claims."""
    partial = json.loads((output / "_PARTIAL").read_bytes()) if (output / "_PARTIAL").exists() else None
    gaps = defaultdict(list)
    for gap in partial["left_out"] if partial else ():
        gaps[gap["file"]].append((gap["start"], gap["end"]))
    expected: Counter[str] = Counter()
    for file in files:
        for key, value, _ in map(bytes.split, _lines_outside(file.read_bytes(), gaps[str(file)])):
            expected[key.decode()] += int(value)
    if mrjob_counts(b"".join(part.read_bytes() for part in output.glob("part-*"))) != expected:
        raise YarnGrassError("The paced job gave the wrong sums.")
    return float(partial["coverage"]) if partial else 1.0


def _lines_outside(content: bytes, gaps: list[tuple[int, int]]) -> Iterator[bytes]:
    start = 0
    for end, next_start in [*gaps, (len(content), 0)]:
        first = start + -start % LINE_BYTES
        yield from (content[offset : offset + LINE_BYTES] for offset in range(first, end, LINE_BYTES))
        start = next_start


def _map_s(record: list[Line]) -> float:
    (job,) = recorded_jobs(record, "the record")
    maps = [attempt for stage in job.stages.values() if stage.kind == "map" for attempt in stage.attempts]
    return max(each.end_s for each in maps if each.outcome == "won") - min(each.start_s for each in maps)


def grouping(harness: Harness) -> Iterator[ScenarioResult]:
    for profile in ("n", "i1", "i2"):
        yield _race(profile, harness.runs)


def _race(profile: str, runs: int) -> ScenarioResult:
    published = BUILT_IN[profile]
    workload = replace(published, task_time=published.task_time * _TIME_SCALE, drawn_per="spell", spell=_SPELL_S)
    title = f"Profile {profile.upper()}: the map stage of {workload.tasks} tasks on {workload.slots} local workers"
    outcome = ScenarioResult(
        "grouping", title, [ContenderResult(name, _FLUID) for name in (_FLUID, *_FIELD)], paced=True
    )
    limit, *standings = outcome.standings
    for number in range(runs):
        [[scenario]] = workload.scenarios(f"bench/{number}")
        limit.runs.append(Run(fluid_limit(scenario.jobs[0], scenario.cluster, Goal()).time_s, None, None))
        speeds = map(scenario.cluster.speeds, range(workload.slots))
        schedules = [list(takewhile(lambda spell: spell[0] < _LASTING_S, each)) for each in speeds]
        for standing in standings:
            sizes, rate = [_TASK_BYTES] * workload.tasks, _TASK_BYTES / workload.task_time
            run = run_paced(sizes, schedules, rate, _FIELD[standing.name], divisible=standing.name == OURS)
            standing.runs.append(Run(run.map_s, run.cpu_s, None))  # Its answer has been checked against the truth.
            standing.start_ups_s.append(run.wall_s - run.map_s)
            say(f"grouping {profile}, run {number + 1} of {runs}: {standing.name} {run.map_s:.1f} s")
    outcome.notes.append(f"Only {OURS} may cut its tasks. The start-up is the rest of the command's time.")
    return outcome
