"""What speculation would have saved: the job replayed under each of our policies and group sizes, or where only its
framework's own speculation can be had, under each setting of that.
"""

import math
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from statistics import fmean

from yarn_grass.config.units import format_count, format_time
from yarn_grass.diagnosis.hindsight import JudgedStage
from yarn_grass.diagnosis.time_spent import on_critical_path_s
from yarn_grass.diagnosis.verdicts import A_COPY_HELPS
from yarn_grass.exits import STOP_SIGNALS
from yarn_grass.frameworks.adapter import Tuning
from yarn_grass.frameworks.model import Job
from yarn_grass.scheduler.policies import POLICIES
from yarn_grass.simulation.comparison import REPLAY_ASSUMES, Experiment
from yarn_grass.simulation.hosted_replay import HostedReplay
from yarn_grass.simulation.replay import Replay, replayable

_GROUP_SIZES = (1, 4, None)
_TASKS_FOR_EACH, _RUNS = 1000, range(2, 11)
_ROUGH = 0.2
_MOST_PROCESSES = 8
_MOST_TASKS_TUNED = 20_000  # The stages that lost most are replayed, up to this.
_TUNING_ASSUMES = (
    "Only stages with stragglers or slow hosts are replayed. A replay assumes that a slow host is as slow throughout, "
    "that a copy takes the usual time for its input, and that the slots of an excluded host can be had elsewhere."
)


@dataclass(frozen=True)
class Saving:
    policy: str
    group_size: int | None  # None: auto
    mean_s: float
    low_s: float  # the least and the most in any run
    high_s: float

    @property
    def span(self) -> str:
        low, high = (f"{'-' if each < -0.005 else ''}{format_time(abs(each))}" for each in (self.low_s, self.high_s))
        return low if low == high else f"{low} to {high}"

    @property
    def in_words(self) -> str:
        if self.low_s < 0 < self.high_s:
            return f"saves up to {format_time(self.high_s)}, and at worst costs {format_time(-self.low_s)}"
        return f"saves {self.span}"


@dataclass(frozen=True)
class WhatIf:
    runs: int
    took_s: float  # its stages, from each one's first attempt to its end
    replayed_s: float  # the same, replayed as it ran
    savings: list[Saving]
    assumes: str = REPLAY_ASSUMES

    @property
    def closeness(self) -> str:
        error = self.replayed_s / max(self.took_s, 1e-3) - 1
        times = f"{format_time(self.replayed_s)}, against the {format_time(self.took_s)} that they took ({error:+.0%})"
        rough = " That is far off, so the savings are rough." if abs(error) > _ROUGH else ""
        return f"Replayed as it ran, its stages take {times}.{rough}"

    @property
    def heading(self) -> str:
        if self.runs == 1:
            return "The time that each setting would have saved, in a simulation"
        return f"The time that each policy would have saved, from the least to the most in {self.runs} simulations"

    @property
    def group_sizes(self) -> list[str]:
        if self.runs == 1:
            return ["Saves"]
        return list(dict.fromkeys(f"Groups of {each.group_size or 'auto'}" for each in self.savings))

    @property
    def by_policy(self) -> dict[str, list[Saving]]:
        names = dict.fromkeys(each.policy for each in self.savings)
        return {name: [each for each in self.savings if each.policy == name] for name in names}


def what_if(job: Job, stages: Sequence[JudgedStage], say: Callable[[str], None]) -> WhatIf | None:
    if job.status != "succeeded" or job.is_bounded or not (past := replayable(job)):
        return None
    replay = Replay([past])
    runs = min(max(_TASKS_FOR_EACH // replay.task_count, _RUNS[0]), _RUNS[-1])
    has_waves = any(math.ceil(len(stage.tasks) / stage.slots) > 1 for stage in past)
    policies = [name for name in POLICIES if name != "replicate"]
    cells = [(name, size) for name in policies for size in (_GROUP_SIZES if has_waves else _GROUP_SIZES[:1])]
    # Hadoop's times already show what its own copies did.
    as_it_ran = job.policy if job.policy in POLICIES else "none", job.group_size
    say(f"Replaying {format_count(replay.task_count, 'task')} {len(cells) * runs} times. --no-replay leaves this out.")
    times_s = _simulated(replay, runs, list(dict.fromkeys([as_it_ran, *cells])))
    savings = []
    for cell in cells:
        saved_s = [before - after for before, after in zip(times_s[as_it_ran], times_s[cell], strict=True)]
        savings.append(Saving(*cell, fmean(saved_s), min(saved_s), max(saved_s)))
    return WhatIf(runs, sum(each.end_s - each.start_s for each in stages), fmean(times_s[as_it_ran]), savings)


def _simulated(
    replay: Replay, runs: int, cells: list[tuple[str, int | None]]
) -> dict[tuple[str, int | None], Sequence[float]]:
    experiments = [Experiment(replay, runs, group_size=size) for _, size in cells]
    with ProcessPoolExecutor(min(len(cells), _MOST_PROCESSES, os.cpu_count() or 1), initializer=_end_quietly) as pool:
        try:
            results = pool.map(Experiment.under, experiments, [policy for policy, _ in cells])
            return {cell: result.time_s.runs for cell, result in zip(cells, results, strict=True)}
        finally:
            pool.shutdown(cancel_futures=True)


def _end_quietly() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def what_if_tuned(
    stages: Sequence[JudgedStage], tunings: Sequence[Tuning], slowdowns: Mapping[str, float], avoiding: str | None
) -> WhatIf | None:
    """`avoiding` is the line that keeps off the hosts in `slowdowns`. Each saving is named by its line."""
    hit = [each for each in stages if each.coded(*A_COPY_HELPS) or slowdowns.keys() & each.hosts.lags.keys()]
    replays, tasks = dict[str, HostedReplay](), 0
    for judged in sorted(hit, key=lambda each: -each.delay_s(each.stragglers)):
        if (tasks := tasks + len(judged.stage.tasks)) > _MOST_TASKS_TUNED and replays:
            break
        replays[judged.stage.name] = HostedReplay(judged, slowdowns)
    if not replays:
        return None
    as_it_ran, *others = tunings
    before_s = {name: replay.time_s(as_it_ran.policy) for name, replay in replays.items()}

    def saving(line: str, tuning: Tuning, avoided: Mapping[str, float]) -> Saving:
        saved = {name: before_s[name] - replay.time_s(tuning.policy, avoided) for name, replay in replays.items()}
        saved_s = on_critical_path_s(
            stages, lambda each: min(saved.get(each.stage.name, 0.0), each.end_s - each.start_s)
        )
        return Saving(line, 1, saved_s, saved_s, saved_s)

    savings = [saving(each.line, each, {}) for each in others] + (
        [saving(avoiding, as_it_ran, slowdowns)] if avoiding else []
    )
    took_s = sum(each.end_s - each.start_s for each in stages if each.stage.name in replays)
    return WhatIf(1, took_s, sum(before_s.values()), savings, _TUNING_ASSUMES) if savings else None
