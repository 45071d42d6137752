"""`make bench-sort`: a full sort on the realistic sandbox, over its limited network, beside Hadoop's TeraSort."""

import hashlib
import json
import string
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import click
import numpy as np
import psutil

from benchmarks.memory import watching_memory
from benchmarks.results import Benchmark, Row, Runs, in_turns, ratios, spread, table
from yarn_grass.bench.testbed import PROGRAMS, RUN, own_sandbox, say, timed
from yarn_grass.config.units import MIB, format_size, parse_size
from yarn_grass.errors import YarnGrassError
from yarn_grass.exits import clean_exit
from yarn_grass.sandbox import Sandbox
from yarn_grass.sandbox.network import move_to_private_network
from yarn_grass.storage import locate
from yarn_grass.storage.location import Location

_RECORD_BYTES = 100
_BATCH = 100_000  # records
_NODES = (1, 2, 3)
_HADOOPS_SLOTS = 5  # beside its master
_ALPHABET = np.frombuffer((string.ascii_letters + string.digits).encode(), np.uint8)
_SAMPLE_EVERY_S = 1.0


def _records(count: int) -> Iterator[bytes]:
    """TeraSort takes any 100 bytes as a record. These are also lines."""
    chance = np.random.default_rng(0)
    for start in range(0, count, _BATCH):
        batch = _ALPHABET[chance.integers(len(_ALPHABET), size=(min(_BATCH, count - start), _RECORD_BYTES), dtype="u1")]
        batch[:, -1] = ord("\n")
        yield batch.tobytes()


def _digest(output: Location) -> str:
    digest = hashlib.sha256()
    for part in output.children(lambda name: name.startswith("part-")):
        for chunk in part.chunks():
            digest.update(chunk)
    return digest.hexdigest()


def _containers(sandbox: Sandbox) -> list[psutil.Process]:
    return [process for node in _NODES for process in sandbox.container_processes(node)]


def _race(sandbox: Sandbox, size: int) -> Iterator[Row]:
    variables = sandbox.env()
    source, output = (locate(f"hdfs:///tmp/{name}", sandbox.cluster()) for name in ("records", "sorted"))
    say(f"Writing {format_size(size)} of records")
    source.write(_records(size // _RECORD_BYTES))
    # TeraSort keeps one copy of its output, so ours does too.
    ours = [*RUN, str(PROGRAMS / "record_sort.py"), str(source), "-o", str(output), "--on=yarn", "--workers=3"]
    terasort = ["hadoop", "jar", variables["HADOOP_EXAMPLES_JAR"], "terasort"]
    commands = {
        "yarn-grass": [*ours, "--", "-D", "dfs.replication=1"],
        "TeraSort": [*terasort, f"-Dmapreduce.job.reduces={_HADOOPS_SLOTS}", source.path, output.path],
    }
    digests, peaks = set(), list[int]()
    for _, name in in_turns(commands):
        peaks.clear()
        with watching_memory(partial(_containers, sandbox), peaks, _SAMPLE_EVERY_S):
            seconds, _stdout = timed(commands[name], variables)
        digests.add(_digest(output))
        output.delete()
        if len(digests) > 1:
            raise YarnGrassError("The outputs differ.")
        yield {"contender": name, "seconds": seconds, "mib": max(peaks) / MIB}


def _measure(_: bytes) -> Iterator[Row]:
    """In a process of its own, since a private network cannot be left again."""
    return map(json.loads, subprocess.check_output([sys.executable, "-m", "benchmarks.sorting"]).splitlines())


def _tables(runs: Runs) -> dict[str, str]:
    ours_s = runs.where(contender="yarn-grass")["seconds"]
    rows = (
        [
            name,
            spread(its["seconds"], unit=" s"),
            "" if name == "yarn-grass" else spread(ratios(its["seconds"], ours_s)),
            spread(its["mib"], ".0f", " MiB"),
        ]
        for name, its in runs.by("contender")
    )
    return {"sort": table(["Contender", "Whole command", "Over the first row", "The largest process"], rows)}


BENCHMARK = Benchmark(_measure, _tables)


@click.command()
@click.option("--size", default="1GiB")
def main(size: str) -> None:
    with clean_exit():
        move_to_private_network()
        with own_sandbox({}, realistic=True) as sandbox:
            for row in _race(sandbox, parse_size(size)):
                print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
