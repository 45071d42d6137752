"""One job's scheduler."""

import math
from collections import Counter
from functools import partial
from random import Random

from yarn_grass.scheduling.attempts import Attempt, Slot, State, Task
from yarn_grass.scheduling.decisions import (
    Assignment,
    AttemptBegan,
    AttemptSettled,
    CancelAttempt,
    Decision,
    JobFailed,
    Outcome,
    Reason,
    ReleaseSlot,
    RuleSwitched,
    RunGroup,
    StageFinished,
)
from yarn_grass.scheduling.estimators import ProgressTrack
from yarn_grass.scheduling.events import (
    AttemptFailed,
    AttemptFound,
    AttemptStopped,
    AttemptSucceeded,
    Event,
    Progressed,
    SlotJoined,
    SlotLost,
    StageAdded,
    Surveyed,
    Tick,
)
from yarn_grass.scheduling.limits import Limits
from yarn_grass.scheduling.policies import Policy
from yarn_grass.scheduling.relaunching import advise
from yarn_grass.scheduling.stages import Stage

_SPARE_SHARE = 0.1


class Scheduler:
    def __init__(self, policy: Policy | None, limits: Limits, chance: Random) -> None:
        self._policy = policy
        self._limits = limits
        self._chance = chance
        self._stages: dict[str, Stage] = {}  # unfinished ones, the earliest first
        self._slots: dict[str, Slot] = {}
        self._idle: dict[str, Slot] = {}
        self._attempts: dict[str, Attempt] = {}  # those that have not ended
        self._working_nodes: Counter[str] = Counter()  # slots on each node that are not stuck
        self._failed = False
        self._now = 0.0
        self._decisions: list[Decision] = []

    def handle(self, event: Event, now: float) -> list[Decision]:
        if self._failed:
            return []
        self._now = now
        match event:
            case Progressed(reports):
                for attempt_id, done in reports:
                    if (attempt := self._attempts.get(attempt_id)) and attempt.state is State.RUNNING:
                        attempt.track.report(done, now)
                return []
            case AttemptSucceeded() | AttemptFailed() | AttemptStopped():
                if attempt := self._attempts.get(event.attempt):
                    self._attempt_ended(attempt, event)
            case StageAdded():
                self._add_stage(event)
            case SlotJoined(slot_id, node) if slot_id not in self._slots:
                self._slots[slot_id] = self._idle[slot_id] = Slot(slot_id, node, now)
                self._working_nodes[node] += 1
            case SlotLost(slot_id) if slot_id in self._slots:
                self._lose(self._slots[slot_id])
            case AttemptFound(stage) if stage in self._stages and event.attempt not in self._attempts:
                self._adopt(event)
            case Surveyed(stage) if stage in self._stages:
                self._survey(self._stages[stage], event)
            case Tick():
                self._review()
        self._fill_idle_slots()
        if isinstance(event, Tick) and not self._failed:
            # After the filling, so that these touch only what no free slot could help.
            self._restart_stalled()
            self._release_idle_slots()
        decisions, self._decisions = self._decisions, []
        return decisions

    @property
    def slots_wanted(self) -> int:
        """One for each unfinished task, and a few for copies."""
        return sum(
            stage.unfinished + (math.ceil(stage.unfinished * _SPARE_SHARE) if stage.speculative else 0)
            for stage in self._stages.values()
        )

    def track_of(self, attempt: str) -> ProgressTrack:
        return self._attempts[attempt].track

    def stall_threshold_s(self, stage: str, size: int) -> float | None:
        """As of the last tick. None if no attempt has yet shown what is usual."""
        found = self._stages.get(stage)
        return found.stall_threshold_s(size) if found and found.norms else None

    def fresh_s(self, stage: str, size: int) -> float | None:
        """How long a new attempt would take, as of the last tick."""
        found = self._stages.get(stage)
        return found.norms.fresh_s(size) if found and found.norms else None

    def _add_stage(self, added: StageAdded) -> None:
        if not added.tasks:
            self._decisions.append(StageFinished(added.stage))
        elif added.stage not in self._stages:
            speculative = added.speculative and self._policy is not None
            self._stages[added.stage] = Stage(added, speculative, self._limits, self._chance)

    def _attempt_ended(self, attempt: Attempt, event: AttemptSucceeded | AttemptFailed | AttemptStopped) -> None:
        task, slot = attempt.task, attempt.slot
        if isinstance(event, AttemptSucceeded) and not task.won:
            self._win(attempt)
        elif isinstance(event, AttemptSucceeded):
            self._settle(attempt, Outcome.LATE)
        elif isinstance(event, AttemptFailed) and attempt.state is not State.CANCELLING:
            self._settle(attempt, Outcome.FAILED)
            self._count_failure(attempt, "failed", event.retry)
        else:
            self._settle(attempt, Outcome.FAILED if attempt.timed_out else Outcome.CANCELLED)
        self._advance(slot)

    def _win(self, attempt: Attempt) -> None:
        task, stage = attempt.task, self._stages[attempt.task.stage]
        if attempt.state is State.RUNNING:
            stage.samples.add(task.spec.size, attempt.track, self._now)
        task.won = True
        self._settle(attempt, Outcome.WON)
        for loser in list(task.live):
            self._cancel(loser, Reason("task_won"))
        stage.unfinished -= 1
        if not stage.unfinished:
            del self._stages[stage.name]
            self._decisions.append(StageFinished(stage.name))

    def _lose(self, slot: Slot) -> None:
        self._remove(slot)
        for attempt in list(slot.group):
            attempt.task.losses += attempt.state is State.RUNNING
            self._settle(attempt, Outcome.LOST)
            if attempt.task.losses >= self._limits.max_losses and not attempt.task.won:
                self._fail(attempt.task, Reason("lost", attempt.task.losses, self._limits.max_losses))

    def _remove(self, slot: Slot) -> None:
        del self._slots[slot.id]
        self._idle.pop(slot.id, None)
        self._working_nodes -= Counter([slot.node])

    def _settle(self, attempt: Attempt, outcome: Outcome) -> None:
        attempt.move_to(State.ENDED)
        attempt.slot.group.remove(attempt)
        del self._attempts[attempt.id]
        self._decisions.append(AttemptSettled(attempt.id, attempt.task.spec.id, outcome))
        self._refile(attempt.task)

    def _cancel(self, attempt: Attempt, reason: Reason) -> None:
        attempt.move_to(State.CANCELLING)
        attempt.slot.changed_at = self._now
        self._decisions.append(CancelAttempt(attempt.slot.id, attempt.id, reason))
        self._refile(attempt.task)

    def _count_failure(self, attempt: Attempt, code: str, retry: bool = True) -> None:
        task = attempt.task
        task.failures += 1
        task.failed_nodes |= {attempt.slot.node}
        if retry:
            self._refile(task, code)
        else:
            self._fail(task, Reason("unrecoverable"))

    def _refile(self, task: Task, code: str = "failed") -> None:
        if stage := self._stages.get(task.stage):
            stage.refile(task)
            # A copy's failure never ends a job while the original may still succeed.
            if task.failures >= stage.max_failures and not task.live and not task.won:
                self._fail(task, Reason(code, task.failures, stage.max_failures))

    def _fail(self, task: Task, reason: Reason) -> None:
        if not self._failed:
            self._failed = True
            self._decisions.append(JobFailed(task.spec.id, reason))

    def _advance(self, slot: Slot) -> None:
        """A group's next attempt counts as running without a word from it, so a frozen slot is noticed."""
        slot.changed_at = self._now
        if not slot.group:
            if slot.id in self._slots:
                self._idle[slot.id] = slot
        elif (attempt := slot.group[0]).state is State.QUEUED:
            task = attempt.task
            self._decisions.append(AttemptBegan(attempt.id, task.spec.id, slot.id, slot.node, bool(task.running)))
            attempt.track = ProgressTrack(self._now)
            attempt.move_to(State.RUNNING)
            self._refile(task)

    def _review(self) -> None:
        for stage in self._stages.values():
            stage.update_norms()
        self._working_nodes = Counter(slot.node for slot in self._slots.values() if not self._check_stuck(slot))
        for stage in self._stages.values():
            if stage.speculative and self._slots:
                self._choose_rule(stage, len(self._slots))
                stage.rank_candidates(self._now)

    def _choose_rule(self, stage: Stage, slots: int) -> None:
        if self._policy:
            rule, reason = self._policy.rule(stage.unfinished / slots)
            if rule is not stage.rule:
                stage.rule = rule
                self._decisions.append(RuleSwitched(stage.name, rule.name, reason))

    def _adopt(self, found: AttemptFound) -> None:
        task = self._stages[found.stage].tasks[found.task]
        if not task.won:
            slot = Slot(found.attempt, found.node, self._now)
            self._book(Attempt(found.attempt, task, slot, ProgressTrack(found.started_at), State.RUNNING))

    def _survey(self, stage: Stage, survey: Surveyed) -> None:
        self._choose_rule(stage, survey.slots)
        suspects = {suspect.attempt: suspect for suspect in survey.suspects}
        for attempt in (attempt for task in stage.running for attempt in task.running):
            if stage.speculative and (suspect := suspects.get(attempt.id)):
                self._decisions.append(advise(attempt, suspect, stage, survey.slots, self._limits, self._now))
            else:
                attempt.paying_polls = 0

    def _check_stuck(self, slot: Slot) -> bool:
        """Notes a stall, and fails an attempt that has been silent past its timeout."""
        if not slot.group:
            return False
        attempt = slot.group[0]
        if attempt.state is State.CANCELLING:
            return self._now - slot.changed_at > self._limits.stall_s
        stage = self._stages[attempt.task.stage]
        silence_s = self._now - attempt.track.heard_at
        if stage.timeout_s and silence_s > stage.timeout_s:
            attempt.timed_out = True
            self._cancel(attempt, Reason("timed_out", silence_s, stage.timeout_s))
            self._count_failure(attempt, "timed_out")
            return False
        if not stage.stall(attempt, self._now):
            return False
        attempt.task.stalls += not attempt.has_stalled
        attempt.has_stalled = True
        return True

    def _fill_idle_slots(self) -> None:
        for stage in self._stages.values():
            for slot in list(self._idle.values()) if stage.has_work and not self._failed else ():
                if group := stage.next_group(slot.node, len(self._slots), partial(self._fits, slot.node)):
                    self._assign(slot, group)
                if not stage.has_work:
                    break

    def _fits(self, node: str, task: Task) -> bool:
        """A task avoids the nodes that hold it or failed it, unless no other node is working."""
        if not task.live and not task.failed_nodes:
            return True
        avoided = task.failed_nodes | {attempt.slot.node for attempt in task.live}
        return node not in avoided or all(other in avoided for other in self._working_nodes)

    def _assign(self, slot: Slot, group: list[tuple[Task, Reason]]) -> None:
        del self._idle[slot.id]
        assignments = []
        for task, reason in group:
            attempt = Attempt(f"{task.spec.id}.{task.attempts_made}", task, slot, ProgressTrack(self._now))
            self._book(attempt)
            assignments.append(Assignment(attempt.id, task.spec.id, reason))
        self._decisions.append(RunGroup(slot.id, tuple(assignments)))
        self._advance(slot)

    def _book(self, attempt: Attempt) -> None:
        attempt.task.attempts_made += 1
        attempt.task.live.append(attempt)
        attempt.slot.group.append(attempt)
        self._attempts[attempt.id] = attempt
        self._refile(attempt.task)

    def _restart_stalled(self) -> None:
        """With every slot busy a hung task could wait long for a copy. Restart it once, if little is lost."""
        for stage in self._stages.values():
            for task in list(stage.running) if stage.speculative and stage.norms else ():
                attempt, track = task.live[0], task.live[0].track
                is_ours = attempt.slot.id in self._slots
                if not is_ours or len(task.live) > 1 or task.stalls > 1 or task.failures >= stage.max_failures:
                    continue
                little_lost = track.heard_at - track.started_at <= self._now - track.heard_at
                if little_lost and (stall := stage.stall(attempt, self._now)):
                    self._cancel(attempt, stall)

    def _release_idle_slots(self) -> None:
        after_s = self._limits.idle_release_s
        surplus = len(self._slots) - self.slots_wanted
        if after_s is None or not self._stages or surplus <= 0:
            return
        busy_nodes = {slot.node for slot in self._slots.values() if slot.group}
        overdue = [slot for slot in self._idle.values() if self._now - slot.changed_at > after_s]
        # A copy needs another node, so the spare slots to keep are those away from the running tasks.
        for slot in sorted(overdue, key=lambda slot: slot.node not in busy_nodes)[:surplus]:
            self._remove(slot)
            self._decisions.append(ReleaseSlot(slot.id, Reason("idle", self._now - slot.changed_at, after_s)))
