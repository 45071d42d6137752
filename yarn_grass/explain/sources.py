"""The jobs that `explain`'s arguments name, and with none, the cluster's recent jobs and what is missing from those."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain
from typing import NamedTuple

from yarn_grass.config.units import DAY_S
from yarn_grass.errors import ClusterError, UsageError, YarnGrassError
from yarn_grass.events.history import ACCEPTED, jobs_in_file, jobs_in_folder
from yarn_grass.frameworks.adapter import (
    HistoryService,
    NoHistoryError,
    Wanted,
    adapter_for,
    adapters,
    framework_name,
    framework_names,
)
from yarn_grass.frameworks.model import Job
from yarn_grass.frameworks.reading import Warn, web_address
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.hadoop.ids import HADOOP_ID, application_of
from yarn_grass.hadoop.resource_manager import POOL_TYPE, Application, queue_names
from yarn_grass.storage import locate

_ASIDE_S = 5.0  # for an answer that can be done without


@dataclass(frozen=True)
class Choice:
    job: str | None = None
    since_s: float | None = None
    queue: str | None = None
    owner: str | None = None

    def includes(self, job: Job, ended_at: float | None) -> bool:
        return (
            (not self.job or self.job in (job.id, job.application))
            and (not self.queue or self.queue in queue_names(job.queue or ""))
            and (not self.owner or self.owner == job.owner)
            and (not self.since_s or ended_at is None or ended_at >= time.time() - self.since_s)
        )


class Unseen(NamedTuple):
    """Applications that ran, and have no history that could be read."""

    framework: str
    reason: str
    applications: int
    share: float  # of the memory-seconds of all that were asked for


class Sources:
    def __init__(self, cluster: Cluster, choice: Choice, warn: Warn, say: Callable[[str], None]) -> None:
        self._cluster, self._choice, self._warn, self._say = cluster, choice, warn, say
        self.unseen: list[Unseen] | None = None  # once the cluster's recent jobs have been gone through

    def jobs(self, names: Sequence[str]) -> Iterator[Job]:
        """Each once, though a folder may hold a history twice."""
        names = names or ([self._choice.job] if self._choice.job else [])
        seen = set()
        for job in chain.from_iterable(map(self._in, names)) if names else self._recent():
            ended_at = None if job.submitted_s is None else job.submitted_s + job.end_s
            if (identity := (job.id, job.driver, job.submitted_s)) not in seen and self._choice.includes(job, ended_at):
                seen.add(identity)
                yield job

    @cached_property
    def _services(self) -> dict[str, Callable[[], HistoryService]]:
        """Each is made on first use, since that fails if the configuration does not name it."""
        return {
            each.application_type: cache(partial(each.history_service, self._cluster, self._warn))
            for each in adapters()
        }

    def _in(self, name: str) -> Iterator[Job]:
        if HADOOP_ID.fullmatch(name) and not os.path.exists(name):
            yield self._by_id(name)
        elif not name or not (entry := locate(name, self._cluster).entry()):
            raise UsageError(f"There is no {name!r}. Give a job's id, a folder, or {ACCEPTED}.")
        else:
            yield from (jobs_in_folder if entry.is_folder else jobs_in_file)(entry, self._warn)

    def _by_id(self, name: str) -> Job:
        application = None
        with suppress(YarnGrassError):  # It forgets an application long before its history goes.
            application = self._cluster.resource_manager.for_polling(_ASIDE_S).application(application_of(name))
        kinds = (
            [application.type.upper()] if application else list(self._services)[: 1 if name.startswith("job") else None]
        )
        if application and kinds[0] not in self._services:
            raise ClusterError(f"{name} is of the type {application.type}. {_why_unseen(application, {})}")
        errors = []
        for kind in kinds:
            try:
                return self._as_yarn_saw(self._services[kind]().find(name, application), application)
            except YarnGrassError as error:
                errors.append(error)
        if len(errors) == 1:
            raise errors[0]
        kind_of_error = UsageError if isinstance(errors[0], UsageError) else ClusterError
        raise kind_of_error("\n  ".join([f"No history of {name} was found.", *map(str, errors)]))

    def _recent(self) -> Iterator[Job]:
        since_s, known = time.time() - (self._choice.since_s or DAY_S), None
        try:
            known = {each.id: each for each in self._cluster.resource_manager.for_polling().applications_since(since_s)}
        except UsageError:
            pass  # Only histories were named.
        except ClusterError as error:
            self._warn(f"What else ran is not known. {error}")
        wanted = Wanted(since_s, lambda job: self._choice.includes(job, None), known or {})
        seen, failures = set(), dict[str, YarnGrassError]()
        for kind, service in self._services.items():
            try:
                for job in service().recent(wanted, self._say):
                    seen.add(job.application)
                    yield self._as_yarn_saw(job, wanted.applications.get(job.application or ""))
                service().check()
            except YarnGrassError as error:
                failures[kind] = error
        if known is not None:
            asked = list(filter(wanted.includes_application, known.values()))
            self.unseen = _unseen(asked, seen, failures)
        # A framework that has left no trace of being installed is no fault.
        for failure in (each for each in failures.values() if not isinstance(each, NoHistoryError)):
            if not seen and not self.unseen:
                raise failure
            if known is None or not isinstance(failure, UsageError):
                self._warn(str(failure))

    def _as_yarn_saw(self, job: Job, application: Application | None) -> Job:
        """A history begins only once its master runs, and may not know its queue or how it ended."""
        if not application or job.submitted_s is None:
            return job
        if application.submitted_at and (earlier_s := job.submitted_s - application.submitted_at) > 0:
            job.count_from(-earlier_s)
            job.submitted_s = application.submitted_at
        if application.launched_at:
            # A driver in client mode starts before its master, and its log does not show the wait in the queue.
            latest_s = job.end_s if job.registered_s is None else job.launched_s or 0.0
            job.launched_s = max(0.0, min(latest_s, application.launched_at - job.submitted_s))
        job.queue, job.master_host = job.queue or application.queue, job.master_host or application.master_host
        job.application_url = web_address(self._cluster.resource_manager.page_of(application.id))
        job.master_log_url = web_address(application.master_logs_url) or job.master_log_url
        if application.final_status in ("FAILED", "KILLED"):
            job.status = application.final_status.lower()
        return job


def _unseen(
    applications: Sequence[Application], seen: Set[str | None], failures: Mapping[str, Exception]
) -> list[Unseen]:
    groups = defaultdict(list)
    for each in (each for each in applications if each.id not in seen):
        groups[framework_name(each.type), _why_unseen(each, failures)].append(each.memory_mb_s)
    total = max(1, sum(each.memory_mb_s for each in applications))
    found = (Unseen(*key, len(uses), sum(uses) / total) for key, uses in groups.items())
    return sorted(found, key=lambda each: -each.share)


def _why_unseen(application: Application, failures: Mapping[str, Exception]) -> str:
    if application.type == POOL_TYPE:
        return "To explain a job of `yarn-grass run`, run it with --record FILE, and give `explain` that file."
    if not (adapter := adapter_for(application.type)):
        return f"Only the histories of {framework_names()} are read."
    if not application.ended:
        return "It has not ended. `watch` follows what is running."
    return str(failures.get(adapter.application_type) or adapter.without_history)
