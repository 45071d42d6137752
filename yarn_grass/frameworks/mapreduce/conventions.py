"""What MapReduce's own figures and words mean, be they from its REST API, its histories or the plugin: its two stages,
its states, its progress and its counters.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from yarn_grass.frameworks.model import Counts, Job, Stage, TaskStatus
from yarn_grass.frameworks.reading import web_address
from yarn_grass.hadoop.replies import listed

_Counters = Mapping[tuple[str, str], int]

# These tick in a process that is only waiting.
_IDLE_ENDINGS = ("MILLISECONDS", "MILLIS", "MEMORY_BYTES", "MEMORY_BYTES_MAX", "HEAP_BYTES")
_WORKING_CPU_MS = 500


MAP, REDUCE = "map", "reduce"
SPECULATIVE = {kind: f"mapreduce.{kind}.speculative" for kind in (MAP, REDUCE)}
SPECULATOR = "yarn.app.mapreduce.am.job.speculator.class"
SETTINGS_FOR_ADVICE = (*SPECULATIVE.values(), SPECULATOR)
OUTCOMES = {"SUCCESS": "won", "SUCCEEDED": "won", "FAILED": "failed", "KILLED": "cancelled"}
STATUSES = {"SUCCESS": "succeeded", "SUCCEEDED": "succeeded", "FAILED": "failed", "ERROR": "failed", "KILLED": "killed"}
_TASK_STATUSES: dict[str, TaskStatus] = {
    "NEW": "waiting",
    "SCHEDULED": "waiting",
    "SUCCEEDED": "succeeded",
    "FAILED": "failed",
    "ERROR": "failed",
    "KILLED": "killed",
}


class Span(NamedTuple):
    """A part of Hadoop's figure of progress."""

    start: float
    end: float

    def share(self, progress: float) -> float:
        """It passes 1 beyond the part's end."""
        return max(0.0, (progress - self.start) / (self.end - self.start))


# Hadoop's two-thirds rule. Where there are reducers, a map reads for two thirds of its progress, and then sorts. A
# reducer's progress is a third each for its shuffle, its merge, and the job's own code.
_TWO_THIRDS = 0.667
WHOLE, _MAP_READING = Span(0, 1), Span(0, _TWO_THIRDS)
_SHUFFLING, REDUCING = Span(0, 1 / 3), Span(_TWO_THIRDS, 1)


def reading_span(has_reducers: bool) -> Span:
    """The part in which a map reads its input."""
    return _MAP_READING if has_reducers else WHOLE


def new_stages() -> dict[str, Stage]:
    return {MAP: Stage(MAP, MAP), REDUCE: Stage(REDUCE, REDUCE, parents=(MAP,))}


def stage_of(job: Job, kind: str) -> Stage:
    job.stages = job.stages or new_stages()
    return job.stages[kind]


def log_url(node: object, container: object, user: str | None, is_https: bool = False) -> str:
    """Once the application has ended, the node sends its reader on to wherever logs are kept."""
    scheme = "https" if is_https else "http"
    return (
        web_address(f"{scheme}://{node}/node/containerlogs/{container}/{user}") if node and container and user else ""
    )


def task_status(state: str) -> TaskStatus:
    return _TASK_STATUSES.get(state, "running")


def counters_in(reply: Any, groups: str) -> dict[tuple[str, str], int]:
    """Of a REST reply, by the last part of the group's name, and the counter's."""
    return {
        (group["counterGroupName"].rpartition(".")[2], counter["name"]): int(counter["value"])
        for group in listed(reply, groups)
        for counter in listed(group, "counter")
    }


def activity(counters: _Counters) -> object:
    """A long sort moves no counter but the CPU's, and a waiting process moves that only a little."""
    work = frozenset((key, value) for key, value in counters.items() if not key[1].endswith(_IDLE_ENDINGS))
    return work, counters.get(("TaskCounter", "CPU_MILLISECONDS"), 0) // _WORKING_CPU_MS


def counts_of(counters: _Counters, kind: str, done: float) -> Counts | None:
    """Projected to the attempt's whole input."""
    if not counters:
        return None

    def task(name: str) -> int:
        return counters.get(("TaskCounter", name), 0)

    if kind == "map":
        # FILE_BYTES_READ is the map's own spills, read back.
        read = sum(
            value
            for (group, name), value in counters.items()
            if group == "FileSystemCounter" and name.endswith("_BYTES_READ") and name != "FILE_BYTES_READ"
        )
        return Counts(task("MAP_INPUT_RECORDS"), read, task("MAP_OUTPUT_RECORDS")).projected(done)
    reduced = Counts(task("REDUCE_INPUT_RECORDS"), 0, task("REDUCE_OUTPUT_RECORDS"))
    reduced = reduced.projected(REDUCING.share(done))
    shuffled = Counts(0, task("REDUCE_SHUFFLE_BYTES"), 0).projected(_SHUFFLING.share(done))
    return Counts(reduced.records, shuffled.bytes, reduced.output_records)
