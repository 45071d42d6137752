"""A small model of a cluster that drives the scheduler, and checks its promises at every step."""

import math
from collections import Counter, deque
from random import Random

from yarn_grass.scheduling import decisions as out
from yarn_grass.scheduling import events
from yarn_grass.scheduling.limits import Limits
from yarn_grass.scheduling.policies import policy_named
from yarn_grass.scheduling.scheduler import Scheduler

STEP_S = 0.1
HANGS = math.inf


class Model:
    def __init__(self, policy="grass", seed=0, **limits):
        self.scheduler = Scheduler(policy_named(policy), Limits(**limits), Random(seed))
        self.now = 0.0
        self.log = []
        self.groups = {}  # slot: the attempts that it holds
        self.nodes = {}
        self.cancelled = set()
        self.wins = Counter()
        self.over = False

    def send(self, event):
        decisions = self.scheduler.handle(event, self.now)
        for decision in decisions:
            self.log.append((self.now, decision))
            self._follow(decision)
        return decisions

    def _follow(self, decision):
        match decision:
            case out.RunGroup(slot, assignments):
                assert not self.groups[slot], f"{slot} was booked twice"
                tasks = [assignment.task for assignment in assignments]
                assert len(set(tasks)) == len(tasks)
                assert not any(self.wins[task] for task in tasks)
                self.groups[slot].extend(assignment.attempt for assignment in assignments)
            case out.CancelAttempt(_, attempt):
                assert attempt not in self.cancelled
                self.cancelled.add(attempt)
            case out.AttemptSettled(_, task, out.Outcome.WON):
                self.wins[task] += 1
                assert self.wins[task] == 1
            case out.ReleaseSlot(slot):
                assert not self.groups.pop(slot)
            case out.StageFinished() | out.JobFailed():
                self.over = True

    def add_tasks(self, count, size=100, **stage):
        specs = [events.TaskSpec(f"t{number}", size) for number in range(count)]
        return self.send(events.StageAdded("map", specs, **stage))

    def join(self, slot, node=None):
        self.groups[slot], self.nodes[slot] = deque(), node or slot
        return self.send(events.SlotJoined(slot, node or slot))

    def lose(self, slot):
        del self.groups[slot]
        return self.send(events.SlotLost(slot))

    def end(self, slot, kind=events.AttemptSucceeded, **details):
        return self.send(kind(self.groups[slot].popleft(), **details))

    def run(self, duration_s, until_s=1000, frozen=(), silent=False):
        """Plays on until the stage is over. `duration_s(attempt, node)` is an attempt's whole length."""
        done = Counter()
        while not self.over and self.now < until_s:
            self.now = round(self.now + STEP_S, 6)
            for slot in [slot for slot in self.groups if slot not in frozen]:
                group = self.groups[slot]
                while group and group[0] in self.cancelled:
                    self.end(slot, events.AttemptStopped)
                if group and (step := STEP_S / duration_s(group[0], self.nodes[slot])):
                    done[group[0]] += step
                    if done[group[0]] > 1 - 1e-9:
                        self.end(slot)
                    elif not silent:
                        self.send(events.Progressed([(group[0], done[group[0]])]))
            self.send(events.Tick())
        return self.now

    def seen(self, kind):
        return [decision for _, decision in self.log if isinstance(decision, kind)]

    def copies(self):
        return [began for began in self.seen(out.AttemptBegan) if began.copy]

    def assignments(self):
        return [assignment for group in self.seen(out.RunGroup) for assignment in group.assignments]


def started(policy, tasks, slots, stage=None, **limits):
    """A model whose slots are named "a", "b"..., or (slot, node)."""
    model = Model(policy, **limits)
    for slot in slots:
        model.join(*slot) if isinstance(slot, tuple) else model.join(slot)
    model.add_tasks(tasks, **(stage or {}))
    return model
