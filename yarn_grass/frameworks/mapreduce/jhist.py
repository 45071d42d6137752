"""A job from its .jhist file, which is a line that names its encoding, a line of schema, and then bare Avro records."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import IO, Any
from xml.etree import ElementTree

import fastavro

from yarn_grass.config.units import GIB, MIB
from yarn_grass.errors import InputError, YarnGrassError
from yarn_grass.frameworks.mapreduce.conventions import (
    OUTCOMES,
    SETTINGS_FOR_ADVICE,
    STATUSES,
    counts_of,
    log_url,
    stage_of,
)
from yarn_grass.frameworks.model import Attempt, Counts, Job
from yarn_grass.frameworks.reading import amount, damage_as, host_name, moment_s, text
from yarn_grass.frameworks.redaction import redacted
from yarn_grass.hadoop.ids import HADOOP_ID
from yarn_grass.storage.location import Location

BINARY, JSON = b"Avro-Binary", b"Avro-Json"
_MAX_LINE_BYTES, _MAX_BINARY_BYTES = 16 * MIB, GIB
Event = tuple[str, dict[str, Any]]


def jhist_events(file: IO[bytes], name: str) -> Iterator[Event]:
    """One that is cut short is dropped."""
    lines = iter(partial(file.readline, _MAX_LINE_BYTES), b"")
    encoding, schema = next(lines), next(lines, b"")
    if BINARY not in encoding:
        yield from _json_events(lines, name)
    elif schema.endswith(b"\n"):
        yield from _binary_events(file, json.loads(schema), name)


def plain(value: Any) -> Any:
    """In JSON, a value that may be null is wrapped in the name of its type."""
    return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value


def _json_events(lines: Iterator[bytes], name: str) -> Iterator[Event]:
    for line in filter(bytes.strip, lines):
        if len(line) == _MAX_LINE_BYTES:
            raise InputError(f"{name} has an event of over 16 MiB, the limit for one.")
        try:
            event = json.loads(line.decode(errors="replace"))
        except ValueError:
            if line.endswith(b"\n") and next(lines, None):
                raise
            return
        yield event["type"], plain(event["event"])


def _binary_events(file: IO[bytes], schema: Any, name: str) -> Iterator[Event]:
    _check_every_value_takes_room(schema, enclosing=())
    try:
        parsed = fastavro.parse_schema(schema)
    except Exception as error:  # It has several, with no base.
        raise ValueError(f"its schema: {error}") from None
    # In memory, where a damaged length cannot ask for more than there is.
    records, size = io.BytesIO(), 0
    for chunk in iter(partial(file.read, MIB), b""):
        if (size := size + records.write(chunk)) > _MAX_BINARY_BYTES:
            raise InputError(f"{name} holds over 1 GiB, the limit for a binary history.")
    records.seek(0)
    while records.tell() < size:
        try:
            event: Any = fastavro.schemaless_reader(records, parsed, handle_unicode_errors="replace")
        except (EOFError, IndexError):
            if records.tell() < size:
                raise ValueError(f"byte {records.tell():,} of its events") from None
            return
        yield event["type"], event["event"]


def _check_every_value_takes_room(schema: Any, enclosing: tuple[str, ...]) -> None:
    """Otherwise a few bytes could stand for endless values. Hadoop's schema has no such type."""
    if isinstance(schema, list):
        parts = [each for each in schema if each != "null"]
    elif isinstance(schema, str):
        if schema in ("null", "fixed") or schema.rpartition(".")[2] in enclosing:
            raise ValueError(f"its schema has the type {schema}")
        parts = []
    elif schema["type"] in ("record", "error"):
        enclosing += (schema["name"].rpartition(".")[2],)
        parts = [each["type"] for each in schema["fields"]] or ["null"]
    else:
        parts = [schema[key] for key in ("type", "items", "values") if key in schema]
    for part in parts:
        _check_every_value_takes_room(part, enclosing)


def read_jhist(file: IO[bytes], location: Location, warn: Callable[[str], None]) -> Iterator[Job]:
    job, attempts, master, name = Job(), dict[str, Attempt](), dict[str, Any](), str(location)
    with damage_as(f"{name} is a damaged job history", "Fetch it again, or give the job's id."):
        for kind, event in jhist_events(file, name):
            if kind.startswith(("JOB_", "AM_")):
                _follow_job(job, kind, event)
                master = master or (event if kind == "AM_STARTED" else {})
            elif event.get("taskType") in ("MAP", "REDUCE"):
                _follow_task(job, attempts, kind, event)
    if job.status == "unfinished":
        warn(f"{name} is cut short: it stops before its job's end.")
    if job.id:
        # The master's start comes before the event that names the owner.
        node = f"{job.master_host}:{master.get('nodeManagerHttpPort')}"
        job.master_log_url = log_url(node, master.get("containerId"), job.owner)
        job.settings = cache(partial(_settings_beside, location, job.id))
        yield job.settle()


def _settings_beside(history: Location, job: str) -> dict[str, str] | None:
    with suppress(YarnGrassError, OSError, ValueError, ElementTree.ParseError):
        entry = (history.parent / f"{job}_conf.xml").entry() if HADOOP_ID.fullmatch(job) else None
        if entry and entry.size < _MAX_LINE_BYTES:
            found = {each.findtext("name"): each.findtext("value") for each in ElementTree.fromstring(entry.content())}
            return {name: found.get(name) or "" for name in SETTINGS_FOR_ADVICE}
    return None


def _follow_job(job: Job, kind: str, event: dict[str, Any]) -> None:
    match kind:
        case "JOB_SUBMITTED":
            job.id, job.name, job.owner = text(event["jobid"]), redacted(event["jobName"]), text(event["userName"])
            job.submitted_s, job.queue = moment_s(event["submitTime"]), text(event.get("jobQueueName")) or None
        case "JOB_QUEUE_CHANGED":
            job.queue = text(event["jobQueueName"])
        case "AM_STARTED" if not job.launched_s:
            job.launched_s, job.master_host = moment_s(event.get("startTime")), host_name(event.get("nodeManagerHost"))
        case "JOB_INITED":
            job.registered_s = job.registered_s or moment_s(event.get("launchTime"))
            job.launched_s = job.launched_s or job.registered_s
            job.is_uber = event.get("uberized") is True
        case "JOB_FINISHED" | "JOB_FAILED" | "JOB_KILLED" | "JOB_ERROR":
            job.status = STATUSES.get(kind.removeprefix("JOB_"), "succeeded")
            job.end_s, job.error = moment_s(event["finishTime"]) or 0.0, redacted(plain(event.get("diagnostics")))


def _follow_task(job: Job, attempts: dict[str, Attempt], kind: str, event: dict[str, Any]) -> None:
    phase = event["taskType"].lower()
    task, name = stage_of(job, phase).task(text(event["taskid"])), text(event.get("attemptId"))
    if kind.endswith("ATTEMPT_STARTED") and (start_s := moment_s(event["startTime"])):
        is_copy = plain(event.get("avataar")) == "SPECULATIVE"
        host = host_name(event["trackerName"])
        log = log_url(f"{host}:{event.get('httpPort')}", event.get("containerId"), job.owner)
        attempts[name] = Attempt(name, host, start_s, is_copy=is_copy, log_url=log)
        task.attempts.append(attempts[name])
    elif attempt := attempts.get(name):  # One that was killed before it had a container has only an end.
        attempt.error = redacted(event.get("error"))
        if attempt.outcome == "won":
            attempt.outcome = "lost"  # with its node, or because reducers could not fetch from it
        elif attempt.outcome == "unfinished":
            attempt.outcome = OUTCOMES.get(kind.rpartition("_")[2], "won")
            attempt.end_s = moment_s(event["finishTime"]) or attempt.start_s
            attempt.counts = _counts(plain(event.get("counters")), phase)


def _counts(counters: Any, phase: str) -> Counts | None:
    values = {
        (group["name"].rpartition(".")[2], counter["name"]): round(amount(counter["value"]))
        for group in (counters or {}).get("groups", ())
        for counter in group["counts"]
    }
    return counts_of(values, phase, done=1.0)
