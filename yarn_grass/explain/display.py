"""A survey for people: as tables for the terminal, and as one page that needs nothing else."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType
from rich.segment import Segment, Segments

from yarn_grass.config.units import format_count, format_time, printable
from yarn_grass.diagnosis.hindsight import JudgedStage, Rescue
from yarn_grass.explain.advice import Change
from yarn_grass.explain.explanation import Explanation, Survey
from yarn_grass.frameworks.model import Stage
from yarn_grass.typed_json import Json
from yarn_grass.ui.charts import Histogram, IntervalChart, LineChart, Points, narrowing
from yarn_grass.ui.pages import render, save
from yarn_grass.ui.terminal import finding_cells, slow_node_line, table, text
from yarn_grass.ui.timeline import Timeline

_WORST_JOBS = 10
_MOST_IN_FULL = 2
_MOST_STAGES_LISTED = 10

_MOST_BARS = 12_000  # on the page. Past this, ordinary attempts that follow one another are drawn as one.
_MOST_STAGES = 4  # the longest, each with a kind of line of its own
_COMPARABLE = 4  # Jobs share a time axis if none took this many times as long as another.


def renderables(survey: Survey, with_what_if: bool) -> Iterator[RenderableType]:
    if len(survey.jobs) != 1:
        yield text(survey.verdict, "bold")
    if len(survey.jobs) > _MOST_IN_FULL:
        rows = [
            [text(f"{job['job']}\n{job['name']}".strip()), text(format_time(job["lost_s"])), text(job["verdict"])]
            for job in survey.worst[:_WORST_JOBS]
        ]
        yield from table(["The worst jobs", "Lost", "Why"], rows, prose=2)
        yield text("\nFor one of them in full, add --job ID.")
    else:
        for explanation in survey.detailed:
            yield from _job(explanation, "\n" if len(survey.jobs) > 1 else "", with_what_if)
    yield from (text(f"\n{slow_node_line(node)}", "yellow") for node in survey.slow_nodes)
    if survey.unseen:
        yield text("\n" + "\n  ".join(survey.unseen_in_words))


def _job(it: Explanation, gap: str, with_what_if: bool) -> Iterator[RenderableType]:
    yield text(f"{gap}{it.job.id} {it.job.name.removeprefix(it.job.id)}".rstrip())
    yield text(it.verdict, "bold")
    yield from _change(it.changes[:1], "What to change")
    spent = {
        name.removesuffix("_s"): seconds for name, seconds in vars(it.spent).items() if seconds or name != "driver_s"
    }
    parts = (f"{name} {format_time(seconds)}" for name, seconds in spent.items())
    yield text(f"\nWhere the time went: {', '.join(parts)}")
    for judged in _longest(it, _MOST_STAGES_LISTED):
        usual = (
            "no peers to compare"
            if judged.peers.typical_s is None
            else f"typically {format_time(judged.peers.typical_s)} each"
        )
        done = f"{len(judged.stage.winners):,} of {judged.stage.task_count:,} done"
        yield text(f"  {judged.stage.title}: {done} in {format_time(judged.end_s - judged.start_s)}, {usual}")
    if len(it.stages) > _MOST_STAGES_LISTED:
        yield text(f"  and {len(it.stages) - _MOST_STAGES_LISTED:,} shorter stages: --json has them all")
    yield from (text(f"\n{each['message']}", "yellow") for each in it.job.care)
    yield from (text(f"\n{lost_executor_line(each)}", "yellow") for each in it.lost_executors[:_MOST_STAGES_LISTED])
    yield from _change(it.changes[1:], "Also")
    yield from table(
        ["Verdict", "Task and host", "Why, and what to do"], list(map(finding_cells, it.findings)), prose=2
    )
    if it.rescues:
        yield text(f"\n{it.rescues_in_words}")
        yield from table(
            ["Rescued", "By a", "Stopped after", "Was heading for", "Saved"],
            [list(map(text, rescue_cells(each))) for each in it.rescues],
            dense=True,
        )
    if it.copies:
        rows = [
            [
                text("won" if each.won else "lost"),
                text(f"{each.attempt} on {each.host}"),
                text(format_time(each.wasted_s)),
            ]
            for each in it.copies
        ]
        yield text(f"\n{it.copies_in_words}")
        yield from table(["Copy", "Attempt", "The loser's time"], rows, dense=True)
    if it.what_if and not with_what_if:
        yield text("\nFor what each policy or setting would have saved, add --replay.")
    elif replayed := it.what_if:
        yield text(f"\n{replayed.heading}:")
        rows = [[text(name), *(text(each.span) for each in its)] for name, its in replayed.by_policy.items()]
        yield from table(["Policy", *replayed.group_sizes], rows, dense=True)
        yield text(f"\n{replayed.closeness} {replayed.assumes}")


def _change(changes: list[Change], heading: str) -> Iterator[RenderableType]:
    for change in changes:
        yield text(f"\n{heading}, with about {format_time(change.at_stake_s)} at stake: {change.reason}")
        yield Segments([Segment(f"  {printable(change.command)}\n")])  # It is to be copied, so it is never wrapped.


def lost_executor_line(lost: Json) -> str:
    work = f"{format_count(lost['tasks'], 'task')}, or {format_time(lost['lost_slot_s'])} of work"
    return f"Executor {lost['executor']} on {lost['host']} was lost, and with it {work}. {lost['reason']}".strip()


def rescue_cells(rescue: Rescue) -> list[str]:
    heading, saved = (
        "not known" if each is None else format_time(max(0.0, each)) for each in (rescue.heading_s, rescue.saved_s)
    )
    return [f"{rescue.attempt} on {rescue.host}", rescue.by, format_time(rescue.stopped_after_s), heading, saved]


def _longest(it: Explanation, most: int) -> list[JudgedStage]:
    """In the order in which they began."""
    return sorted(sorted(it.stages, key=lambda each: each.start_s - each.end_s)[:most], key=lambda each: each.start_s)


def write_page(survey: Survey, path: Path) -> None:
    times_s = [each.job.end_s for each in survey.detailed]
    shared_s = max(times_s) if times_s and max(times_s) < _COMPARABLE * min(times_s) else None
    jobs = [(each, _pictures(each, shared_s or each.job.end_s, len(times_s))) for each in survey.detailed]
    save(render("explain.html", survey=survey, jobs=jobs), path)


def _pictures(it: Explanation, span_s: float, jobs: int) -> dict[str, object]:
    series, stages = it.job.series, _longest(it, _MOST_STAGES)
    charts = [LineChart.of("Input done", {it.stage.name: _progress(it.stage) for it in stages}, span_s, "share")]
    if "loss" in series:
        losses = {name: points for name, points in series.items() if name in ("loss", "held out")}
        charts.append(LineChart.of("Loss", losses, span_s, "log"))
        charts.append(LineChart.of("Live workers", {"workers": series.get("workers", [])}, span_s, "count"))
    charts.append(LineChart.of("Coverage of the estimate", {"coverage": series.get("coverage", [])}, span_s, "share"))
    charts.append(narrowing(it.job.estimates, span_s))
    spreads = [Histogram.of(each.stage.name, [winner.working_s for winner in each.stage.winners]) for each in stages]
    verdicts = {each["attempt"]: each for each in it.findings}
    return {
        "span_s": span_s,
        "stages": _longest(it, _MOST_STAGES_LISTED) if any(each.stage.label for each in it.stages) else [],
        "rescues": list(map(rescue_cells, it.rescues)),
        "lost_executors": list(map(lost_executor_line, it.lost_executors)),
        "timeline": Timeline.of(it.job, verdicts, span_s, _MOST_BARS // jobs),
        "intervals": IntervalChart.of([each for _, each in it.job.estimates]),
        "charts": list(filter(None, charts)),
        "spreads": list(filter(None, spreads)),
    }


def _progress(stage: Stage) -> Points:
    is_sized = all(task.size for task in stage.tasks.values())
    sizes = {name: (task.size or 0) if is_sized else 1 for name, task in stage.tasks.items()}
    wins = sorted((winner.end_s, sizes[name]) for name, task in stage.tasks.items() if (winner := task.winner))
    points, total = [(min(each.start_s for each in stage.attempts), 0.0)], sum(sizes.values())
    for at_s, size in wins:
        points.append((at_s, points[-1][1] + size / total))
    return points
