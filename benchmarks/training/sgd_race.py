"""A neural network by each form of SGD, on three paced workers that lag."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

import numpy as np

from benchmarks.training import network
from benchmarks.training.faults import SILENT
from benchmarks.training.paced_shard import ROW_S, WORKERS, Lag
from yarn_grass.training.api import flat_pickled, written
from yarn_grass.training.arrays import Array
from yarn_grass.training.calls import Gradient
from yarn_grass.training.group import Reply, WorkerGroup
from yarn_grass.training.launching import Place
from yarn_grass.training.sgd import MiniBatch, Rounds, Shards, sharded_workers
from yarn_grass.training.step_time import StepTime
from yarn_grass.training.weights import Layout

GOAL = 0.85  # held-out accuracy
_LOOK_GROWTH, _FIRST_LOOK_S = 1.02, 1.0
_WAIT_S = 0.1

digits = cache(network.digits)


@dataclass(frozen=True)
class Form:
    is_timed: bool
    batch: int = 256  # A timed worker has as long as this takes at full speed.
    is_asynchronous: bool = True
    backups: int = 0  # In step and with equal batches, a step goes on without so many of the workers.


@dataclass(frozen=True)
class Outcome:
    accuracies: list[tuple[float, float]]  # each after its seconds from the first step

    @property
    def seconds(self) -> float:
        at_s, accuracy = self.accuracies[-1]
        return at_s if accuracy >= GOAL else math.inf


@dataclass(frozen=True)
class SgdRace:
    form: Form
    rate: float
    lag: Lag  # Its seed is also that of the first weights.
    limit_s: float

    def run(self) -> Outcome:
        layout = Layout(first := network.first_weights(self.lag.seed))
        weights = layout.flatten(first)
        accuracies, look_at_s = list[tuple[float, float]](), _FIRST_LOOK_S
        with self._shards(layout) as shards:
            sampler = _BackupWorkers(shards.group, self.form) if self.form.backups else shards
            started = time.monotonic()
            while not accuracies or (accuracies[-1][1] < GOAL and accuracies[-1][0] < self.limit_s):
                reply = sampler.sample(weights)
                at_s = time.monotonic() - started
                weights = weights - self.rate * reply.weight * reply.gradient
                if at_s >= look_at_s:
                    look_at_s = at_s * _LOOK_GROWTH
                    accuracies.append((at_s, network.accuracy(layout.unflatten(weights), digits()[1])))
        return Outcome(accuracies)

    @contextmanager
    def _shards(self, layout: Layout) -> Iterator[Shards]:
        self.lag.set_for_workers()
        rounds = Rounds(self.form.is_timed, self.form.is_asynchronous, self.form.batch * ROW_S)
        gradient = flat_pickled(network.gradient, layout)
        with (
            patch("yarn_grass.training.sgd._SHARD", "benchmarks.training.paced_shard:PacedShard"),
            patch.object(StepTime, "equal_batch", self.form.batch),
            written(digits()[0], shuffle=True) as (source, folder),
            sharded_workers(source, gradient, rounds, Place(workers=WORKERS), folder, SILENT) as shards,
        ):
            yield shards


class _BackupWorkers:
    """The usual remedy for a straggler in synchronous SGD: a step takes the first equal batches that come."""

    def __init__(self, group: WorkerGroup, form: Form) -> None:
        self._group, self._form, self._step = group, form, 0
        self._busy: dict[int, int] = {}  # each seat's step

    def sample(self, weights: Array) -> MiniBatch:
        self._step += 1
        replies: dict[int, Reply] = {}
        while len(replies) < WORKERS - self._form.backups:
            # One that was left behind joins this step as soon as it is free.
            for seat in self._group.ready.keys() - self._busy.keys() - replies.keys():
                self._busy[seat] = self._step
                self._group.send(seat, self._step, Gradient(samples=self._form.batch), [weights])
            for seat, reply in self._group.hear(_WAIT_S):
                if self._busy.pop(seat, 0) == self._step and reply:
                    replies[seat] = reply
        rows = sum(reply.computed.samples for reply in replies.values())
        loss = sum(reply.computed.loss for reply in replies.values())
        return MiniBatch(loss / rows, np.sum([each.arrays[0] for each in replies.values()], axis=0) / rows, rows, 1.0)
