"""`make bench-steer`: one paced MapReduce job under Hadoop's own speculation and under `steer`, in turns."""

import sys
import tempfile
from collections.abc import Iterator
from itertools import product

from benchmarks.results import Benchmark, Row, Runs, in_turns, ratios, spread, table
from benchmarks.steered.paced_job import NOWHERE, paced_job
from yarn_grass.bench.testbed import own_sandbox, timed
from yarn_grass.errors import YarnGrassError
from yarn_grass.sandbox.addresses import node_host

_STEER = (sys.executable, "-m", "yarn_grass", "steer", "--")
_MAPS, _SLOTS, _MAP_S, _SLOWDOWN = 12, 4, 8, 8
# Hadoop's speculator gets reports as often as ours does.
_JOBCONF = {"mapreduce.job.running.map.limit": _SLOTS, "mapreduce.task.progress-report.interval": 1000}
# The first node holds the input, so it is given all the maps that it has room for. Another might get none.
_CASES = {"No straggler": NOWHERE, "One node is 8 times slower": f"^{node_host(1)}"}


def _measure(_: bytes) -> Iterator[Row]:
    with own_sandbox({}) as sandbox, paced_job(sandbox, _MAPS) as job, tempfile.TemporaryDirectory() as folder:
        # No run may profit from what a watcher has learned of the hosts.
        variables = sandbox.env() | {"YARN_GRASS_STATE_FILE": f"{folder}/hosts.json"}
        timed([*_STEER, *job.command("warm", 0, _JOBCONF)], variables)
        for number, (_run, (case, steered)) in enumerate(in_turns(product(_CASES, (False, True)))):
            command = job.command(str(number), _MAP_S, _JOBCONF, _CASES[case], _SLOWDOWN)
            seconds, _stdout = timed([*_STEER, *command] if steered else command, variables)
            if job.lines(str(number)) != job.expected():
                raise YarnGrassError("The job gave the wrong output.")
            yield {"case": case, "steered": steered, "seconds": seconds}


def _tables(runs: Runs) -> dict[str, str]:
    rows = []
    for case, its in runs.by("case"):
        hadoops_s, ours_s = (its.where(steered=each)["seconds"] for each in (False, True))
        rows.append(
            [case, spread(hadoops_s, unit=" s"), spread(ours_s, unit=" s"), spread(ratios(ours_s, hadoops_s), ".2f")]
        )
    return {"steer": table(["Paced MapReduce job", "Hadoop's speculation", "`steer`", "Ratio"], rows)}


BENCHMARK = Benchmark(_measure, _tables)
