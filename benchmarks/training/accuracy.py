"""`make bench-train`: how close each method of `train` comes to scikit-learn's fit."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.results import Benchmark, Row, Runs, in_turns, spread, table
from benchmarks.training.bundled_data import MODELS, BundledData
from yarn_grass.bench.testbed import timed

_METHODS = ("coded", "timed", "equal", "timed --async", "equal --async")


def _measure(_: bytes) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="yarn-grass-") as folder:
        for name in MODELS:
            data = BundledData(name)
            train = [sys.executable, "-m", "yarn_grass", "train", data.save(Path(folder, "data.npz"))]
            for run, method in in_turns(_METHODS):
                model = Path(folder, f"{name} {method} {run}.npz")
                timed([*map(str, train), "-o", model, "--model", data.model, "--method", *method.split()])
                yield {"data": name, "method": method, "excess": data.excess(model)}


def _tables(runs: Runs) -> dict[str, str]:
    rows = (
        [f"`{method}`", *(spread(map(abs, of_data["excess"]), ".3%") for _, of_data in its.by("data"))]
        for method, its in runs.by("method")
    )
    return {"train": table(["Method", *(f"`{name}`" for name in MODELS)], rows)}


BENCHMARK = Benchmark(_measure, _tables)
