"""Killing an attempt, or saying that we would have. This is the only place from which a write is sent, and `KillSwitch`
is the gate in front of it.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from yarn_grass.config.settings import WatchSettings
from yarn_grass.diagnosis.verdicts import Verdict
from yarn_grass.errors import ClusterError
from yarn_grass.events import schema
from yarn_grass.frameworks.adapter import DeniedError, KillTerms, LiveJob, MasterAbsentError
from yarn_grass.frameworks.model import Attempt, Task
from yarn_grass.hadoop.resource_manager import Application
from yarn_grass.scheduler.decisions import Reason, Relaunch
from yarn_grass.watch.job_log import JobLog
from yarn_grass.watch.polling import RequestBudget
from yarn_grass.watch.safeguards import KillRate, Outages, Target, objection
from yarn_grass.watch.stage_watch import Running, StageWatch

_READ_BACK_WAITS_S = (0.2, 0.5, 1, 2, 4, 8)


class KillSwitch:
    """What every job's kills share: whether to act at all, outages, the cap for a minute, and the tally."""

    def __init__(self, acting: bool, budget: RequestBudget, settings: WatchSettings) -> None:
        self.acting = acting
        self.budget = budget
        self.outages = Outages(settings.stall_after)
        self.tally: Counter[str] = Counter()
        self._rate = KillRate(settings.kills_per_minute)
        self._changed = threading.Condition()
        self._under_way = 0
        self._closed = False

    def begin(self) -> Reason | None:
        with self._changed:
            refusal = Reason("stopping") if self._closed else self._rate.claim(time.monotonic())
            self._under_way += not refusal
            return refusal

    def end(self) -> None:
        with self._changed:
            self._under_way -= 1
            self._changed.notify_all()

    def count(self, result: str) -> None:
        with self._changed:
            self.tally[result] += 1

    def close(self, wait_s: float) -> None:
        """No further kill begins, and those under way get a moment to be read back and recorded."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._under_way, wait_s)


@dataclass(frozen=True)
class _Kill:
    attempt: str
    at: float
    time_left_s: float


class JobKills:
    def __init__(
        self,
        application: Application,
        job: LiveJob,
        switch: KillSwitch,
        log: JobLog,
        settings: WatchSettings,
    ) -> None:
        self._application = application
        self._job = job
        self._switch = switch
        self._log = log
        self._settings = settings
        self._awaiting_outcome: dict[str, _Kill] = {}  # by task
        self._results: dict[str, str] = {}  # by attempt
        self._would_kill: dict[str, Reason] = {}
        self._refused = False
        self.saved_s = 0.0  # by kills whose attempts had a known time left, until the watcher takes it
        self._terms: dict[str, KillTerms] = {}  # by stage, read at most once a visit, unless there is a kill

    @property
    def pending(self) -> bool:
        return bool(self._awaiting_outcome)

    def consider(self, stage: StageWatch, known: Running, verdict: Verdict, advice: Relaunch) -> tuple[str, Reason]:
        """What was done (spared, held, would_kill, killed or unconfirmed), and why."""
        assert known.attempt
        attempt = known.attempt.id
        if self._results.get(attempt) in ("killed", "unconfirmed"):  # Never a second kill of one attempt.
            return self._results[attempt], advice.reason
        if attempt in self._would_kill:  # With --act it would be gone, so there is nothing to decide again.
            return "would_kill", self._would_kill[attempt]
        if not advice.pays:
            return "spared", advice.reason
        if not known.attempt.is_at_work:  # Checked here too, or each poll would use up one of the minute's kills.
            return "spared", Reason("not_running")
        if refusal := self._objection(stage, known):
            return "held", refusal
        if not self._switch.acting:
            self._would_kill[attempt] = advice.reason
            self._conclude(known, "would_kill", advice)
            return "would_kill", advice.reason
        if refusal := self._switch.begin():
            return "held", refusal
        try:
            self._switch.budget.wait()  # The kill's own turn, taken now, so that it follows the last read at once.
            if not self._is_unchanged(known, verdict):
                return "spared", Reason("changed")
            self._terms = {}  # Its count of kills is about to change.
            return self._kill(known, advice)
        finally:
            self._switch.end()

    def follow_up(self, tasks: Sequence[Task], now: float) -> None:
        """Begins each visit."""
        self._terms = {}
        for task in tasks if self._awaiting_outcome else ():
            if not task.is_open and task.id in self._awaiting_outcome:
                self._outcome(task.id, task.status, now)

    def job_ended(self, status: str, now: float) -> None:
        for task in list(self._awaiting_outcome):
            self._outcome(task, status, now)

    def _objection(self, stage: StageWatch, known: Running) -> Reason | None:
        if self._refused:
            return Reason("acl")
        if outage := self._switch.outages.objection(time.monotonic()):
            return outage
        terms = self._terms[stage.name] = self._terms.get(stage.name) or self._job.kill_terms(stage.name)
        application = self._application
        target = Target(
            "reduce" if stage.parents else "map",
            application.user,
            application.queue,
            (application.name, application.id, self._job.id),
            bool(terms.speculative),
            terms.is_uber,
            task_kills=sum(attempt.outcome == "cancelled" for attempt in known.attempts),
            job_kills=sum(terms.kills.values()) if self._settings.kill_reducers else terms.kills[stage.name],
            steered=terms.is_steered,
            has_output_folder=terms.has_output_folder,
        )
        refusal = objection(target, self._settings)
        if refusal and refusal.code == "speculation_off" and terms.speculative is None:
            return Reason("settings_unreadable")
        return refusal

    def _is_unchanged(self, known: Running, verdict: Verdict) -> bool:
        """Killing a map that has just succeeded would throw its output away."""
        assert known.attempt
        attempts = self._job.attempts(known.task.id)
        if list(map(_state, attempts)) != list(map(_state, known.attempts)):
            return False
        current = next(each for each in attempts if each.id == known.attempt.id)
        woke = verdict.name == "stalled" and current.progress != known.attempt.progress
        return current.is_at_work and not woke

    def _kill(self, known: Running, advice: Relaunch) -> tuple[str, Reason]:
        assert known.attempt
        task, attempt, sent_at = known.task.id, known.attempt.id, time.monotonic()
        self._log.kill(known, "sending", advice)
        try:
            self._job.kill(task, attempt)
        except DeniedError:
            self._refused = True
            self._conclude(known, "refused", advice)
            return "held", Reason("acl")
        except ClusterError:
            pass  # It may have got through all the same, and only reading it back will tell.
        result = "killed" if self._read_back(task, attempt) else "unconfirmed"
        self._conclude(known, result, advice)
        if result == "killed":
            if task in self._awaiting_outcome:
                self._outcome(task, "killed_again", sent_at)
            self._awaiting_outcome[task] = _Kill(attempt, sent_at, advice.time_left_s)
        return result, advice.reason

    def _read_back(self, task: str, attempt: str) -> bool:
        for wait_s in _READ_BACK_WAITS_S:
            time.sleep(wait_s)
            try:
                if (outcome := self._job.outcome_of(task, attempt)) in ("cancelled", "failed"):
                    return outcome == "cancelled"
            except MasterAbsentError:
                break
            except ClusterError:
                continue
        return False

    def _conclude(self, known: Running, result: str, advice: Relaunch) -> None:
        assert known.attempt
        self._results[known.attempt.id] = result
        self._switch.count(result)
        self._log.kill(known, result, advice)

    def _outcome(self, task: str, status: str, now: float) -> None:
        kill = self._awaiting_outcome.pop(task)
        took_s = now - kill.at
        paid = status == "succeeded" and took_s < kill.time_left_s
        self._switch.count("paid" if paid else "did_not_pay")
        self.saved_s += kill.time_left_s - took_s if paid and math.isfinite(kill.time_left_s) else 0.0
        expected_s = round(kill.time_left_s, 1) if math.isfinite(kill.time_left_s) else None
        self._log.recorder.note(schema.KillOutcome(task, kill.attempt, status, round(took_s, 1), paid, expected_s))


def _state(attempt: Attempt) -> tuple[str, str, bool]:
    return attempt.id, attempt.outcome, attempt.is_at_work
