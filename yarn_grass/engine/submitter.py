"""Submitting one run of a prepared job, here or on YARN: from finding its input to its committed output."""

import os
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, TYPE_CHECKING

from yarn_grass.config.units import format_size
from yarn_grass.engine import inputs
from yarn_grass.engine.estimates.time_budget import COSTS
from yarn_grass.engine.jobs import jobconf
from yarn_grass.engine.jobs.jobconf import Jobconf
from yarn_grass.engine.options import RunOptions
from yarn_grass.engine.plan import PlanConfig
from yarn_grass.engine.planner.splits import InputFile, SplitSize, check_split_count
from yarn_grass.engine.prepared import PreparedJob
from yarn_grass.engine.task.reader import ReadOptions
from yarn_grass.errors import UsageError, YarnGrassError
from yarn_grass.events.recorder import Recorder
from yarn_grass.events.schema import Listener
from yarn_grass.exits import finishing
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.pool import bundle as bundles
from yarn_grass.pool.local import default_workers, run_locally, run_plan
from yarn_grass.pool.spec import Component, RunSpec
from yarn_grass.scheduler.switch_samples import SwitchSample
from yarn_grass.storage import formats, hdfs
from yarn_grass.storage.commit import (
    SKIPPED,
    SUCCESS,
    Marker,
    check_replaceable,
    commit,
    describe_partial_input,
    files_in,
    finish_replacing,
    is_reserved,
    partial_inputs,
    read_partial,
    skipped_beside,
    staging_beside,
)
from yarn_grass.storage.hdfs import HdfsLocation
from yarn_grass.storage.location import FileStatus, Location
from yarn_grass.storage.temporary import OwnedFolder, sweep

if TYPE_CHECKING:
    from yarn_grass.pool.sharing import SharedPool

_UPLOADING = "while the input was being uploaded. Input that is already in HDFS costs no time."


@dataclass
class JobSubmitter:
    job: PreparedJob
    options: RunOptions
    cluster: Cluster
    output: Location
    temporary: OwnedFolder
    run_id: str
    started_at: float
    recorder: Recorder
    listener: Listener
    partial_inputs: list[Marker] = field(default_factory=list)  # known once the input is found

    def run(self, stdin: IO[bytes], samples: list[SwitchSample] | None) -> None:
        """`samples` are what earlier runs learned, for a policy that learns."""
        if self.options.detach and (self.job.on != "yarn" or not isinstance(self.output, HdfsLocation)):
            raise UsageError(
                "With --detach nothing stays here to run the job or fetch it. Give --on yarn -o hdfs:///DIR."
            )
        if self.options.overwrite:
            finish_replacing(self.output)
        elif self.output.entry():
            raise UsageError(f"The output {self.output} already exists. Remove it, name another, or give --overwrite.")
        entries = self._find_inputs(stdin)
        if self.options.overwrite:
            check_replaceable(self.output, entries)
        step = self.job.steps[0]
        reading = ReadOptions(True, self.options.encoding_name, self.job.longest_line, reading=step.reading)
        files = inputs.examined(entries, step, reading, self.recorder.notice)
        check_split_count(sum(entry.size for entry in entries), self.job.steps[0], self._first_split_size)
        bundle = self.folder / "bundle"
        bundles.create(bundle)
        self.job.fill(bundle, self.cluster)
        read = [*entries, *self.job.files.copied, *self.job.files.fetched_by_nodes]
        self._note_partial_inputs(read)
        zone = self._zone_of(read)
        with ExitStack() as stack:
            if self.options.overwrite and not self.options.detach:
                stack.callback(finishing, self._put_back)
            self._claim_beside_output(stack)
            if self.options.pool:
                self._run_on_pool(self.options.pool, files, entries, bundle, samples, zone)
                return
            if self.job.on == "yarn":
                self._run_on_yarn(files, entries, bundle, samples, zone)
                return
            workers = self.options.workers or self.job.mrjob.values["num_cores"] or default_workers()
            scratch = str(self.folder / "scratch")
            spec = self._spec(files, entries, workers, scratch, self.output, samples)
            run_locally(spec, bundle, self.job.launch, self.cluster, self.recorder)

    @property
    def folder(self) -> Path:
        return self.temporary.path

    def _put_back(self) -> None:
        """A master may have been killed between its two renames."""
        with suppress(YarnGrassError):  # The next run does it.
            finish_replacing(self.output)

    def _note_partial_inputs(self, read: list[FileStatus]) -> None:
        self.partial_inputs = partial_inputs(read)
        for each in self.partial_inputs:
            self.recorder.warn(describe_partial_input(each))
        if self.options.overwrite and (self.options.bounds or self.partial_inputs) and (self.output / SUCCESS).entry():
            raise UsageError(
                f"{self.output} holds a whole result, and this run's may be partial. Remove it, or name another."
            )

    def _find_inputs(self, stdin: IO[bytes]) -> list[FileStatus]:
        entries = inputs.find_inputs(self.job.mrjob.values["input_paths"], stdin, self.folder / "spool", self.cluster)
        step = self.job.steps[0]
        can_cut = formats.can_cut(self.options.encoding_name) and not step.raw
        for index, entry in enumerate(entries):
            if entry.is_open:
                entries[index] = inputs.up_to_a_whole_line(entry, can_cut)
                read = f"only the lines in its first {entries[index].size:,} bytes are read"
                self.recorder.warn(f"{entry.location} is still being written, so {read}.")
        return entries

    def _zone_of(self, files: list[FileStatus]) -> HdfsLocation | None:
        may_leave = any(Jobconf(step.jobconf).flag(hdfs.MAY_LEAVE, False) for step in self.job.steps)
        return hdfs.zone_to_stay_in(files, self.output if self.job.mrjob.values["output_dir"] else None, may_leave)

    def _claim_beside_output(self, stack: ExitStack) -> None:
        """So that a later run can remove the hidden folder there, if this one is killed."""
        beside = staging_beside(self.output, self.run_id)
        if not isinstance(beside, HdfsLocation):
            sweep(Path(beside.parent.path))
            stack.callback(finishing, beside.delete)
            beside.make_folder(private=True)
            stack.callback(OwnedFolder(Path(beside.path)).delete)
        elif self.job.on == "yarn" and not self.options.pool:  # That job outlives its client.
            return
        self.temporary.sweep_with(beside)

    @property
    def _first_split_size(self) -> SplitSize:
        return self.options.split_bytes if formats.can_cut(self.options.encoding_name) else "whole"

    @property
    def _deadline_at(self) -> float | None:
        bounds = self.options.bounds
        return self.started_at + bounds.deadline_s if bounds and bounds.deadline_s else None

    def _check_time(self, doing: str) -> None:
        """Until the job runs, nothing else would notice its deadline. Giving up takes time too."""
        if self._deadline_at and time.time() > self._deadline_at - COSTS[self.job.on].closing_s:
            raise YarnGrassError(f"Nothing finished in time: the time ran out {doing} Raise --deadline.")

    def _run_on_yarn(
        self,
        files: list[InputFile],
        entries: list[FileStatus],
        bundle: Path,
        samples: list[SwitchSample] | None,
        zone: HdfsLocation | None,
    ) -> None:
        from yarn_grass.pool.yarn.client import ApplicationOptions, YarnApplication, modest_workers
        from yarn_grass.pool.yarn.staging import UNFETCHED

        options, stays_in_hdfs = self.options, isinstance(self.output, HdfsLocation)
        asked = jobconf.requirements([(Jobconf(step.jobconf), bool(step.reducer)) for step in self.job.steps])
        with closing(YarnApplication(self.cluster, self.job.memory, self.recorder, self.listener)) as application:
            # Now, so that a place we may not write to costs no work.
            application.make_temporary(beside_output := staging_beside(self.output, self.run_id))
            staging = application.stage(hdfs.places_in(zone, self.output.parent) if zone else ())
            files, watched = self._for_nodes(files, entries, staging)
            workers = options.workers or modest_workers(application.nodes, self.job.memory)
            result = self.output if stays_in_hdfs else staging / UNFETCHED
            spec = self._spec(files, watched, workers, str(staging / "scratch"), result, samples)
            archive = os.fspath(options.python_archive or "")
            terms = ApplicationOptions(
                self.job.name, self.job.queue, archive, result, not options.bounds, options.detach
            )
            # Under names of our own, since a job's may be one that the container already has.
            links = {name: f"file-{number}" for number, name in enumerate(self.job.files.left_in_hdfs)}
            fetched = {links[name]: file for name, file in self.job.files.left_in_hdfs.items()}
            terms = replace(terms, requirements=asked, jobconf=self.job.steps[0].jobconf, files=fetched)
            terms = replace(terms, bundle_stays_in_zone=any(file.is_encrypted for file in self.job.files.copied))
            application.run(spec, bundle, replace(self.job.launch, links=links), terms, self._check_time)
            if not stays_in_hdfs:
                with application.fetching(result):
                    self._download(result, beside_output)

    def _run_on_pool(
        self,
        pool: "SharedPool",
        files: list[InputFile],
        entries: list[FileStatus],
        bundle: Path,
        samples: list[SwitchSample] | None,
        zone: HdfsLocation | None,
    ) -> None:
        """The plan runs here, as it does for a local job, and only the tasks on the pool."""
        with pool.run_folder(hdfs.places_in(zone, self.output.parent) if zone else ()) as folder:
            watched, result = entries, self.output
            if self.job.on == "yarn":
                files, watched = self._for_nodes(files, entries, folder)
                result = self.output if isinstance(self.output, HdfsLocation) else folder / "output"
            scratch = str(folder / "scratch" if self.job.on == "yarn" else self.folder / "scratch")
            spec = self._spec(files, watched, self.options.workers or pool.workers, scratch, result, samples)
            workers = pool.workers_for(spec, self.recorder, bundle, folder, self.job.launch_on_pool)
            run_plan(replace(spec, yarn=pool.spec.yarn), workers, self.cluster, self.recorder)
            if result is not self.output:
                self._download(result, staging_beside(self.output, self.run_id))

    def _for_nodes(
        self, files: list[InputFile], entries: list[FileStatus], staging: Location
    ) -> tuple[list[InputFile], list[FileStatus]]:
        """The input as it is in HDFS, and those of its files that were there already."""
        watched = [entry for entry in entries if isinstance(entry.location, HdfsLocation)]
        if local_bytes := sum(entry.size for entry in entries) - sum(entry.size for entry in watched):
            self.recorder.notice(f"Uploading {format_size(local_bytes)} of local input")
        return inputs.in_hdfs(files, entries, staging / "input", partial(self._check_time, _UPLOADING)), watched

    def _download(self, result: Location, staging: Location) -> None:
        def fetched(entry: FileStatus) -> tuple[Location, int]:
            (copy := staging / f"fetched-{next(numbers)}").write(entry.chunks())
            return copy, entry.size

        numbers, found = count(), files_in(result)
        parts = {path: fetched(entry) for path, entry in found.items() if not is_reserved(path)}
        skipped = list(map(fetched, skipped_beside(result, self.run_id).children())) if SKIPPED in found else []
        commit(parts, staging, self.output, self.run_id, read_partial(result), self.options.overwrite, skipped)

    def _spec(
        self,
        files: list[InputFile],
        watched: list[FileStatus],
        workers: int,
        scratch: str,
        output: Location,
        samples: list[SwitchSample] | None,
    ) -> RunSpec:
        encoding = self.options.encoding_name
        uses_hdfs = any(place.startswith("hdfs:") for place in (str(output), *(file.location for file in files)))
        handler = self.job.handler_config(self.run_id, encoding, uses_hdfs, sorted({file.format for file in files}))
        plan = PlanConfig(
            self.job.steps,
            [replace(file, number=number) for number, file in enumerate(files)],
            # HDFS only adds to an open file, so the part that is read stays as it is.
            [(str(entry.location), entry.size, entry.modified) for entry in watched if not entry.is_open],
            self.partial_inputs,
            self._first_split_size,
            self.options.split_bytes,
            self.options.bounds,
            self._deadline_at,
            self.job.on,
            workers,
            scratch,
            str(output),
            self.options.overwrite and output is self.output,
            str(skipped_beside(self.output, self.run_id)) if self.job.mrjob.values["output_dir"] else "",
        )
        settings = self.cluster.settings_for_local_workers() if uses_hdfs else self.cluster.settings
        return RunSpec(
            self.run_id,
            self.started_at,
            Component("yarn_grass.engine.plan:MapReducePlan", plan),
            Component("yarn_grass.engine.task.handler:MapReduceHandler", handler),
            self.options.policy_name,
            self.options.fixed_group_size,
            workers,
            self.job.memory,
            settings,
            samples,
            transfer_tokens=self.cluster.transfer_tokens() if uses_hdfs and self.job.on == "local" else {},
        )
