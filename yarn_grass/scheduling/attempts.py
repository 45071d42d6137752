"""Tasks, their attempts, and the slots that run them.

These hold after every event:
- A task has at most one winner, and once it has one it has no live attempt.
- A task that is not won is in its stage's backlog exactly when it has no live attempt.
- A slot runs only the first attempt of its group, and gets a new group only when that is empty.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from enum import Enum, auto

from yarn_grass.scheduling.estimators import ProgressTrack
from yarn_grass.scheduling.events import TaskSpec


class State(Enum):
    QUEUED = auto()  # behind others in its group
    RUNNING = auto()
    CANCELLING = auto()  # told to stop, and still holding its place
    ENDED = auto()


_TRANSITIONS = {
    State.QUEUED: {State.RUNNING, State.CANCELLING, State.ENDED},
    State.RUNNING: {State.CANCELLING, State.ENDED},
    State.CANCELLING: {State.ENDED},
    State.ENDED: set(),
}


@dataclass(eq=False, slots=True)
class Task:
    spec: TaskSpec
    stage: str
    position: int
    live: list[Attempt] = field(default_factory=list)  # queued or running
    won: bool = False
    attempts_made: int = 0
    failures: int = 0
    losses: int = 0
    stalls: int = 0  # attempts that have stalled
    failed_nodes: frozenset[str] = frozenset()

    @property
    def running(self) -> list[Attempt]:
        return [attempt for attempt in self.live if attempt.state is State.RUNNING]


@dataclass(eq=False, slots=True)
class Slot:
    id: str
    node: str
    changed_at: float  # when it last finished something, or was given or told something
    group: deque[Attempt] = field(default_factory=deque)


@dataclass(eq=False, slots=True)
class Attempt:
    id: str
    task: Task
    slot: Slot
    track: ProgressTrack
    state: State = State.QUEUED
    has_stalled: bool = False
    timed_out: bool = False
    paying_polls: int = 0  # surveys in a row at which killing it would have paid

    def move_to(self, state: State) -> None:
        assert state in _TRANSITIONS[self.state], f"{self.id}: {self.state} to {state}"
        if state is not State.RUNNING and self.state is not State.CANCELLING:
            self.task.live.remove(self)
        self.state = state
