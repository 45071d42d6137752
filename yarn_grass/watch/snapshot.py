"""What the watcher knows: which applications it watches, each job's last report, and the snapshot that sums them up.
`Snapshot.as_json` is the output of `watch --json`.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from yarn_grass.config.settings import WatchSettings
from yarn_grass.diagnosis.findings import VERDICTS, Finding, describe, describe_slow_node
from yarn_grass.diagnosis.hindsight import JudgedStage
from yarn_grass.diagnosis.hosts import SlowNode
from yarn_grass.diagnosis.verdicts import judge_accepted
from yarn_grass.errors import UsageError, refuse_empty
from yarn_grass.frameworks.adapter import Listing, adapter_for, framework_name, framework_names
from yarn_grass.frameworks.reading import web_address
from yarn_grass.frameworks.redaction import redacted
from yarn_grass.hadoop.ids import HADOOP_ID, application_of
from yarn_grass.hadoop.resource_manager import Application, queue_names
from yarn_grass.typed_json import Json

_HAS_MASTER = re.compile(r"waiting for AM container to (be launched|Register)")


@dataclass(frozen=True)
class Scope:
    queue: str | None = None
    owner: str | None = None
    application: str | None = None  # or its job's id

    def __post_init__(self) -> None:
        # An unset shell variable must not widen a watch that acts to the whole cluster.
        refuse_empty({"--queue": self.queue, "--owner": self.owner, "--app": self.application})
        if self.application and not HADOOP_ID.fullmatch(self.application):
            raise UsageError(f"--app {self.application} is not an id, such as application_1700000000000_0042.")

    def includes(self, application: Application) -> bool:
        return (
            (not self.queue or self.queue in queue_names(application.queue))
            and (not self.owner or self.owner == application.user)
            and (not self.application or application_of(self.application) == application.id)
        )

    def analyses(self, application: Application) -> bool:
        return self.includes(application) and application.state == "RUNNING" and is_followed(application)


def is_followed(application: Application) -> bool:
    adapter = adapter_for(application.type)
    return bool(adapter and not isinstance(adapter.watching, Listing))


@dataclass(frozen=True)
class PhaseStatus:
    kind: str
    tasks: int
    finished: int
    running: int
    waves_left: float | None
    switch_at_tasks_left: int | None
    rule: str | None
    typical_s: float | None  # None: no peers to compare
    stage: str | None = None  # with its SQL or its call site, where a job has many


@dataclass
class JobReport:
    """What one visit found."""

    seen_at: float
    phases: list[PhaseStatus] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    launches: Json | None = None
    suspect: bool = False
    settled: bool = False  # more polls, just now, would show no stall that these have not
    heard: list[tuple[float, str | None]] = field(default_factory=list)  # each attempt's last move, and its host
    finished_at: float = -math.inf  # when a task was last seen to have
    ended_stages: list[JudgedStage] = field(default_factory=list)  # since the last visit


@dataclass(frozen=True)
class Snapshot:
    acting: bool
    error: str | None = None  # why the ResourceManager's last answer is not its latest
    age_s: float | None = None  # of that answer
    analysed_share: float | None = None  # of the memory in use; None on an idle cluster
    findings: list[Json] = field(default_factory=list)
    slow_nodes: list[Json] = field(default_factory=list)
    jobs: list[Json] = field(default_factory=list)
    not_analysed: list[Json] = field(default_factory=list)
    accepted: int = 0  # applications whose ApplicationMaster is not running yet
    kills: Mapping[str, int] = field(default_factory=dict)

    def as_json(self) -> Json:
        return asdict(self)


def summarise(
    applications: Sequence[Application],
    reports: Mapping[str, tuple[JobReport | None, str | None]],
    killed: Mapping[object, tuple[Finding, float]],
    slow_nodes: Sequence[SlowNode],
    scope: Scope,
    settings: WatchSettings,
    now: float,
    page_of: Callable[[str], str],
) -> tuple[Snapshot, list[Finding]]:
    """`reports` has each watched job's last report and gap. Also gives the findings on stuck applications."""
    findings = [finding.as_json() | {"age_s": round(now - seen_at, 1)} for finding, seen_at in killed.values()]
    jobs, not_analysed, stuck = [], [], []
    analysed_mb = 0
    for application in filter(scope.includes, applications):
        identity = {
            "job": application.job_id,
            "application": application.id,
            "name": redacted(application.name),
            "owner": application.user,
            "queue": application.queue,
            "framework": framework_name(application.type),
            "url": web_address(page_of(application.id)),
            "master_url": web_address(application.tracking_url),
        }
        report, gap = reports.get(application.id, (None, None))
        if application.state == "ACCEPTED":
            if finding := _if_stuck(application, settings):
                stuck.append(finding)
                findings.append(stuck[-1].as_json() | {"age_s": 0.0})
            continue
        if report:
            age = {"age_s": round(now - report.seen_at, 1)}
            findings += [finding.as_json() | age for finding in report.findings if finding.identity not in killed]
            jobs.append(identity | age | {"phases": list(map(asdict, report.phases)), "launches": report.launches})
        if report and not gap:
            analysed_mb += application.memory_mb
        else:
            not_analysed.append(identity | {"type": application.type, "reason": gap or _why_not(application)})
    used_mb = sum(application.memory_mb for application in applications)
    snapshot = Snapshot(
        acting=False,
        analysed_share=round(analysed_mb / used_mb, 3) if used_mb else None,
        findings=sorted(findings, key=lambda finding: VERDICTS.index(finding["verdict"])),
        slow_nodes=list(map(describe_slow_node, slow_nodes)),
        jobs=jobs,
        not_analysed=not_analysed,
        accepted=sum(each.state == "ACCEPTED" for each in filter(scope.includes, applications)),
    )
    return snapshot, stuck


def _if_stuck(application: Application, settings: WatchSettings) -> Finding | None:
    # Before Hadoop 2.8 there are no diagnostics.
    has_master = application.master_host and (
        not application.diagnostics or _HAS_MASTER.search(application.diagnostics)
    )
    queued_s = max(0.0, application.launched_at - application.submitted_at)
    master_age_s = application.elapsed_s - (queued_s if queued_s <= application.elapsed_s else 0.0)
    if not (verdict := judge_accepted(application.elapsed_s, master_age_s if has_master else None, settings)):
        return None
    if not has_master:
        return describe(verdict, application.id, application.job_id, application.waiting_reason)
    finding = describe(verdict, application.id, application.job_id)
    return replace(finding, host=application.master_host, log_url=web_address(application.master_logs_url) or None)


def _why_not(application: Application) -> str:
    if not (adapter := adapter_for(application.type)):
        return f"Only {framework_names()} are known."
    if isinstance(adapter.watching, Listing):
        return f"{adapter.watching.why} Once its DAG has ended: yarn-grass explain {application.id}"
    return "Its ApplicationMaster has not answered yet."
