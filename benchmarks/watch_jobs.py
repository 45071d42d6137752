"""`make bench-watch`: stock jobs on the sandbox, with Hadoop's speculation, and with `watch --act` in its place."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from benchmarks.results import Benchmark, Row, Runs, in_turns, spread, table
from benchmarks.stock_jobs import HANGING_MAPPER, StockJob, stock_job
from tests.support.records import record_lines
from yarn_grass.bench import testbed
from yarn_grass.bench.testbed import own_sandbox
from yarn_grass.config.units import MIB
from yarn_grass.diagnosis.verdicts import RELAUNCHABLE
from yarn_grass.errors import ClusterError, YarnGrassError
from yarn_grass.sandbox import Sandbox
from yarn_grass.typed_json import Json

_SLOWDOWN = 8
_TIMEOUT_MS = 120_000  # Hadoop's default is 10 minutes, which a job that nothing rescues would wait out.


def _hung(lines: int, sandbox: Sandbox, jobconf: dict[str, object]) -> tuple[float, Callable[[Json], bool]]:
    files = [b"line %d\t%s\n" % (number, b"x" * 1000) * lines for number in range(14)]
    jobconf |= {"mapreduce.job.running.map.limit": 3, "mapreduce.task.timeout": _TIMEOUT_MS}
    with stock_job(sandbox, files, HANGING_MAPPER, jobconf) as job:
        started = time.monotonic()
        if sorted(job.output().splitlines()) != sorted(b"".join(files).splitlines()):
            raise YarnGrassError("The hung job gave the wrong output.")
        return time.monotonic() - started, lambda finding: finding["attempt"].endswith("_m_000001_0")


def _slow_node(sandbox: Sandbox, jobconf: dict[str, object]) -> tuple[float, Callable[[Json], bool]]:
    text = b"".join(testbed.repeated(testbed.standard_library(), 8 * MIB))
    jobconf |= {"mapreduce.job.reduce.slowstart.completedmaps": 1}
    with stock_job(sandbox, [text] * 10, None, jobconf) as job:
        started = time.monotonic()
        host = _slow_during_maps(sandbox, job)
        counts = {word: int(count) for word, count in (line.split(b"\t") for line in job.output().splitlines())}
        seconds = time.monotonic() - started
        if counts != {word: 10 * count for word, count in Counter(text.split()).items()}:
            raise YarnGrassError("WordCount gave the wrong counts.")
        return seconds, lambda finding: finding["host"] == host


def _slow_during_maps(sandbox: Sandbox, job: StockJob) -> str:
    """Not the master's node, and not the one reducer's time: where those land would decide the result."""
    master, logs_url = job.master(), job.running().master_logs_url
    host = next(node.host for node in sandbox.status().nodes if f"//{node.host}:" not in logs_url)
    sandbox.slow(host, _SLOWDOWN)
    try:
        while job.process.poll() is None:
            with suppress(ClusterError):
                if (maps := master.stages()[0].tasks) and all(task.status == "succeeded" for task in maps.values()):
                    break
            time.sleep(1)
    finally:
        sandbox.slow(host, 1)
    return host


@contextmanager
def _acting(sandbox: Sandbox, record: Path) -> Iterator[None]:
    url = sandbox.cluster().resource_manager.url
    command = [sys.executable, "-m", "yarn_grass", "watch", "--act", "--record", str(record), "--resource-manager", url]
    # No run may profit from what an earlier one learned of the hosts.
    variables = {"YARN_GRASS_OVERRIDE_SPECULATION": "*", "YARN_GRASS_STATE_FILE": f"{record}.{os.urandom(4).hex()}"}
    with subprocess.Popen(command, env=variables, stdout=sys.stderr) as watcher:
        try:
            yield
        finally:
            watcher.terminate()


_CASES = {
    "Streaming: one of 14 maps hangs early in its input": partial(_hung, 2000),
    "Java WordCount of 10 maps: one node is 8 times slower": partial(_slow_node),
}


def _measure(_: bytes) -> Iterator[Row]:
    with own_sandbox({}) as sandbox, tempfile.TemporaryDirectory(prefix="yarn-grass-") as folder:
        for number, (case, job) in enumerate(_CASES.items()):
            for run, acts in in_turns((False, True)):
                record = Path(folder, f"{number}-{run}")
                with _acting(sandbox, record) if acts else nullcontext():
                    seconds, is_culprit = job(sandbox, {"mapreduce.map.speculative": str(not acts).lower()})
                yield {"case": case, "acts": acts, "seconds": seconds, **(_named(record, is_culprit) if acts else {})}


def _named(record: Path, is_culprit: Callable[[Json], bool]) -> Row:
    lines = record_lines(record)
    named = [line for line in lines if line["event"] == "finding" and line["verdict"] in RELAUNCHABLE]
    rightly = {line["attempt"] for line in named if is_culprit(line)}
    return {"rightly": len(rightly), "wrongly": len({line["attempt"] for line in named} - rightly)}


def _tables(runs: Runs) -> dict[str, str]:
    rows = []
    for case, its in runs.by("case"):
        hadoops, ours = its.where(acts=False), its.where(acts=True)
        times = [spread(each["seconds"], ".0f", " s") for each in (hadoops, ours)]
        rows.append([case, *times, f"{sum(ours['rightly'])} and {sum(ours['wrongly'])}"])
    headers = ["Job", "Hadoop's speculation", "`watch --act`", "Attempts named rightly and wrongly"]
    return {"watch": table(headers, rows)}


BENCHMARK = Benchmark(_measure, _tables)
