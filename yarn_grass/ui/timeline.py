"""The geometry of a job's timeline, with a lane for each slot, grouped by host. Its labels give the scheduler's reasons
in words, and docs/glossary.md lists their codes.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from yarn_grass.config.units import format_count, format_time
from yarn_grass.frameworks.model import Attempt, Job
from yarn_grass.scheduler.decisions import Reason
from yarn_grass.typed_json import Json
from yarn_grass.ui.charts import Ticks, time_ticks

_LEFT = "it had {value} left"
_WORDS = {
    "unstarted": "",
    "retry": "Started again after its last attempt ended.",
    "regrouped": "Taken over from another slot's group.",
    "ends_sooner": "Copied: the original had {value} left, and a new attempt would take {threshold}.",
    "saves_slot_time": "Copied, which saves {value} of slot time.",
    "may_save_slot_time": "Copied: the original had {value} left, and a lucky copy pays from {threshold}.",
    "slowest_quarter": "Copied: the original was among the slowest quarter, with {value} left.",
    "overdue": "Copied: the original had run for {value}, and the limit was {threshold}.",
    "may_end_sooner": "Copied on a spare slot: the original had {value} left, and a lucky copy takes {threshold}.",
    "holds_up": "Copied: the original had {value} left, and the rest of the stage {threshold}.",
    "makes_room": "Stopped, to give its slot to a copy that would have waited {value}.",
    "past_horizon": "Copied or cut: the task had {value} left, and its stage {threshold}.",
    "hopeless": f"Restarted or cut: {_LEFT}, and a fresh start takes {{threshold}}.",
    "second_opinion": "Restarted, to learn whether the node or the task is slow.",
    "would_miss": f"Cut or stopped: {_LEFT}, and the bound was {{threshold}} away.",
    "overtaken": f"Stopped: {_LEFT}, and its copy {{threshold}}.",
    "end_in_sight": "Cut, so as to end with the rest.",
    "unasked": "Cut by its own attempt.",
    "stalled": "Copied or restarted after {value} of silence, where the limit was {threshold}.",
    "task_won": "Stopped: another attempt had won.",
    "timed_out": "Stopped after {value} of silence.",
    "task_cut": "Stopped: its task was cut.",
    "begun_elsewhere": "Stopped: another slot had begun it.",
    "effects_granted": "Stopped before its first effect: another attempt had been granted that.",
    "replanned": "Stopped: its stage was planned again.",
    "deadline": "Stopped at the deadline.",
    "coverage": "Stopped: enough was covered.",
    "dropped": "Stopped: it was no longer needed.",
    "waves_left": "{value_count} waves were left, and the switching point is {threshold_count}.",
    "learned": "{value_count} waves were left, and earlier jobs put the switching point at {threshold_count}.",
    "fixed": "The policy has only this rule.",
    "sampling": "It was chosen to learn from.",
}

_HADOOPS_PREFIX = re.compile(r"^attempt_\d+_\d+_")
_REDUCING = ("reduce", "tally", "scale", "shuffle")
_OUTCOMES = {"cancelled": "killed", "late": "ended too late"}
_LANE_HEIGHTS = ((12, 24), (40, 14), (150, 8))  # pixels, for up to so many lanes
_THINNEST_LANE, _MOST_ERROR = 5, 200
_LANES_IN_SIGHT = 32  # With more, the hosts that have findings come first.


def in_words(reason: Reason) -> str:
    """A record from a later release may have a code that this one has no words for."""
    figures = {}
    for name, figure in {"value": reason.value, "threshold": reason.threshold}.items():
        figures[name] = "an unknown time" if figure is None else format_time(max(0.0, figure))
        figures[f"{name}_count"] = "some" if figure is None else f"{figure:.1f}"
    return _WORDS[reason.code].format(**figures) if reason.code in _WORDS else f"Reason: {reason.code}."


@dataclass(frozen=True, slots=True)
class Bar:
    left: float
    width: float
    classes: str  # in one letter each, since there may be thousands: see the page's style
    label: str
    is_notable: bool = False


@dataclass(frozen=True)
class Timeline:
    hosts: dict[str, list[list[Bar]]]
    switches: list[tuple[float, str, str]]  # where, to which rule, and why
    times: Ticks
    lane_height: int
    classes: set[str]
    is_dag: bool  # Its stages are not called maps and reducers.

    @classmethod
    def of(cls, job: Job, findings: Mapping[str, Json], span_s: float, most_bars: int) -> "Timeline | None":
        by_host = defaultdict(list)
        for attempt in sorted(job.attempts, key=lambda each: each.start_s):
            by_host[attempt.host or "unknown host"].append(attempt)
        if not by_host or span_s <= 0:
            return None
        reducers = {id(each) for stage in job.stages.values() if stage.kind in _REDUCING for each in stage.attempts}
        count = sum(1 + (each.ready_s > each.start_s) for each in job.attempts)
        painter = _Painter(findings, reducers, span_s, is_merging=count > most_bars)
        names = sorted(by_host, key=_naturally)
        lanes_of = {name: _lanes(by_host[name]) for name in names}
        if sum(map(len, lanes_of.values())) > _LANES_IN_SIGHT:
            names.sort(key=lambda name: not any(each.id in findings for each in by_host[name]))
        hosts = {name: [list(painter.bars(lane)) for lane in lanes_of[name]] for name in names}
        lanes = [lane for its in hosts.values() for lane in its]
        height = next((height for most, height in _LANE_HEIGHTS if len(lanes) <= most), _THINNEST_LANE)
        switches = [
            (each.at_s / span_s, each.rule.upper(), f"{stage.name} switched rules. {in_words(each.reason)}")
            for stage in job.stages.values()
            for each in stage.switches[1:]  # The first is the rule that it began with.
        ]
        classes = {name for lane in lanes for bar in lane for name in bar.classes.split()}
        return cls(
            hosts,
            switches,
            time_ticks(span_s),
            height,
            classes,
            any(each.kind in ("input", "shuffle") for each in job.stages.values()),
        )


@dataclass(frozen=True)
class _Painter:
    findings: Mapping[str, Json]
    reducers: set[int]
    span_s: float
    is_merging: bool

    def bars(self, lane: Sequence[Attempt]) -> Iterator[Bar]:
        for (is_plain, _), some in groupby(lane, lambda each: (self._is_plain(each), id(each) in self.reducers)):
            run = list(some)
            if is_plain and self.is_merging:
                label = f"{format_count(len(run), 'attempt')}, won"
                yield self._bar(run[0].start_s, run[-1].end_s, "r" if id(run[0]) in self.reducers else "", label)
            else:
                yield from (bar for attempt in run for bar in self._of(attempt))

    def _is_plain(self, attempt: Attempt) -> bool:
        has_reasons = any(each.code != "unstarted" for each in attempt.reasons)
        return attempt.outcome == "won" and not (attempt.is_copy or has_reasons or attempt.id in self.findings)

    def _of(self, attempt: Attempt) -> Iterator[Bar]:
        name, finding = _HADOOPS_PREFIX.sub("", attempt.id), self.findings.get(attempt.id)
        if attempt.ready_s > attempt.start_s:
            waited = format_time(attempt.ready_s - attempt.start_s)
            yield self._bar(
                attempt.start_s, attempt.ready_s, "w", f"{name}: {waited} in its shuffle, while earlier tasks ran"
            )
        marks = {
            "r": id(attempt) in self.reducers,
            "c": attempt.is_copy,
            "k": attempt.outcome not in ("won", "unfinished"),
            "s": finding,
            "g": attempt.leads_group_of > 1,
        }
        outcome = _OUTCOMES.get(attempt.outcome, attempt.outcome)
        words = [f"{name}: {'a copy, ' if attempt.is_copy else ''}{outcome}, {format_time(attempt.working_s)}."]
        words += [f"First in a group of {attempt.leads_group_of}."] if marks["g"] else []
        words += [f"{finding['verdict'].capitalize()}: {finding['reason']}"] if finding else []
        words += [*map(in_words, attempt.reasons), attempt.error[:_MOST_ERROR].partition("\n")[0]]
        classes, label = " ".join(mark for mark, has in marks.items() if has), " ".join(filter(None, words))
        yield self._bar(attempt.ready_s, attempt.end_s, classes, label, not self._is_plain(attempt))

    def _bar(self, start_s: float, end_s: float, classes: str, label: str, is_notable: bool = False) -> Bar:
        return Bar(start_s / self.span_s, (end_s - start_s) / self.span_s, classes, label, is_notable)


def _lanes(attempts: Sequence[Attempt]) -> list[list[Attempt]]:
    """Hadoop names no slots, so an attempt takes the lane that has been free for longest."""
    lanes: dict[str | int, list[Attempt]] = defaultdict(list)
    free_at: list[tuple[float, int]] = []
    for attempt in attempts:
        if not attempt.slot:
            number = heapq.heappop(free_at)[1] if free_at and free_at[0][0] <= attempt.start_s else len(free_at)
            heapq.heappush(free_at, (attempt.end_s, number))
        lanes[attempt.slot or number].append(attempt)
    return list(lanes.values())


def _naturally(name: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
