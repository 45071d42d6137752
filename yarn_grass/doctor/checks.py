"""Checks that this machine can use the cluster. Only `probe` writes anything."""

import io
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from yarn_grass import native
from yarn_grass.config.units import DAY_S, format_count
from yarn_grass.errors import ClusterError, YarnGrassError, suggest
from yarn_grass.frameworks.adapter import MasterAbsentError, adapter_for, framework_name
from yarn_grass.frameworks.mapreduce.live import JobMaster
from yarn_grass.frameworks.proxy import Proxy
from yarn_grass.hadoop.authentication import AuthenticationError
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.hadoop.replies import RemoteError
from yarn_grass.hadoop.resource_manager import POOL_TYPE, queue_names
from yarn_grass.storage.location import Location

TRIED_RELEASES = ("2.10.2", "3.4.2", "3.5.0")
_PROBE_WAIT_S = 120.0
_MASTERS_TRIED = 3

_Result = tuple[str, str]  # ok, warn, fail or skip, and a line with any remedy


@dataclass(frozen=True)
class Check:
    name: str
    status: str
    detail: str


class Doctor:
    def __init__(self, cluster: Cluster, queue: str, python: str | None) -> None:
        self._cluster = cluster
        self._queue = queue
        self._python = python

    def checks(self, probe: bool) -> Iterator[Check]:
        """One that cannot be made, since another that it needs has failed, is skipped."""
        plan: list[tuple[str, Callable[[], _Result], tuple[str, ...]]] = [
            ("compiled module", _compiled_module, ()),
            ("configuration", self._configuration, ()),
            ("ResourceManager", self._resource_manager, ("configuration",)),
            ("authentication", self._authentication, ("ResourceManager",)),
            ("release", self._release, ("authentication",)),
            ("nodes", self._nodes, ("authentication",)),
            ("queue", self._queue_state, ("authentication",)),
            ("proxy", self._proxy, ("authentication",)),
            ("frameworks", self._frameworks, ("authentication",)),
        ]
        if probe:
            plan += [("DataNode", self._data_node, ()), ("Python", self._node_python, ("nodes", "queue", "DataNode"))]
        failed: dict[str, str] = {}  # each with the first check to blame
        for name, check, needs in plan:
            if blocker := next((failed[need] for need in needs if need in failed), None):
                failed[name] = blocker
                yield Check(name, "skip", f"Fix the failed {blocker} check first.")
                continue
            try:
                status, detail = check()
            except YarnGrassError as error:
                status, detail = "fail", str(error)
            if status == "fail":
                failed[name] = name
            yield Check(name, status, " ".join(detail.split()))

    def _configuration(self) -> _Result:
        url = " or ".join(self._cluster.resource_manager.endpoints.urls)
        source = "the settings" if self._cluster.settings.resource_manager else self._cluster.configuration.folder
        return "ok", f"The ResourceManager is {url}, from {source}."

    def _resource_manager(self) -> _Result:
        try:
            self._cluster.resource_manager.version()
        except AuthenticationError:
            pass  # That is the next check's to report.
        except RemoteError as error:
            if error.status == 404 and "RPC" not in str(error):
                raise ClusterError(
                    f"{error}. Is that a ResourceManager's web address? Its port is often 8088."
                ) from None
            if error.status not in (401, 403):
                raise
        return "ok", "It answers."

    def _authentication(self) -> _Result:
        applications = format_count(len(self._cluster.resource_manager.applications()), "active application")
        return "ok", f"Connected as {self._cluster.user}, who can see {applications}."

    def _release(self) -> _Result:
        if (version := self._cluster.resource_manager.version()) in TRIED_RELEASES:
            return "ok", f"Hadoop {version}, on which yarn-grass has been tried."
        tried = ", ".join(TRIED_RELEASES)
        return "warn", f"Hadoop {version} has not been tried, only {tried}. Run `watch` without --act at first."

    def _nodes(self) -> _Result:
        nodes = self._cluster.resource_manager.nodes()
        unwell = [node for node in nodes if node.state != "RUNNING"]
        healthy = len(nodes) - len(unwell)
        reports = "".join(f" {node.host} is {node.state}. {node.health_report}" for node in unwell[:3])
        line = f"{healthy} of {format_count(len(nodes), 'node')} healthy.{reports}"
        if unwell or not nodes:
            return "warn" if healthy else "fail", f"{line} See the NodeManagers' logs: a disk over 90% full is common."
        return ("ok", line) if healthy > 1 else ("warn", f"{line} With no other node, a kill or a copy seldom helps.")

    def _queue_state(self) -> _Result:
        queues, is_fair = self._cluster.resource_manager.queues()
        states = [state for path, state in queues.items() if self._queue in queue_names(path)]
        if not states and is_fair:
            made = "The fair scheduler places each job by its rules, and may make the queue then."
            if self._queue == "default":
                return "ok", made
            return "warn", f"There is no queue {self._queue!r} now. {made} --probe tries that."
        if not states:
            known = [path.removeprefix("root.") for path in queues]
            return "fail", f"There is no queue {self._queue!r}: give one with --queue. {suggest(self._queue, known)}"
        if "RUNNING" not in states:
            return "fail", f"The queue {self._queue} is {states[0]}. Give another with --queue."
        return "ok", f"The queue {self._queue} is running."

    def _proxy(self) -> _Result:
        cluster = self._cluster
        proxy, applications = Proxy(cluster.resource_manager), cluster.resource_manager.applications()
        running = [each for each in applications if each.type == "MAPREDUCE" and each.state == "RUNNING"]
        problem: _Result = "skip", "This check needs a running MapReduce job. Run `doctor` again during a job."
        for application in running[:_MASTERS_TRIED]:
            master = JobMaster(proxy, application, lambda: None)
            try:
                master.stages()
            except MasterAbsentError:
                continue
            except ClusterError as error:
                problem = "fail", f"{master.id}: {error} `watch` needs {application.tracking_url}."
            else:
                return "ok", f"Read the tasks of {master.id} through YARN's web proxy."
        return problem

    def _frameworks(self) -> _Result:
        used = Counter[str]()
        for application in self._cluster.resource_manager.applications_since(time.time() - DAY_S):
            used[application.type.upper()] += application.memory_mb_s
        if not (total := used.total()):
            return "skip", "Nothing has run in the last day."
        status, parts = "ok", []
        for kind, use in used.most_common():
            adapter, logs = adapter_for(kind), "" if kind == POOL_TYPE else "`explain` does not know its logs."
            try:
                logs = adapter.history_service(self._cluster, lambda _: None).check() if adapter else logs
            except YarnGrassError as error:
                status, logs = "warn", f"`explain` cannot read its logs. {error}"
            parts.append(f"{framework_name(kind)} has {use / total:.0%}. {logs}")
        return status, f"Of the last day's container time: {' '.join(parts)}"

    def _data_node(self) -> _Result:
        from yarn_grass.pool.yarn.staging import make_staging

        content = secrets.token_bytes(1024)
        with ExitStack() as stack:
            name = f"doctor-{secrets.token_hex(4)}"
            folder = make_staging(self._cluster, name, lambda made: stack.callback(_remove, made))
            (folder / "probe").write([content])
            if b"".join((folder / "probe").read(0, len(content))) != content:
                return "fail", "A file came back changed. Is something rewriting HTTP on the way to the DataNodes?"
        return "ok", f"Wrote and read a file in {folder.parent}."

    def _node_python(self) -> _Result:
        from mrjob.step import StepFailedException

        from yarn_grass.doctor.probe_job import DoctorProbe
        from yarn_grass.engine.options import RunOptions
        from yarn_grass.engine.runner import Runner

        job = DoctorProbe(["--no-conf"]).sandbox(stdin=io.BytesIO(b"probe\n"))  # type: ignore[no-untyped-call]
        options = RunOptions("yarn", 1, "none", queue=self._queue, worker_memory="256MiB", python=self._python)
        settings = self._cluster.settings
        with Runner(
            job, options, replace(settings, container_timeout=min(settings.container_timeout, _PROBE_WAIT_S))
        ) as runner:
            try:
                runner.run()
            except StepFailedException as error:
                return "fail", str(error.reason)
            ((host, (version, reported)),) = job.parse_output(runner.cat_output())
        ran = f"Ran a task with Python {version} on {host}"
        if not reported:
            return "ok", f"{ran}, which loaded the compiled module."
        if (obstacle := native.Obstacle(*reported)) == native.obstacle():  # The first check has said it.
            return "ok", f"{ran}."
        return "warn", f"{ran}. {obstacle.advice(host)}"


def _compiled_module() -> _Result:
    if not (obstacle := native.obstacle()):
        return "ok", "It loads."
    return ("ok", f"It {obstacle.detail}.") if obstacle.code == "off" else ("warn", obstacle.advice())


def _remove(folder: Location) -> None:
    with suppress(ClusterError):  # It may never have been made, and that is the error to show.
        folder.delete()
