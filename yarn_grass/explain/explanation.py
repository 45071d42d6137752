"""What `explain` says: of one job in a sentence and in full, and of all the jobs together. Only the worst few are kept
whole, so a trace may be of any length.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from functools import cached_property
from typing import Any

from yarn_grass.config.settings import WatchSettings
from yarn_grass.config.units import format_count, format_time
from yarn_grass.diagnosis.findings import describe_slow_node
from yarn_grass.diagnosis.hindsight import JudgedStage, Late, Rescue, judged_stages
from yarn_grass.diagnosis.hosts import StageHosts, slow_hosts
from yarn_grass.diagnosis.time_spent import Copy, TimeSpent, copies_of, on_critical_path_s, time_spent, total_delay_s
from yarn_grass.diagnosis.verdicts import A_COPY_HELPS, RELAUNCHABLE
from yarn_grass.explain.advice import Advice, Change, master_start_s
from yarn_grass.explain.sources import Unseen
from yarn_grass.explain.what_if import WhatIf
from yarn_grass.frameworks.adapter import framework_name
from yarn_grass.frameworks.model import Costs, Job
from yarn_grass.typed_json import Json

_NOTABLE, _DOMINANT = 0.05, 1 / 3  # of the job's time
_ENDINGS = {"failed": "failed after", "killed": "was killed after", "unfinished": "had not ended after"}

_KINDS = {
    A_COPY_HELPS: ("straggler", ""),
    ("more_input",): ("task", " with too much input"),
    ("gc",): ("task", " slowed by garbage collection"),
    ("spill",): ("task", " that spilled to disk"),
    ("for_shuffle",): ("task", " that waited for the shuffle"),
    ("for_driver",): ("task", " that waited for the driver"),
    ("cold_start",): ("task", " on a cold executor"),
    ("executor_lost",): ("task", " on a lost executor"),
    ("no_counters",): ("late task", ", for no known cause,"),
}
_PYTHON_ERROR = re.compile(r"(?!org\.|java\.)[\w.]+(Error|Exception)\b")
_MOST_ERROR = 300

_KEPT_WHOLE = 3


def verdict_on(job: Job, stages: Sequence[JudgedStage], spent: TimeSpent) -> str:
    took = format_time(job.end_s)
    if job.driver == "watch":
        return f"It was watched for {took}, with {format_count(len(job.findings), 'finding')}."
    if job.status == "failed" and (error := _cause_of_failure(job)):
        return f"It failed after {took}: {error}"
    covered = "" if job.coverage is None else f" to cover {job.coverage:.1%} of its input"
    return f"It {_ENDINGS.get(job.status, 'took')} {took}{covered}, and {_cause(job, stages, spent)}."


def _cause(job: Job, stages: Sequence[JudgedStage], spent: TimeSpent) -> str:
    if losses := job.series.get("loss"):
        return f"its loss went from {losses[0][1]:.4g} to {losses[-1][1]:.4g}"
    if causes := list(_causes(job, stages, spent)):
        return max(causes)[1]
    if spent.tail_s > _DOMINANT * job.end_s:
        return f"{format_time(spent.tail_s)} of that went on waiting for its last tasks"
    if stragglers := [late for each in stages for late in each.stragglers]:
        wasted = format_time(sum(each.excess_s for each in stragglers))
        return f"its {format_count(len(stragglers), 'straggler')} cost it {wasted} of slot time, but little delay"
    if all(each.peers.typical_s is None for each in stages):
        return "its tasks had no peers to compare" if stages else "it ran no task"
    if spent.driver_s > 2 * _DOMINANT * job.end_s:
        return f"no task held it up, but for {format_time(spent.driver_s)} of that it had no stage to run"
    return "no task held it up" if any(each.late for each in stages) else "no task straggled"


def _cause_of_failure(job: Job) -> str:
    """A job's own diagnostics often say only that a task failed. That task's last attempt has the exception."""
    own = job.error.strip().partition("\n")[0]
    tasks = [task for stage in job.stages.values() for task in stage.tasks.values() if not task.winner]
    failed = [
        (task.id in job.error, each.end_s, each.error.strip())
        for task in tasks
        for each in task.attempts
        if each.outcome == "failed"
    ]
    _, _, error = max((each for each in failed if each[2]), default=(False, 0.0, ""))
    lines = [line.strip() for line in error.splitlines() if line.strip()] or [""]
    # Python's traceback ends with its exception, and Java's begins with it.
    in_python = [line for line in lines if _PYTHON_ERROR.match(line)] if "Traceback (most" in error else []
    thrown = (in_python[-1] if in_python else lines[0])[:_MOST_ERROR]
    return own if not thrown or thrown in own else f"{own[:_MOST_ERROR].rstrip('. ')}. {thrown}".lstrip(". ")


def _causes(job: Job, stages: Sequence[JudgedStage], spent: TimeSpent) -> Iterator[tuple[float, str]]:
    for codes, (noun, trait) in _KINDS.items():

        def of_the_kind(stage: JudgedStage, codes: tuple[str, ...] = codes) -> list[Late]:
            return stage.coded(*codes)

        if (delay_s := total_delay_s(stages, of_the_kind)) > _NOTABLE * job.end_s:
            hosts = [late.attempt.host for each in stages for late in of_the_kind(each)]
            where = trait or (f" on {hosts[0]}" if len(set(hosts)) == 1 and hosts[0] else "")
            worst = max(stages, key=lambda each: each.delay_s(of_the_kind(each))).stage
            most = f", {'most ' if len(hosts) > 1 else ''}in {worst.title}" if worst.label else ""
            yield delay_s, f"{format_count(len(hosts), noun)}{where} cost it about {format_time(delay_s)}{most}"
    starting_s = master_start_s(job)
    waits = [
        (spent.queue_s, "was spent in the queue"),
        (spent.launch_s - starting_s, "went on starting, or awaiting containers"),
        (starting_s, f"went on starting its ApplicationMaster{f' on {job.master_host}' if job.master_host else ''}"),
    ]
    for seconds, words in waits:
        if seconds > _DOMINANT * job.end_s:
            yield seconds, f"{format_time(seconds)} of that {words}"


@dataclass(frozen=True)
class Explanation:
    job: Job
    stages: list[JudgedStage]
    spent: TimeSpent
    copies: list[Copy]
    changes: list[Change]
    what_if: WhatIf | None

    @classmethod
    def of(cls, job: Job, settings: WatchSettings, replaying: Callable[[str], None] | None = None) -> "Explanation":
        """It is replayed under our policies only if there is somewhere to say so."""
        stages = judged_stages(job, settings)
        advice = Advice(job, stages, spent := time_spent(job, stages), settings)
        replayed = advice.replayed(replaying)
        return cls(job, stages, spent, copies_of(job), advice.changes(replayed), replayed)

    @cached_property
    def lost_s(self) -> float:
        """To stragglers, by the clock."""
        return min(self.job.end_s, total_delay_s(self.stages))

    @cached_property
    def findings(self) -> list[Json]:
        late = sorted((each for stage in self.stages for each in stage.late), key=lambda each: -each.excess_s)
        return [each | {"age_s": None} for each in [*(each.finding.as_json() for each in late), *self.job.findings]]

    @property
    def verdict(self) -> str:
        return verdict_on(self.job, self.stages, self.spent)

    @property
    def copies_in_words(self) -> str:
        won, wasted_s = sum(each.won for each in self.copies), sum(each.wasted_s for each in self.copies)
        made = "1 copy" if len(self.copies) == 1 else f"{len(self.copies):,} copies"
        return f"Of {made}, {won:,} won. The losers cost {format_time(wasted_s)} of slot time."

    @cached_property
    def rescues(self) -> list[Rescue]:
        return sorted((each for stage in self.stages for each in stage.rescues), key=lambda each: -(each.saved_s or 0))

    @cached_property
    def saved_s(self) -> float:
        """By its rescues, and by the clock. It leaves out those whose attempts had shown no progress."""
        return abs(on_critical_path_s(self.stages, lambda each: -each.rescued_s))

    @property
    def rescues_in_words(self) -> str:
        count, unknown = len(self.rescues), sum(each.saved_s is None for each in self.rescues)
        saved = f"{'at least' if unknown else 'about'} {format_time(self.saved_s)}"
        ending = (
            "With no progress to go by, what that saved is not known."
            if unknown == count
            else f"That saved it {saved}."
        )
        return (
            f"{format_count(count, 'task')} {'was' if count == 1 else 'were'} rescued by a copy or a relaunch. {ending}"
        )

    @cached_property
    def lost_executors(self) -> list[Json]:
        by_executor = defaultdict(list)
        for attempt in (each for each in self.job.attempts if each.was_executor_lost):
            by_executor[attempt.executor].append(attempt)
        return [
            {
                "executor": executor,
                "host": lost[0].host,
                "tasks": len(lost),
                "lost_slot_s": sum(each.working_s for each in lost),
                "reason": max(each.error for each in lost).partition("\n")[0][:_MOST_ERROR],
            }
            for executor, lost in by_executor.items()
        ]

    def as_json(self) -> Json:
        job = self.job
        submitted = job.submitted_s and datetime.fromtimestamp(job.submitted_s, timezone.utc).isoformat("T", "seconds")
        fields = {
            "job": job.id,
            **{name: getattr(job, name) for name in ("application", "name", "owner", "queue", "status", "policy")},
            "framework": "yarn-grass" if job.driver == "pool" else framework_name(job.application_type),
            "submitted_at": submitted or None,
            "duration_s": job.end_s,
            "coverage": job.coverage,
            "verdict": self.verdict,
            "stragglers": sum(each["verdict"] in RELAUNCHABLE for each in self.findings),
            "lost_s": self.lost_s,
            "lost_slot_s": sum(late.excess_s for each in self.stages for late in each.stragglers),
            "time": asdict(self.spent),
            "phases": list(map(_phase, self.stages)),
            "copies": list(map(asdict, self.copies)),
            "rescues": list(map(asdict, self.rescues)),
            "saved_s": self.saved_s,
            "lost_executors": self.lost_executors,
            "care": job.care,
            "advice": list(map(asdict, self.changes)),
            "what_if": self.what_if and asdict(self.what_if),
        }
        return dict(_rounded(fields))


def _phase(judged: JudgedStage) -> Json:
    stage, costs = judged.stage, [each.costs for each in judged.stage.attempts if each.costs]
    totals = {
        name: sum(getattr(each, name) for each in costs) if costs else None for name in Costs._fields if name != "cpu_s"
    }
    return {
        "stage": stage.name,
        "label": stage.label or None,
        "parents": list(stage.parents),
        "kind": stage.kind,
        "tasks": stage.task_count,
        "finished": len(stage.winners),
        "slots": judged.slots,
        "typical_s": judged.peers.typical_s,
        "duration_s": judged.end_s - judged.start_s,
        "start_s": judged.start_s,
        **totals,
    }


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return round(value, 3) if isinstance(value, float) else value


class Survey:
    def __init__(self, settings: WatchSettings) -> None:
        self.jobs: list[Json] = []
        self.findings: list[Json] = []
        self.warnings: list[str] = []
        self.detailed: list[Explanation] = []  # all in order, or if there are too many, the worst first
        self._settings = settings
        self._hosts: set[str] = set()
        self._evidence: list[StageHosts] = []
        self.unseen: list[Unseen] | None = None  # None unless the whole cluster was asked for, and said what it ran

    def add(self, explanation: Explanation) -> None:
        self.jobs.append(explanation.as_json())
        self.findings += explanation.findings
        self.warnings += explanation.job.warnings
        self.detailed.append(explanation)
        if len(self.detailed) > _KEPT_WHOLE:
            self.detailed = sorted(self.detailed, key=lambda each: (-each.lost_s, -each.job.end_s))[:_KEPT_WHOLE]
        for stage in (each.hosts for each in explanation.stages):
            self._hosts.update(stage.ran or ())
            self._evidence += [stage] if stage.late or stage.lags else []

    @property
    def unseen_in_words(self) -> list[str]:
        if not self.unseen:
            return []
        reasons = [
            f"{each.share:.1%}, in {format_count(each.applications, f'{each.framework} application')}. {each.reason}"
            for each in self.unseen
        ]
        share = sum(each.share for each in self.unseen)
        return [f"Applications that used {share:.1%} of the container time are not explained:", *reasons]

    @property
    def worst(self) -> list[Json]:
        return sorted(self.jobs, key=lambda job: (-job["lost_s"], -job["duration_s"]))

    @cached_property
    def slow_nodes(self) -> list[Json]:
        return [
            describe_slow_node(each, is_live=False)
            for each in slow_hosts(self._evidence, len(self._hosts), self._settings)
        ]

    @property
    def verdict(self) -> str:
        if len(self.jobs) < 2:
            return self.jobs[0]["verdict"] if self.jobs else "No finished job was found."
        first, second = self.jobs[:2]
        policies = {first["policy"], second["policy"]} - {None}
        endings = {(job["name"], job["status"], job["coverage"]) for job in (first, second)}
        if len(self.jobs) == len(policies) == 2 and endings == {(first["name"], "succeeded", None)}:
            before, after = (f"{format_time(job['duration_s'])} under {job['policy']}" for job in self.jobs)
            return f"{first['name']} took {before}, and {after}."
        hit, total = sum(bool(job["stragglers"]) for job in self.jobs), format_time(self._sum("duration_s"))
        if not hit:
            return f"None of these {len(self.jobs):,} jobs, which took {total} in all, had a straggler."
        if not self._sum("lost_slot_s"):  # A watcher's record has no times.
            return f"{hit:,} of these {len(self.jobs):,} jobs had stragglers."
        lost, slot_time = (format_time(self._sum(name)) for name in ("lost_s", "lost_slot_s"))
        return (
            f"Stragglers in {hit:,} of {len(self.jobs):,} jobs cost about {lost} of the {total} that all took, "
            f"and {slot_time} of slot time."
        )

    def as_json(self) -> Json:
        return {
            "verdict": self.verdict,
            "lost_s": round(self._sum("lost_s"), 3),
            "lost_slot_s": round(self._sum("lost_slot_s"), 3),
            "findings": self.findings,
            "slow_nodes": self.slow_nodes,
            "jobs": self.worst,
            "unseen_share": None if self.unseen is None else round(sum(each.share for each in self.unseen), 3),
            "unseen": [_rounded(each._asdict()) for each in self.unseen or ()],
            "warnings": self.warnings,
        }

    def _sum(self, name: str) -> float:
        return float(sum(job[name] for job in self.jobs))
