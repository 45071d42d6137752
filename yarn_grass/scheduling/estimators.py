"""How long an attempt has left (t_rem), how long a fresh one would take (t_new), and what silence is usual."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

# Few enough reports that a node which slows down midway shows within seconds.
_RATE_WINDOW = 12
_SAMPLE_WINDOW = 101


class ProgressTrack:
    """One attempt's reports."""

    __slots__ = ("_advances", "heard_at", "longest_silence_s", "started_at")

    def __init__(self, started_at: float) -> None:
        self.started_at = self.heard_at = started_at
        self.longest_silence_s = 0.0
        self._advances = deque([(started_at, 0.0)], maxlen=_RATE_WINDOW)

    @property
    def done(self) -> float:
        return self._advances[-1][1]

    def report(self, done: float, now: float) -> None:
        self.longest_silence_s = max(self.longest_silence_s, now - self.heard_at)
        self.heard_at = now
        if min(done, 1.0) > self.done and now > self._advances[-1][0]:
            self._advances.append((now, min(done, 1.0)))

    def extrapolated_s(self) -> float | None:
        """The time left at the last advance, at the recent rate."""
        if len(self._advances) < 3:
            return None
        # The oldest point may be the start, and the stretch after it includes start-up.
        (first_at, first), (last_at, last) = self._advances[1], self._advances[-1]
        return (1 - last) * (last_at - first_at) / (last - first)

    def time_left_s(self, fresh_s: float | None, now: float) -> float:
        """t_rem. What is overdue is taken to need as long again, so no report is never "nothing left"."""
        expected_s = self.extrapolated_s()
        if expected_s is None:
            expected_s = (fresh_s or 0.0) * (1 - self.done)
        overdue_s = now - self._advances[-1][0]
        return max(expected_s - overdue_s, overdue_s)


@dataclass(frozen=True, slots=True)
class Sample:
    size: int
    duration_s: float
    longest_silence_s: float


@dataclass(frozen=True, slots=True)
class Norms:
    """What is usual for a stage's attempts."""

    seconds_per_byte: float
    shortest_s: float
    silence_s: float
    silent_share: float  # of an attempt's duration

    def fresh_s(self, size: int) -> float:
        """t_new, launch included. The floor stands for the launch, which an empty task pays too."""
        return max(self.shortest_s, size * self.seconds_per_byte)

    def usual_silence_s(self, size: int) -> float:
        # Where tasks report nothing until they end, a larger one is rightly silent for longer.
        return max(self.silence_s, self.silent_share * self.fresh_s(size))


class DurationSamples:
    """A stage's latest finished attempts."""

    def __init__(self) -> None:
        self._finished: deque[Sample] = deque(maxlen=_SAMPLE_WINDOW)

    def add(self, size: int, track: ProgressTrack, now: float) -> None:
        silence_s = max(track.longest_silence_s, now - track.heard_at)
        self._finished.append(Sample(size, now - track.started_at, silence_s))

    def norms(self, running: Iterable[tuple[int, ProgressTrack]]) -> Norms | None:
        """From finished attempts, or until there is one, from where the running ones are heading."""
        samples = list(self._finished) or [
            Sample(size, track.heard_at - track.started_at + left_s, track.longest_silence_s)
            for size, track in running
            if (left_s := track.extrapolated_s()) is not None
        ]
        if not samples:
            return None
        return Norms(
            seconds_per_byte=_typical_seconds_per_byte(samples),
            shortest_s=min(sample.duration_s for sample in samples),
            silence_s=median(sample.longest_silence_s for sample in samples),
            silent_share=median(sample.longest_silence_s / max(sample.duration_s, 1e-9) for sample in samples),
        )


def _typical_seconds_per_byte(samples: list[Sample]) -> float:
    """The median over bytes, so that neither a straggler nor a tiny task, all launch, can move it."""
    rates = sorted((sample.duration_s / sample.size, sample.size) for sample in samples if sample.size)
    bytes_to_middle = sum(size for _, size in rates) / 2
    for rate, size in rates:
        bytes_to_middle -= size
        if bytes_to_middle <= 0:
            return rate
    return 0.0
