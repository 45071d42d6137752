"""/healthz and Prometheus's /metrics. Both only read."""

import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from yarn_grass.errors import UsageError
from yarn_grass.report.findings import VERDICTS
from yarn_grass.watch.service import Watcher

_KILL_RESULTS = ("would_kill", "killed", "unconfirmed", "refused")
_KILL_OUTCOMES = ("paid", "did_not_pay")
_CLIENT_TIMEOUT_S = 10


class _Metrics(Collector):
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def collect(self) -> Iterator[Metric]:
        seen, budget = self._watcher.latest, self._watcher.budget
        gauges = {
            "resource_manager_up": ("Whether it answered the last poll.", seen.age_s is not None and not seen.error),
            "acting": ("Whether kills are sent.", seen.acting),
            "jobs": ("MapReduce jobs being watched.", len(seen.jobs)),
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


def parse_address(text: str) -> tuple[str, int]:
    """A port alone is on loopback."""
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or len(port) > 5 or int(port) > 65535:
        raise UsageError(f"--listen {text} is not PORT or HOST:PORT.")
    return host.strip("[]") or "127.0.0.1", int(port)


@contextmanager
def serving(watcher: Watcher, listen: str, stale_after_s: float) -> Iterator[str]:
    """Gives its URL. It is unhealthy once the ResourceManager has not been heard for `stale_after_s`."""
    registry = CollectorRegistry()
    registry.register(_Metrics(watcher))
    ProcessCollector(registry=registry)
    host, port = parse_address(listen)

    class Handler(BaseHTTPRequestHandler):
        timeout = _CLIENT_TIMEOUT_S

        def do_GET(self) -> None:
            path, kind = self.path.partition("?")[0], "text/plain; charset=utf-8"
            if path == "/metrics":
                encode, kind = choose_encoder(self.headers.get("Accept", ""))
                status, body = HTTPStatus.OK, encode(registry)
            elif path != "/healthz":
                status, body = HTTPStatus.NOT_FOUND, b"There are /healthz and /metrics.\n"
            elif watcher.heard_at is not None and time.monotonic() - watcher.heard_at < stale_after_s:
                status, body = HTTPStatus.OK, b"ok\n"
            else:
                problem = watcher.latest.error or "The ResourceManager has not answered lately."
                status, body = HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}\n".encode(errors="replace")
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Weeks of scrapes are not news."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise UsageError(f"Cannot listen on {listen}: {error.strerror}. Give --listen another address.") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_port}"
        finally:
            server.shutdown()
