"""Runs a scenario's contenders one at a time, and interleaved, so that a change in the machine touches all alike. The
scenarios here measure the engine: they are bound by the processor, and have no straggler.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from statistics import linear_regression

from yarn_grass.bench import contenders
from yarn_grass.bench.contenders import OURS, PEERS, PLAIN_JOB, Contender, ours
from yarn_grass.bench.measuring import AnswerReader, ContenderResult, ScenarioResult, measure, read_counts
from yarn_grass.bench.testbed import PROGRAMS, Input, Testbed, generated, given, say
from yarn_grass.config.units import GIB, KIB, format_size
from yarn_grass.errors import YarnGrassError
from yarn_grass.storage.patterns import find_files

_TINY = b"call me ishmael\n" * 64

NONE = f"{OURS}-none"
_PLAIN = f"{OURS}-plain"
_ON_MAPREDUCE = f"{OURS}-mapreduce"
_SHUFFLE_SHARES = (16, 4, 1)


class Harness:
    def __init__(self, testbed: Testbed, size: int | None, path: str | None, peers: Sequence[str], runs: int) -> None:
        self.testbed = testbed
        self.given_size = size
        self.size = size or GIB
        self.path = path
        self.runs = runs
        self._peers = peers
        self._start_ups_s: dict[tuple[str, int], float] = {}

    @cached_property
    def input(self) -> Input:
        return given(self.testbed, self.path) if self.path else generated(self.testbed, self.size)

    def on_this_machine(self) -> "Harness":
        return Harness(self.testbed.on_this_machine(), self.given_size, self.path, self._peers, self.runs)

    def is_chosen(self, name: str) -> bool:
        return name in self._peers or name not in PEERS

    def race(
        self,
        outcome: ScenarioResult,
        fields: Mapping[str, Sequence[Contender]],
        source: Input,
        meanwhile: Callable[[], AbstractContextManager[object]] = nullcontext,
        sample: Input | None = None,
        read_answer: AnswerReader = read_counts,
    ) -> ScenarioResult:
        """Each field is under the name of the one that the others are compared with.

        A job that is not a word count needs a `sample` of its input, for the start-up, and its own `read_answer`.
        """
        outcome.cost = "container" if self.testbed.on == "yarn" else "cpu"
        entries = [
            (contender, ContenderResult(contender.name, reference, not_run=contender.missing))
            for reference, contenders in fields.items()
            for contender in contenders
            if self.is_chosen(contender.name)
        ]
        outcome.standings = [standing for _, standing in entries]
        label = outcome.job or outcome.name
        for number in range(self.runs):
            for contender, standing in entries[:: -1 if number % 2 else 1]:
                if not standing.not_run and not standing.error:
                    try:
                        if contender.starts_like:
                            standing.start_ups_s.append(self._start_up_s(contender, sample or self._tiny, number))
                        with meanwhile():
                            standing.runs.append(run := measure(self.testbed, contender, source, read_answer))
                        seconds = run.self_timed_s or run.seconds
                        say(f"{label}, run {number + 1} of {self.runs}: {contender.name} {seconds:.1f} s")
                    except YarnGrassError as error:
                        standing.error = str(error)
                        say(f"{label}: {contender.name} failed")
        return outcome

    @cached_property
    def _tiny(self) -> Input:
        (place := self.testbed.new_place()).write([_TINY])
        return Input(place, find_files(place))

    def _start_up_s(self, contender: Contender, sample: Input, number: int) -> float:
        """Its whole time on 1 KiB, once in each round. The first such run also warms the daemons for it."""
        if (key := (str(contender.starts_like), number)) not in self._start_ups_s:
            self._start_ups_s[key] = measure(self.testbed, contender, sample, lambda *_: None).seconds
        return self._start_ups_s[key]


def calm(harness: Harness) -> Iterator[ScenarioResult]:
    testbed, source = harness.testbed, harness.input
    counters = [ours(testbed, OURS, "wordcount"), ours(testbed, NONE, "wordcount", "--policy=none")]
    counters += [contenders.java(testbed, speculates) for speculates in (True, False)]
    counters += [contenders.spark(testbed, style) for style in ("rdd", "dataframe")]
    plain = [
        *(contenders.mrjob(testbed, speculates) for speculates in (True, False)),
        contenders.bare_loop(testbed, source),
    ]
    fields = {OURS: counters}
    if any(harness.is_chosen(each.name) for each in plain):
        fields[_PLAIN] = [ours(testbed, _PLAIN, PLAIN_JOB), *plain]
    title = f"Counting the words of {format_size(source.size)}, with no straggler"
    yield with_gains(harness.race(ScenarioResult("calm", title), fields, source), "java-off")


def shuffle(harness: Harness) -> Iterator[ScenarioResult]:
    testbed, job = harness.testbed, str(PROGRAMS / "count_lines.py")
    reducers = ["--", "-D", f"mapreduce.job.reduces={testbed.workers}"]
    field = [ours(testbed, OURS, job), ours(testbed, _ON_MAPREDUCE, job, *reducers, on="mapreduce")]
    leads = []
    for share in (1,) if harness.path or field[1].missing else _SHUFFLE_SHARES:
        source = harness.input if share == 1 else generated(testbed, max(KIB, harness.size // share))
        title = f"Shuffling all of {format_size(source.size)}"
        outcome = harness.race(ScenarioResult("shuffle", title), {OURS: field}, source)
        if (pool_s := outcome.median_s(OURS)) and (hadoop_s := outcome.median_s(_ON_MAPREDUCE)):
            leads.append((source.size, hadoop_s - pool_s))
        outcome.notes += [crossover(leads)] if share == 1 and leads else []
        yield outcome


def with_gains(outcome: ScenarioResult, unspeculative_peer: str) -> ScenarioResult:
    """`--policy none` is the step between the executor's gain and the scheduling's."""
    if executor := outcome.ratio(unspeculative_peer, NONE):
        outcome.notes.append(f"The executor's gain: {unspeculative_peer} takes {executor:.2f} times as long as {NONE}.")
    if scheduling := outcome.ratio(NONE, OURS):
        outcome.notes.append(f"The scheduling's gain: {NONE} takes {scheduling:.2f} times as long as {OURS}.")
    return outcome


def crossover(leads: Sequence[tuple[int, float]]) -> str:
    """From each size, in rising order, with the seconds by which the pool was ahead."""
    if behind := [size for size, lead_s in leads if lead_s < 0]:
        return f"--on mapreduce was the quicker at {', '.join(map(format_size, behind))}."
    quicker = f"The pool was the quicker at every size up to {format_size(leads[-1][0])}"
    if len({size for size, _ in leads}) < 2:
        return f"{quicker}."
    slope, intercept = linear_regression(*zip(*leads, strict=True))
    if slope >= 0:
        return f"{quicker}, and its lead grew with the size."
    return f"{quicker}. By a straight line, it would lose its lead at {format_size(round(-intercept / slope))}."
