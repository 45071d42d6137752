"""What the planner tells a task, and what the task answers. These cross the wire, and results are journalled too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal, NamedTuple

from yarn_grass.engine.jobs.source import JobSource
from yarn_grass.engine.jobs.steps import Step
from yarn_grass.engine.planner.guard import Observing
from yarn_grass.engine.planner.splits import ByteRange, FileSplit, InputFile
from yarn_grass.intervals import Sample, TopKey
from yarn_grass.pool import contract

TaskKind = Literal["map", "merge", "reduce", "survey", "tally", "scale", "conform"]


Outline = list[float]  # logarithms, so that a difference is a ratio. It is empty for a file that is damaged.


class HandlerConfig(NamedTuple):
    """What all of a run's tasks share."""

    steps: list[Step]
    arguments: list[str]
    memory: int
    cache: dict[str, dict[str, str]]  # by kind and name, the paths of mapreduce.job.cache.*
    odd_variables: dict[str, str]
    source: JobSource | None
    script_name: str | None
    estimates: bool
    shipped: bool  # to a node
    own_modules: list[str]
    libraries: list[str]
    module_path: list[str]
    run_id: str
    encoding: str | None
    uses_hdfs: bool
    formats: list[str]  # of the input's files
    lean: bool = False  # See `pool.contract.LEAN`.


class StageOptions(NamedTuple):
    """For the tasks of a stage that is not simply the job's next."""

    is_expendable: bool = False  # Their runs are kept once, and made again if they are lost.
    is_discarded: bool = False
    may_fail: bool = False
    read_for_s: float | None = None  # after which a map cuts itself
    round: int | None = None  # of an estimate
    sample: Sample | None = None
    weights: dict[str, int] | None = None  # the bytes of the splits being tallied, by number
    top: int = 0


class FileRanges(NamedTuple):
    file: InputFile
    ranges: list[tuple[int, int]]


class SplitInput(NamedTuple):
    """What a map reads."""

    number: int
    starts_split: bool  # It starts where the job may expect a task to.
    files: list[FileRanges]
    least_part: int | None = None
    most_parts: int = 0  # its share of a few waves of tasks
    is_as_planned: bool = True  # and not the rest of a task that was cut
    hides_cuts: bool = False
    unit: int = 0  # its place in an estimate's sample

    def pieces(self) -> list[FileSplit]:
        return [FileSplit(file, start, end) for file, ranges in self.files for start, end in ranges]


class Segment(NamedTuple):
    """The part of a run that holds a range of keys, and the key before them."""

    file: str
    size: int
    widest: int
    start: int
    stop: int


class Partition(NamedTuple):
    """What one task reads: the keys from `low` and below `high`, where None is no bound."""

    stretches: list[Segment]
    low: bytes | None = None
    high: bytes | None = None

    @property
    def size(self) -> int:
        return sum(stretch.stop - stretch.start for stretch in self.stretches)


class RunsInput(NamedTuple):
    """What any later task reads."""

    number: int
    starts_split: bool
    partition: Partition
    reducers: int
    is_last: bool
    edition: int | None = None  # of the maps' runs, if those can be made again
    replicated: list[str] | None = None  # those of them that cannot


class KeptFile(NamedTuple):
    """One that a task wrote for the result."""

    name: str  # its path there. For a part it is only that of its folder.
    file: str
    size: int


class PartsInput(NamedTuple):
    """One task's parts of Parquet, which are to have the schema that holds all of `schemas`."""

    number: int
    starts_split: bool
    parts: list[KeptFile]
    schema: bytes
    schemas: list[bytes]


class TaskPayload(NamedTuple):
    kind: TaskKind
    step: int
    folder: str  # to write in
    lasting_folder: str  # for each `KeptFile`, which must outlast its stage
    partitions: int
    marks: int  # the most that the index of its run may have
    observing: Observing
    options: StageOptions
    input: SplitInput | RunsInput | PartsInput
    gives_up: str | None = None  # the last error of a map whose split is to be left out
    maps: Sequence[str] = ()  # the paths of the maps in the tables that earlier stages read


@dataclass
class TaskResult:
    number: int
    starts_split: bool = True
    failed: bool = False  # in a stage whose tasks may
    file: str = ""
    size: int = 0
    counters: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    edition: int | None = None
    # The kinds of substep whose printing was taken for output, and those that gave output otherwise.
    printed: Sequence[str] = ()
    gave: Sequence[str] = ()
    left: Sequence[str] = ()  # files in its working folder
    side_files: Sequence[KeptFile] = ()
    # If it wrote rows, in place of `file`.
    parts: Sequence[KeptFile] = ()
    schema: bytes | None = None
    # If it wrote a run.
    is_expendable: bool = False
    widest: int = 0
    checksum: int | None = None
    marks: list[tuple[str, int]] | None = None  # each key in Base64, with its offset
    # If it is a map.
    read: Sequence[ByteRange] = ()
    line_bytes: int = 0
    reading_s: float = 0.0
    bad_records: int = 0
    met_good_records: bool = False  # known only where bad ones may be skipped
    gave_up: bool = False
    skipped: KeptFile | None = None  # which lists what it left out
    first_skipped: str = ""  # in words
    maps: Sequence[str] = ()  # the paths of those in its tables, which Parquet output keeps as maps
    titled: Sequence[str] = ()  # files of CSV with lines above the header, which the client has not mentioned
    # In an estimate.
    unit: int = 0
    filled: Sequence[int] = ()  # the file's number, for each split that held a line
    outlines: Sequence[Outline] = ()
    top: Sequence[TopKey] = ()


Win = contract.Win[TaskResult]
StartedStage = contract.StartedStage[TaskResult]


def file_ranges(pieces: Sequence[FileSplit]) -> list[FileRanges]:
    return [
        FileRanges(_for_a_task(file), [(each.start, each.end) for each in its])
        for file, its in groupby(pieces, lambda piece: piece.file)
    ]


def _for_a_task(file: InputFile) -> InputFile:
    """Without what only the planner needs, of which a large file has thousands."""
    if not file.block_hosts and not file.seams:
        return file
    return replace(file, block_hosts=(), seams=file.seams if file.is_table else ())
