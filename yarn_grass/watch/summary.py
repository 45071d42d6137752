"""From the list of applications and each job's last report to one snapshot."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from yarn_grass.hadoop.resource_manager import Application
from yarn_grass.report.findings import VERDICTS, Finding, describe, describe_slow_node
from yarn_grass.scheduling.slow_nodes import SlowNode
from yarn_grass.scheduling.verdicts import judge_accepted
from yarn_grass.settings import WatchSettings
from yarn_grass.watch.scope import Scope
from yarn_grass.watch.snapshot import JobReport, Snapshot


def summarise(
    applications: Sequence[Application],
    reports: Mapping[str, tuple[JobReport | None, str | None]],
    killed: Mapping[object, tuple[Finding, float]],
    slow_nodes: Sequence[SlowNode],
    scope: Scope,
    settings: WatchSettings,
    now: float,
) -> tuple[Snapshot, list[Finding]]:
    """`reports` has each watched job's last report and gap. Also gives the findings on stuck applications."""
    findings = [finding.as_json() | {"age_s": round(now - seen_at, 1)} for finding, seen_at in killed.values()]
    jobs, not_analysed, stuck = [], [], []
    analysed_mb = 0
    for application in filter(scope.includes, applications):
        is_mapreduce = application.type == "MAPREDUCE"
        identity = {
            "job": application.job_id,
            "application": application.id,
            "name": application.name,
            "owner": application.user,
            "queue": application.queue,
        }
        report, gap = reports.get(application.id, (None, None))
        if application.state == "ACCEPTED":
            if verdict := judge_accepted(application.elapsed_s, settings):
                stuck.append(describe(verdict, application.id, application.job_id, application.waiting_reason))
                findings.append(stuck[-1].as_json() | {"age_s": 0.0})
            continue
        if report:
            age = {"age_s": round(now - report.seen_at, 1)}
            findings += [finding.as_json() | age for finding in report.findings if finding.identity not in killed]
            jobs.append(identity | age | {"phases": list(map(asdict, report.phases)), "launches": report.launches})
        if report and not gap:
            analysed_mb += application.memory_mb
        else:
            waiting = "Its master has not answered yet." if is_mapreduce else "Only MapReduce jobs are analysed."
            not_analysed.append(identity | {"type": application.type, "reason": gap or waiting})
    used_mb = sum(application.memory_mb for application in applications)
    snapshot = Snapshot(
        acting=False,
        analysed_share=round(analysed_mb / used_mb, 3) if used_mb else None,
        findings=sorted(findings, key=lambda finding: VERDICTS.index(finding["verdict"])),
        slow_nodes=list(map(describe_slow_node, slow_nodes)),
        jobs=jobs,
        not_analysed=not_analysed,
    )
    return snapshot, stuck
