"""Jobs that the history server knows: from their .jhist files if we may read them, and else from its REST API."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from functools import cache, partial
from statistics import median_low
from typing import Any
from urllib.parse import quote

from yarn_grass.config.units import format_count
from yarn_grass.errors import ClusterError, YarnGrassError
from yarn_grass.frameworks.adapter import NoHistoryError, Wanted
from yarn_grass.frameworks.mapreduce.conventions import (
    OUTCOMES,
    SETTINGS_FOR_ADVICE,
    STATUSES,
    counters_in,
    counts_of,
    log_url,
    stage_of,
)
from yarn_grass.frameworks.mapreduce.jhist import read_jhist
from yarn_grass.frameworks.model import Attempt, Job, Stage, Task
from yarn_grass.frameworks.reading import Warn, host_name, moment_s, opened, text
from yarn_grass.frameworks.redaction import redacted
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.hadoop.http import Endpoints, Service
from yarn_grass.hadoop.ids import application_of, job_of
from yarn_grass.hadoop.replies import RemoteError, UnreachableError, expected_shape, listed
from yarn_grass.hadoop.resource_manager import Application
from yarn_grass.storage.hdfs import HdfsLocation
from yarn_grass.storage.location import FileStatus

_JOBS = "/ws/v1/history/mapreduce/jobs"
Reply = dict[str, Any]

_REQUESTS_AT_ONCE = 4
_PEERS, _SUSPECT = 20, 1.5  # Counters are fetched for so many usual tasks, and those that took this many times as long.
_JOBS_IN_A_FOLDER = 1000
_MOST_TASKS_ASKED, _FAILURE_COSTS = 20_000, 2000  # It takes a request for each, and others use the server too.


class HistoryServer:
    def __init__(self, cluster: Cluster) -> None:
        remedy = "Check that it is running, and its web address in --history-server or HADOOP_CONF_DIR."
        self._service = Service("the history server", Endpoints(cluster.history_server_url), cluster.access, remedy)
        self.url = self._service.endpoints.active

    def jobs(self, finished_after_s: float) -> list[Reply]:
        reply = self._service.json("GET", _JOBS, {"finishedTimeBegin": max(0, round(finished_after_s * 1000))})
        with expected_shape(self.url):
            return listed(reply["jobs"], "job")

    def job(self, job: str) -> Reply:
        return dict(self._get(job, "", "job"))

    def master_attempts(self, job: str) -> list[Reply]:
        return listed(self._get(job, "/jobattempts", "jobAttempts"), "jobAttempt")

    def tasks(self, job: str) -> list[Reply]:
        return listed(self._get(job, "/tasks", "tasks"), "task")

    def attempts(self, job: str, task: str) -> list[Reply]:
        return listed(self._get(job, f"/tasks/{quote(task)}/attempts", "taskAttempts"), "taskAttempt")

    def counters(self, job: str, task: str) -> dict[tuple[str, str], int]:
        return counters_in(self._get(job, f"/tasks/{quote(task)}/counters", "jobTaskCounters"), "taskCounterGroup")

    def settings(self, job: str) -> dict[str, str] | None:
        with suppress(ClusterError), expected_shape(self.url):
            found = listed(self._get(job, "/conf", "conf"), "property")
            return {each["name"]: str(each.get("value")) for each in found if each["name"] in SETTINGS_FOR_ADVICE}
        return None

    def _get(self, job: str, path: str, key: str) -> Any:
        try:
            return self._service.json("GET", f"{_JOBS}/{quote(job)}{path}")[key]
        except RemoteError as error:
            if error.status == 404 and not path:
                raise NoHistoryError(
                    f"The history server has no {job}. It keeps MapReduce jobs that have ended, by default for a week. "
                    "For one that is running use `watch`, and for one of `run` give the file from its --record."
                ) from None
            if error.is_by_job_acl:
                user = self._service.access.who
                raise ClusterError(f"{user} may not read {job}. Add that user to mapreduce.job.acl-view-job.") from None
            raise


class ServedJobs:
    def __init__(self, cluster: Cluster, warn: Warn) -> None:
        self._cluster, self._server, self._warn = cluster, HistoryServer(cluster), warn
        self._histories = cache(self._list)

    def find(self, name: str, application: Application | None) -> Job:
        outline = self._outline(name)
        return self._from_its_file(outline) or self._from_the_server(outline.id)

    def recent(self, wanted: Wanted, say: Warn) -> Iterator[Job]:
        with expected_shape(self._server.url):
            outlines = list(filter(wanted.includes, map(_outline, self._server.jobs(wanted.ended_after_s))))
        say(f"Reading {format_count(len(outlines), 'job')} from the history server")
        asked = left_out = 0
        for outline in sorted(outlines, key=lambda each: (each.submitted_s or 0) - each.end_s):
            if job := self._from_its_file(outline):
                yield job
            elif asked >= _MOST_TASKS_ASKED:
                left_out += 1
            else:
                if not asked:
                    say("Some histories cannot be read in HDFS. Asking the server for each task, which is slow.")
                try:
                    job = self._from_the_server(outline.id)
                except ClusterError as error:
                    self._warn(f"{outline.id} is left out. {error}")
                    asked += _FAILURE_COSTS if isinstance(error, UnreachableError) else 1
                else:
                    asked += 1 + sum(len(stage.tasks) for stage in job.stages.values())
                    yield job
        if left_out:
            self._warn(
                f"The {format_count(left_out, 'shortest job')} are left out, to spare the history server. Narrow "
                "--since, --queue or --owner, or run as a user who may read its folders in HDFS."
            )

    def check(self) -> str:
        self._server.jobs(time.time())
        return f"Its histories are at {self._server.url}."

    def _outline(self, name: str) -> Job:
        """A job without its stages."""
        with expected_shape(self._server.url):
            return _outline(self._server.job(job_of(name)))

    def _from_its_file(self, outline: Job) -> Job | None:
        for folder in self._folders(outline):
            # It may be another's, or have just been moved on.
            with suppress(YarnGrassError):
                if entry := self._histories(folder).get(outline.id):
                    with opened(entry) as file:
                        return next(read_jhist(file, entry.location, self._warn), None)
        return None

    def _from_the_server(self, job: str) -> Job:
        with expected_shape(self._server.url):
            return self._asked(self._outline(job))

    def _folders(self, job: Job) -> Iterator[str]:
        setting = self._cluster.configuration.get
        root = (setting("yarn.app.mapreduce.am.staging-dir") or "/tmp/hadoop-yarn/staging") + "/history"
        yield f"{setting('mapreduce.jobhistory.intermediate-done-dir') or f'{root}/done_intermediate'}/{job.owner}"
        done, number = setting("mapreduce.jobhistory.done-dir") or f"{root}/done", job.id.rpartition("_")[2]
        for days in (0, -1, 1) if number.isdecimal() else ():  # The day is by the server's own time zone.
            day = datetime.fromtimestamp(job.end_s, timezone.utc) + timedelta(days)
            yield f"{done}/{day:%Y/%m/%d}/{int(number) // _JOBS_IN_A_FOLDER:06d}"

    def _list(self, folder: str) -> dict[str, FileStatus]:
        path = "/" + folder.split("/", 3)[-1] if "://" in folder else folder
        try:
            entries = HdfsLocation(path, self._cluster).children(lambda name: name.endswith(".jhist"))
        except YarnGrassError:
            return {}
        return {entry.location.name.partition("-")[0]: entry for entry in entries}

    def _asked(self, job: Job) -> Job:
        job.registered_s, job.settings = job.launched_s, cache(partial(self._server.settings, job.id))
        if masters := [each for each in self._server.master_attempts(job.id) if moment_s(each["startTime"])]:
            first = min(masters, key=lambda each: int(each["startTime"]))
            job.launched_s, job.master_host = moment_s(first["startTime"]), host_name(first.get("nodeHttpAddress"))
            job.master_log_url = log_url(first.get("nodeHttpAddress"), first.get("containerId"), job.owner)
        tasks = [stage_of(job, each["type"].lower()).task(text(each["id"])) for each in self._server.tasks(job.id)]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            try:
                list(pool.map(partial(self._fetch_attempts, job), tasks))
                for stage in job.settle().stages.values():
                    list(pool.map(partial(self._fetch_counts, job.id, stage.kind), _worth_counting(stage)))
            finally:
                pool.shutdown(cancel_futures=True)
        return job

    def _fetch_attempts(self, job: Job, task: Task) -> None:
        for each in self._server.attempts(job.id, task.id):
            if (start_s := moment_s(each["startTime"])) and (end_s := moment_s(each["finishTime"])):
                host, outcome = host_name(each.get("nodeHttpAddress")), OUTCOMES.get(each["state"], "lost")
                error = "" if outcome == "won" else redacted(each.get("diagnostics"))
                log = log_url(each.get("nodeHttpAddress"), each.get("assignedContainerId"), job.owner)
                task.attempts.append(Attempt(text(each["id"]), host, start_s, end_s, outcome, error=error, log_url=log))

    def _fetch_counts(self, job: str, kind: str, task: Task) -> None:
        if (winner := task.winner) and (counts := counts_of(self._server.counters(job, task.id), kind, done=1.0)):
            winner.counts, task.size = counts, round(counts.bytes) or None


def _outline(reply: Reply) -> Job:
    return Job(
        text(reply["id"]),
        application=application_of(text(reply["id"])),
        name=redacted(reply.get("name")),
        owner=text(reply.get("user")),
        queue=text(reply.get("queue")),
        status=STATUSES.get(reply["state"], "unfinished"),
        error=redacted(reply.get("diagnostics")),
        is_uber=str(reply.get("uberized")).lower() == "true",
        submitted_s=moment_s(reply.get("submitTime")),
        launched_s=moment_s(reply.get("startTime")),
        end_s=moment_s(reply["finishTime"]) or 0.0,
    )


def _worth_counting(stage: Stage) -> list[Task]:
    if not (winners := stage.winners):
        return []
    usual_s = median_low(each.working_s for each in winners)
    longest_s = {name: max((each.working_s for each in task.attempts), default=0) for name, task in stage.tasks.items()}
    peers = set(sorted(longest_s, key=lambda name: abs(longest_s[name] - usual_s))[:_PEERS])
    return [task for name, task in stage.tasks.items() if name in peers or longest_s[name] > _SUSPECT * usual_s]
