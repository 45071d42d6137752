"""The comparisons of Ananthanarayanan, Hung, Ren, Stoica, Wierman and Yu (NSDI 2014), on the workload `pareto`."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from statistics import fmean, median

from matplotlib.figure import Figure

from benchmarks.results import RUNS, Benchmark, Row, Runs, spread, table
from benchmarks.simulated.trials import SEED
from yarn_grass.scheduler.policies.grass import Grass, SwitchHistory
from yarn_grass.scheduler.switch_samples import SwitchSample
from yarn_grass.simulation.comparison import Experiment
from yarn_grass.simulation.engine import Simulation
from yarn_grass.simulation.scenario import Goal
from yarn_grass.simulation.workload import BUILT_IN, Workload

SIZES = (30, 150, 600)  # one in each of the paper's bins
# A deadline is this much over the ideal time, and an error bound leaves this much undone.
BOUNDS = {"deadline": (0.02, 0.1, 0.2), "error": (0.05, 0.15, 0.3), "exact": (0.0,)}
RIVALS = ("late", "mantri", "gs", "ras")
PUBLISHED = {"deadline": 0.47, "error": 0.38, "exact": 0.34}  # GRASS's gain on LATE and Mantri
PUBLISHED_ON_ONE_RULE = 0.22
_TASKS_FOR_EACH_POLICY = 1200  # with each seed
_LESSONS = 40  # jobs


def _measure(_: bytes) -> Iterator[Row]:
    cases = [(tasks, kind) for tasks in reversed(SIZES) for kind in BOUNDS]
    with ProcessPoolExecutor() as pool:
        return (row for some in list(pool.map(_rows, *zip(*cases, strict=True))) for row in some)


def _rows(tasks: int, kind: str) -> list[Row]:
    """For each seed, GRASS's mean gain on each rival over the bounds of this kind."""
    workload = replace(BUILT_IN["pareto"], tasks=tasks)
    goals = [_goal(workload, kind, bound) for bound in BOUNDS[kind]]
    samples, rows = _learn(workload, goals), []
    for seed in range(RUNS):
        gains = [_gains(workload, samples, goal, f"{SEED}{seed}") for goal in goals]
        rows.append({"kind": kind, "tasks": tasks, **{rival: fmean(Runs(gains)[rival]) for rival in RIVALS}})
    return rows


def _goal(workload: Workload, kind: str, bound: float) -> Goal:
    """The ideal time has every task take the median."""
    median_s = workload.overhead + workload.task_time * 2 ** (1 / workload.tail)
    deadline = Goal(deadline_s=(1 + bound) * median_s * workload.tasks / workload.slots)
    return {"deadline": deadline, "error": Goal(coverage=1 - bound), "exact": Goal()}[kind]


def _learn(workload: Workload, goals: list[Goal]) -> list[SwitchSample]:
    """From other jobs than those that are measured."""
    samples: list[SwitchSample] = []
    for number in range(_LESSONS):
        [[scenario]] = workload.scenarios(f"{SEED}/lesson{number}")
        Simulation(
            scenario, lambda *_: Grass(SwitchHistory(explores=True), 1.0), goals[number % len(goals)], 1, samples
        ).run()
    return samples


def _gains(workload: Workload, samples: list[SwitchSample], goal: Goal, seed: str) -> dict[str, float]:
    """More coverage at a deadline, and otherwise less time."""
    experiment = Experiment(workload, _TASKS_FOR_EACH_POLICY // workload.tasks, seed, goal)
    ours, theirs = experiment.under("grass", samples), {rival: experiment.under(rival) for rival in RIVALS}
    if goal.deadline_s:
        return {rival: ours.coverage.mean / result.coverage.mean - 1 for rival, result in theirs.items()}
    return {rival: 1 - ours.time_s.mean / result.time_s.mean for rival, result in theirs.items()}


def _published(kind: str) -> list[float]:
    return [PUBLISHED[kind]] * 2 + [PUBLISHED_ON_ONE_RULE] * 2


def _tables(runs: Runs) -> dict[str, str]:
    rows = []
    for kind in BOUNDS:
        for tasks in SIZES:
            its = runs.where(kind=kind, tasks=tasks)
            rows.append([f"{kind.capitalize()}, {tasks} tasks", *(spread(its[rival], "+.0%") for rival in RIVALS)])
        rows.append(["**Published**", *(f"**{gain:+.0%}**" for gain in _published(kind))])
    return {"grass-paper": table(["Bound and size", "On LATE", "On Mantri", "On GS", "On RAS"], rows)}


def _plots(runs: Runs) -> dict[str, Figure]:
    figure, width = Figure(figsize=(10, 3.5), layout="constrained"), 0.8 / len(RIVALS)
    for axes, kind in zip(figure.subplots(1, len(BOUNDS), sharey=True), BOUNDS, strict=True):
        for index, (rival, published) in enumerate(zip(RIVALS, _published(kind), strict=True)):
            gains = [*(median(runs.where(kind=kind, tasks=tasks)[rival]) for tasks in SIZES), published]
            places = [place + (index + 0.5) * width - 0.4 for place in range(len(gains))]
            axes.bar(places, [100 * gain for gain in gains], width, label=f"on {rival}")
        axes.axhline(0, color="grey", linewidth=0.5)
        axes.set_xticks(range(len(SIZES) + 1), [*(f"{tasks} tasks" for tasks in SIZES), "published"], fontsize=9)
        axes.set(title=kind.capitalize())
    figure.axes[0].set_ylabel("GRASS's gain, %")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(RIVALS))
    return {"grass": figure}


BENCHMARK = Benchmark(_measure, _tables, _plots)
