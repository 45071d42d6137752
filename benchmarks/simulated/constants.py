"""`make bench-constants`: what `auto` loses without each of its constants.

Each in turn is set to the value at which it has no effect, and the same draws are simulated again. Arguments are traces
to replay too, and names of the constants to try, where A+B tries two together.
"""

import math
import sys
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

from yarn_grass.exits import clean_exit
from yarn_grass.scheduler.policies.auto import estimator, forecast, policy, rules
from yarn_grass.simulation.comparison import Experiment
from yarn_grass.simulation.scenario import Goal
from yarn_grass.simulation.workload import BUILT_IN, load_workload

_TASKS_IN_A_CASE, _REPLAYS = 1600, 4
_OFF: dict[str, object] = {
    "_SHARES_KEPT": (1.0,),
    "_LUCKY_SHARE": 0,
    "_OWN_ODDS": 1e-99,
    "_YOUNG_REPORTS": 0,
    "_WINDOW_ERROR": 1e9,
    "_FIRST_ERROR": 1,
    "_SLOW_START": 1,
    "_QUICK_START": 0.5,
    "_ERROR_PRIOR_WEIGHT": 1e-9,
    "_MOST_ERRORS": 0,
    "_NEW_SPELL": math.inf,
    "_ALIKE": math.inf,
    "_MISTAKE": 0,
    "_TESTS": 0,
    "_LONG_LAG": 0.5,
    "_PADDINGS": (),
    "_PADDING_EVIDENCE": 0,
    "_THEORIES": dict(list(estimator._THEORIES.items())[:3]),
    "MARGIN": 1,
    "_IDLE_TRIES": 0,
    "_SLOW_NODE": 1,
    "_SETTLED_SHARE": 0,
    "_FIRST_SIZE_SLACK": 1,
    "CRITICAL": 0,
    "_MOST_COPIES": 3,
    "_COPY_MARGIN": 1,
    "_COPY_DOUBT": 0,
    "_HOLDS_UP": 1,
    "_DEADLINE_SHARE": 1,
    "_MOST_LOST": 1,
    "_RESTART_GROWTH": 1,
    "_LAST_CUT_REPORTS": math.inf,
}


def _cases(seed: str, traces: list[Path]) -> dict[str, Experiment]:
    pareto, slow = replace(BUILT_IN["pareto"], tasks=40), replace(BUILT_IN["slow-nodes"], tasks=40)
    calm, longer = replace(pareto, slowdown="none"), replace(pareto, tasks=100)
    exact = {
        "pareto, 10 tasks": replace(pareto, tasks=10),
        "pareto": pareto,
        "pareto, 200 tasks": replace(pareto, tasks=200),
        "a light tail": replace(pareto, tail=4.0, overhead=0),
        "slow launches": replace(pareto, overhead=30, startup=10),
        "calm": calm,
        "calm, 10 tasks": replace(calm, tasks=10, overhead=0),
        "slow in themselves": replace(calm, skew_sigma=0.7),
        "heavy in themselves": replace(pareto, drawn_per="task"),
        "slow nodes": replace(slow, divisible=False, overhead=6),
        "slow nodes, divisible": slow,
        "slow spells": replace(longer, drawn_per="spell", spell=120),
        "very unequal sizes": replace(pareto, size_sigma=1.5, startup=10),
        "every cause": replace(longer, skew_sigma=0.4, slow_share=0.2, hang_chance=0.02, node_life=3000),
    }
    bounded = {
        "a deadline": (longer, Goal(deadline_s=200)),
        "a deadline, divisible": (replace(slow, tasks=100), Goal(deadline_s=150)),
        "a coverage": (longer, Goal(coverage=0.5)),
        "a coverage, slow nodes": (replace(slow, tasks=100, divisible=False), Goal(coverage=0.5)),
    }
    cases = {name: (workload, Goal()) for name, workload in exact.items()} | bounded
    modelled = {
        name: Experiment(each, _TASKS_IN_A_CASE // each.tasks, seed, goal) for name, (each, goal) in cases.items()
    }
    return modelled | {path.name: Experiment(load_workload(str(path), {}), _REPLAYS, seed) for path in traces}


def _costs(cases: dict[str, Experiment]) -> dict[str, tuple[float, float]]:
    """For each case its time, or under a deadline the inverse of its coverage, and its slot time."""
    results = {name: each.under("auto") for name, each in cases.items()}
    return {
        name: (1 / each.coverage.mean if cases[name].goal.deadline_s else each.time_s.mean, each.slot_s.mean)
        for name, each in results.items()
    }


def main() -> None:
    with clean_exit():
        asked = [each for each in sys.argv[1:] if each.split("+")[0] in _OFF]
        cases = _cases("constants", [Path(each) for each in sys.argv[1:] if each not in asked])
        usual = _costs(cases)
        print("Simulated. Without each: the mean change of time, the largest rise and fall, and the most slot time.")
        for names in asked or _OFF:
            with ExitStack() as stack:
                for name, module in product(names.split("+"), (estimator, forecast, policy, rules)):
                    if hasattr(module, name):
                        stack.enter_context(patch.object(module, name, _OFF[name]))
                costs = _costs(cases)
            times = {case: costs[case][0] / usual[case][0] for case in cases}
            slot = max(costs[case][1] / usual[case][1] for case in cases)
            worst = max(times, key=times.__getitem__)
            changes = (geometric_mean(times.values()), times[worst], min(times.values()), slot)
            print(f"{names:<20}", *(f"{each - 1:+7.1%}" for each in changes), f" {worst}", flush=True)


if __name__ == "__main__":
    main()
