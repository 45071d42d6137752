"""What forbids a kill that would pay, on a cluster that belongs to other people: the allow and deny lists, the job's
own wishes, the caps, and an outage, in which every task looks hung. Pure.
"""

import math
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from yarn_grass.config.settings import WatchSettings
from yarn_grass.hadoop.resource_manager import queue_names
from yarn_grass.scheduler.decisions import Reason

_SILENT_DATA_NODE_S = 10  # three heartbeats
_TOGETHER_S = 15.0  # Tasks report every 6 s, and a poll may come just before that.


@dataclass(frozen=True)
class Target:
    kind: str  # "map" or "reduce"
    owner: str
    queue: str
    names: tuple[str, ...]  # the job's name and ids
    speculative: bool
    uber: bool
    # As the job's master counts them, so that a restart or a second watcher resets nothing.
    task_kills: int
    job_kills: int
    steered: bool = False
    has_output_folder: bool = True


def objection(target: Target, settings: WatchSettings) -> Reason | None:
    facets = (
        ([target.owner], settings.allow_owners, settings.deny_owners),
        (queue_names(target.queue), settings.allow_queues, settings.deny_queues),
        (target.names, settings.allow_jobs, settings.deny_jobs),
    )
    if any(_listed(names, denied) for names, _, denied in facets):
        return Reason("denied")
    if any(allowed and not _listed(names, allowed) for names, allowed, _ in facets):
        return Reason("not_allowed")
    if target.steered:
        return Reason("steered")
    if not _listed(target.names, settings.override_speculation):
        if not target.speculative:
            return Reason("speculation_off")
        if not target.has_output_folder:
            return Reason("no_output_folder")
    if target.kind == "reduce" and not settings.kill_reducers:
        return Reason("reducer")
    if target.uber:
        return Reason("uber")
    if target.task_kills >= settings.kills_per_task:
        return Reason("task_cap", target.task_kills, settings.kills_per_task)
    if target.job_kills >= settings.kills_per_job:
        return Reason("job_cap", target.job_kills, settings.kills_per_job)
    return None


class KillRate:
    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._times: deque[float] = deque(maxlen=per_minute)

    def claim(self, now: float) -> Reason | None:
        """Counts a kill, or objects to it."""
        if sum(now - time < 60 for time in self._times) >= self._per_minute:
            return Reason("minute_cap", self._per_minute, self._per_minute)
        self._times.append(now)
        return None


def _listed(names: Collection[str], patterns: Collection[str]) -> bool:
    # Job names are full of brackets, so a pattern also stands for itself.
    return any(name == pattern or fnmatchcase(name, pattern) for name in names for pattern in patterns)


@dataclass(frozen=True)
class HdfsState:
    answers: bool = True
    in_safe_mode: bool = False
    silences_s: Sequence[float] = ()  # of the DataNodes that it takes to be alive

    @property
    def is_stalled(self) -> bool:
        silent = sum(each > _SILENT_DATA_NODE_S for each in self.silences_s)
        return not self.answers or self.in_safe_mode or 2 * silent >= max(1, len(self.silences_s))


class Outages:
    def __init__(self, stall_after_s: float) -> None:
        self._stall_after_s = stall_after_s
        self._code, self._seen_at = "", -math.inf

    def see_hdfs(self, state: HdfsState, now: float) -> None:
        if state.is_stalled:
            self._code, self._seen_at = "hdfs_stalled", now

    def see_attempts(self, heard: Sequence[tuple[float, str | None]], finished_at: float, now: float) -> None:
        """From when and on which host each running attempt of any job last moved, and when a task last finished.

        One that hangs by itself falls silent while others go on. In an outage all stop, and several hosts together.
        """
        last_life = max([finished_at, *(at for at, _ in heard)])
        stopped_together = {host for at, host in heard if host and at > last_life - _TOGETHER_S}
        if now - last_life > self._stall_after_s / 2 and len(stopped_together) > 1:
            self._code, self._seen_at = "cluster_stalled", now

    def objection(self, now: float) -> Reason | None:
        """Tasks need a while to take up again, since HDFS's client backs off."""
        return Reason(self._code) if now - self._seen_at < 2 * self._stall_after_s else None
