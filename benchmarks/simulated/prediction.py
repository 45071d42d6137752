"""`make bench-prediction`: what the simulator predicts, beside what paced jobs take on the real local pool."""

from collections.abc import Iterator, Sequence
from random import Random
from statistics import fmean

from benchmarks.results import Benchmark, Row, Runs, in_turns, ratios, spread, table
from yarn_grass.bench.paced import LINE_BYTES, run_paced
from yarn_grass.bench.spells import Schedule
from yarn_grass.events.state import recorded_jobs
from yarn_grass.scheduler.limits import Limits
from yarn_grass.simulation.comparison import simulated_policy
from yarn_grass.simulation.engine import Simulation
from yarn_grass.simulation.replay import replayable
from yarn_grass.simulation.scenario import Cluster, Goal, Scenario, SimulatedJob

_WORKERS, _TASKS, _JOBS = 16, 48, 3
_BYTES_PER_S, _TASK_S, _SIZE_SIGMA = 20_000, 2.0, 0.2
_SLOW_WORKERS, _SLOW_SPEED = 4, 0.2
_POLICIES = ("none", "hadoop", "mantri", "grass", "auto")
_SIMULATIONS = 20  # of each job: which worker joins first is chance on the pool too


def _job(number: int) -> tuple[list[int], list[Schedule]]:
    """Half of the slow workers are so from the start, and the others slow down midway."""
    chance = Random(number)
    lines = (round(_TASK_S * _BYTES_PER_S * chance.lognormvariate(0, _SIZE_SIGMA) / LINE_BYTES) for _ in range(_TASKS))
    schedules: list[Schedule] = [[(0.0, 1.0)]] * _WORKERS
    for index, worker in enumerate(chance.sample(range(_WORKERS), _SLOW_WORKERS)):
        midway = [(0.0, 1.0), (chance.uniform(1, 2) * _TASK_S, _SLOW_SPEED)]
        schedules[worker] = midway if index % 2 else [(0.0, _SLOW_SPEED)]
    return [count * LINE_BYTES for count in lines], schedules


def _startup_s() -> float:
    """What an attempt costs beyond its pace, from another job, with no slow worker."""
    calm = run_paced(_job(_JOBS)[0], [[(0.0, 1.0)]] * _WORKERS, _BYTES_PER_S, ["--policy", "none"])
    [(maps, *_)] = map(replayable, recorded_jobs(calm.record, "the record"))
    return max(0.0, fmean(task.time_s - task.size / _BYTES_PER_S for task in maps.tasks))


def _predicted_s(policy: str, sizes: list[int], schedules: Sequence[Schedule], startup_s: float) -> float:
    times_s, report_s = [size / _BYTES_PER_S for size in sizes], Limits().report_s
    job = SimulatedJob(sizes, times_s, lambda this: times_s[this.task], divisible=True)

    def once(seed: int) -> float:
        joined = Random(seed).sample(schedules, len(schedules))
        cluster = Cluster(
            _WORKERS, report_s, startup_s=startup_s, report_delay_s=report_s, speeds=lambda node: iter(joined[node])
        )
        [outcome] = Simulation(Scenario(str(seed), cluster, [job]), simulated_policy(policy), Goal(), 1, []).run()
        return outcome.time_s

    return fmean(map(once, range(_SIMULATIONS)))


def _measure(_: bytes) -> Iterator[Row]:
    startup_s = _startup_s()
    for number, policy in in_turns(_POLICIES, _JOBS):
        predicted_s = _predicted_s(policy, *_job(number), startup_s)
        took_s = run_paced(*_job(number), _BYTES_PER_S, ["--policy", policy], divisible=True).map_s
        yield {"policy": policy, "predicted_s": predicted_s, "took_s": took_s}


def _tables(runs: Runs) -> dict[str, str]:
    rows = (
        [f"`{policy}`", spread(its["took_s"], unit=" s"), spread(ratios(its["predicted_s"], its["took_s"]), ".2f")]
        for policy, its in runs.by("policy")
    )
    return {"prediction": table(["Policy", "The real map stage", "The prediction over that"], rows)}


BENCHMARK = Benchmark(_measure, _tables)
