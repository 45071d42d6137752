"""MapReduce, as `watch` and `explain` see it. `steer` reaches it through `plugin`."""

import re
from functools import partial

from yarn_grass.frameworks.adapter import Acting, Adapter, HistoryReader, Tuning
from yarn_grass.frameworks.mapreduce.conventions import SPECULATIVE, SPECULATOR
from yarn_grass.frameworks.mapreduce.history_server import ServedJobs
from yarn_grass.frameworks.mapreduce.jhist import BINARY, JSON, read_jhist
from yarn_grass.frameworks.mapreduce.live import JobMaster
from yarn_grass.frameworks.mapreduce.rumen import read_trace
from yarn_grass.frameworks.model import Job, Stage
from yarn_grass.frameworks.proxy import Proxy
from yarn_grass.scheduler.limits import Capabilities

_TRACE = re.compile(rb'[\s\[]*\{.*?"(jobID|mapTasks)"\s*:', re.DOTALL)
_REMEDIES = {
    "partitions": "-D mapreduce.job.reduces={}",
    "split_size": "-D mapreduce.input.fileinputformat.split.maxsize={}",
    "slow_start": "-D mapreduce.job.reduce.slowstart.completedmaps={}",
}


def _history_reader(start: bytes) -> HistoryReader | None:
    if start.startswith((BINARY, JSON)):
        return read_jhist
    return read_trace if _TRACE.match(start) else None


class _Advisor:
    def __init__(self, job: Job) -> None:
        self._job = job

    def remedy(self, change: str, stage: Stage | None, value: float | str) -> str | None:
        if change != "steer":
            return _REMEDIES[change].format(value) if change in _REMEDIES else None
        settings = self._job.settings() or {}
        if settings.get(SPECULATOR) == "yarngrass.Plugin":  # It was steered already.
            return None
        is_off = any(
            settings.get(SPECULATIVE.get(kind, ""), "").strip().lower() == "false" for kind in str(value).split()
        )
        return f"yarn-grass steer{' --speculate' if is_off else ''} -- YOUR COMMAND"

    def speculation(self) -> list[Tuning]:
        return []


ADAPTER = Adapter(
    "MapReduce",
    "MAPREDUCE",
    # Its REST API can only kill, and we hear only what a poll happens to show.
    Acting(
        Capabilities(assign=False, copy=False, hear_every_report=False), lambda yarn: partial(JobMaster, Proxy(yarn))
    ),
    _history_reader,
    ServedJobs,
    _Advisor,
    "No history could be read. A job that ends before its ApplicationMaster has started leaves none.",
)
