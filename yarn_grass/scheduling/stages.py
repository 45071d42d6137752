"""One stage's unfinished tasks, and which of them are worth a copy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from yarn_grass.scheduling.attempts import Attempt, Task
from yarn_grass.scheduling.decisions import Reason
from yarn_grass.scheduling.estimators import DurationSamples, Norms
from yarn_grass.scheduling.events import StageAdded
from yarn_grass.scheduling.grouping import Backlog, Unstarted
from yarn_grass.scheduling.limits import Limits
from yarn_grass.scheduling.policies.rules import Prospect, Rule


@dataclass(frozen=True, slots=True)
class _Candidate:
    task: Task
    prospect: Prospect
    score: float
    reason: Reason
    spare_slots_only: bool


class Stage:
    def __init__(self, added: StageAdded, speculative: bool, limits: Limits, chance: Random) -> None:
        self.name = added.stage
        self.speculative = speculative
        self.max_failures = added.max_failures
        self.timeout_s = added.timeout_s
        self.unfinished = len(added.tasks)
        self.samples = DurationSamples()
        self.norms: Norms | None = None
        self.rule: Rule | None = None
        self.running: dict[Task, None] = {}  # a set that keeps its order, so that a seed repeats a run
        self._limits = limits
        self._backlog = Backlog()
        self._unstarted = Unstarted(chance)
        self._candidates: dict[Task, _Candidate] = {}  # the best first
        self.tasks = {spec.id: Task(spec, self.name, position) for position, spec in enumerate(added.tasks)}
        for task in self.tasks.values():
            self._backlog.add(task)

    @property
    def waiting(self) -> int:
        return len(self._backlog)

    @property
    def has_work(self) -> bool:
        return bool(self._backlog or self._unstarted or self._candidates)

    def refile(self, task: Task) -> None:
        """Puts a task where it now belongs. Called after every change to its attempts."""
        self._backlog.discard(task)
        self._unstarted.discard(task)
        self._candidates.pop(task, None)
        if task.running:
            self.running[task] = None
            return
        self.running.pop(task, None)
        if task.won or task.failures >= self.max_failures:
            return
        if not task.live:
            self._backlog.add(task)
        elif self.speculative:
            self._unstarted.add(task)

    def update_norms(self) -> None:
        running = ((task.spec.size, attempt.track) for task in self.running for attempt in task.running)
        self.norms = self.samples.norms(running)

    def stall_threshold_s(self, size: int) -> float:
        usual_s = self.norms.usual_silence_s(size) if self.norms else 0.0
        return max(self._limits.stall_s, self._limits.stall_factor * usual_s)

    def stall(self, attempt: Attempt, now: float) -> Reason | None:
        threshold_s = self.stall_threshold_s(attempt.task.spec.size)
        silence_s = now - attempt.track.heard_at
        return Reason("stalled", silence_s, threshold_s) if silence_s > threshold_s else None

    def rank_candidates(self, now: float) -> None:
        appraised = filter(None, (self._appraise(task, now) for task in self.running))
        ranked = sorted(appraised, key=lambda candidate: (candidate.spare_slots_only, -candidate.score))
        self._candidates = {candidate.task: candidate for candidate in ranked}

    def next_group(self, node: str, slots: int, fits: Callable[[Task], bool]) -> list[tuple[Task, Reason]]:
        """At most one copy, since only a group's first task starts now; then tasks that have not begun."""
        group = []
        copy = next((candidate for candidate in self._candidates.values() if fits(candidate.task)), None)
        if copy and self._goes_first(copy):
            group.append((copy.task, copy.reason))
        wanted = self._limits.group_size - len(group)
        if not self.speculative:
            # Nothing can be taken back from a group, so none gets more than its share of the end.
            wanted = min(wanted, math.ceil(len(self._backlog) / slots))
        if fresh := self._backlog.take(node, wanted, fits):
            return group + [(task, Reason("retry" if task.attempts_made else "unstarted")) for task in fresh]
        return group + [(task, Reason("regrouped")) for task in self._unstarted.take(wanted, fits)]

    def _goes_first(self, candidate: _Candidate) -> bool:
        unstarted = self._backlog.peek()
        if unstarted is None:
            return True
        if candidate.spare_slots_only or not self.norms or not self.rule:
            return False
        return self.rule.copy_first(candidate.prospect, self.norms.fresh_s(unstarted.spec.size))

    def _appraise(self, task: Task, now: float) -> _Candidate | None:
        attempts = task.running
        # With nothing to compare with, silence is worth one copy, on a slot that would be idle.
        most_copies = self._limits.max_copies if self.norms else 2
        too_young = any(now - attempt.track.started_at < self._limits.min_age_s for attempt in attempts)
        if not self.rule or too_young or len(attempts) >= most_copies or task.failures >= self.max_failures:
            return None
        fresh_s = self.norms.fresh_s(task.spec.size) if self.norms else None
        stalls = [self.stall(attempt, now) for attempt in attempts]
        time_left_s = min(
            math.inf if stall else attempt.track.time_left_s(fresh_s, now)
            for attempt, stall in zip(attempts, stalls, strict=True)
        )
        if fresh_s is None and time_left_s < math.inf:
            return None
        prospect = Prospect(len(attempts), time_left_s, fresh_s or 0.0)
        if not (appraisal := self.rule.appraise(prospect)):
            return None
        score, reason = appraisal
        stalled = stalls[0] if all(stalls) else None
        # A task that stalls wherever it runs is slow in itself, and must not crowd out the others.
        return _Candidate(task, prospect, score, stalled or reason, fresh_s is None or task.stalls > 1)
