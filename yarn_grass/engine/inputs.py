"""A job's input files: found, checked, and for YARN, uploaded."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from io import BytesIO
from itertools import repeat, takewhile
from pathlib import Path
from typing import IO

from yarn_grass.config.units import MIB
from yarn_grass.engine.jobs.formats import Reading
from yarn_grass.engine.jobs.steps import Step, check_takes_records
from yarn_grass.engine.planner.splits import FILES_CHECKED_FIRST, MAX_SPLITS, TABLE_FORMATS, InputFile
from yarn_grass.engine.task.formats import INPUT_FORMATS
from yarn_grass.engine.task.reader import Examined, ReadOptions
from yarn_grass.errors import InputError, UsageError, suggest
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.storage import formats, locate
from yarn_grass.storage.codecs import codec_suffix
from yarn_grass.storage.commit import SUCCESS, check_unchanged
from yarn_grass.storage.hdfs import HdfsLocation
from yarn_grass.storage.local import LocalLocation
from yarn_grass.storage.location import CHUNK_BYTES, Chunks, FileStatus, Location
from yarn_grass.storage.patterns import find_files
from yarn_grass.storage.tables import check_have_no_log

# Block locations and row groups take requests and swell a run's description. Among many files, small ones go without.
_MANY_FILES = 200
_SMALL_FILE_BYTES = 8 * MIB
_INSPECTING_THREADS = 8
_LINE_END = re.compile(rb"[\r\n]")


def find_inputs(names: Sequence[str], stdin: IO[bytes], spool: Path, cluster: Cluster) -> list[FileStatus]:
    """What can be read only once is copied into `spool` first."""
    entries: list[FileStatus] = []
    for number, name in enumerate(names or ["-"]):
        if not name:
            raise UsageError("An input's name is empty. Is a shell variable unset?")
        if name == "-":
            entries += _spooled(stdin, spool / str(number) / "STDIN")
            continue
        for entry in find_files(locate(name, cluster)):
            if entry.is_stream:
                with open(entry.location.path, "rb") as stream:
                    entries += _spooled(stream, spool / str(number) / entry.location.name)
            else:
                entries.append(entry)
    if not entries and all((locate(name, cluster) / SUCCESS).entry() for name in names):  # results with no rows
        return _spooled(BytesIO(), spool / "EMPTY")
    if not entries:
        raise UsageError(f"There are no files in {', '.join(names)}. Names that start with _ or . are skipped.")
    return _inspected(entries)


def up_to_a_whole_line(file: FileStatus, can_cut: bool) -> FileStatus:
    """A file that is open for writing, with the size at which to stop reading it.

    Its listed length may fall anywhere in a line. Hadoop reads on to that line's end, and so do we.
    """
    assert isinstance(file.location, HdfsLocation)
    if not can_cut or codec_suffix(file.location.name):
        raise _still_open(file)
    offset = file.size
    for chunk in file.location.read_on(offset):
        if found := _LINE_END.search(chunk):
            return replace(file, size=offset + found.end())
        offset += len(chunk)
    # The writer is in the middle of that line, and half a line is no record.
    for end in range(file.size, 0, -CHUNK_BYTES):
        start = max(0, end - CHUNK_BYTES)
        text = b"".join(file.location.read(start, end - start))
        if (last := max(text.rfind(b"\n"), text.rfind(b"\r"))) >= 0:
            return replace(file, size=start + last + 1)
    return replace(file, size=0)


def examined(
    entries: Sequence[FileStatus], step: Step, options: ReadOptions, say: Callable[[str], None]
) -> list[InputFile]:
    """The files where they are, each with its format. What can be found wrong cheaply is raised before any work."""
    files = list(map(_input_file, entries))
    if not any(file.size or formats.table_named(file.name) for file in files):
        return files
    if step.raw:
        if step.reading.columns:
            raise UsageError("--columns is for a mapper that is given rows, and this job has a mapper_raw.")
        return files
    files = [replace(file, format=kind) for file, kind in zip(files, _formats_of(entries, step.reading), strict=True)]
    _check_formats(files, entries, step)
    unseen = set(step.reading.columns or ())
    seen: set[str] = set()
    for number, (file, entry) in enumerate(zip(files, entries, strict=True)):
        has_seams = file.format == "n-line" or (file.is_table and not _is_one_of_many(entry, entries))
        found = Examined()
        if has_seams or number < FILES_CHECKED_FIRST or (unseen and _has_rows(file)):
            with suppress(InputError) if step.mapping.failures_percent and file.format != "n-line" else nullcontext():
                found = INPUT_FORMATS[file.format](options).examine(file, entry.location)
        files[number] = replace(file, seams=found.seams or ((0,) if file.is_table else ()))
        unseen.difference_update(found.columns)
        seen.update(found.columns)
        if found.notice and number < FILES_CHECKED_FIRST:
            say(found.notice)
    if unseen:
        raise UsageError(f"No input has the column {min(unseen)!r}. {suggest(min(unseen), seen)}")
    if sum(len(file.seams) for file in files if file.format == "n-line") > MAX_SPLITS:
        raise UsageError(
            f"NLineInputFormat would make over {MAX_SPLITS:,} tasks. Raise mapreduce.input.lineinputformat.linespermap."
        )
    return files


def _formats_of(entries: Sequence[FileStatus], reading: Reading) -> list[str]:
    """Tables are known by their names. If one of the first files shows itself to be one, all are looked at."""
    if reading.is_javas or reading.format in TABLE_FORMATS:
        # Hive leaves empty files for empty buckets.
        return [reading.format if entry.size else "text" for entry in entries]
    kinds = [formats.table_named(entry.location.name) for entry in entries]
    unnamed = [number for number, kind in enumerate(kinds) if not kind and entries[number].size]
    for some in (unnamed[:FILES_CHECKED_FIRST], unnamed[FILES_CHECKED_FIRST:]):
        for number in some:
            start = entries[number].location.read(0, min(entries[number].size, formats.MAGIC_BYTES))
            kinds[number] = formats.table_starting(b"".join(start))
        if not any(kinds[number] for number in some):
            break
    return [kind or reading.format for kind in kinds]


def _check_formats(files: Sequence[InputFile], entries: Sequence[FileStatus], step: Step) -> None:
    tables = [entry.location for file, entry in zip(files, entries, strict=True) if file.is_table]
    for file, entry in zip(files, entries, strict=True):
        if not file.is_table and file.format != "sequence":
            formats.check_name(file.name)
        elif entry.is_open:
            raise _still_open(entry)
    if tables:
        check_takes_records(step, f"The table {tables[0]}")
    elif step.reading.columns and step.reading.format != "csv":
        raise UsageError("--columns is for Parquet, ORC and --format csv. The job's options go after `--`.")
    check_have_no_log(tables)


def _has_rows(file: InputFile) -> bool:
    return file.is_table or file.format == "csv"


def _is_one_of_many(entry: FileStatus, entries: Sequence[FileStatus]) -> bool:
    return len(entries) > _MANY_FILES and entry.size <= _SMALL_FILE_BYTES


def _still_open(file: FileStatus) -> InputError:
    return InputError(
        f"{file.location} is still being written, and this job can only read it whole. "
        "Run again once it is closed, or leave it out."
    )


def in_hdfs(
    found: Sequence[InputFile], entries: Sequence[FileStatus], upload: Location, on_chunk: Callable[[], None]
) -> list[InputFile]:
    """Local files go end to end into `upload`: one request, however many there are."""
    local = [entry for entry in entries if isinstance(entry.location, LocalLocation)]
    upload_hosts: Sequence[tuple[int, list[str]]] = []
    if local:
        upload.write(Chunks(lambda: _contents(local, on_chunk)))
        check_unchanged(local)
        upload_hosts = upload.inspect(FileStatus(upload, False, 0, 0)).block_hosts
    files, base = [], 0
    for file, entry in zip(found, entries, strict=True):
        if isinstance(entry.location, LocalLocation):
            near = [block for block in upload_hosts if block[0] < base + entry.size]
            first = max((index for index, block in enumerate(near) if block[0] <= base), default=0)
            file = replace(file, location=str(upload), base=base, block_hosts=near[first:])
            base += entry.size
        elif not _is_one_of_many(entry, entries):
            file = replace(file, block_hosts=entry.block_hosts)
        files.append(file)
    return files


def _inspected(entries: list[FileStatus]) -> list[FileStatus]:
    """Only a request for each file in HDFS tells whether it is still being written."""

    def inspect(entry: FileStatus) -> FileStatus:
        return entry.location.inspect(entry)

    if sum(isinstance(entry.location, HdfsLocation) for entry in entries) > _INSPECTING_THREADS:
        # Python has no executors for a driver whose main thread has ended, not even to import.
        with suppress(RuntimeError):
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(_INSPECTING_THREADS) as threads:
                return list(threads.map(inspect, entries))
    return list(map(inspect, entries))


def _input_file(entry: FileStatus) -> InputFile:
    return InputFile(entry.location.uri, str(entry.location), entry.size, block_size=entry.block_size)


def _contents(entries: Sequence[FileStatus], on_chunk: Callable[[], None]) -> Iterator[bytes]:
    for entry in entries:
        for chunk in entry.chunks():
            on_chunk()
            yield chunk


def _spooled(stream: IO[bytes], file: Path) -> list[FileStatus]:
    file.parent.mkdir(parents=True, exist_ok=True)
    copy = LocalLocation.of(file)
    if hasattr(stream, "read"):
        copy.write(takewhile(len, map(stream.read, repeat(CHUNK_BYTES))))
    else:  # mrjob's sandbox() takes any iterable of lines.
        copy.write(line.removesuffix(b"\n") + b"\n" for line in stream)
    return list(filter(None, [copy.entry()]))
