"""Nodes on which tasks are late more often than chance would have it."""

import math
from collections import defaultdict
from dataclasses import dataclass

from yarn_grass.settings.schema import WatchSettings

_FALSE_ALARM_CHANCE = 0.05  # over the whole cluster


@dataclass(frozen=True)
class SlowNode:
    host: str
    late_tasks: int
    jobs: int
    usual_late_tasks: float  # on each other node


class LateTasks:
    """Those seen lately, by host."""

    def __init__(self, settings: WatchSettings) -> None:
        self._settings = settings
        self._seen_at: dict[tuple[str, str, str], float] = {}

    def add(self, host: str, job: str, task: str, now: float) -> None:
        self._seen_at[host, job, task] = now

    def slow_nodes(self, nodes: int, now: float) -> list[SlowNode]:
        since = now - self._settings.slow_node_window
        self._seen_at = {key: seen_at for key, seen_at in self._seen_at.items() if seen_at >= since}
        jobs_by_host = defaultdict(list)
        for host, job, _ in self._seen_at:
            jobs_by_host[host].append(job)
        slow = []
        for host, jobs in sorted(jobs_by_host.items()) if nodes > 1 else ():
            usual = (len(self._seen_at) - len(jobs)) / (nodes - 1)
            unlikely = _chance_of_at_least(len(jobs), usual) * nodes < _FALSE_ALARM_CHANCE
            if unlikely and len(jobs) >= self._settings.slow_node_tasks:
                slow.append(SlowNode(host, len(jobs), len(set(jobs)), usual))
        return slow


def _chance_of_at_least(count: int, mean: float) -> float:
    """Poisson's tail."""
    if not mean:
        return 0.0
    return 1 - sum(math.exp(fewer * math.log(mean) - mean - math.lgamma(fewer + 1)) for fewer in range(count))
