"""The scenarios of `yarn_grass.Executor`'s calls, beside ProcessPoolExecutor and Dask's distributed. All run on this
machine. A contender is a process of `programs/calling.py`, which opens its pool and then times each map.
"""

import json
import sys
import tempfile
import timeit
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from statistics import fmean

from yarn_grass.bench.contenders import OURS
from yarn_grass.bench.harness import Harness
from yarn_grass.bench.measuring import ContenderResult, Run, ScenarioResult
from yarn_grass.bench.programs import calling
from yarn_grass.bench.testbed import say, timed
from yarn_grass.errors import YarnGrassError
from yarn_grass.simulation.scenario import Goal, fluid_limit
from yarn_grass.simulation.workload import BUILT_IN, Workload
from yarn_grass.typed_json import Json

PROCESS_POOL, DASK = "processpool", "dask"
_IDEMPOTENT = f"{OURS}-idempotent"
_FLUID = "fluid-limit"

_SHORT_CALLS, _SHORT_S = 200_000, 20e-6
_CHUNK_SIZES = {PROCESS_POOL: (500, 2000, 10_000), DASK: (2000, 10_000, 50_000)}
_LASTING_S = 120.0
# The simulator's own, with a call of 0.2 s for a task. A spell outlasts the run, or five calls as it does there.
_EVEN = Workload(task_time=0.2, spell=_LASTING_S * 10, drawn_per="spell")
_STRAGGLING = {
    "a third are 8 times slower": replace(_EVEN, slow_share=1 / 3),
    "each is slowed by a draw from Pareto's distribution": replace(_EVEN, slowdown="pareto"),
    "a third are 8 times slower, in spells of 1 s": replace(_EVEN, slow_share=1 / 3, spell=1.0),
}
_PAPERS_SCALE, _PAPERS_SPELL_S = 0.015, 30.0
_PROFILES = ("n", "i1", "i2")
_GROUP_SIZES = (1, 4, 10, 22, 50)
_KILLED_CALLS, _KILLED_WORK_S, _KILL_EVERY_S = 2000, 0.005, 0.1


def short_calls(harness: Harness) -> Iterator[ScenarioResult]:
    workers = harness.on_this_machine().testbed.workers
    loop_s = min(timeit.repeat(partial(calling.spin, 1000, 0), number=200, repeat=5)) / 200 / 1000
    plan = {"calls": _SHORT_CALLS, "loops": round(_SHORT_S / loop_s)}
    field = {OURS: (OURS, 1), _IDEMPOTENT: (_IDEMPOTENT, 1)}
    field |= {f"{peer}-{size}": (peer, size) for peer, sizes in _CHUNK_SIZES.items() for size in sizes}
    title = f"{_SHORT_CALLS:,} calls of {_SHORT_S * 1e6:.0f} µs on {workers} local workers"
    outcome = ScenarioResult("calls", title, _standings(harness, {name: each[0] for name, each in field.items()}, OURS))
    for number in range(harness.runs):
        for standing in outcome.standings[:: -1 if number % 2 else 1]:
            pool, size = field[standing.name]
            _measure([standing], pool, workers, [plan | {"chunk": size}])
    if (ours := _named(outcome, OURS)).median_s and (best := _best(outcome, PROCESS_POOL)):
        whole_s = [(each.median_s or 0) + (each.start_up_s or 0) for each in (best, ours)]
        speeds = (
            f"{outcome.ratio(best.name, OURS):.2f} of its speed, or {whole_s[0] / whole_s[1]:.2f} with the start-ups"
        )
        outcome.notes.append(f"A peer's number is its chunk size. Against {best.name}, {OURS} has {speeds}.")
    yield outcome


def slow_calls(harness: Harness) -> Iterator[ScenarioResult]:
    field = {name: name for name in (_IDEMPOTENT, OURS, PROCESS_POOL, DASK)}
    outcomes, maps = [], []
    with tempfile.TemporaryDirectory(dir=harness.testbed.here) as folder:
        for words, workload in _STRAGGLING.items():
            title = f"{workload.tasks} calls of {workload.task_time:g} s on {workload.slots} local workers: {words}"
            limit = ContenderResult(_FLUID, _FLUID)
            maps += _paced_maps(workload, harness.runs, Path(folder), limit)
            outcomes.append(ScenarioResult("slow-calls", title, [limit, *_standings(harness, field, _FLUID)], True))
        for place, standing in enumerate(outcomes[0].standings[1:], start=1):
            standings = [each.standings[place] for each in outcomes for _ in range(harness.runs)]
            _measure(standings, standing.name, _EVEN.slots, maps)
    for outcome in outcomes:
        if (best := _best(outcome, PROCESS_POOL, DASK)) and (ratio := _mean_ratio(outcome, _IDEMPOTENT, best.name)):
            outcome.notes.append(
                f"In the mean of its runs, {_IDEMPOTENT} took {1 - ratio:.0%} less time than {best.name}, "
                f"and {_mean_ratio(outcome, _IDEMPOTENT, _FLUID):.2f} times the fluid limit."
            )
        yield outcome


def call_groups(harness: Harness) -> Iterator[ScenarioResult]:
    """Under `replicate`, which is the paper's own scheme, and as an Executor comes."""
    sized = {f"replicate-g{size}": {"policy": "replicate", "group_size": size} for size in (*_GROUP_SIZES, "auto")}
    for profile in _PROFILES:
        paper = BUILT_IN[profile]
        task_s, launch_s, spell_s = (
            each * _PAPERS_SCALE for each in (paper.task_time, paper.overhead, _PAPERS_SPELL_S)
        )
        workload = replace(paper, task_time=task_s, overhead=launch_s, drawn_per="spell", spell=spell_s)
        title = (
            f"Profile {profile.upper()}: {workload.tasks} calls on {workload.slots} local workers, "
            f"with a launch of {workload.overhead:g} s for each group"
        )
        standings = [ContenderResult(name, "replicate-g1") for name in (_FLUID, *sized, _IDEMPOTENT, OURS)]
        outcome = ScenarioResult("call-groups", title, standings, paced=True)
        with tempfile.TemporaryDirectory(dir=harness.testbed.here) as folder:
            maps = _paced_maps(workload, harness.runs, Path(folder), standings[0])
            for standing in standings[1:]:
                keywords = sized.get(standing.name, {}) | {"launch_s": workload.overhead}
                pool = OURS if standing.name == OURS else _IDEMPOTENT
                _measure([standing] * harness.runs, pool, workload.slots, maps, keywords)
        if not any(each.error for each in standings):
            ratio = partial(_mean_ratio, outcome)
            best = min((f"replicate-g{size}" for size in _GROUP_SIZES), key=lambda name: ratio(name, _FLUID))
            automatic = ", ".join(f"{name} {ratio(name, best):.3f}" for name in ("replicate-gauto", _IDEMPOTENT, OURS))
            outcome.notes += [
                f"In the mean of its runs, groups of 10 saved {1 - ratio('replicate-g10', 'replicate-g1'):.0%}.",
                f"With the size left to them, these took so many times as long as {best}: {automatic}.",
            ]
        yield outcome


def killed_calls(harness: Harness) -> Iterator[ScenarioResult]:
    title = f"{_KILLED_CALLS:,} calls on 4 local workers, with a process killed every {_KILL_EVERY_S:g} s on average"
    standings = [ContenderResult(name, OURS) for name in (OURS, _IDEMPOTENT)]
    outcome = ScenarioResult("killed-calls", title, standings, paced=True)
    plan = {"calls": _KILLED_CALLS, "work_s": _KILLED_WORK_S, "kill_every_s": _KILL_EVERY_S}
    for standing in standings:
        maps = [plan | {"seed": seed} for seed in range(harness.runs)]
        found = _measure([standing] * harness.runs, standing.name, 4, maps)
        kills, lost, repeated = (sum(each[name] for each in found) for name in ("kills", "lost", "repeated"))
        if repeated and standing.name == OURS:
            standing.error = f"{repeated} calls began twice."
        outcome.notes.append(f"{standing.name}: {kills} kills, {lost} calls failed, {repeated} began more than once.")
    yield outcome


def _standings(harness: Harness, pools: Mapping[str, str], ratio_to: str) -> list[ContenderResult]:
    missing = None if find_spec("distributed") else "it needs `pip install distributed`"
    return [
        ContenderResult(name, ratio_to, not_run=missing if pool == DASK else None)
        for name, pool in pools.items()
        if harness.is_chosen(pool)
    ]


def _paced_maps(workload: Workload, runs: int, folder: Path, limit: ContenderResult) -> list[Json]:
    """One for each run, with the same seeded speeds for every contender."""
    maps = []
    for number in range(runs):
        [[scenario]] = workload.scenarios(f"bench/{number}")
        limit.runs.append(Run(fluid_limit(scenario.jobs[0], scenario.cluster, Goal()).time_s, None, None))
        paces = Path(tempfile.mkdtemp(dir=folder))
        for worker in range(workload.slots):
            spells = takewhile(lambda spell: spell[0] < _LASTING_S, scenario.cluster.speeds(worker))
            (paces / str(worker)).write_text(json.dumps(list(spells)))
        maps.append({"calls": workload.tasks, "work_s": workload.task_time, "paces": str(paces), "chunk": 1})
    return maps


def _measure(
    standings: Sequence[ContenderResult], pool: str, workers: int, maps: Sequence[Json], keywords: Json | None = None
) -> list[Json]:
    """On one pool. Each map's time goes to the standing in the same place."""
    if standings[0].not_run or standings[0].error:
        return []
    if is_ours := pool in (OURS, _IDEMPOTENT):
        keywords = {"idempotent": pool == _IDEMPOTENT, **(keywords or {})}
    plan = {"pool": "ours" if is_ours else pool, "workers": workers, "keywords": keywords or {}, "maps": maps}
    try:
        with tempfile.NamedTemporaryFile("w") as file:
            print(json.dumps(plan), file=file, flush=True)
            report = json.loads(timed([sys.executable, calling.__file__, file.name])[1])
        if not all(each["is_right"] for each in report["maps"]):
            raise YarnGrassError("Its results were wrong.")
    except YarnGrassError as error:
        for standing in standings:
            standing.error = str(error)
        return []
    for standing, each in zip(standings, report["maps"], strict=True):
        standing.runs.append(Run(each["seconds"], None, None))
        standing.start_ups_s.append(report["start_up_s"])
    times = ", ".join(f"{each['seconds']:.2f}" for each in report["maps"])
    say(f"{standings[0].name}: {times} s")
    return list(report["maps"])


def _named(outcome: ScenarioResult, name: str) -> ContenderResult:
    return next(each for each in outcome.standings if each.name == name)


def _best(outcome: ScenarioResult, *families: str) -> ContenderResult | None:
    ran = (each for each in outcome.standings if each.name.startswith(families) and each.median_s)
    return min(ran, key=lambda each: each.median_s or 0, default=None)


def _mean_ratio(outcome: ScenarioResult, name: str, other: str) -> float:
    """Run by run, since each has other speeds. Zero if either failed."""
    pairs = zip(_named(outcome, name).runs, _named(outcome, other).runs, strict=False)
    return fmean([its.seconds / others.seconds for its, others in pairs] or [0.0])
