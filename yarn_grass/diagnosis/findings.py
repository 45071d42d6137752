"""Verdicts and decisions in words: what was seen, and what to do about it."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from yarn_grass.config.units import format_count, format_duration, format_size, format_time
from yarn_grass.diagnosis.hosts import SlowNode
from yarn_grass.diagnosis.launches import Launches
from yarn_grass.diagnosis.verdicts import Verdict
from yarn_grass.scheduler.decisions import Reason
from yarn_grass.typed_json import Json

VERDICTS = ("stalled", "straggler", "skew", "waiting", "unknown")  # the most urgent first

_LATE = "{age_s} so far and heading for {projected_s}, where its peers take {typical_s}"
_COUNTS = "Records in all: {records} against their {typical_records}. Input: {bytes} against {typical_bytes}."
_CHECK_NODE = "Check its node's load and disks."
_CAPACITY = "Free some of the queue's capacity, or give it more."
_LOST = "Its executor was lost, and with that {lost_s} of its work, which was done again."
_CAUSES = {
    "gc": "Garbage collection took {spent_s}.",
    "spill": "It spilled {spilled_bytes} to disk, where they spill {typical_spilled_bytes}.",
    "for_shuffle": "It waited {spent_s} to fetch shuffled data.",
    "cold_start": "It was among the first on its executor, whose start took {spent_s} of that.",
    "for_driver": "Sending it out and taking its result took {spent_s}.",
    "paused": "It used only {cpu_s} of CPU, and its host's other tasks were on time, so it hung for about {silence_s}.",
}
# For each code, what was seen and what to do.
_VERDICTS = {
    "frozen": (
        "Its progress ({done}) has not moved for {silence_s} of its {age_s}, and its counters are frozen too.",
        "Look in its log for what it is waiting on.",
    ),
    "slow": (f"{_LATE}. It works at {{rate_ratio}} of their rate. {_COUNTS}", _CHECK_NODE),
    "slow_start": ("After {age_s} it has not yet reported, and its peers finish in {typical_s}.", _CHECK_NODE),
    "more_input": (
        f"{_LATE}. It has {{work_ratio}} times their work. {_COUNTS} "
        "Records out: {output_records} against {typical_output_records}.",
        "A kill or a copy would take as long again. Even out the splits, or the keys.",
    ),
    "gc": (f"{_LATE}. {_CAUSES['gc']}", "Give its executor more memory, or fewer cores. Its host is not at fault."),
    "spill": (f"{_LATE}. {_CAUSES['spill']}", "Use more partitions, or more memory. Its host is not at fault."),
    "for_shuffle": (
        f"{_LATE}. {_CAUSES['for_shuffle']}",
        "Check the network, and the hosts that ran the stages before.",
    ),
    "cold_start": (f"{_LATE}. {_CAUSES['cold_start']}", "Keep executors for longer, or give them less to load."),
    "for_driver": (f"{_LATE}. {_CAUSES['for_driver']}", "See whether the driver is busy, or its result is large."),
    "paused": (f"{_LATE}. {_CAUSES['paused']}", "Look in its log for what it was waiting on."),
    "executor_lost": (_LOST, "Look in that executor's log for why it ended."),
    "slow_host": ("It has run for {age_s} on a slow host, as do all the tasks of its stage.", _CHECK_NODE),
    "no_peers": ("No peers to compare: it has run for {age_s}, and has not yet reported.", "Look in its log."),
    "not_examined": (f"{_LATE}. Its counters have not been read yet.", "Wait, or raise request_budget."),
    "no_counters": (f"{_LATE}. There are no counters yet to say why.", "Wait for its first report."),
    "for_maps": (
        "It has been in its shuffle for {age_s}, waiting for the maps ({maps_left} left).",
        "Look at the maps.",
    ),
    "maps_need_capacity": (
        "It has been in its shuffle for {age_s}, while maps wait for capacity ({maps_waiting} have no container).",
        f"{_CAPACITY} A higher mapreduce.job.reduce.slowstart.completedmaps would leave the maps more room.",
    ),
    "for_capacity": ("It has waited {age_s} for a container ({tasks} in all).", _CAPACITY),
    "accepted": ("It has been ACCEPTED for {age_s} without a running ApplicationMaster.", _CAPACITY),
    "master_starting": (
        "Its ApplicationMaster has had a container for {age_s}, and has not registered. The queue is not the cause.",
        "Look in the ApplicationMaster's log, and at its host.",
    ),
}
_TOOK = "It ran for {age_s}, where its peers took {typical_s}"
# The same codes, once the attempt is over.
_IN_HINDSIGHT = {
    "frozen": "It ran for {age_s}, and Hadoop timed it out after {silence_s} of silence.",
    "slow_start": f"{_TOOK}, and had reported nothing when it was stopped.",
    "executor_lost": _LOST,
    "slow_host": "It ran for {age_s} on a slow host, as did all the tasks of its stage.",
    **{code: f"{_TOOK}. {cause}" for code, cause in _CAUSES.items()},
    "slow": f"{_TOOK}, at {{rate_ratio}} of their rate.",
    "more_input": f"{_TOOK}, with {{work_ratio}} times their work.",
    "no_counters": f"{_TOOK}. There are no counters to say why.",
}
_EVIDENCE = {"records": "Records in", "bytes": "Input", "output_records": "Records out"}
_ACTIONS = {
    "killed": "Killed, for Hadoop to relaunch",
    "unconfirmed": "A kill was sent, but has not been seen to take effect",
    "would_kill": "With --act it would be killed",
    "held": "A kill would pay, but is not sent",
    "spared": "Not killed",
}
_WHY = {
    "ends_sooner": "it has {value} left, and a relaunch would end in {threshold}",
    "ends_later": "it has {value} left, and a relaunch would end only in {threshold}",
    "frees_slot_time": "that frees {value} of slot time, where {threshold} is enough",
    "too_little_freed": "that would free {value} of slot time, and before the switching point it takes {threshold}",
    "may_resume": "it may only have paused, and is {value} behind, where a kill would throw away {threshold} of work",
    "confirming": "a kill would pay, and the next poll must agree",
    "slow_slot_refills": "its node is slow, and the freed slot would only take another task",
    "copied": "Hadoop has already copied it",
    "one_node": "with one healthy node, a kill is unlikely to help",
    "no_room": "with no free container on another node, a kill is unlikely to help",
    "no_peers": "there are no peers to say what a relaunch would take",
    "not_running": "it is being launched, or is committing its output",
    "changed": "it changed just before the kill",
    "denied": "the job is on a deny list",
    "not_allowed": "the job is not on the allow lists",
    "steered": "`yarn-grass steer` has the job",
    "speculation_off": "the job turned speculation off, perhaps for side effects (override_speculation can name it)",
    "no_output_folder": "the job has no output folder, so it may have side effects (override_speculation can name it)",
    "settings_unreadable": (
        "its ApplicationMaster cannot tell whether speculation is off (override_speculation can name the job)"
    ),
    "reducer": "it is a reducer (--reducers allows that)",
    "uber": "the job runs inside its ApplicationMaster",
    "task_cap": "the task has had its kills_per_task",
    "job_cap": "the job has had its kills_per_job",
    "minute_cap": "this minute has had its kills_per_minute",
    "hdfs_stalled": "HDFS has been stalled or out of reach, so any task may look hung (check_hdfs turns this off)",
    "cluster_stalled": "all running tasks fell silent together, so the cause is not theirs",
    "acl": "the job's ApplicationMaster refused one (add this user to mapreduce.job.acl-modify-job)",
    "stopping": "the watcher is stopping",
}
_CROWDED = "With no free container on another healthy node, a kill is unlikely to help if the fault is its node's."


@dataclass(frozen=True)
class Finding:
    job: str
    application: str | None
    verdict: str
    code: str
    reason: str
    advice: str
    figures: dict[str, float] = field(default_factory=dict)
    task: str | None = None
    attempt: str | None = None
    host: str | None = None
    action: str | None = None
    why: str | None = None  # the action's code
    stage: str | None = None  # with its SQL or its call site, where it has one
    log_url: str | None = None

    @property
    def identity(self) -> object:
        """What makes it news."""
        return self.job, self.task, self.attempt, self.code, self.action, self.why

    @property
    def lost_s(self) -> float:
        """Of slot time so far: its age, less what its peers would have needed for as much as it has done."""
        figures = self.figures
        if "typical_s" not in figures:
            return figures.get("silence_s", 0.0)
        return max(
            0.0, figures["age_s"] - figures["typical_s"] * figures.get("work_ratio", 1.0) * figures.get("done", 1.0)
        )

    def as_json(self) -> Json:
        return dict(vars(self))

    def with_action(self, action: str, why: Reason, crowded: bool) -> "Finding":
        figures = {"value": _seconds(why.value), "threshold": _seconds(why.threshold)}
        cause = "it has stalled" if why.value == math.inf else _WHY[why.code].format(**figures)
        advice = " ".join([f"{_ACTIONS[action]}: {cause}.", *([_CROWDED] if crowded else []), self.advice])
        return replace(self, action=action, why=why.code, advice=advice)


def describe(verdict: Verdict, application: str | None, job: str, detail: str = "") -> Finding:
    seen, advice = _VERDICTS[verdict.code]
    if "done" not in verdict.figures:  # Its framework gives no share of progress, so nothing is projected.
        seen = seen.replace(" and heading for {projected_s}", "").replace("Records in all", "Records so far")
        seen = seen.replace("progress ({done}) has", "counters have").replace(", and its counters are frozen too", "")
    reason = seen.format(**{name: _figure(name, value) for name, value in verdict.figures.items()})
    figures = {name: round(value, 3) for name, value in verdict.figures.items()}
    reason = f"{reason} YARN says: {detail}" if detail else reason
    return Finding(job, application, verdict.name, verdict.code, reason, advice, figures)


def subject_of(finding: Json) -> str:
    return str(finding["attempt"] or finding["task"] or finding["application"])


def describe_past(verdict: Verdict, application: str | None, job: str) -> Finding:
    shown = {name: _figure(name, value, format_time) for name, value in verdict.figures.items()}
    counted = (name for name in _EVIDENCE if verdict.figures.get(name) or verdict.figures.get(f"typical_{name}"))
    evidence = [f"{_EVIDENCE[name]}: {shown[name]} against {shown[f'typical_{name}']}." for name in counted]
    finding = describe(verdict, application, job)
    advice = "Look in its log." if verdict.code == "no_counters" else finding.advice
    seen = _IN_HINDSIGHT[verdict.code]
    if verdict.figures.get("projected_s", 0) > verdict.figures["age_s"]:
        seen = seen.replace("ran for {age_s}", "was stopped after {age_s}, heading for {projected_s}")
    return replace(finding, reason=" ".join([seen.format(**shown), *evidence]), advice=advice)


def describe_slow_node(node: SlowNode, is_live: bool = True) -> Json:
    late = f"{format_count(node.late_tasks, 'task' if is_live else 'straggler')} of {format_count(node.jobs, 'job')}"
    if is_live:
        counted = f"{late} have lately been late here, against {node.usual_late_tasks:.1f} on each other node."
    else:
        counted = f"{late} ran here, where chance would give {node.usual_late_tasks:.2g}."
    lagged = (
        f"In {format_count(node.lagging_stages, 'stage')} its tasks were far slower for each byte than other hosts'."
    )
    reason = " ".join([*([counted] if node.late_tasks else []), *([lagged] if node.lagging_stages else [])])
    return asdict(node) | {"reason": reason, "advice": "Check its load and disks, or take it out of service."}


def describe_launches(launches: Launches, remedy: str) -> Json:
    reason = f"Launches take about {launches.share:.0%} of its maps' slot time, at {launches.launch_s:.1f} s each."
    advice = f"Each launch should do the work of {launches.group_size} maps. {remedy}"
    return asdict(launches) | {"reason": reason, "advice": advice}


def _figure(name: str, value: float, format_seconds: Callable[[float], str] = format_duration) -> str:
    if name.endswith("_s"):
        return format_seconds(value)
    if name.endswith("bytes"):
        return format_size(value)
    if name in ("done", "rate_ratio"):
        return f"{value:.0%}"
    if name == "work_ratio":
        return f"{value:.1f}" if value < 1000 else "over 1,000"
    return f"{value:,.0f}"


def _seconds(value: float | None) -> str:
    return "" if value is None else format_duration(value)
