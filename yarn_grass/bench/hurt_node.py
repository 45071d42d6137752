"""The scenarios in which one node of a sandbox is slow or frozen. Every contender is paced, on one slot a node."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from yarn_grass.bench import contenders
from yarn_grass.bench.contenders import OURS, Slots, ours
from yarn_grass.bench.harness import NONE, Harness, with_gains
from yarn_grass.bench.measuring import ScenarioResult
from yarn_grass.bench.testbed import PROGRAMS, Testbed, generated
from yarn_grass.config.units import MIB
from yarn_grass.sandbox.addresses import node_host

# Streaming reads some 200 KiB ahead of its mapper, so a much smaller file would show Hadoop no progress.
_FILES, _FILE_BYTES, _FILE_S = 12, 4 * MIB, 8
_VOCABULARY = 1000  # so that the time is the pace's, and not the shuffle's
_SLOWDOWN = 8
_STEP_MB = 128
_POLL_S = 0.1


def slow_node(harness: Harness) -> Iterator[ScenarioResult]:
    yield _race(harness, ScenarioResult("slow-node", f"One node {_SLOWDOWN} times slower", paced=True), _SLOWDOWN)


def frozen_node(harness: Harness) -> Iterator[ScenarioResult]:
    yield _race(
        harness, ScenarioResult("frozen-node", "One node frozen in the middle of its first task", paced=True), None
    )


def _race(harness: Harness, outcome: ScenarioResult, slowdown: int | None) -> ScenarioResult:
    testbed = harness.testbed
    if not testbed.sandbox:
        return replace(outcome, skipped="It hurts a node, so it runs only with --on yarn on a native sandbox.")
    nodes = testbed.cluster.resource_manager.nodes()
    if len(nodes) < 3:
        return replace(outcome, skipped="It needs a sandbox of three nodes or more.")
    half_mb = nodes[0].memory_mb // 2
    slots = Slots(len(nodes), half_mb + _STEP_MB, half_mb - _STEP_MB)
    (at_work := testbed.here / outcome.name).mkdir()
    pace = f"{_FILE_BYTES / _FILE_S},{node_host(2)},{slowdown or 1},{at_work}"
    options = [f"--workers={slots.count}", f"--worker-memory={slots.memory_mb}MiB", "--", f"--cmdenv=PACE={pace}"]
    job = str(PROGRAMS / "paced_wordcount.py")
    field = [ours(testbed, OURS, job, *options), ours(testbed, NONE, job, "--policy=none", *options)]
    # Hadoop and Spark cannot cut a running task, and nor can we unless the job allows it.
    field.append(ours(testbed, f"{OURS}-uncut", job, "--split-size=whole", *options))
    field += [contenders.streaming(testbed, speculates, slots, pace) for speculates in (True, False)]
    field.append(contenders.spark(testbed, "rdd", slots, pace))
    source = generated(testbed, _FILES * _FILE_BYTES, _FILE_BYTES, _VOCABULARY)
    outcome.title += f": {_FILES} files of {_FILE_S} s on {slots.count} slots"
    harness.race(outcome, {OURS: field}, source, nullcontext if slowdown else partial(_freezing, testbed, at_work))
    speed = slots.count - 1 + (1 / slowdown if slowdown else 0)
    outcome.notes.append(f"The fluid limit, with no start-up, is about {_FILES * _FILE_S / speed:.0f} s.")
    return with_gains(outcome, "streaming-off")


@contextmanager
def _freezing(testbed: Testbed, at_work: Path) -> Iterator[None]:
    """Never the master's node, whose loss would time only how long YARN waits for one."""
    sandbox, ended = testbed.sandbox, threading.Event()
    assert sandbox

    def freeze() -> None:
        yarn = sandbox.cluster().resource_manager
        while not ended.wait(_POLL_S):
            if hosts := {file.name for file in at_work.iterdir()}:
                hosts -= {urlsplit(each.master_logs_url).hostname or "" for each in yarn.applications("RUNNING")}
            if hosts and not ended.wait(_FILE_S / 2):
                sandbox.pause(max(hosts))
                return

    for file in at_work.iterdir():
        file.unlink()
    (thread := threading.Thread(target=freeze)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        sandbox.restore()
