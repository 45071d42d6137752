"""`make bench-policies`: `auto` against every other policy."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.results import Benchmark, Row, Runs, ratios, spread, table
from benchmarks.simulated.trials import SEED, compare
from yarn_grass.simulation.comparison import Experiment
from yarn_grass.simulation.workload import BUILT_IN

_OTHERS = ("none", "hadoop", "spark", "late", "mantri", "gs", "ras", "grass")
_PARETO, _SLOW_NODES = BUILT_IN["pareto"], BUILT_IN["slow-nodes"]
_RUNS = 30
_HEADLINE = {
    "Each attempt draws its slowdown": _PARETO,
    "Slow nodes": replace(_SLOW_NODES, divisible=False, overhead=_PARETO.overhead),
    "Slow nodes, and tasks can be cut": _SLOW_NODES,
    "Tasks are slow in themselves": replace(_PARETO, slowdown="none", skew_sigma=0.7),
}


def _measure(_: bytes) -> Iterator[Row]:
    for case, workload in _HEADLINE.items():
        experiment = Experiment(workload, _RUNS, SEED)
        results = compare(experiment, (*_OTHERS, "auto")) | {"fluid limit": experiment.fluid_limit()}
        for policy, result in results.items():
            yield {"case": case, "policy": policy, "seconds": result.time_s.runs, "slot_s": result.slot_s.runs}


def _tables(runs: Runs) -> dict[str, str]:
    def over(field: str, case: Runs, policy: str, other: str) -> str:
        (its,), (others,) = (case.where(policy=each)[field] for each in (policy, other))
        return spread(ratios(its, others), ".2f")

    cases = dict(runs.by("case"))
    rows = [
        [
            f"`{policy}`" if policy in (*_OTHERS, "auto") else "The fluid limit",
            *(over("seconds", case, policy, "none") for case in cases.values()),
        ]
        for policy, _ in runs.by("policy")
        if policy != "none"
    ]
    rows.append(["`auto`'s slot time", *(over("slot_s", case, "auto", "none") for case in cases.values())])
    leads = (
        [name, *(over("seconds", case, "auto", other) for other in ("hadoop", "grass", "mantri"))]
        for name, case in cases.items()
    )
    return {
        "policies": table(["Time over that of `none`", *cases], rows),
        "auto": table(["Simulated cause", "`auto` over `hadoop`", "Over `grass`", "Over `mantri`"], leads),
    }


BENCHMARK = Benchmark(_measure, _tables)
