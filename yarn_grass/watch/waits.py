"""Tasks that are held up by something other than themselves: by the maps, or by capacity."""

from collections.abc import Iterator, Sequence

from yarn_grass.hadoop.job_master import Attempt, JobMaster, Task
from yarn_grass.scheduling.verdicts import Verdict, judge_unplaced, judge_waiting_reducer
from yarn_grass.settings import WatchSettings
from yarn_grass.watch.phase_model import PhaseModel

_REDUCER_HOSTS_PER_VISIT = 4

_Judged = Iterator[tuple[Verdict, Task, Attempt | None]]


class Waits:
    def __init__(self, master: JobMaster, settings: WatchSettings) -> None:
        self._master = master
        self._settings = settings
        self._shuffling: dict[str, Attempt | None] = {}  # each waiting reducer's attempt
        self._last_running_at: float | None = None

    def judge(self, phase: PhaseModel, tasks: Sequence[Task], master_now_s: float, now: float) -> _Judged:
        """`phase` is the one that the job is in, and `tasks` are all the job's."""
        if phase.kind == "map":
            yield from self._early_reducers(phase, tasks)
        queued = [task for task in tasks if task.kind == phase.kind and task.state in ("NEW", "SCHEDULED")]
        if phase.running or not queued or self._last_running_at is None:
            self._last_running_at = now
        # Waiting one's turn is normal. A phase with nothing running at all is held up by capacity.
        if queued and not phase.running:
            # The master's clock shows only while something runs, such as an early reducer. Ours counts otherwise.
            ended_s = max(task.started_s + task.elapsed_s for task in tasks if task.state != "RUNNING")
            waited_s = max(master_now_s - ended_s, now - self._last_running_at)
            if verdict := judge_unplaced(waited_s, len(queued), self._settings):
                yield verdict, queued[0], None

    def _early_reducers(self, maps: PhaseModel, tasks: Sequence[Task]) -> _Judged:
        lookups, maps_waiting = 0, maps.waiting
        for task in (task for task in tasks if task.kind == "reduce" and task.state == "RUNNING"):
            if verdict := judge_waiting_reducer(task.elapsed_s, maps.unfinished, maps_waiting, self._settings):
                if task.id not in self._shuffling and (lookups := lookups + 1) <= _REDUCER_HOSTS_PER_VISIT:
                    attempts = self._master.attempts(task.id)
                    self._shuffling[task.id] = next((each for each in attempts if each.live and each.host), None)
                yield verdict, task, self._shuffling.get(task.id)
