"""A snapshot for people and for monitoring: tables, a line for each change, and the page, /healthz and Prometheus's
/metrics, which only read.
"""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from rich.console import Group, RenderableType

from yarn_grass.config.units import format_count, format_duration, printable
from yarn_grass.config.values import parse_listen
from yarn_grass.diagnosis.findings import VERDICTS, subject_of
from yarn_grass.diagnosis.host_memory import host_list
from yarn_grass.errors import UsageError
from yarn_grass.serving import HTML, Reply, Request, address_text, serving
from yarn_grass.typed_json import Json
from yarn_grass.ui.pages import render
from yarn_grass.ui.terminal import finding_cells, slow_node_line, table, text
from yarn_grass.watch.service import Watcher
from yarn_grass.watch.snapshot import Snapshot

_KILL_RESULTS = ("would_kill", "killed", "unconfirmed", "refused")
_KILL_OUTCOMES = ("paid", "did_not_pay")


def tables(snapshot: Snapshot) -> RenderableType:
    parts: list[RenderableType] = [text(headline(snapshot), "bold")]
    if snapshot.error:
        parts.append(text(snapshot.error, "red"))
    parts += [text(slow_node_line(node), "yellow") for node in snapshot.slow_nodes]
    findings = [[*finding_cells(each), text(format_duration(each["age_s"]))] for each in snapshot.findings]
    jobs = [
        [text(f"{job['job']}\n{job['name']}"), text("\n".join(_job_lines(job))), text(format_duration(job["age_s"]))]
        for job in snapshot.jobs
    ]
    others = [[text(f"{each['application']}\n{each['type']}"), text(each["reason"])] for each in snapshot.not_analysed]
    parts += table(["Verdict", "Task and host", "Why, and what to do", "Age"], findings, prose=2)
    parts += table(["Job", "Tasks", "Age"], jobs, prose=1)
    parts += table(["Not analysed", "Why"], others, prose=1)
    return Group(*parts)


def headline(snapshot: Snapshot) -> str:
    share = snapshot.analysed_share
    analysed = "nothing is running" if share is None else f"{share:.0%} of the cluster's use analysed"
    mode = format_count(snapshot.kills.get("killed", 0), "kill") if snapshot.acting else "advice only"
    counts = [format_count(len(snapshot.jobs), "job"), format_count(len(snapshot.findings), "finding")]
    if snapshot.accepted:
        counts.append(f"{format_count(snapshot.accepted, 'application')} yet to start")
    return ", ".join([*counts, analysed, mode])


class Changes:
    """Gives each piece of news once, for as long as it lasts."""

    def __init__(self) -> None:
        self._told: set[object] = set()

    def lines(self, snapshot: Snapshot) -> list[str]:
        news = dict(_news(snapshot))
        fresh = [printable(line).replace("\n", " ") for key, line in news.items() if key not in self._told]
        self._told = set(news)
        return fresh


def _news(snapshot: Snapshot) -> Iterator[tuple[object, str]]:
    yield (
        bool(snapshot.error),
        f"Trying again: {snapshot.error}" if snapshot.error else f"Watching: {headline(snapshot)}",
    )
    for node in snapshot.slow_nodes:
        yield node["host"], slow_node_line(node)
    for finding in snapshot.findings:
        where = f" on {finding['host']}" if finding["host"] else ""
        key = subject_of(finding), finding["code"], finding["action"], finding["why"]
        log = f" Its log: {finding['log_url']}" if finding["log_url"] else ""
        yield key, f"{finding['verdict']}: {subject_of(finding)}{where}. {finding['reason']} {finding['advice']}{log}"
    for job in snapshot.jobs:
        if launches := job["launches"]:
            yield (job["job"], "launches"), f"launches: {job['job']}. {launches['reason']} {launches['advice']}"
    for each in snapshot.not_analysed:
        yield (each["application"], each["reason"]), f"not analysed: {each['application']}. {each['reason']}"


def phase_line(phase: Json) -> str:
    name = phase["stage"] or phase["kind"]
    line = f"{name}: {phase['finished']:,} of {phase['tasks']:,} done, {phase['running']:,} running"
    if phase["rule"]:
        switch = "the switching point is" if phase["rule"] == "ras" else "the switching point was"
        line += f", {phase['waves_left']:.1f} waves left, {switch} at {phase['switch_at_tasks_left']:,} tasks left"
    return line + (
        ", no peers to compare" if phase["typical_s"] is None and (phase["rule"] or phase["tasks"] == 1) else ""
    )


def _job_lines(job: Json) -> Iterator[str]:
    yield from map(phase_line, job["phases"])
    if job["launches"]:
        yield f"{job['launches']['reason']} {job['launches']['advice']}"


class _Metrics(Collector):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def collect(self) -> Iterator[Metric]:
        seen, budget = self._watcher.latest, self._watcher.budget
        gauges = {
            "resource_manager_up": ("Whether it answered the last poll.", seen.age_s is not None and not seen.error),
            "acting": ("Whether kills are sent.", seen.acting),
            "jobs": ("Jobs being watched.", len(seen.jobs)),
            "applications_not_analysed": ("Running applications that are not.", len(seen.not_analysed)),
            "analysed_ratio": ("The share of the memory in use that is analysed.", seen.analysed_share or 0),
            "oldest_visit_seconds": (
                "The age of the stalest job's data.",
                max((j["age_s"] for j in seen.jobs), default=0),
            ),
            "request_budget": ("Requests a second that are allowed now.", budget.rate),
        }
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"yarn_grass_{name}", meaning, value=float(value))
        yield CounterMetricFamily("yarn_grass_requests", "Requests sent to the cluster.", value=budget.requests)
        verdicts = Counter(finding["verdict"] for finding in seen.findings)
        slow = {node["host"]: node["late_tasks"] for node in seen.slow_nodes}
        for family, name, meaning, label, values in (
            (GaugeMetricFamily, "findings", "Findings now.", "verdict", {each: verdicts[each] for each in VERDICTS}),
            (GaugeMetricFamily, "slow_node_late_tasks", "Recent late tasks on each slow node.", "host", slow),
            (
                CounterMetricFamily,
                "kills",
                "Kills.",
                "result",
                {each: seen.kills.get(each, 0) for each in _KILL_RESULTS},
            ),
            (
                CounterMetricFamily,
                "kill_outcomes",
                "Whether they paid.",
                "outcome",
                {each: seen.kills.get(each, 0) for each in _KILL_OUTCOMES},
            ),
        ):
            metric = family(f"yarn_grass_{name}", meaning, labels=[label])
            for key, value in values.items():
                metric.add_metric([key], value)
            yield metric
        yield from self._by_queue(seen)

    def _by_queue(self, seen: Snapshot) -> Iterator[Metric]:
        """Under names of their own, so that a query of the totals above means what it did."""
        places = {each["application"]: (each["queue"], each["framework"]) for each in (*seen.not_analysed, *seen.jobs)}
        findings = Counter(
            (*places[each["application"]], each["verdict"]) for each in seen.findings if each["application"] in places
        )
        where = ["queue", "framework"]
        families: list[tuple[GaugeMetricFamily | CounterMetricFamily, Mapping[Any, float]]] = [
            (
                GaugeMetricFamily("yarn_grass_queue_applications", "Running applications.", labels=where),
                Counter(places.values()),
            ),
            (GaugeMetricFamily("yarn_grass_queue_findings", "Findings now.", labels=[*where, "verdict"]), findings),
            (
                CounterMetricFamily("yarn_grass_lost_seconds", "Slot time lost to stragglers.", labels=where),
                dict.fromkeys(places.values(), 0.0) | dict(self._watcher.lost_s),
            ),
            (
                CounterMetricFamily("yarn_grass_saved_seconds", "Task time saved by kills.", labels=where),
                dict.fromkeys(places.values(), 0.0) | dict(self._watcher.saved_s),
            ),
        ]
        for metric, values in families:
            for labels, value in values.items():
                metric.add_metric(labels, value)
            yield metric


@contextmanager
def serving_watcher(watcher: Watcher, listen: str, stale_after_s: float) -> Iterator[str]:
    """Gives its URL. It is unhealthy once the ResourceManager has not been heard for `stale_after_s`."""
    registry = CollectorRegistry()
    registry.register(_Metrics(watcher))
    ProcessCollector(registry=registry)

    def answer(request: Request) -> Reply:
        path, seen = request.path, watcher.latest
        if path == "/":
            return Reply(render("watch.html", seen=seen, headline=headline(seen), phase_line=phase_line), HTML)
        if path == "/metrics":
            encode, kind = choose_encoder(request.headers.get("Accept", ""))
            return Reply(encode(registry), kind)
        if path == "/slow-hosts":
            return Reply(host_list([node["host"] for node in seen.slow_nodes]).encode())
        if path != "/healthz":
            return Reply(b"There are /, /healthz, /metrics and /slow-hosts.\n", status=HTTPStatus.NOT_FOUND)
        if watcher.heard_at is not None and time.monotonic() - watcher.heard_at < stale_after_s:
            return Reply(b"ok\n")
        problem = seen.error or "The ResourceManager has not answered lately."
        return Reply(f"{problem}\n".encode(errors="replace"), status=HTTPStatus.SERVICE_UNAVAILABLE)

    host, port = parse_listen(listen)
    if port is None:
        raise UsageError(f"--listen {listen} has no port. Give PORT or HOST:PORT.")
    with ExitStack() as stack:
        host = host or "127.0.0.1"
        try:
            port = stack.enter_context(serving(host, port, answer))
        except (OSError, UnicodeError) as error:
            raise UsageError(f"Cannot listen on {listen}: {error}. Give --listen another address.") from None
        yield f"http://{address_text(host, port)}"
