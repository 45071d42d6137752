"""Jobs for the stand-in server: real replies, with the figures changed to follow a script."""

import json
import math
import time
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from yarn_grass.typed_json import Json

_CLUSTER = 1700000000000


@cache
def recorded() -> Json:
    replies: Json = json.loads(Path(__file__).with_name("replies.json").read_bytes())
    return replies


@dataclass
class ScriptedTask:
    """It began `age_s` before it was made, and goes at an even rate. A negative age is a task that waits."""

    age_s: float
    duration_s: float
    kind: str = "map"
    host: str = "node1"
    records: int = 1_000_000
    frozen_at: float | None = None  # the share at which it hangs
    other_attempts: list[str] = field(default_factory=list)  # their states
    killed: bool = False
    made_at: float = field(default_factory=time.time)

    @property
    def elapsed_s(self) -> float:
        elapsed_s = max(0.0, self.age_s + time.time() - self.made_at)
        return elapsed_s if self.frozen_at is not None or self.killed else min(elapsed_s, self.duration_s)

    @property
    def done(self) -> float:
        return min(self.elapsed_s / self.duration_s, math.inf if self.frozen_at is None else self.frozen_at)

    @property
    def state(self) -> str:
        if self.frozen_at is None and self.done >= 1 and not self.killed:
            return "SUCCEEDED"
        return "RUNNING" if self.elapsed_s else "SCHEDULED"


@dataclass
class ScriptedJob:
    number: int
    tasks: list[ScriptedTask]
    application_fields: Json = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def application_id(self) -> str:
        return f"application_{_CLUSTER}_{self.number:04d}"

    def application(self, proxy_url: str) -> Json:
        own = {"id": self.application_id, "trackingUrl": f"{proxy_url}/proxy/{self.application_id}/"}
        return {**recorded()["app"], **own, **self.application_fields}

    def reply(self, parts: list[str]) -> Any:
        """For the path under .../jobs/ID."""
        match parts:
            case []:
                killed = {
                    f"killed{kind.title()}Attempts": sum(
                        task.killed + task.other_attempts.count("KILLED") for task in self.tasks if task.kind == kind
                    )
                    for kind in ("map", "reduce")
                }
                return {"job": recorded()["job"] | killed}
            case ["conf"]:
                settings = {"mapreduce.output.fileoutputformat.outputdir": "hdfs:///out", **self.settings}
                own = [{"name": name, "value": value} for name, value in settings.items()]
                return {"conf": {"property": [*recorded()["conf"], *own]}}
            case ["tasks"]:
                sorts = any(task.kind == "reduce" for task in self.tasks)
                return {"tasks": {"task": [self._task(number, sorts) for number in range(len(self.tasks))]}}
            case ["tasks", task, "attempts"]:
                return {"taskAttempts": {"taskAttempt": self._attempts(task)}}
            case ["tasks", task, "attempts", _, "counters"]:
                return _counters(self.task_named(task))
            case ["tasks", task, "attempts", _, "state"]:
                return {"state": self._attempts(task)[0]["state"]}
        raise KeyError(parts)

    def task_named(self, task_id: str) -> ScriptedTask:
        return self.tasks[int(task_id.rpartition("_")[2])]

    def _task(self, number: int, sorts: bool) -> Json:
        task = self.tasks[number]
        name, state = f"{_CLUSTER}_{self.number:04d}_{task.kind[0]}_{number:06d}", task.state
        reading_share = 0.667 if sorts and task.kind == "map" and state == "RUNNING" else 1
        return {
            **recorded()["tasks"][state],
            "id": f"task_{name}",
            "type": task.kind.upper(),
            "progress": 0 if task.killed else 100 * task.done * reading_share,
            "startTime": round(1000 * (task.made_at - (task.age_s if task.elapsed_s else 0))),
            "elapsedTime": round(1000 * task.elapsed_s),
            "successfulAttempt": f"attempt_{name}_0" if state == "SUCCEEDED" else "",
        }

    def _attempts(self, task_id: str) -> list[Json]:
        task = self.task_named(task_id)
        listed = self._task(int(task_id.rpartition("_")[2]), any(each.kind == "reduce" for each in self.tasks))
        first = recorded()["attempt"] | {name: listed[name] for name in ("type", "progress", "startTime", "state")}
        first |= {"nodeHttpAddress": f"{task.host}:8042"} | (
            {"state": "KILLED", "progress": 100} if task.killed else {}
        )
        unplaced = {"nodeHttpAddress": "", "startTime": 0, "progress": 0}
        others = [first | unplaced | {"state": state} for state in [*task.other_attempts, *["STARTING"] * task.killed]]
        return [each | {"id": f"{task_id.replace('task', 'attempt')}_{n}"} for n, each in enumerate([first, *others])]


def _counters(task: ScriptedTask) -> Any:
    # A reducer reads its records in the last third of its progress.
    read = round(task.records * (task.done if task.kind == "map" else max(0.0, 3 * task.done - 2)))
    values = {"MAP_INPUT_RECORDS": read, "MAP_OUTPUT_RECORDS": read, "HDFS_BYTES_READ": 100 * read}
    reply = deepcopy(recorded()["counters"])
    for group in reply["jobTaskAttemptCounters"]["taskAttemptCounterGroup"]:
        for counter in group["counter"]:
            counter["value"] = values.get(counter["name"], counter["value"])
            counter["name"] = counter["name"].replace("MAP_", f"{task.kind.upper()}_")
    return reply


@dataclass
class ScriptedSparkJob(ScriptedJob):
    """One stage. A task reads 100 bytes for each record."""

    label: str = "count at Job.scala:7"

    def application(self, proxy_url: str) -> Json:
        return super().application(proxy_url) | {"applicationType": "SPARK"}

    def reply(self, parts: list[str]) -> Any:
        """For the path under .../applications/ID."""
        tasks = [self._spark_task(number) for number, task in enumerate(self.tasks) if task.elapsed_s]
        running = {str(each["taskId"]): each for each in tasks if each["status"] == "RUNNING"}
        match parts:
            case ["environment"]:
                return {"sparkProperties": list(self.settings.items())}
            case ["stages"]:
                counts = {"numTasks": len(self.tasks), "numCompleteTasks": len(tasks) - len(running)}
                return (
                    [{"stageId": 3, "attemptId": 0, "name": self.label, "tasks": running, **counts}] if running else []
                )
            case ["stages", "3", "0", "taskList"]:
                return [each for each in tasks if each["status"] == "SUCCESS"]
        raise KeyError(parts)

    def _spark_task(self, number: int) -> Json:
        task = self.tasks[number]
        records, took_ms = round(task.records * task.done), round(1000 * task.elapsed_s)
        metrics = {"executorRunTime": took_ms, "inputMetrics": {"recordsRead": records, "bytesRead": 100 * records}}
        return {
            "taskId": number,
            "index": number,
            "attempt": 0,
            "host": task.host,
            "executorId": task.host,
            "status": "SUCCESS" if task.state == "SUCCEEDED" else "RUNNING",
            "launchTime": time.strftime("%Y-%m-%dT%H:%M:%S.000GMT", time.gmtime(task.made_at - task.age_s)),
            "duration": took_ms,
            "taskMetrics": metrics,
            "executorLogs": {
                "stderr": f"http://{task.host}:8042/node/containerlogs/container_1/ana/stderr?start=-4096"
            },
        }
