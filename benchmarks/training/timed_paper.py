"""Time-limited SGD, of Al-Lawati, Adikari and Draper (2021), against equal batches, on paced workers."""

from collections.abc import Iterator
from itertools import product
from statistics import median

from matplotlib.figure import Figure

from benchmarks.results import Benchmark, Row, Runs, savings, spread, table
from benchmarks.side_by_side import side_by_side
from benchmarks.training.paced_shard import PAUSES, SPELLS, Lag
from benchmarks.training.sgd_race import Form, SgdRace

_SEEDS, _AT_ONCE, _LIMIT_S = 8, 14, 60
_LAGS = (PAUSES, SPELLS)
_FORMS = {
    "timed": Form(True, is_asynchronous=False),
    "equal": Form(False, is_asynchronous=False),
    "equal, with a backup worker": Form(False, is_asynchronous=False, backups=1),
    "timed --async": Form(True),
    "equal --async": Form(False),
}
_IN_STEP_RATES, _ASYNCHRONOUS_RATES = (0.7, 1.0), (0.2, 0.45, 0.6, 0.8)  # At higher ones most runs are unstable.
# A label, the two forms, and their rates. Each side is shown at the one that gives it the least median time.
_PAIRS = (
    ("In step, waiting for every worker", "timed", "equal", _IN_STEP_RATES),
    ("In step, taking the first two of three", "timed", "equal, with a backup worker", _IN_STEP_RATES),
    ("Asynchronous, both at the rate 0.2", "timed --async", "equal --async", _ASYNCHRONOUS_RATES[:1]),
    ("Asynchronous, each at its best rate", "timed --async", "equal --async", _ASYNCHRONOUS_RATES),
)


def _rates(form: Form) -> tuple[float, ...]:
    return _ASYNCHRONOUS_RATES if form.is_asynchronous else _IN_STEP_RATES


def _measure(_: bytes) -> Iterator[Row]:
    races = {
        (lag, name, rate, seed): SgdRace(form, rate, Lag(lag, seed), _LIMIT_S).run
        for seed, lag, (name, form) in product(range(_SEEDS), _LAGS, _FORMS.items())
        for rate in _rates(form)
    }
    for (lag, name, rate, seed), outcome in side_by_side(races, _AT_ONCE).items():
        curve = outcome.accuracies[::4] + outcome.accuracies[-1:] if seed == 0 else []
        yield {"lag": lag, "form": name, "rate": rate, "seconds": outcome.seconds, "curve": curve}


def _at_best(runs: Runs, form: str, rates: tuple[float, ...]) -> Runs:
    return min((runs.where(form=form, rate=rate) for rate in rates), key=lambda each: median(each["seconds"]))


def _tables(runs: Runs) -> dict[str, str]:
    rows = []
    for lag, (label, timed, equal, rates) in product(_LAGS, _PAIRS):
        timed_s, equal_s = (_at_best(runs.where(lag=lag), form, rates)["seconds"] for form in (timed, equal))
        saved = spread(savings(*([min(it, _LIMIT_S) for it in each] for each in (timed_s, equal_s))), ".0%")
        rows.append([lag.capitalize(), label, spread(equal_s, unit=" s"), spread(timed_s, unit=" s"), saved])
    return {"timed-paper": table(["Lag", "Form", "Equal batches", "With a time limit", "Time saved"], rows)}


def _plots(runs: Runs) -> dict[str, Figure]:
    figure = Figure(figsize=(9, 4), layout="constrained")
    for axes, lag in zip(figure.subplots(1, 2, sharey=True), _LAGS, strict=True):
        axes.set(title=f"Workers that lag in {lag}", xlabel="Seconds, paced", ylim=(0.6, 0.87))
        for name, form in _FORMS.items():
            best = _at_best(runs.where(lag=lag), name, _rates(form))
            axes.plot(*zip(*best["curve"][0], strict=True), label=name)
    figure.axes[0].set_ylabel("Held-out accuracy")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(_FORMS))
    return {"timed": figure}


BENCHMARK = Benchmark(_measure, _tables, _plots)
