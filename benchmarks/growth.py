"""`make bench-growth`: how a local job's time and memory grow with its input, its keys and its files."""

from collections.abc import Iterator
from functools import partial
from random import Random

import psutil

from benchmarks.memory import watching_memory
from benchmarks.results import Benchmark, Row, Runs, in_turns, spread, table
from yarn_grass.bench.contenders import PLAIN_JOB
from yarn_grass.bench.measuring import Answer, answer_in
from yarn_grass.bench.testbed import RUN, Input, Testbed, generated, testbed_for, timed
from yarn_grass.config.settings import Settings
from yarn_grass.config.units import MIB
from yarn_grass.errors import YarnGrassError
from yarn_grass.storage.patterns import find_files

_SIZE = 100 * MIB
_WORKER_MEMORY = 256 * MIB
_KEYS = {"Every word distinct": 1_000_000, "Ten times the keys": 10_000_000}
_FILES = 10_000


def _inputs(testbed: Testbed) -> Iterator[tuple[str, Input]]:
    yield "100 MiB", (usual := generated(testbed, _SIZE))
    yield "Ten times the input", generated(testbed, 10 * _SIZE)
    (place := testbed.new_place()).make_folder()
    with open(usual.files[0].location.path, "rb") as file:
        for number in range(_FILES):
            (place / f"{number:05d}").write([file.read(_SIZE // _FILES), file.readline()])
    yield f"100 MiB in {_FILES:,} files", Input(place, find_files(place))
    yield from ((name, _distinct_words(testbed, count)) for name, count in _KEYS.items())


def _distinct_words(testbed: Testbed, count: int) -> Input:
    chance = Random(0)
    with open((place := testbed.new_place()).path, "w") as file:
        file.writelines(chance.randbytes(80).hex(" ", 8) + "\n" for _ in range(count // 10))
    return Input(place, find_files(place))


def _run(testbed: Testbed, source: Input) -> tuple[float, int, Answer]:
    """Its time, its largest process's bytes, and its answer."""
    output, peaks = testbed.new_place(), [0]
    command = [*RUN, PLAIN_JOB, str(source.place), "-o", str(output), f"--worker-memory={_WORKER_MEMORY}"]
    seconds, _ = timed(command, None, lambda pid: watching_memory(partial(_with_descendants, pid), peaks, 0.1))
    return seconds, max(peaks), answer_in(output, has_json_keys=True)


def _with_descendants(pid: int) -> list[psutil.Process]:
    client = psutil.Process(pid)
    return [client, *client.children(recursive=True)]


def _measure(_: bytes) -> Iterator[Row]:
    with testbed_for("local", None, None, Settings()) as testbed:
        answers: dict[str, Answer] = {}
        for _round, (case, source) in in_turns(_inputs(testbed)):
            seconds, largest, answer = _run(testbed, source)
            if answers.setdefault(case, answer) != answer:
                raise YarnGrassError(f"{case}: the counts differ from run to run.")
            yield {"case": case, "keys": answer.keys, "seconds": seconds, "mib": largest / MIB}


def _tables(runs: Runs) -> dict[str, str]:
    rows = (
        [case, f"{its['keys'][0]:,}", spread(its["seconds"], unit=" s"), spread(its["mib"], ".0f", " MiB")]
        for case, its in runs.by("case")
    )
    return {"growth": table(["Input", "Distinct keys", "Time", "The largest process"], rows)}


BENCHMARK = Benchmark(_measure, _tables)
