"""What a driver tells the scheduler. Any event may come late, twice or never."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class TaskSpec:
    id: str
    size: int  # bytes of input
    hosts: tuple[str, ...] = ()  # the nodes that hold that input


@dataclass(frozen=True, slots=True)
class StageAdded:
    stage: str
    tasks: Sequence[TaskSpec]
    speculative: bool = True  # False forbids copies, overlapping groups and restarts
    max_failures: int = 4
    timeout_s: float | None = 600.0  # of silence, after which an attempt has failed


@dataclass(frozen=True, slots=True)
class SlotJoined:
    slot: str
    node: str


@dataclass(frozen=True, slots=True)
class SlotLost:
    slot: str


@dataclass(frozen=True, slots=True)
class Progressed:
    """Signs of life, as (attempt, share of its input done). The share need not have grown."""

    reports: Sequence[tuple[str, float]]


@dataclass(frozen=True, slots=True)
class AttemptSucceeded:
    attempt: str


@dataclass(frozen=True, slots=True)
class AttemptFailed:
    attempt: str
    retry: bool = True


@dataclass(frozen=True, slots=True)
class AttemptStopped:
    """It was stopped or skipped through no fault of its own."""

    attempt: str


@dataclass(frozen=True, slots=True)
class Tick:
    pass


@dataclass(frozen=True, slots=True)
class AttemptFound:
    """An attempt that started unasked, on a slot that is not the driver's to fill."""

    stage: str
    task: str
    attempt: str
    node: str
    started_at: float


@dataclass(frozen=True, slots=True)
class Suspect:
    """An attempt that is late through no fault of its input."""

    attempt: str
    size: int
    stalled: bool
    on_slow_node: bool
    copied: bool
    other_nodes: int  # healthy ones
    other_nodes_with_room: int


@dataclass(frozen=True, slots=True)
class Surveyed:
    """The tick of a driver that can only kill. It offers no slots, so it is never told to start or copy."""

    stage: str
    slots: int  # how many of the stage's tasks run at a time
    suspects: Sequence[Suspect]


Event = (
    StageAdded
    | SlotJoined
    | SlotLost
    | Progressed
    | AttemptSucceeded
    | AttemptFailed
    | AttemptStopped
    | Tick
    | AttemptFound
    | Surveyed
)
