"""The ResourceManager's REST API."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from yarn_grass.errors import ClusterError
from yarn_grass.hadoop.authentication import Access
from yarn_grass.hadoop.http import Endpoints, Service
from yarn_grass.hadoop.ids import job_of
from yarn_grass.hadoop.replies import expected_shape, listed
from yarn_grass.hadoop.submission import Submission

OUTAGE_LIMIT_S = 900.0  # how long a job waits for it to come back, as Hadoop's own masters do
POOL_TYPE = "YARN-GRASS"
# People give the address with as much of the API's path as their gateway's guide shows.
_API_PATH = re.compile(r"(/ws(/v1(/cluster)?)?|/cluster|(?<=/resourcemanager)/v1(/cluster)?)/*$")
_KNOX = re.compile(r"/[^/]+/[^/]+/resourcemanager$|/resourcemanager/v1(/cluster)?$")
_NODE_STATES = "NEW,RUNNING,UNHEALTHY,DECOMMISSIONING,LOST"


@dataclass(frozen=True)
class Node:
    id: str
    host: str
    rack: str
    state: str
    health_report: str
    http_address: str
    containers: int
    memory_mb: int
    free_memory_mb: int
    vcores: int
    label: str = ""


@dataclass(frozen=True)
class Application:
    id: str
    name: str
    user: str
    queue: str
    type: str
    state: str
    final_status: str
    progress: float  # from 0 to 1
    diagnostics: str
    master_logs_url: str
    tracking_url: str
    elapsed_s: float
    memory_mb: int  # allocated now
    containers: int
    vcore_s: int = 0  # used so far
    memory_mb_s: int = 0
    master_host: str = ""  # once its master has a container
    submitted_at: float = 0.0  # in seconds since the epoch, or 0
    launched_at: float = 0.0  # when its master got that container. Hadoop 2 does not say.
    ended_at: float = 0.0

    @property
    def ended(self) -> bool:
        return self.state in ("FINISHED", "FAILED", "KILLED")

    @property
    def job_id(self) -> str:
        """A MapReduce job has an id of its own, and anything else goes by its application's."""
        return job_of(self.id) if self.type == "MAPREDUCE" else self.id

    @property
    def waiting_reason(self) -> str:
        """YARN's own, without the time at which it last gave it."""
        return re.sub(r"^\[[^]]*\]\s*", "", self.diagnostics) or f"It is {self.state}."


class ResourceManager:
    def __init__(self, endpoints: Endpoints, root: str, access: Access, retry: bool = True) -> None:
        remedy = "Check that it is running, and its web address in --resource-manager or HADOOP_CONF_DIR."
        self._service = Service("the ResourceManager", endpoints, access, remedy, retry)
        self._root = root
        self.endpoints = endpoints
        self.access = access

    @classmethod
    def at(cls, urls: str | Sequence[str], access: Access) -> "ResourceManager":
        endpoints = Endpoints(urls)
        is_knox = _KNOX.search(urlsplit(endpoints.active).path)
        endpoints.trim(_API_PATH)
        return cls(endpoints, "/v1/cluster" if is_knox else "/ws/v1/cluster", access)

    def for_polling(self, timeout_s: float | None = None) -> "ResourceManager":
        """The same, but it tries each address once, and waits for no failover."""
        access = replace(self.access, timeout_s=timeout_s or self.access.timeout_s)
        return ResourceManager(self.endpoints, self._root, access, retry=False)

    @property
    def url(self) -> str:
        return self.endpoints.active

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    def page_of(self, application_id: str) -> str:
        return f"{self.url}/cluster/app/{application_id}"

    def setting(self, name: str) -> str | None:
        return self._service.setting(name)

    def masters_log(self, application: Application, name: str, size: int) -> str:
        """The end of one of its logs, from its node, which shows it to those whom the application's ACL allows."""
        node, found, rest = application.master_logs_url.partition("/node/containerlogs/")
        if not found:
            raise ClusterError(f"{application.id} has no ApplicationMaster whose log can be read.")
        url = f"{node}/ws/v1/node/containerlogs/{rest.partition('/')[0]}/{name}"
        reply = self._service.request("GET", url, {"size": -size}, accept="text/plain").content.decode(errors="replace")
        # Hadoop 3 frames it.
        return reply.split("\nLogContents:\n", 1)[-1].split(f"End of LogType:{name}", 1)[0]

    def version(self) -> str:
        reply = self._service.json("GET", f"{self._root}/info")
        with expected_shape(self.url):
            return str(reply["clusterInfo"]["hadoopVersion"])

    def queues(self) -> tuple[dict[str, str], bool]:
        """The state of each leaf queue, by its whole path, and whether the scheduler is the fair one."""
        reply = self._service.json("GET", f"{self._root}/scheduler")
        with expected_shape(self.url):
            scheduler = reply["scheduler"]["schedulerInfo"]
            return dict(_leaf_queues(scheduler.get("rootQueue", scheduler), parent="")), "rootQueue" in scheduler

    def nodes(self) -> list[Node]:
        reply = self._service.json("GET", f"{self._root}/nodes", {"states": _NODE_STATES})
        with expected_shape(self.url):
            return [_node(node) for node in listed(reply.get("nodes"), "node")]

    def applications(self, states: str = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING") -> list[Application]:
        reply = self._service.json("GET", f"{self._root}/apps", {"states": states, "deSelects": "resourceRequests"})
        with expected_shape(self.url):
            return [_application(app) for app in listed(reply.get("apps"), "app")]

    def applications_since(self, since_s: float) -> list[Application]:
        """Those that are running, and those that it remembers to have ended since then."""
        query: dict[str, str | int] = {
            "finishedTimeBegin": max(1, round(since_s * 1000)),
            "deSelects": "resourceRequests",
        }
        reply = self._service.json("GET", f"{self._root}/apps", {"states": "FINISHED,FAILED,KILLED", **query})
        with expected_shape(self.url):
            return [*map(_application, listed(reply.get("apps"), "app")), *self.applications("RUNNING")]

    def application(self, application_id: str) -> Application:
        reply = self._service.json("GET", f"{self._root}/apps/{application_id}")
        with expected_shape(self.url):
            return _application(reply["app"])

    def new_application(self) -> tuple[str, int]:
        """An id to submit under, and the most memory that one container may have, in MiB."""
        reply = self._service.json("POST", f"{self._root}/apps/new-application", repeatable=True)
        with expected_shape(self.url):
            return reply["application-id"], int(reply["maximum-resource-capability"]["memory"])

    def submit(self, application_id: str, submission: Submission) -> None:
        resources = [
            {
                "key": name,
                "value": {
                    "resource": file.uri,
                    "type": "ARCHIVE" if file.is_archive else "FILE",
                    "visibility": "PRIVATE" if file.is_cached else "APPLICATION",
                    "size": file.size,
                    "timestamp": file.modified_ms,
                },
            }
            for name, file in submission.resources.items()
        ]
        asked = submission.requirements
        optional = {
            "application-tags": asked.tags and {"tag": list(asked.tags)},
            "priority": asked.priority,
            "app-node-label-expression": asked.label,
            "am-container-node-label-expression": asked.master_label,
        }
        acls = [{"key": "VIEW_APP", "value": asked.viewers}] if asked.viewers else []
        tokens = [{"key": name, "value": token} for name, token in submission.tokens.items()]
        body = {
            "application-id": application_id,
            "application-name": submission.name,
            "application-type": POOL_TYPE,
            "queue": submission.queue or "default",
            "max-app-attempts": asked.most_masters,
            **{name: value for name, value in optional.items() if value},
            "resource": {"memory": submission.memory_mb, "vCores": 1},
            "am-container-spec": {
                "local-resources": {"entry": resources},
                "commands": {"command": submission.command},
                **({"credentials": {"tokens": {"entry": tokens}}} if tokens else {}),
                **({"application-acls": {"entry": acls}} if acls else {}),
            },
        }
        # YARN takes a second submission of one id as the same application.
        self._service.request("POST", f"{self._root}/apps", body=body, repeatable=True)

    def kill(self, application_id: str) -> None:
        path = f"{self._root}/apps/{application_id}/state"
        self._service.request("PUT", path, body={"state": "KILLED"}, repeatable=True)


def _leaf_queues(queue: Mapping[str, Any], parent: str) -> Iterator[tuple[str, str]]:
    """The capacity scheduler gives short names under `queues`, and the fair one whole paths under `childQueues`."""
    path = f"{parent}.{queue.get('queueName', 'default').rpartition('.')[2]}".lstrip(".")
    children = listed(queue.get("queues") or queue.get("childQueues"), "queue")
    if not children:
        yield path, queue.get("state") or "RUNNING"
    for child in children:
        yield from _leaf_queues(child, path)


def _node(node: Mapping[str, Any]) -> Node:
    return Node(
        id=node["id"],
        host=node["nodeHostName"],
        rack=node.get("rack", ""),
        state=node["state"],
        health_report=node.get("healthReport") or "",
        http_address=node.get("nodeHTTPAddress") or "",
        containers=int(node.get("numContainers", 0)),
        memory_mb=int(node.get("usedMemoryMB", 0)) + int(node.get("availMemoryMB", 0)),
        free_memory_mb=int(node.get("availMemoryMB", 0)),
        vcores=int(node.get("usedVirtualCores", 0)) + int(node.get("availableVirtualCores", 0)),
        label=next(iter(listed(node, "nodeLabels")), ""),
    )


def _application(app: Mapping[str, Any]) -> Application:
    return Application(
        id=app["id"],
        name=app.get("name", ""),
        user=app.get("user", ""),
        queue=app.get("queue", ""),
        type=app.get("applicationType", ""),
        state=app["state"],
        final_status=app.get("finalStatus", "UNDEFINED"),
        progress=float(app.get("progress", 0)) / 100,
        diagnostics=(app.get("diagnostics") or "").strip(),
        master_logs_url=app.get("amContainerLogs", ""),
        # An unmanaged master's is not the proxy's, but whatever it chose.
        tracking_url="" if str(app.get("unmanagedApplication")).lower() == "true" else app.get("trackingUrl") or "",
        elapsed_s=int(app.get("elapsedTime", 0)) / 1000,
        # -1 before it runs and after.
        memory_mb=max(0, int(app.get("allocatedMB", 0))),
        containers=max(0, int(app.get("runningContainers", 0))),
        vcore_s=int(app.get("vcoreSeconds", 0)),
        memory_mb_s=max(0, int(app.get("memorySeconds", 0))),
        master_host=(app.get("amHostHttpAddress") or "").rpartition(":")[0],
        submitted_at=int(app.get("startedTime", 0)) / 1000,
        launched_at=int(app.get("launchTime", 0)) / 1000,
        ended_at=int(app.get("finishedTime", 0)) / 1000,
    )


def queue_names(queue: str) -> list[str]:
    """What a queue answers to: root.etl.daily is in root.etl and in etl, and is daily."""
    parts = queue.removeprefix("root.").split(".")
    paths = [".".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
    return ["root", *paths, *(f"root.{path}" for path in paths), parts[-1]]
