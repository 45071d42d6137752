"""Rounds of PageRank, each a job on the last one's output: on one warm pool, and with workers of its own each time."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict
from random import Random
from statistics import fmean
from typing import Any

import numpy as np

from yarn_grass.bench.contenders import OURS
from yarn_grass.bench.harness import Harness
from yarn_grass.bench.measuring import ContenderResult, Run, ScenarioResult, output_lines
from yarn_grass.bench.programs.page_rank import DAMPING, PageRank
from yarn_grass.bench.testbed import Testbed, say
from yarn_grass.config.settings import Settings
from yarn_grass.engine.runner import make_runner
from yarn_grass.errors import YarnGrassError
from yarn_grass.events.record import read_record
from yarn_grass.events.state import recorded_jobs
from yarn_grass.executor.api import Executor
from yarn_grass.storage.location import Location

_ROUNDS, _PAGES, _LINKS = 10, 20_000, 8
_WARM, _COLD = f"{OURS}-warm", f"{OURS}-cold"


def warm_pool(harness: Harness) -> Iterator[ScenarioResult]:
    testbed, chance = harness.testbed, Random(0)
    links = [chance.sample(range(_PAGES), _LINKS) for _ in range(_PAGES)]
    (graph := testbed.new_place()).write([b"%d\t[1.0, %r]\n" % each for each in enumerate(links)])
    where = {"on": testbed.on, "workers": testbed.workers, "queue": testbed.queue, "config": _config(testbed)}
    warm, cold = standings = [ContenderResult(name, _WARM) for name in (_WARM, _COLD)]
    beyond_s: dict[str, list[float]] = {_WARM: [], _COLD: []}
    for number in range(harness.runs):
        for standing in standings[:: -1 if number % 2 else 1]:
            started = time.monotonic()
            if standing is cold:
                seconds, work_s = _rounds(testbed, graph, links, where)
            else:
                with Executor(progress=False, **where) as pool:  # type: ignore[arg-type]
                    warm.start_ups_s.append(time.monotonic() - started)
                    seconds, work_s = _rounds(testbed, graph, links, {"pool": pool})
            standing.runs.append(Run(seconds, None, None))
            beyond_s[standing.name].append((seconds - work_s) / _ROUNDS)
            say(f"warm-pool, run {number + 1} of {harness.runs}: {standing.name} {seconds:.1f} s")
    title = f"{_ROUNDS} rounds of PageRank on {_PAGES:,} pages, with {testbed.workers} workers"
    note = ", and ".join(f"{name} {fmean(each):.2f} s" for name, each in beyond_s.items())
    yield ScenarioResult("warm-pool", title, standings, notes=[f"For each round, with no task running: {note}."])


def _config(testbed: Testbed) -> str:
    usual, file = asdict(Settings()), testbed.here / "settings.json"
    given = {name: value for name, value in asdict(testbed.cluster.settings).items() if value != usual[name]}
    file.write_text(json.dumps({"version": 1, **given}))
    return str(file)


def _rounds(testbed: Testbed, graph: Location, links: list[list[int]], how: dict[str, Any]) -> tuple[float, float]:
    """Their time, and how much of that some task was running. The ranks are checked."""
    places, seconds, work_s = [graph], 0.0, 0.0
    record = testbed.here / "round.jsonl"
    for _ in range(_ROUNDS):
        places.append(testbed.new_place())
        started = time.monotonic()
        job = PageRank([str(places[-2]), "-o", str(places[-1]), "--no-conf"])  # type: ignore[no-untyped-call]
        with make_runner(job, record=record, **how) as runner:
            runner.run()
        seconds += time.monotonic() - started
        (recorded,) = recorded_jobs(read_record(record), "the record")
        work_s += _covered_s([(each.start_s, each.end_s) for each in recorded.attempts])
    ranks = np.ones(_PAGES)
    for _ in range(_ROUNDS):
        ranks = 1 - DAMPING + DAMPING * np.bincount(np.ravel(links), np.repeat(ranks / _LINKS, _LINKS), _PAGES)
    found = sorted(
        (int(page), json.loads(rest)[0]) for page, rest in (e.split(b"\t") for e in output_lines(places[-1]))
    )
    if len(found) != _PAGES or not np.allclose([rank for _, rank in found], ranks, rtol=1e-9):
        raise YarnGrassError("PageRank gave the wrong ranks.")
    for place in places[1:]:
        place.delete()
    return seconds, work_s


def _covered_s(spans: list[tuple[float, float]]) -> float:
    total_s = reached_s = 0.0
    for start_s, end_s in sorted(spans):
        total_s += max(0.0, end_s - max(start_s, reached_s))
        reached_s = max(reached_s, end_s)
    return total_s
