"""`make bench-bounds`: each policy's coverage at a deadline, and its time to a coverage, on the real pool."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from statistics import NormalDist

from benchmarks.results import RUNS, Benchmark, Row, Runs, spread, table
from benchmarks.side_by_side import side_by_side
from yarn_grass.bench.paced import PacedRun, run_paced
from yarn_grass.bench.paced_sum import Luck
from yarn_grass.simulation.workload import BUILT_IN

_POLICIES = ("none", "late", "mantri", "grass", "auto")
_COVERAGE, _DEADLINE = "--coverage=90%", "--deadline=12s"
_TASKS, _WORKERS, _TASK_S, _BYTES_PER_S = 80, 16, 1.5, 2000
_AT_ONCE = 3


def _run(policy: str, seed: int, bound: str) -> PacedRun:
    options = [f"--policy={policy}", f"--seed={seed}", bound]
    model, median_size = BUILT_IN["pareto"], _TASK_S * _BYTES_PER_S
    # Every seed has the same input, so that the spread is that of the stragglers and not of the job's size.
    shares = ((number + 0.5) / _TASKS for number in range(_TASKS))
    sizes = [round(median_size * math.exp(NormalDist(0, model.size_sigma).inv_cdf(share))) for share in shares]
    luck = Luck(seed, model.tail, model.cut_at)
    return run_paced(sizes, [[(0, 1)]] * _WORKERS, _BYTES_PER_S, options, luck=luck)


def _measure(_: bytes) -> Iterator[Row]:
    cases = product(range(RUNS), (_COVERAGE, _DEADLINE), _POLICIES)
    races = {(policy, bound, seed): partial(_run, policy, seed, bound) for seed, bound, policy in cases}
    for (policy, bound, _seed), run in side_by_side(races, _AT_ONCE).items():
        yield {"policy": policy, "bound": bound, "coverage": run.coverage, "seconds": run.wall_s}


def _tables(runs: Runs) -> dict[str, str]:
    rows = (
        [
            f"`{policy}`",
            spread(its.where(bound=_DEADLINE)["coverage"], ".0%"),
            spread(its.where(bound=_COVERAGE)["seconds"], unit=" s"),
        ]
        for policy, its in runs.by("policy")
    )
    return {"bounds": table(["Policy", f"Coverage with `{_DEADLINE}`", f"Time with `{_COVERAGE}`"], rows)}


BENCHMARK = Benchmark(_measure, _tables)
