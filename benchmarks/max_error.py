"""`make bench-max-error`: the top words of 1 GiB to within 2%, beside the exact count."""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.results import Benchmark, Row, Runs, in_turns, spread, table
from yarn_grass.bench import testbed
from yarn_grass.bench.testbed import PROGRAMS, RUN, mrjob_counts, timed
from yarn_grass.config.units import GIB

MAX_ERROR, TOP = "2%", 20
# The bundled job counts with numpy, so little of its time is the mapper's, which is what a sample saves.
JOBS = {"The bundled `wordcount`": "wordcount", "The plain job": str(PROGRAMS / "plain_wordcount.py")}


def _compare(job: str, folder: Path, seed: int) -> Row:
    exact_s, output = timed([*RUN, job, folder / "input"])
    top = Counter(mrjob_counts(output)).most_common(TOP)
    bound = ["--max-error", MAX_ERROR, "--seed", str(seed), "--record", f"{folder}/record"]
    seconds, output = timed([*RUN, job, folder / "input", *bound])
    found = dict(re.findall(rb"(.*)\t(.*)", output))
    pairs = [(count, json.loads(found[json.dumps(word).encode()])) for word, count in top]
    return {
        "exact_s": exact_s,
        "seconds": seconds,
        "read": json.loads((folder / "record").read_bytes().splitlines()[-1]).get("coverage", 1),
        "held": sum(each["low"] <= count <= each["high"] for count, each in pairs),
        "worst": max(abs(each["estimate"] / count - 1) for count, each in pairs),
    }


def _measure(text: bytes) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="yarn-grass-") as folder:
        with open(Path(folder, "input"), "wb") as file:
            file.writelines(testbed.repeated(text, GIB))
        for seed, name in in_turns(JOBS):
            yield {"job": name, **_compare(JOBS[name], Path(folder), seed)}


def _tables(runs: Runs) -> dict[str, str]:
    rows = (
        [
            job,
            *(spread(its[field], unit=" s") for field in ("exact_s", "seconds")),
            spread(its["read"], ".0%"),
            f"{sum(its['held'])} of {TOP * len(its.rows)}",
            f"{max(its['worst']):.1%}",
        ]
        for job, its in runs.by("job")
    )
    headers = ["Job", "Exact", f"`--max-error {MAX_ERROR}`", "Input read", "Intervals that held", "Worst error"]
    return {"max-error": table(headers, rows)}


BENCHMARK = Benchmark(_measure, _tables)
