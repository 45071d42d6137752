"""`make bench-intervals`: how often an estimate's intervals hold the truth, how wide they are, and what they cost."""

import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from benchmarks import folders
from benchmarks.folders import Folder
from benchmarks.results import Benchmark, Row, Runs, ratios, table
from benchmarks.trials import Look, Score, Trials, timed_trial

COVERAGE, MAX_ERROR = 0.1, 0.05
_SEEDS = 100

KINDS: dict[str, Callable[[bytes], Folder]] = {
    "The book's lines, sorted": folders.sorted_text,
    "365 daily files, 8 with amounts ten times as large": lambda _: folders.rare_large_days(),
    "Those days in one file": lambda _: folders.as_one_file(folders.rare_large_days()),
    "Those days, with a job whose files may not be combined": lambda _: replace(
        folders.rare_large_days(), may_combine=False
    ),
    "5,000 small files, 8 with amounts 100 times as large": lambda _: folders.rare_large_days(5000, 100, 100),
    "200 days over which rows double and amounts grow fivefold": lambda _: folders.trend(),
    "200 files of very unequal sizes and amounts": lambda _: folders.unequal_files(),
    "240 gzipped hours, 6 with a burst": lambda _: folders.gzipped_hours(),
    "30 files, each with a key of its own": lambda _: folders.partitions(),
}


def scores_at_coverage(trials: Trials, seeds: int) -> tuple[Score, Score]:
    """Of sums, and of means."""
    return _scores(trials, ([trials.at_coverage(COVERAGE, seed)] * 2 for seed in range(seeds)))


def scores_to_error(trials: Trials, seeds: int) -> tuple[Score, Score]:
    return _scores(trials, (trials.to_error(MAX_ERROR, seed) for seed in range(seeds)))


def _scores(trials: Trials, last_looks: Iterable[list[Look]]) -> tuple[Score, Score]:
    sums, means = Score(), Score()
    for of_sums, of_means in last_looks:
        sums.add(of_sums.top(is_mean=False)[0], trials.sums)
        means.add(of_means.top(is_mean=True)[0], trials.means)
        sums.read.append(of_sums.read)
        means.read.append(of_means.read)
    return sums, means


def timed_scores(seeds: int) -> tuple[Score, Score]:
    """Of the estimate, and of the naive one."""
    scores = Score(), Score()
    for seed in range(seeds):
        found, naive, truth = timed_trial(seed)
        scores[0].add(found, truth)
        scores[1].add(naive, truth)
    return scores


def _measure(text: bytes) -> Iterator[Row]:
    for kind, make in KINDS.items():
        trials = Trials(make(text))
        for bound, scores in (("coverage", scores_at_coverage), ("error", scores_to_error)):
            for figure, score in zip(("sums", "means"), scores(trials, _SEEDS), strict=True):
                counts = {"keys": score.keys, "held": score.held, "reliable": score.reliable}
                spans = {"width": statistics.median(score.widths), "read": statistics.fmean(score.read)}
                yield {"kind": kind, "bound": bound, "figure": figure, **counts, **spans}


def _tables(runs: Runs) -> dict[str, str]:
    def cells(runs: Runs) -> list[str]:
        """Each has the sums' figure, and then the means'."""
        held, reliable = (ratios(runs[field], runs["keys"]) for field in ("held", "reliable"))
        return [
            "{:.1%}, {:.1%}".format(*held),
            "{:.0%}, {:.0%}".format(*reliable),
            "±{:.1%}, ±{:.1%}".format(*runs["width"]),
            "{:.0%}, {:.0%}".format(*runs["read"]),
        ]

    flags = {"coverage": f"`--coverage {COVERAGE:.0%}`", "error": f"`--max-error {MAX_ERROR:.0%}`"}
    rows = (
        [kind if bound == "coverage" else "", flags[bound], *cells(of_bound)]
        for kind, its in runs.by("kind")
        for bound, of_bound in its.by("bound")
    )
    return {"intervals": table(["Input", "Bound", "Held the truth", "Called reliable", "Width", "Read"], rows)}


BENCHMARK = Benchmark(_measure, _tables)
