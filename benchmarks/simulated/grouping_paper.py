"""The table of Adikari, Al-Lawati, Lam, Hu and Draper (Allerton 2023), and ours."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from matplotlib.figure import Figure

from benchmarks.results import Benchmark, Row, Runs, spread, table
from benchmarks.simulated.trials import SEED, under_each
from yarn_grass.simulation.comparison import Experiment
from yarn_grass.simulation.workload import BUILT_IN, Workload

GROUP_SIZES = (1, 4, 10, 22, 50)
_RUNS = 10
# Minutes, read off their plots, by profile and overhead.
PUBLISHED = {
    ("n", 0): (1.86, 1.89, 1.89, 1.91, 1.90),
    ("n", 6): (3.29, 2.39, 2.20, 2.17, 2.11),
    ("i1", 0): (2.95, 2.86, 2.68, 2.58, 2.52),
    ("i1", 12): (5.88, 3.93, 3.36, 3.14, 2.99),
    ("i2", 0): (7.20, 6.77, 5.93, 5.13, 4.65),
    ("i2", 17): (11.45, 8.40, 7.00, 6.03, 5.38),
}
Profile = tuple[str, int]


def label(row: Profile) -> str:
    return f"{row[0].upper()}, H={row[1]}"


def workload_of(row: Profile) -> Workload:
    return replace(BUILT_IN[row[0]], overhead=row[1])


def _measure(_: bytes) -> Iterator[Row]:
    for row in PUBLISHED:
        cases = ((Experiment(workload_of(row), _RUNS, SEED, group_size=size), "replicate") for size in GROUP_SIZES)
        for size, result in zip(GROUP_SIZES, under_each(cases), strict=True):
            yield {"case": label(row), "size": size, "minutes": [each / 60 for each in result.time_s.runs]}


def _tables(runs: Runs) -> dict[str, str]:
    rows = []
    for row, published in PUBLISHED.items():
        rows.append([label(row), *(spread(each, ".2f") for each in runs.where(case=label(row))["minutes"])])
        rows.append(["Published", *(f"{each:.2f}" for each in published)])
    return {"grouping-paper": table(["Profile", *(f"G={size}" for size in GROUP_SIZES)], rows)}


def _plots(runs: Runs) -> dict[str, Figure]:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(title="Task grouping: ours (solid) and published (dashed)")
    for row, published in PUBLISHED.items():
        ours = list(map(median, runs.where(case=label(row))["minutes"]))
        [line] = axes.plot(GROUP_SIZES, ours, marker="o", label=label(row))
        axes.plot(GROUP_SIZES, published, linestyle="--", color=line.get_color())
    axes.set(xlabel="Group size", ylabel="Job time, simulated minutes", ylim=0)
    axes.legend(ncols=3)
    return {"grouping": figure}


BENCHMARK = Benchmark(_measure, _tables, _plots)
