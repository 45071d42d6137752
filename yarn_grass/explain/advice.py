"""The few changes to a job that are most worth making, each as a setting or a command. This finds what is at stake, and
the job's framework gives the words for it.
"""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from yarn_grass.config.settings import WatchSettings
from yarn_grass.config.units import MIB, format_count, format_size, format_time
from yarn_grass.diagnosis.hindsight import JudgedStage, slow_hosts_in
from yarn_grass.diagnosis.launches import costly_launches
from yarn_grass.diagnosis.time_spent import TimeSpent, on_critical_path_s, total_delay_s
from yarn_grass.diagnosis.verdicts import A_COPY_HELPS
from yarn_grass.explain.what_if import WhatIf, what_if, what_if_tuned
from yarn_grass.frameworks.adapter import adapter_for
from yarn_grass.frameworks.model import FOREIGN, Costs, Job
from yarn_grass.scheduler.policies import DEFAULT_POLICY

_MOST_CHANGES = 3
_WORTH_IT = 0.05  # of the job's time
_NEARLY_ALL, _NEXT_TO_NOTHING = 0.9, 0.1  # of the best saving
_LONE_REDUCER_S, _MORE_REDUCERS = 60.0, 4
_MUCH_WAITING = 0.25  # of the slot time
_USUAL_COST = 0.1  # of a stage's task time, for garbage collection or for fetching
_MORE_MEMORY = 2
_DISK_BYTES_PER_S = 50 * MIB  # A spill is written, read back and merged, and no history times that.
_FOR_MEMORY = ("memory", "outofmemory", "exit code 137", "exit status: 137", "exit code is 137")


class _Cost(NamedTuple):
    late_code: str
    change: str
    seconds: Callable[[Costs], float]
    words: str


_COSTS = {
    "gc": _Cost("gc", "memory", lambda each: each.gc_s, "Garbage collection took {time} of task time"),
    "spill": _Cost("spill", "memory", lambda each: each.spilled_bytes / _DISK_BYTES_PER_S, "Tasks spilled {size}"),
    "shuffle": _Cost("for_shuffle", "shuffle", lambda each: each.shuffle_wait_s, "Tasks waited {time} for the shuffle"),
}


@dataclass(frozen=True)
class Change:
    code: str
    reason: str
    command: str
    at_stake_s: float  # about the most of the job's time that it could save


class Advice:
    def __init__(self, job: Job, stages: Sequence[JudgedStage], spent: TimeSpent, settings: WatchSettings) -> None:
        adapter = adapter_for(job.application_type)
        assert adapter
        self._job, self._stages, self._spent, self._settings = job, stages, spent, settings
        self._advisor = adapter.advisor(job)
        self._tunings = self._advisor.speculation()
        self._slowdowns = slow_hosts_in(stages, settings)
        self._avoiding = (
            self._advisor.remedy("avoid_hosts", None, ",".join(self._slowdowns)) if self._slowdowns else None
        )

    def replayed(self, say: Callable[[str], None] | None) -> WhatIf | None:
        """Under our policies that is slow, and is done only if there is somewhere to say so."""
        if self._tunings:
            return what_if_tuned(self._stages, self._tunings, self._slowdowns, self._avoiding)
        return what_if(self._job, self._stages, say) if say else None

    def changes(self, replayed: WhatIf | None) -> list[Change]:
        for_stragglers = self._tune(replayed) if self._tunings else self._steer(replayed)
        changes = [*for_stragglers, *self._for_the_job(), *self._for_lost_executors()]
        for code, cost in _COSTS.items():
            changes += self._for_cost(code, cost)
        for judged in self._stages:
            changes += [*self._for_skew(judged), *self._for_launches(judged), *self._for_reducers(judged)]
        worthwhile = (each for each in changes if each.at_stake_s >= _WORTH_IT * self._job.end_s > 0)
        return sorted(worthwhile, key=lambda each: -each.at_stake_s)[:_MOST_CHANGES]

    def _steer(self, replayed: WhatIf | None) -> Iterator[Change]:
        job, stages = self._job, self._stages
        count, lost_s = sum(len(each.stragglers) for each in stages), total_delay_s(stages)
        is_steered = any("by yarn-grass" in each.error for each in job.attempts)
        if not count or job.policy == DEFAULT_POLICY or job.is_uber or is_steered:
            return
        reason = _to_repeat(count)
        if replayed:
            saving = replayed.by_policy[DEFAULT_POLICY][0]
            reason, lost_s = f"{reason} In a simulated replay, that {saving.in_words}.", saving.mean_s
        if job.driver == "pool":
            yield Change("policy", reason, f"yarn-grass run --policy {DEFAULT_POLICY} JOB INPUT", lost_s)
        else:
            reason += " If the job turns speculation off, add --speculate." if job.settings() is None else ""
            kinds = " ".join(each.stage.kind for each in stages if each.stragglers)
            yield from self._change("policy", reason, self._advisor.remedy("steer", None, kinds), lost_s)

    def _tune(self, replayed: WhatIf | None) -> Iterator[Change]:
        saved_s = {each.policy: each.mean_s for each in replayed.savings} if replayed else {}
        if self._avoiding in saved_s:
            hosts = ", ".join(f"{host} ({slowdown:.1f} times slower)" for host, slowdown in self._slowdowns.items())
            saved = format_time(max(0, saved_s[self._avoiding]))
            reason = f"Keep off {hosts} until that is fixed. In a simulated replay, that saves {saved}."
            yield Change("slow_host", reason, self._avoiding, saved_s[self._avoiding])
        if self._job.driver == "steer":  # The framework's own speculation stands aside there.
            yield from self._for_consent()
            return
        if not (tried := [each for each in self._tunings if each.line in saved_s]):
            return
        best_s = max(saved_s[each.line] for each in tried)
        if best_s > 0:
            line = next(each.line for each in tried if saved_s[each.line] >= _NEARLY_ALL * best_s)
            notes = [
                each.note
                for each in self._tunings
                if each.note and saved_s.get(each.line, 0.0) < _NEXT_TO_NOTHING * best_s
            ]
            count = sum(len(each.coded(*A_COPY_HELPS)) for each in self._stages)
            reason = (
                f"Copy its {format_count(count, 'straggler') if count else 'slow tasks'}, if tasks may safely "
                "run twice. "
                f"In a simulated replay, that saves {format_time(saved_s[line])}."
            )
            steering = self._advisor.remedy("steer", None, "")
            notes += [f"With nothing to tune: {steering}"] if steering else []
            yield Change("policy", " ".join([reason, *notes]), line, saved_s[line])

    def _for_consent(self) -> list[Change]:
        count = sum(len(each.stragglers) for each in self._stages)
        if not count or any(each.rescues for each in self._stages):
            return []
        reason = _to_repeat(count)
        return self._change("policy", reason, self._advisor.remedy("steer", None, ""), total_delay_s(self._stages))

    def _for_the_job(self) -> Iterator[Change]:
        job, least_s = self._job, self._settings.accepted_for
        if not job.application:
            return
        logs = f"yarn logs -applicationId {shlex.quote(job.application)}"
        if job.status == "failed":
            yield Change("failure", "Fix the failure. Its tasks' logs say more.", logs, job.end_s)
        if (starting_s := master_start_s(job)) >= least_s:
            where, log = f" on {job.master_host}" if job.master_host else "", job.master_log_url or "its log"
            reason = f"Its ApplicationMaster had a container{where}, and took {format_time(starting_s)} to register."
            reason += f" The queue is not the cause. See {log}"
            yield Change("master", reason, f"{logs} -am 1", starting_s)
        if job.stages and (waited_s := self._spent.queue_s + self._spent.launch_s - starting_s) >= least_s:
            reason = f"It had no task at work for {format_time(waited_s)}. See whether its queue is short of capacity."
            subject = ("queue", job.queue) if job.queue else ("application", job.application)
            yield Change("queue", reason, f"yarn {subject[0]} -status {shlex.quote(subject[1])}", waited_s)

    def _for_cost(self, code: str, cost: _Cost) -> Iterator[Change]:
        """It may slow all of a stage's tasks alike, so that none of them is late."""
        delays_s = {each.stage.name: _delay_by_s(cost, each) for each in self._stages}
        if not any(delays_s.values()):
            return
        worst = max(self._stages, key=lambda each: delays_s[each.stage.name])
        total_s = sum(cost.seconds(each.costs) for each in self._job.attempts if each.costs)
        seen = cost.words.format(time=format_time(total_s), size=format_size(total_s * _DISK_BYTES_PER_S))
        if code == "spill" and worst.stage.kind == "shuffle" and not worst.skewed:
            command = self._advisor.remedy("partitions", worst.stage, 2 * worst.stage.task_count)
        else:
            command = self._advisor.remedy(cost.change, worst.stage, _MORE_MEMORY)
        at_stake_s = on_critical_path_s(self._stages, lambda each: delays_s[each.stage.name])
        yield from self._change(code, f"{seen}. That cost most in {worst.stage.title}.", command, at_stake_s)

    def _for_lost_executors(self) -> Iterator[Change]:
        if not (lost := [each for each in self._job.attempts if each.was_executor_lost]):
            return

        def delay_s(judged: JudgedStage) -> float:
            redone_s = sum(each.working_s for each in judged.stage.attempts if each.was_executor_lost)
            return max(judged.delay_s(judged.coded("executor_lost")), redone_s / judged.slots)

        is_memory = any(word in each.error.lower() for each in lost for word in _FOR_MEMORY)
        executors = format_count(len({each.executor for each in lost}), "executor")
        reason = f"It lost {executors}, and the work of {format_count(len(lost), 'task')}."
        remedy = " It ran out of memory." if is_memory else " Keep their output, if the nodes run the shuffle service."
        command = self._advisor.remedy("executor_killed" if is_memory else "keep_output", None, _MORE_MEMORY)
        yield from self._change("executor_lost", reason + remedy, command, on_critical_path_s(self._stages, delay_s))

    def _for_skew(self, judged: JudgedStage) -> Iterator[Change]:
        if not (skewed := judged.skewed) or not judged.peers.counts:
            return
        stage, usual_bytes, figures = judged.stage, round(judged.peers.counts.bytes), skewed[0].finding.figures
        tasks = (
            f"{format_count(len(skewed), 'task')} of {stage.title}"
            if stage.label
            else format_count(len(skewed), f"{stage.kind} task")
        )
        if stage.kind in ("reduce", "shuffle"):
            remedy = "Spread the keys wider, and if one key is the cause, combine it."
            if command := self._advisor.remedy("skewed_join", stage, usual_bytes):
                remedy = "If it is a join, this cuts such a partition up. Otherwise spread the keys wider."
            command = command or self._advisor.remedy("partitions", stage, 2 * stage.task_count)
        elif not judged.peers.counts.records and (
            command := self._advisor.remedy("row_groups", stage, round(figures["bytes"]) // 4)
        ):
            remedy = "Most tasks read no rows, since a row group cannot be cut. Write its input with smaller ones."
        else:
            # If it has no more bytes than its peers, only smaller splits can share its work out.
            has_more = figures["bytes"] > usual_bytes * figures["work_ratio"] / 2
            size = max(MIB, usual_bytes if has_more else round(usual_bytes / figures["work_ratio"]))
            remedy = "Cut the splits smaller. A gzipped file cannot be cut."
            command = (
                f"--split-size {size}"
                if self._job.driver == "pool"
                else self._advisor.remedy("split_size", stage, size)
            )
        # Its work does not go away, but is shared among the slots.
        shared_s = sum(each.excess_s for each in skewed) / judged.slots if self._tunings else 0.0
        at_stake_s = on_critical_path_s(
            self._stages, lambda each: judged.delay_s(skewed) - shared_s if each is judged else 0.0
        )
        yield from self._change("skew", f"{tasks} had far more than the rest. {remedy}", command, at_stake_s)

    def _for_launches(self, judged: JudgedStage) -> Iterator[Change]:
        if self._job.driver == "pool" or self._job.is_uber or judged.stage.kind != "map":
            return
        times_s = [each.working_s for each in judged.stage.winners]
        if launches := costly_launches(times_s, len(judged.stage.tasks), judged.slots, self._settings):
            reason = f"Launches take about {launches.share:.0%} of its maps' time. Give each map more input."
            saved_s = launches.launch_s * len(times_s) * (1 - 1 / launches.group_size) / judged.slots
            yield Change(
                "launches", reason, f"yarn-grass steer --combine-splits {launches.group_size} -- YOUR COMMAND", saved_s
            )

    def _for_reducers(self, judged: JudgedStage) -> Iterator[Change]:
        job, stage = self._job, judged.stage
        if stage.kind != "reduce":
            return
        if len(stage.tasks) == 1 and (took_s := judged.end_s - judged.start_s) >= _LONE_REDUCER_S:
            reason = f"Its only reducer took {format_time(took_s)}. Use more, unless the job needs one sorted file."
            command = self._advisor.remedy("partitions", stage, _MORE_REDUCERS)
            yield from self._change("one_reducer", reason, command, took_s * (1 - 1 / _MORE_REDUCERS))
        waited_s = sum(each.ready_s - each.start_s for each in stage.attempts)
        share = waited_s / max(sum(each.end_s - each.start_s for each in job.attempts), 1e-3)
        if job.driver == FOREIGN and share >= _MUCH_WAITING and _maps_waited_meanwhile(job, judged):
            reason = f"Reducers held {share:.0%} of its slot time before the maps had ended. Start them later."
            yield from self._change(
                "slow_start", reason, self._advisor.remedy("slow_start", stage, 0.95), share * judged.start_s / 2
            )

    def _change(self, code: str, reason: str, command: str | None, at_stake_s: float) -> list[Change]:
        """None where the framework has no remedy."""
        return [Change(code, reason, command, at_stake_s)] if command else []


def _to_repeat(stragglers: int) -> str:
    return f"Copy or restart its {format_count(stragglers, 'straggler')}, if its tasks may safely run twice."


def is_steerable(job: Job) -> bool:
    """Whether our own policies could run it. Replaying it under each of those is what takes time."""
    adapter = adapter_for(job.application_type)
    return not (adapter and adapter.advisor(job).speculation())


def master_start_s(job: Job) -> float:
    """From its container's launch until it registered."""
    return max(0.0, (job.registered_s or 0.0) - (job.launched_s or 0.0))


def _delay_by_s(cost: _Cost, judged: JudgedStage) -> float:
    if not (winners := [(each.working_s, each.costs) for each in judged.stage.winners if each.costs]):
        return 0.0
    share = sum(min(took_s, cost.seconds(costs)) for took_s, costs in winners) / max(
        sum(took_s for took_s, _ in winners), 1e-3
    )
    return max(
        judged.delay_s(judged.coded(cost.late_code)), (share - _USUAL_COST) * (judged.end_s - judged.start_s), 0.0
    )


def _maps_waited_meanwhile(job: Job, reducers: JudgedStage) -> bool:
    first_reducer_s = min(each.start_s for each in reducers.stage.attempts)
    maps = (task for name in reducers.stage.parents if name in job.stages for task in job.stages[name].tasks.values())
    return any(task.attempts[0].start_s > first_reducer_s for task in maps if task.attempts)
