"""The two queues from which a free slot's group is filled (Adikari, Al-Lawati, Lam, Hu and Draper, 2023).

Both are heaps whose stale entries are dropped when they surface, so no event scans all tasks.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from random import Random

from yarn_grass.scheduling.attempts import Task

_Entry = tuple[tuple[float, ...], int, Task]
_Fits = Callable[[Task], bool]


class _TaskQueue:
    def __init__(self) -> None:
        self._heap: list[_Entry] = []
        self._stamps: dict[Task, int] = {}  # of each member's current entry
        self._next_stamp = count()

    def __len__(self) -> int:
        return len(self._stamps)

    def discard(self, task: Task) -> None:
        self._stamps.pop(task, None)

    def _push(self, task: Task, rank: tuple[float, ...]) -> _Entry:
        self._stamps[task] = stamp = next(self._next_stamp)
        heapq.heappush(self._heap, entry := (rank, stamp, task))
        return entry

    def _take(self, heap: list[_Entry], wanted: int, fits: _Fits) -> list[Task]:
        taken: list[Task] = []
        passed_over = []
        while heap and len(taken) < wanted:
            _, stamp, task = entry = heapq.heappop(heap)
            if self._stamps.get(task) != stamp:
                continue
            if fits(task):
                del self._stamps[task]
                taken.append(task)
            else:
                passed_over.append(entry)
        for entry in passed_over:
            heapq.heappush(heap, entry)
        return taken


class Backlog(_TaskQueue):
    """Tasks that no slot holds: those to be tried again first, then the largest."""

    def __init__(self) -> None:
        super().__init__()
        self._by_host: defaultdict[str, list[_Entry]] = defaultdict(list)

    def add(self, task: Task) -> None:
        entry = self._push(task, (-task.attempts_made, -task.spec.size, task.position))
        for host in task.spec.hosts:
            heapq.heappush(self._by_host[host], entry)

    def peek(self) -> Task | None:
        while self._heap:
            _, stamp, task = self._heap[0]
            if self._stamps.get(task) == stamp:
                return task
            heapq.heappop(self._heap)
        return None

    def take(self, node: str, wanted: int, fits: _Fits) -> list[Task]:
        """Tasks whose input is on this node come first."""
        local = self._take(self._by_host.get(node, []), wanted, fits)
        return local + self._take(self._heap, wanted - len(local), fits)


class Unstarted(_TaskQueue):
    """Tasks that wait in other slots' groups: the least assigned first.

    Ties are random. By index, every free slot would race down the same list.
    """

    def __init__(self, chance: Random) -> None:
        super().__init__()
        self._chance = chance

    def add(self, task: Task) -> None:
        self._push(task, (len(task.live), self._chance.random()))

    def take(self, wanted: int, fits: _Fits) -> list[Task]:
        return self._take(self._heap, wanted, fits)
