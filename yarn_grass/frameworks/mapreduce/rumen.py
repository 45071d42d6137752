"""A Rumen trace: Hadoop's digest of job histories."""

from collections.abc import Callable, Iterator
from typing import IO, Any

from yarn_grass.frameworks.mapreduce.conventions import OUTCOMES, STATUSES, stage_of
from yarn_grass.frameworks.model import Attempt, Counts, Job
from yarn_grass.frameworks.reading import amount, damage_as, host_name, json_objects, moment_s, text
from yarn_grass.frameworks.redaction import redacted
from yarn_grass.storage.location import Location

_COUNTS = {
    "map": ("mapInputRecords", "hdfsBytesRead", "mapOutputRecords"),
    "reduce": ("reduceInputRecords", "reduceShuffleBytes", "reduceOutputRecords"),
}
_REMEDY = "Hadoop's TraceBuilder makes one from job histories."


def read_trace(file: IO[bytes], location: Location, warn: Callable[[str], None]) -> Iterator[Job]:
    name = str(location)
    for number, logged in enumerate(json_objects(file, name, warn), start=1):
        with damage_as(f"{name}: object {number} is not a job of a Rumen trace", _REMEDY):
            job = _job(logged)
        yield job


def _job(logged: dict[str, Any]) -> Job:
    job = Job(
        text(logged["jobID"]),
        name=redacted(logged.get("jobName")),
        owner=text(logged.get("user")) or None,
        queue=text(logged.get("queue")) or None,
        status=STATUSES.get(logged.get("outcome", ""), "unfinished"),
        submitted_s=moment_s(logged.get("submitTime")),
        launched_s=moment_s(logged.get("launchTime")),
        end_s=moment_s(logged.get("finishTime")) or 0.0,
        settings=lambda: None,
    )
    for kind, tasks in {"map": logged["mapTasks"], "reduce": logged.get("reduceTasks")}.items():
        for number, its in enumerate(tasks or ()):
            task = stage_of(job, kind).task(text(its.get("taskID") or f"{kind} {number}"))
            task.size = round(amount(its.get("inputBytes"))) or None
            task.attempts += filter(None, (_attempt(each, kind) for each in its["attempts"] or ()))
    return job.settle()


def _attempt(logged: dict[str, Any], kind: str) -> Attempt | None:
    """Some have no usable times."""
    if logged["result"] not in (*OUTCOMES, None):
        raise ValueError(f"an attempt's result is {logged['result']!r}")
    start_s, end_s = moment_s(logged["startTime"]), moment_s(logged["finishTime"])
    if not start_s or not end_s or start_s >= end_s:
        return None
    counts = [amount(logged.get(name)) for name in _COUNTS[kind]]
    name, host = text(logged.get("attemptID")), host_name(logged.get("hostName"))
    outcome = OUTCOMES.get(logged["result"], "lost")
    return Attempt(name, host, start_s, end_s, outcome, counts=Counts(*counts) if any(counts) else None)
