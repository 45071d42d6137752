"""Measuring a contender: one run's time, cost and answer, and what all the runs of a scenario add up to. Nothing of a
run is left running.
"""

import hashlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from statistics import median

from yarn_grass.bench.contenders import Contender
from yarn_grass.bench.testbed import Input, Testbed, children_cpu_s, reaping_orphans, say
from yarn_grass.config.units import GIB, format_size
from yarn_grass.engine.task.reader import ended, whole_lines
from yarn_grass.errors import ClusterError, YarnGrassError
from yarn_grass.pool.yarn.following import kill_and_wait
from yarn_grass.storage.location import Location
from yarn_grass.storage.patterns import is_visible
from yarn_grass.typed_json import Json

_APPLICATION = re.compile(r"application_\d+_\d+")
_SELF_TIMED = re.compile(r"Timed itself: ([\d.]+) s")
_STOP_WAIT_S = 30.0
_SLOW_TO_CHECK_BYTES = GIB
_SETTLE_S = 20.0
_SHOWN_LOG_CHARACTERS = 1500


@dataclass(frozen=True)
class Answer:
    """Equal for two outputs with the same counts, in whatever order and files."""

    keys: int
    total: int
    digest: int = 0
    fault: str | None = None  # what is wrong with it, where the right answer is known


@dataclass(frozen=True)
class Run:
    seconds: float
    cost_s: float | None  # of CPU locally, and of containers on YARN
    answer: Answer | None
    self_timed_s: float | None = None  # what the program says that the part that matters took


AnswerReader = Callable[[Contender, Location], Answer | None]


def read_counts(contender: Contender, output: Location) -> Answer:
    return answer_in(output, contender.has_json_keys)


def measure(testbed: Testbed, contender: Contender, source: Input, read_answer: AnswerReader = read_counts) -> Run:
    """From the command's start to its end."""
    output = testbed.new_place()
    reaping = reaping_orphans() if testbed.on == "local" else nullcontext()
    with tempfile.TemporaryFile("w+", errors="replace") as log, reaping:
        started, cpu_before_s = time.monotonic(), children_cpu_s()
        process = subprocess.Popen(
            contender.command(source, output),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=testbed.here,
            env={**testbed.variables, **contender.variables},
            start_new_session=True,
        )
        try:
            process.wait()
            seconds = time.monotonic() - started
        finally:
            _stop(process)
            log.seek(0)
            said = log.read()
            container_s = (
                _end_applications(testbed, set(_APPLICATION.findall(said)), started) if testbed.on == "yarn" else None
            )
    cpu_s = children_cpu_s() - cpu_before_s
    try:
        if process.returncode:
            raise YarnGrassError(f"It exited with {process.returncode}: {said[-_SHOWN_LOG_CHARACTERS:].strip()}")
        cost_s = container_s if testbed.on == "yarn" else cpu_s if contender.waits_for_children else None
        self_timed = _SELF_TIMED.search(said)
        return Run(seconds, cost_s, read_answer(contender, output), float(self_timed[1]) if self_timed else None)
    finally:
        output.delete()


def answer_in(output: Location, has_json_keys: bool) -> Answer:
    keys = total = digest = 0
    for line in output_lines(output):
        key, _, count = line.rpartition(b"\t")
        try:
            key = json.loads(key).encode() if has_json_keys else key
            keys, total = keys + 1, total + int(count)
        except ValueError:
            raise YarnGrassError(f"Its output has the line {line[:100]!r}, which is not a word and a count.") from None
        digest += int.from_bytes(hashlib.blake2b(b"%s\t%s" % (key, count), digest_size=16).digest(), "big")
    return Answer(keys, total, digest)


def output_lines(output: Location) -> Iterator[bytes]:
    parts = sorted(output.children(is_visible), key=lambda part: part.location.name)
    if (size := sum(part.size for part in parts)) > _SLOW_TO_CHECK_BYTES:
        say(f"Checking {format_size(size)} of output on this machine")
    for part in parts:
        for text in whole_lines(part.chunks(), str(part.location), part.size):
            yield from ended(text).split(b"\n")[:-1]


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_WAIT_S)
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _end_applications(testbed: Testbed, applications: set[str], started: float) -> float | None:
    """Gives their container seconds. A master that lingers after its job would slow the next contender."""
    yarn, total_s = testbed.cluster.resource_manager, None
    for name in applications:
        with suppress(ClusterError):
            # The log may also quote another's id, from the input.
            application = yarn.application(name)
            if application.user != testbed.cluster.user or application.elapsed_s > time.monotonic() - started:
                continue
            give_up_at = time.monotonic() + _SETTLE_S
            while not application.ended or application.containers:
                if application.final_status == "UNDEFINED" or time.monotonic() > give_up_at:
                    application = kill_and_wait(yarn, name)
                    break
                time.sleep(0.2)
                application = yarn.application(name)
            total_s = (total_s or 0) + application.vcore_s
    return total_s


@dataclass
class ContenderResult:
    """One contender's, in one scenario."""

    name: str
    ratio_to: str  # the one of ours that does the same job
    runs: list[Run] = field(default_factory=list)
    start_ups_s: list[float] = field(default_factory=list)  # one for each run
    not_run: str | None = None
    error: str | None = None

    @property
    def median_s(self) -> float | None:
        return median(run.seconds for run in self.runs) if self.runs and not self.error else None

    @property
    def start_up_s(self) -> float | None:
        return median(self.start_ups_s) if self.start_ups_s else None

    @property
    def fault(self) -> str | None:
        return next((run.answer.fault for run in self.runs if run.answer and run.answer.fault), None)


@dataclass
class ScenarioResult:
    name: str
    title: str
    standings: list[ContenderResult] = field(default_factory=list)
    paced: bool = False
    skipped: str | None = None
    cost: str = "cpu"  # or container
    notes: list[str] = field(default_factory=list)
    job: str | None = None  # in a scenario of several
    summary: list[Json] = field(default_factory=list)  # of those jobs, in the scenario's last outcome

    @property
    def agree(self) -> bool:
        if any(each.fault for each in self.standings):
            return False
        return len({run.answer for each in self.standings for run in each.runs if run.answer}) < 2

    def median_s(self, name: str) -> float | None:
        return next((each.median_s for each in self.standings if each.name == name), None)

    def ratio(self, name: str, other: str) -> float | None:
        ours, theirs = self.median_s(other), self.median_s(name)
        return theirs / ours if ours and theirs else None

    def as_json(self) -> Json:
        shared: Json = {"name": self.name, "title": self.title, "paced": self.paced, "skipped": self.skipped}
        shared |= {"job": self.job, "summary": self.summary}
        return shared | {"agree": self.agree, "notes": self.notes, "contenders": list(map(self._row, self.standings))}

    def _row(self, standing: ContenderResult) -> Json:
        costs = [run.cost_s for run in standing.runs if run.cost_s is not None]
        answer = standing.runs[-1].answer if standing.runs else None
        return {
            "name": standing.name,
            "times_s": [run.seconds for run in standing.runs],
            "median_s": standing.median_s,
            "start_ups_s": standing.start_ups_s,
            "start_up_s": standing.start_up_s,
            "cpu_s": median(costs) if costs and self.cost == "cpu" else None,
            "container_s": median(costs) if costs and self.cost == "container" else None,
            "ratio": self.ratio(standing.name, standing.ratio_to),
            "ratio_to": standing.ratio_to,
            "keys": answer and answer.keys,
            "total": answer and answer.total,
            "not_run": standing.not_run,
            "error": standing.error,
            "fault": standing.fault,
        }
