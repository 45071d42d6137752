"""The pool's handler for every kind of task that an MRJob has."""

import errno
import io
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from mrjob.job import MRJob

from yarn_grass.engine.datapath.kernel import kernel
from yarn_grass.engine.datapath.runs import LOCAL_WINDOW, Collector, Run, RunReader, SameGroup, Workspace, write_run
from yarn_grass.engine.jobs import hints
from yarn_grass.engine.jobs.source import INHERITED, raised_by_us, users_traceback
from yarn_grass.engine.jobs.state import Fingerprint, flush_handles
from yarn_grass.engine.planner.payloads import HandlerConfig, PartsInput, RunsInput, SplitInput, TaskPayload, TaskResult
from yarn_grass.engine.planner.shuffle import index_to_json
from yarn_grass.engine.planner.splits import FileSplit
from yarn_grass.engine.task.feeding import Skipped
from yarn_grass.engine.task.formats import INPUT_FORMATS, parquet
from yarn_grass.engine.task.formats.output import OutputFormat, PartitionedTextOutputFormat, TextOutputFormat, Written
from yarn_grass.engine.task.keeping import WRITES_SIDE_FILES, Keeper, side_files, side_files_folder
from yarn_grass.engine.task.loader import JobLoader, as_variables, set_variables, task_jobconf
from yarn_grass.engine.task.map_input import MapInput, Sharing
from yarn_grass.engine.task.observer import Observer
from yarn_grass.engine.task.printing import Printing
from yarn_grass.engine.task.reader import (
    MAX_LINE_SHARE,
    Block,
    InputFormat,
    Meter,
    ReadOptions,
    RecordReader,
    Source,
    fail,
)
from yarn_grass.engine.task.streams import Reports, Sink
from yarn_grass.engine.task.substeps import Moment, Running, Substeps
from yarn_grass.errors import InputError, UsageError, YarnGrassError
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.pool.contract import AttemptContext, TaskError
from yarn_grass.pool.effects import own_requests
from yarn_grass.pool.forking import join_threads, wind_down
from yarn_grass.storage import locate
from yarn_grass.storage.local import LocalLocation
from yarn_grass.storage.location import EXPENDABLE, Layout, Location
from yarn_grass.storage.tables import TABLE_FILES, RangedFile, pyarrow_module
from yarn_grass.typed_json import Json, from_json

if TYPE_CHECKING:
    from yarn_grass.engine.task.tally import Tally

# At most two buffers are full at once. The rest of a worker's memory is for Python and for the job.
_BUFFER_SHARE = 5
_FETCHING_SHARE = 0.2  # of the progress of a task that reads runs from HDFS
_LOCAL_LEAST_TASK_S, _YARN_LEAST_TASK_S = 0.1, 0.5
_MOST_NAMED_FILES = 10
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class MapReduceHandler:
    payload_type = TaskPayload

    def __init__(self, given: HandlerConfig | Json, bundle: Path, new_cluster: Callable[[], Cluster]) -> None:
        config = self.config = from_json(HandlerConfig, given)
        self.loader = JobLoader(config, bundle)
        self.new_cluster = new_cluster
        inherited = INHERITED.get(config.run_id)
        self.inherited_handles = Fingerprint(inherited, self.loader.is_own).handles if inherited else {}
        if config.uses_hdfs:
            new_cluster().hdfs  # noqa: B018  Imports the HTTP client, and opens nothing.
        # Once, and only for a job that needs them.
        if config.estimates:
            import_module("yarn_grass.engine.task.tally")
        if config.shipped:
            import_module("yarn_grass.engine.task.fetching")
        if not config.lean:
            with suppress(UsageError):  # The first task will say so.
                self._load_pyarrow()

    def _load_pyarrow(self) -> None:
        """If the job reads or writes tables."""
        for table in TABLE_FILES.keys() & {*self.config.formats, self.config.steps[-1].writing.format}:
            pyarrow_module(TABLE_FILES[table].module)

    def run(self, payload: TaskPayload, attempt: AttemptContext) -> TaskResult:
        try:
            return self._run(payload, attempt)
        except YarnGrassError as error:
            if payload.options.may_fail:
                return TaskResult(payload.input.number, failed=True)
            may_give_up = payload.kind == "map" and self.config.steps[payload.step].mapping.failures_percent
            if may_give_up and isinstance(error, InputError):  # It fails only its task, as on Hadoop.
                raise TaskError(" ".join(str(error).splitlines()), str(error)) from None
            raise

    def _run(self, payload: TaskPayload, attempt: AttemptContext) -> TaskResult:
        if not self.config.lean:  # A node that lacks it is found now, and not when the job comes to write.
            self._load_pyarrow()
        task = _Task(self, payload, attempt)
        try:
            return task.run()
        except YarnGrassError as error:
            if raised_by_us(error):
                raise
            where = task.meter.where()
            raise InputError(f"The job refused its input{where and ' '}{where}:\n{error}") from None
        except BaseException as error:  # sys.exit() too: the rest of the input would go unread.
            if isinstance(error, OSError) and error.errno in _NO_ROOM and raised_by_us(error):
                remedy = "Free some space there. Locally, TMPDIR names another place."
                raise TaskError(f"Cannot write in {attempt.scratch}: {error.strerror}. {remedy}") from None
            if isinstance(error, ModuleNotFoundError) and error.name:  # Another node may have it.
                summary = hints.for_a_missing_module(error, sys.executable)
                raise TaskError(summary, f"{summary}\n{users_traceback(error)}") from None
            where = task.meter.where()
            summary = traceback.format_exception_only(error)[-1].strip()
            story = f"The job raised an error {where}:" if where else "The job raised an error:"
            raise TaskError(summary, f"{story}\n{users_traceback(error)}\n{hints.for_a_task(error)}".rstrip()) from None


class _Task:
    def __init__(self, handler: MapReduceHandler, payload: TaskPayload, attempt: AttemptContext) -> None:
        self.meter = Meter()
        self._config = handler.config
        self._payload = payload
        self._attempt = attempt
        self._options = payload.options
        self._result = TaskResult(payload.input.number, payload.input.starts_split)
        self._step = handler.config.steps[payload.step]
        self._cluster = handler.new_cluster()
        self._located: dict[str, Location] = {}
        self._workspace = Workspace(self._config.memory // _BUFFER_SHARE, attempt.scratch, self.meter.beat)
        self._order = self._step.shuffling.order._replace(partitions=payload.partitions)
        self._max_line = self._config.memory // MAX_LINE_SHARE
        self._output = f"{attempt.scratch}/output"
        self._side_files = side_files_folder(attempt.scratch)
        self._skipped = Skipped(attempt.scratch / "skipped", self._step.reading.most_skipped)
        self._formats: dict[str, InputFormat] = {}
        self._maps = set(payload.maps)
        self._titled: set[str] = set()
        layout = Layout(replication=self._step.replication, block_size=self._step.block_size)
        self._keeper = Keeper(partial(self._locate, payload.lasting_folder), attempt.id, layout, self.meter.beat)
        self._reports = Reports(self.meter, attempt.scratch)
        self._printing = Printing(f"{attempt.scratch}/stdout")
        self._observer = Observer(payload, attempt, handler.loader.is_own, self.meter)
        self._sharing: Sharing | None = None
        self._runs: list[Run] = []
        self._loader, self._inherited_handles = handler.loader, handler.inherited_handles
        self._substeps = Substeps(
            self._step,
            self._new_job,
            self._order,
            self._workspace,
            self.meter,
            self._reports,
            self._max_line,
            self._at,
            self._skipped,
        )
        attempt.probe = self._reports.probe

    def run(self) -> TaskResult:
        kind = self._payload.kind
        if kind == "survey":
            return self._survey()
        if isinstance(self._payload.input, PartsInput):
            return self._conform(self._payload.input)
        if kind != "map":
            self._runs, self._result.edition = self._find_runs(), self._runs_input.edition
        self._set_environment(is_map=kind == "map")
        self._observer.start(self._inherited_handles)
        produce = {"map": self._map, "reduce": self._reduce, "tally": self._tally, "scale": self._scale}
        rows = None
        if kind == "merge":
            self._write_run(self._sorted_input(None))
        elif kind in ("reduce", "scale") or not self._step.reducer:
            output, split = self._output_format(), self._step.shuffling.output
            if split and not self._step.writing.takes_rows:
                produce[kind](lambda lines: output(kernel.rejoined(lines, split)))
            else:
                produce[kind](output)
            written = output.finish()
            rows = written if self._step.writing.takes_rows else None
        else:
            # A round of an estimate sorts whole lines, which puts each key's sums before its values.
            order = self._order._replace(whole_lines=True) if self._options.round else self._order
            produce[kind](collector := Collector(order, self._workspace))
            self._write_run(collector.blocks())
        # Now, since what the job does on its way out may still count, log or write.
        join_threads()
        wind_down()
        flush_handles(self._inherited_handles)
        self._substeps.check_nothing_came_late()
        if self._skipped.records and "mapper" in self._printing.printed:
            raise UsageError(
                "The mapper prints its output, and what it printed for a bad record cannot be taken back. Yield it."
            )
        log_descriptor = None if self._options.is_discarded else self._attempt.log_descriptor
        result = self._result
        result.counters = self._reports.finish(self._attempt.id, self._printing.log_lines(), log_descriptor)
        result.printed, result.gave = tuple(sorted(self._printing.printed)), tuple(sorted(self._printing.gave))
        result.left = tuple(sorted(self._left_files()))
        self._hand_in(rows)
        return result

    def _hand_in(self, rows: Written | None) -> None:
        result, skipped = self._result, self._skipped
        result.bad_records, result.first_skipped = skipped.records, skipped.first
        result.met_good_records = skipped.has_met_good
        side = side_files(self._attempt.scratch, self._step is self._config.steps[-1])
        if not self._options.is_discarded:
            result.side_files = self._keeper.keep(side)
            (result.skipped,) = self._keeper.keep({"": skipped.path}) if skipped.first else (None,)
        if rows:
            result.parts, result.schema = self._keeper.keep(rows.files), rows.schema
            result.size = sum(part.size for part in result.parts)
            return
        result.size = os.stat(self._output).st_size
        target = self._locate(self._payload.folder) / self._attempt.id
        target.move_in(self._output, self.meter.beat, self._output_layout())
        result.file = str(target)

    @property
    def _split(self) -> SplitInput:
        assert isinstance(self._payload.input, SplitInput)
        return self._payload.input

    @property
    def _runs_input(self) -> RunsInput:
        assert isinstance(self._payload.input, RunsInput)
        return self._payload.input

    def _output_layout(self) -> Layout:
        """Making it again would repeat the attempt's effects, so then it is not expendable."""
        if self._options.is_expendable and not (self._attempt.link.was_granted() or self._result.gave_up):
            self._result.is_expendable = True
            return EXPENDABLE
        is_run = self._result.checksum is not None
        return Layout(replication=self._step.replication, block_size=None if is_run else self._step.block_size)

    def _locate(self, name: str) -> Location:
        """`name` is a location's own string, so a local one needs no checks."""
        if name.startswith("/"):
            return LocalLocation(name)
        if name not in self._located:
            self._located[name] = locate(name, self._cluster)
        return self._located[name]

    def _new_job(self, kind: str, arguments: Sequence[str]) -> MRJob:
        self._observer.leave_mapper()
        return self._loader.new_job(self._step.number, kind, arguments)

    def _at(self, moment: Moment, running: Running) -> None:
        if moment == "made":
            self._printing.begin(running)
        elif running.kind != "combiner":  # which may run any number of times, whatever it keeps
            self._observe(moment, running)
        if moment == "end":
            self._printing.end(running)
        if (running.kind, moment) in (("mapper", "ready"), ("combiner", "end")):
            self._observer.enter_mapper()

    def _observe(self, moment: Moment, running: Running) -> None:
        observer, sharing = self._observer, self._sharing
        if moment == "ready":
            observer.after_init(running, self._given_so_far(running))
            if sharing:
                sharing.begin()
        elif moment == "between":
            observer.after_records()
            if sharing:
                sharing.consider(observer.start_up_s, observer.may_cut)
        else:
            observer.at_end()
            if sharing and sharing.was_worth_sharing(observer.start_up_s):
                observer.note_slow()

    def _given_so_far(self, running: Running) -> str | None:
        if running.stdin.was_read:
            return "mapper_init reads self.stdin"
        if os.listdir(self._side_files):
            return WRITES_SIDE_FILES
        if running.output.pairs or running.output.written or self._printing.has_printed(running):
            return f"{running.kind}_init gives output"
        return "the job counts something before its first record" if self._reports.has_counted else None

    def _left_files(self) -> set[str]:
        """What the task found in its working folder was links."""
        with os.scandir(f"{self._attempt.scratch}/work") as entries:
            made = [Path(entry) for entry in entries if not entry.is_symlink()]
        left = (file.name for file in made if file.name != "__pycache__" and (file.is_file() or any(file.glob("*"))))
        return set(islice(left, _MOST_NAMED_FILES))

    def _set_environment(self, is_map: bool) -> None:
        os.mkdir(self._side_files)
        jobconf = {
            **self._step.jobconf,
            **task_jobconf(self._config.run_id, self._step.number, is_map, self._result.number, self._attempt.id),
            "mapreduce.job.local.dir": os.getcwd(),
            "mapreduce.task.output.dir": self._side_files,
        }
        if not is_map:
            jobconf["mapreduce.job.reduces"] = self._runs_input.reducers
        for kind, names in self._config.cache.items():
            jobconf[f"mapreduce.job.cache.{kind}"] = ",".join(f"{path}#{name}" for name, path in names.items())
            jobconf[f"mapreduce.job.cache.local.{kind}"] = ",".join(map(os.path.abspath, names))
        set_variables(as_variables(jobconf) | self._config.odd_variables)

    def _map(self, sink: Sink) -> None:
        observer, at_gap = self._observer, partial(self._observer.compare, quickly=True)
        source = MapInput(
            self._split, self._options.read_for_s, self._step, self._attempt.claim, self._reader, self.meter, at_gap
        )
        observer.ends_as_reference = source.ends_as_reference
        observer.watches_file_name = source.has_several_files and not self._step.combine_files
        least_s = _YARN_LEAST_TASK_S if self._config.shipped else _LOCAL_LEAST_TASK_S
        self._sharing = Sharing(self._split, self._attempt, least_s)
        if self._options.round:
            from yarn_grass.engine.task.tally import tagged

            sink = tagged(sink, self._split.unit)
        self._printing.mappers_sink = sink if self._step.combiner else None
        if self._payload.gives_up is not None:
            self._result.gave_up = True
            self._skipped.add_split(self._split.pieces(), self._payload.gives_up)
        elif self._step.raw:
            piece = self._split.pieces()[0]
            content = Source(piece, self._locate(piece.file.location), self._read_options()).content()
            copy = source.copy_into(self._attempt.scratch / "input", content)
            self._substeps.map(iter(()), sink, [str(copy), source.name])
        else:
            self._substeps.map(source.blocks(), sink)
        source.account(self._result)
        self._result.maps, self._result.titled = tuple(sorted(self._maps)), tuple(sorted(self._titled))
        if self._options.round:
            self._result.unit, self._result.filled = self._split.unit, source.filled

    def _survey(self) -> TaskResult:
        """None of the job's code runs."""
        from yarn_grass.engine.estimates.unusual import outline

        outlines = []
        for piece in self._split.pieces():
            file = piece.file
            read = self._locate(file.location).read
            outlines.append(outline(file, lambda offset, length: read(file.base + offset, length)))  # noqa: B023
            self.meter.beat()
        return replace(self._result, outlines=outlines)

    def _conform(self, given: PartsInput) -> TaskResult:
        """None of the job's code runs."""
        if (schema := parquet.common_schema(given.schemas)) == given.schema:
            return replace(self._result, parts=given.parts)
        files = {part.name: self._attempt.scratch / f"part-{number}" for number, part in enumerate(given.parts)}
        for name, file, size in given.parts:
            stored = RangedFile(self._locate(file), 0, size, self.meter.beat)
            parquet.conform(stored, schema, files[name], self._step.output_suffix)
        return replace(self._result, parts=self._keeper.keep(files))

    def _reader(self, piece: FileSplit) -> RecordReader:
        if (name := piece.file.format) not in self._formats:
            self._formats[name] = INPUT_FORMATS[name](self._read_options())
        return self._formats[name].reader(piece, self._locate(piece.file.location))

    def _read_options(self) -> ReadOptions:
        step, is_first = self._step, self._step.number == 0
        return ReadOptions(
            is_first,
            self._config.encoding if is_first else None,
            self._max_line,
            step.skips_lines_from,
            step.reading,
            is_sample=self._config.estimates,
            reject=self._skipped.add if step.reading.most_skipped else fail,
            on_chunk=self.meter.beat,
            on_maps=self._maps.update,
            on_titles=self._titled.add,
        )

    def _reduce(self, sink: Sink) -> None:
        self._substeps.reduce(self._sorted_input, sink)

    def _tally(self, sink: Sink) -> None:
        self._result.top = self._new_tally().fold(
            self._sorted_lines(), sink, self._options.weights or {}, self._options.top
        )

    def _scale(self, sink: Sink) -> None:
        self._new_tally().scale(self._sorted_lines(), sink)

    def _new_tally(self) -> "Tally":
        from yarn_grass.engine.task.tally import Tally

        assert self._options.sample
        return Tally(self._substeps.start("reducer", lambda text: None).job, self._options.sample)

    def _find_runs(self) -> list[Run]:
        stretches = self._runs_input.partition.stretches
        if not self._config.shipped:
            return [Run(file, partial(self._read, file), *extent) for file, *extent in stretches]
        from yarn_grass.engine.task.fetching import Fetcher

        files = {each.file for each in stretches}
        expendable = set() if self._runs_input.replicated is None else files.difference(self._runs_input.replicated)
        copy = f"{self._attempt.scratch}/runs"
        fetcher = Fetcher(self._locate, copy, expendable, lambda share: self.meter.reach(_FETCHING_SHARE * share))
        with own_requests(self._attempt.link.excuse):
            return fetcher.fetch(stretches)

    def _sorted_input(self, same_group: SameGroup | None) -> Iterator[bytes]:
        """The blocks of this task's portion of the runs."""
        portion = self._runs_input.partition
        share = fetched = _FETCHING_SHARE if self._config.shipped else 0.0
        reader = RunReader(self._runs, self._workspace)
        for block in reader.blocks(portion.low, portion.high, same_group):
            before, share = share, fetched + (1 - fetched) * reader.share
            self.meter.enter(block, before, share)
            yield block

    def _sorted_lines(self) -> Iterator[Block]:
        for block in self._sorted_input(None):
            yield from kernel.lines_of(block, self._order)

    def _read(self, file: str, offset: int, length: int) -> bytes:
        data = io.BytesIO()  # Joining chunks would hold a huge block twice.
        for chunk in self._locate(file).read(offset, length):
            data.write(chunk)
            self.meter.beat()
        return data.getvalue()

    def _output_format(self) -> OutputFormat:
        writing, suffix = self._step.writing, self._step.output_suffix
        if not writing.takes_rows:
            return TextOutputFormat(Path(self._output), suffix)
        if writing.format == "parquet":
            return parquet.ParquetOutputFormat(self._attempt.scratch, suffix, self.meter.beat, self._maps)
        return PartitionedTextOutputFormat(self._attempt.scratch, suffix, self.meter.beat)

    def _write_run(self, blocks: Iterator[bytes]) -> None:
        with open(self._output, "wb", buffering=LOCAL_WINDOW) as file:
            written = write_run(blocks, file, self.meter.beat)
        self._result.widest, self._result.checksum = written.widest, written.checksum
        if self._payload.marks:
            self._result.marks = index_to_json(written.marks, written.size, self._payload.marks)
