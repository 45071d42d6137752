"""A running MapReduce job, from its ApplicationMaster's REST API, through YARN's proxy."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from yarn_grass.frameworks.adapter import AttemptCounters, KillTerms, MasterAbsentError
from yarn_grass.frameworks.mapreduce.conventions import (
    MAP,
    OUTCOMES,
    REDUCE,
    SPECULATIVE,
    WHOLE,
    Span,
    activity,
    counters_in,
    counts_of,
    log_url,
    new_stages,
    reading_span,
    task_status,
)
from yarn_grass.frameworks.model import Attempt, Stage, Task
from yarn_grass.frameworks.proxy import MASTER, MasterApi, Proxy
from yarn_grass.hadoop.replies import expected_shape, listed
from yarn_grass.hadoop.resource_manager import Application

_ACLS = {"GET": "mapreduce.job.acl-view-job", "PUT": "mapreduce.job.acl-modify-job"}
_LIVE_STATES = ("NEW", "STARTING", "RUNNING", "COMMIT_PENDING")

_STREAMING_MAPPER = "stream.map.streamprocessor"
_STEERING_RUN = "yarn-grass.steer.run"
_OUTPUT_FOLDER = "mapreduce.output.fileoutputformat.outputdir"


class JobMaster:
    """A `LiveJob`."""

    def __init__(self, proxy: Proxy, application: Application, before_request: Callable[[], object]) -> None:
        self.id = application.job_id
        self._api = MasterApi(proxy, application, f"/ws/v1/mapreduce/jobs/{self.id}", before_request, _ACLS)
        self._application = application
        self._spans = {MAP: WHOLE, REDUCE: WHOLE}  # A reducer's shuffle counts, since it can stall too.
        self._fetched_settings: dict[str, str] | None = None
        self._has_settings = True

    def stages(self) -> list[Stage]:
        stages = new_stages()
        with expected_shape(MASTER):
            tasks = listed(self._api.get("/tasks")["tasks"], "task")
            self._spans[MAP] = reading_span(any(each["type"] == "REDUCE" for each in tasks))
            for each in tasks:
                kind = each["type"].lower()
                stages[kind].tasks[each["id"]] = _task(each, self._spans[kind])
        return list(stages.values())

    def attempts(self, task: str) -> list[Attempt]:
        with expected_shape(MASTER):
            attempts = listed(self._api.get(f"/tasks/{quote(task)}/attempts")["taskAttempts"], "taskAttempt")
            return [
                _attempt(each, self._spans[REDUCE if "_r_" in task else MAP], self._application) for each in attempts
            ]

    def counters(self, stage: str, task: str, attempt: str, progress: float) -> AttemptCounters:
        with expected_shape(MASTER):
            reply = self._api.get(f"{_attempt_path(task, attempt)}/counters")["jobTaskAttemptCounters"]
            counters = counters_in(reply, "taskAttemptCounterGroup")
        return AttemptCounters(
            counts_of(counters, stage, 1.0), counts_of(counters, stage, progress), activity(counters)
        )

    def kill_terms(self, stage: str) -> KillTerms:
        with expected_shape(MASTER):
            job = self._api.get("")["job"]
            kills = {MAP: int(job["killedMapAttempts"]), REDUCE: int(job["killedReduceAttempts"])}
            is_uber = str(job["uberized"]).lower() == "true"
        settings = self._settings()
        # The maps' setting speaks for the whole job: it is the one that people know to turn off.
        is_off = any(settings.get(SPECULATIVE[each], "").strip().lower() == "false" for each in (MAP, stage))
        speculative = not is_off if self._has_settings else None
        return KillTerms(speculative, is_uber, _STEERING_RUN in settings, kills, bool(settings.get(_OUTPUT_FOLDER)))

    def outcome_of(self, task: str, attempt: str) -> str:
        with expected_shape(MASTER):
            return _outcome(str(self._api.get(f"{_attempt_path(task, attempt)}/state")["state"]))

    def how_to_group(self, size: int) -> str:
        if "--step-num" in self._settings().get(_STREAMING_MAPPER, ""):  # as mrjob's tasks have
            return f"Run it with `yarn-grass run --on yarn --group-size {size}`, whose workers are launched once."
        return (
            f"Combine {size} splits in each task: use CombineTextInputFormat or its like, with "
            f"mapreduce.input.fileinputformat.split.maxsize at {size} times the present split size."
        )

    def kill(self, task: str, attempt: str) -> None:
        """The only write. It returns before anything has happened, and never waits for `before_request`."""
        self._api.put(f"{_attempt_path(task, attempt)}/state", {"state": "KILLED"})

    def _settings(self) -> dict[str, str]:
        """The few that matter here. A job's configuration is large, so it is fetched once, if at all."""
        # Not cached_property: before Python 3.12 all instances share its lock, and one hung job would hold it.
        if self._fetched_settings is None:
            wanted = {*SPECULATIVE.values(), _STREAMING_MAPPER, _STEERING_RUN, _OUTPUT_FOLDER}
            try:
                with expected_shape(MASTER):
                    found = listed(self._api.get("/conf")["conf"], "property")
                    self._fetched_settings = {
                        each["name"]: str(each.get("value", "")) for each in found if each["name"] in wanted
                    }
            except MasterAbsentError:
                # It reads job.xml as the system's user, and gives a 404 too if HDFS refuses that one.
                self._api.get("")  # raises if it has really ended
                self._fetched_settings, self._has_settings = {}, False
        return self._fetched_settings


def _attempt_path(task: str, attempt: str) -> str:
    return f"/tasks/{quote(task)}/attempts/{quote(attempt)}"


def _task(task: Mapping[str, Any], span: Span) -> Task:
    start_s = int(task["startTime"]) / 1000
    return Task(
        task["id"],
        status=task_status(task["state"]),
        progress=span.share(float(task["progress"]) / 100),
        start_s=start_s,
        until_s=start_s + int(task["elapsedTime"]) / 1000,
        won_by=task.get("successfulAttempt") or "",
    )


def _attempt(attempt: Mapping[str, Any], span: Span, application: Application) -> Attempt:
    address, container = attempt.get("nodeHttpAddress"), attempt.get("assignedContainerId")
    return Attempt(
        attempt["id"],
        (attempt.get("nodeHttpAddress") or "").rpartition(":")[0],
        int(attempt["startTime"]) / 1000,
        outcome=_outcome(attempt["state"]),
        progress=span.share(float(attempt["progress"]) / 100),
        is_at_work=attempt["state"] == "RUNNING",
        log_url=log_url(address, container, application.user, application.master_logs_url.startswith("https")),
    )


def _outcome(state: str) -> str:
    return "unfinished" if state in _LIVE_STATES else OUTCOMES.get(state, "lost")
