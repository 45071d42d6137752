"""The pool's plan for an MRJob: run its stages, within its bounds if it has any, and commit."""

import time
from contextlib import suppress
from typing import NamedTuple

from yarn_grass.engine.estimates.bounds import Bounds
from yarn_grass.engine.estimates.time_budget import COSTS, TimeBudget
from yarn_grass.engine.jobs.steps import Step
from yarn_grass.engine.planner.chains import StageRunner
from yarn_grass.engine.planner.extras import laid_out
from yarn_grass.engine.planner.payloads import TaskResult
from yarn_grass.engine.planner.splits import InputFile, SplitSize
from yarn_grass.engine.planner.stages import StagePlanner
from yarn_grass.errors import YarnGrassError
from yarn_grass.events.recorder import Recorder
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.pool.contract import Pool
from yarn_grass.storage import locate
from yarn_grass.storage.commit import (
    Marker,
    check_unchanged,
    commit,
    finish_replacing,
    is_committed_by,
    staging_beside,
    with_partial_inputs,
)
from yarn_grass.storage.location import FileStatus
from yarn_grass.typed_json import Json, from_json


class PlanConfig(NamedTuple):
    steps: list[Step]
    inputs: list[InputFile]
    watched: list[tuple[str, int, int]]  # the files that must not change, each with its size and time
    partial_inputs: list[Marker]
    first_split_size: SplitSize
    split_size: SplitSize
    bounds: Bounds | None
    deadline_at: float | None  # seconds since the epoch
    on: str
    workers: int
    scratch: str
    output: str
    overwrite: bool = False
    skipped_in: str = ""  # where the user will find what was left out


class MapReducePlan:
    def __init__(self, given: PlanConfig | Json, run_id: str, cluster: Cluster, recorder: Recorder) -> None:
        config = self._config = from_json(PlanConfig, given)
        self._run_id = run_id
        self._cluster = cluster
        self._recorder = recorder
        self._output = locate(config.output, cluster)
        self._stages = StagePlanner(
            config.steps,
            config.workers,
            config.split_size,
            locate(config.scratch, cluster),
            staging_beside(self._output, run_id),
            recorder.note,
            keeps_runs_once=config.on == "yarn",
        )

    def run(self, pool: Pool) -> None:
        stages, split_size = self._stages, self._config.first_split_size
        if is_committed_by(self._output, self._run_id):  # by a master that died before it could say so
            if self._config.overwrite:
                finish_replacing(self._output)
            return
        stages.staging.make_folder(private=True)
        files = self._config.inputs
        if bounds := self._config.bounds:
            from yarn_grass.engine.estimates.run import run_bounded  # Slow to import, for a job that has none.

            self._commit(*run_bounded(bounds, self._budget(bounds), files, split_size, stages, pool, self._recorder))
        else:
            self._commit(StageRunner(stages.from_step(stages.steps[0], files, split_size), pool, self._recorder).wait())

    def clean_up(self) -> None:
        for folder in (self._stages.staging, self._stages.scratch):
            with suppress(YarnGrassError):  # Whatever ended the job is the error to report.
                folder.delete()

    def _budget(self, bounds: Bounds) -> TimeBudget | None:
        if not bounds.deadline_s or not self._config.deadline_at:
            return None
        deadline = time.monotonic() + self._config.deadline_at - time.time()
        return TimeBudget(bounds.deadline_s, deadline, COSTS[self._config.on])

    def _commit(self, results: list[TaskResult], partial: Json | None = None) -> None:
        check_unchanged(
            FileStatus(locate(name, self._cluster), False, size, modified)
            for name, size, modified in self._config.watched
        )
        extras = self._stages.extras
        input_size = sum(file.size for file in self._config.inputs)
        partial = with_partial_inputs(partial, self._config.partial_inputs, input_size)
        files = {
            path: (locate(each.file, self._cluster), each.size)
            for path, each in laid_out(self._stages.steps[-1], results, extras.side_files).items()
        }
        if not files:
            self._recorder.warn("This result has no rows, and so no files. DuckDB and Spark refuse such a folder.")
        if titles := extras.describe_titles():
            self._recorder.warn(titles)
        skipped = [(locate(each.file, self._cluster), each.size) for each in extras.skipped]
        if skipped:
            saved = f" They are listed in {self._config.skipped_in}." if self._config.skipped_in else ""
            self._recorder.warn(f"{extras.describe_skipped()}{saved}")
        commit(files, self._stages.staging, self._output, self._run_id, partial, self._config.overwrite, skipped)
