"""Cutting files into the splits that map tasks read, and checking that what the winning maps read tiles the input.
Pure.

In every format a record has a position in its file, and belongs to the range of bytes that holds that position.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Literal

from yarn_grass.config.units import KIB, MIB
from yarn_grass.engine.jobs.steps import Step
from yarn_grass.errors import UsageError, YarnGrassError
from yarn_grass.storage.codecs import codec_suffix
from yarn_grass.storage.location import DEFAULT_BLOCK_BYTES

SplitSize = int | Literal["whole"] | None
# Enough tasks to even out the workers and to learn what is usual, and few enough to keep the shuffle small.
WAVES = 4
_SMALLEST_DEFAULT_SPLIT = 64 * KIB
_BRIEF_SPLIT, _BRIEF_S = 16 * MIB, 1.0  # what an ordinary mapper reads in that time
LAST_SPLIT_SLACK = 1.1  # as in Hadoop
MAX_SPLITS = 1_000_000
FILES_CHECKED_FIRST = 10  # Tasks check every file. The client checks this many before any work.
TABLE_FORMATS = ("parquet", "orc")
_SYNC_INTERVAL = 100 * KIB  # the least split of a SequenceFile on Hadoop
_COST_OF_A_FILE = 4 * KIB  # for opening it, so that tiny files too are shared out


ByteRange = tuple[int, int, int]  # a file's number, a start and an end


@dataclass(frozen=True)
class InputFile:
    uri: str  # what the job and the user know it by
    location: str  # where it is read from: on YARN, local files are uploaded end to end as one
    size: int
    base: int = 0  # its offset there
    block_size: int = DEFAULT_BLOCK_BYTES
    block_hosts: Sequence[tuple[int, list[str]]] = field(default=())
    number: int = 0  # its place in the step's input, which may hold one file twice
    # Where it is a part of what the reference would have as one file.
    offset: int = 0
    whole_size: int = 0
    format: str = "text"  # a key of the task's INPUT_FORMATS
    # If its splits may not be planned just anywhere: where each may start, from 0 up. A task may still be cut between.
    seams: Sequence[int] = ()

    @property
    def is_table(self) -> bool:
        return self.format in TABLE_FORMATS

    @property
    def is_compressed(self) -> bool:
        """As a whole. The formats that are not text compress their parts."""
        return not self.is_table and self.format != "sequence" and bool(codec_suffix(self.uri))

    def seam_from(self, offset: int) -> int:
        """The first place at or after `offset` where a split may start or end."""
        if not self.seams:
            return offset
        return self.seams[index] if (index := bisect_left(self.seams, offset)) < len(self.seams) else self.size

    def between_seams(self) -> list["FileSplit"]:
        return [FileSplit(self, start, end) for start, end in pairwise([*self.seams, self.size])]

    @property
    def reference_size(self) -> int:
        return self.whole_size or self.size

    @property
    def name(self) -> str:
        """As a message shows it."""
        return self.uri.removeprefix("file://")

    def hosts_at(self, offset: int) -> list[str]:
        index = bisect_right(self.block_hosts, self.base + offset, key=lambda block: block[0])
        return self.block_hosts[index - 1][1] if index else []


@dataclass(frozen=True)
class FileSplit:
    """The records of a file that start from `start` and before `end`."""

    file: InputFile
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


@dataclass(frozen=True)
class InputSplit:
    """What one map task reads."""

    pieces: list[FileSplit]
    least_part: int | None  # None if it may not be cut again

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


def check_split_count(total: int, step: Step, asked: SplitSize) -> None:
    if isinstance(asked, int) and total // max(asked, step.min_split) > MAX_SPLITS:
        raise UsageError(f"Splits of {asked:,} bytes would make over {MAX_SPLITS:,} tasks. Raise --split-size.")


def default_goal(total: int, workers: int) -> int:
    return max(_SMALLEST_DEFAULT_SPLIT, total // (workers * WAVES))


def is_chosen(step: Step, asked: SplitSize) -> bool:
    """Whether the user has said what the splits are."""
    return asked is not None or step.maps is not None or step.raw or step.reading.chooses_splits


def plan_splits(
    files: Sequence[InputFile], step: Step, asked: SplitSize, workers: int, is_free: bool
) -> list[InputSplit]:
    """The reference's splits, cut finer and combined as far as the job has promised, or if `is_free`, at will."""
    if step.reading.chooses_splits:
        return [make_split(pieces, step, asked) for pieces in _formats_own(files, step)]
    total = sum(file.size for file in files)
    check_split_count(total, step, asked)
    is_ours = not is_chosen(step, asked)
    # Each further split repeats a combiner's work. One that turns out to be long shares itself out.
    waves = min(WAVES, max(1, round(total / workers / _BRIEF_SPLIT)))
    may_cut = is_ours and (is_free or step.cut_anywhere)
    goal = max(_SMALLEST_DEFAULT_SPLIT, total // (workers * waves)) if may_cut else None
    groups: list[list[FileSplit]] = []
    for parts in _reference_files(files):
        size = _reference_size(file := parts[0], step, asked, total)
        if file.reference_size <= min(size, goal or size):
            groups.append(_stretch(parts, 0, file.reference_size))
            continue
        for split in _at_seams(file, _reference_ranges(file, size)):
            finer = _finer(split, None if stays_whole(file, step, asked) else goal, step.min_split)
            groups += [_stretch(parts, start, end) for start, end in _at_seams(file, finer)]
    if asked != "whole" and (step.combine_files or (is_ours and is_free and step.may_combine)):
        cost = 0 if isinstance(asked, int) else _COST_OF_A_FILE
        room = asked if isinstance(asked, int) else (total + cost * len(groups)) // (workers * WAVES)
        room = max(room, _SMALLEST_DEFAULT_SPLIT) if is_ours and step.combine_files else room
        groups = combined(groups, room, cost)
    return [make_split(group, step, asked) for group in groups]


def reference_range(piece: FileSplit, step: Step) -> tuple[int, int]:
    """The split that the piece starts in on Hadoop, as offsets in the piece's file, which it may reach beyond."""
    file = piece.file
    size = _reference_size(file, step, None, 0)
    count = _count(file.reference_size, size)
    start = file.seams[bisect_right(file.seams, piece.start) - 1] if file.seams else piece.start
    number = min((file.offset + start) // size, count - 1)
    end = file.reference_size if number == count - 1 else (number + 1) * size
    return file.seam_from(number * size - file.offset), file.seam_from(end - file.offset)


def starts_reference_split(piece: FileSplit, step: Step) -> bool:
    return piece.start == reference_range(piece, step)[0]


def as_one_file(files: Sequence[InputFile]) -> list[InputFile]:
    """Several tasks wrote these, where the reference would have written one."""
    offsets, size = list(accumulate((file.size for file in files), initial=0)), sum(file.size for file in files)
    filled = [replace(file, offset=offsets[n], whole_size=size) for n, file in enumerate(files) if file.size]
    return filled or list(files[:1])


def parts_to_share(rest: int, rest_s: float, start_up_s: float, least_s: float, in_one_wave: int, most: int) -> int:
    """Into how many to divide the rest of a task whose lines are slow. Each part must start up again.

    The first wave starts up at once, on idle workers. Later ones even the workers out, which is worth less.
    """
    at_once = min(in_one_wave, rest_s / max(least_s, start_up_s))
    later_least_s = max(least_s, WAVES * start_up_s, _BRIEF_S if rest > MIB else 0.0)
    return int(max(1, at_once, min(most, rest_s / later_least_s)))


def divide(pieces: Sequence[FileSplit], kept: int) -> tuple[list[FileSplit], list[FileSplit]]:
    """The first `kept` bytes, and the rest."""
    head, tail = [], []
    for piece in pieces:
        if kept >= piece.size:
            head.append(piece)
        elif kept > 0:
            head.append(replace(piece, end=piece.start + kept))
            tail.append(replace(piece, start=piece.start + kept))
        else:
            tail.append(piece)
        kept -= piece.size
    return head, tail


def combined(groups: Iterable[list[FileSplit]], goal: int, cost_of_each: int = 0) -> list[list[FileSplit]]:
    joined: list[list[FileSplit]] = []
    room = -1
    for pieces in groups:
        if (size := sum(piece.size for piece in pieces) + cost_of_each) > room:
            joined.append([])
            room = min(goal, DEFAULT_BLOCK_BYTES)
        joined[-1] += pieces
        room -= size
    return joined


def make_split(pieces: list[FileSplit], step: Step, asked: SplitSize) -> InputSplit:
    may_cut = step.cut_anywhere or not (is_chosen(step, asked) or step.mapping.state)
    can_cut = any(piece.size for piece in pieces) and not any(stays_whole(each.file, step, asked) for each in pieces)
    return InputSplit(pieces, max(1, step.min_split) if may_cut and can_cut else None)


def stays_whole(file: InputFile, step: Step, asked: SplitSize) -> bool:
    return asked == "whole" or step.raw or file.is_compressed


def _formats_own(files: Sequence[InputFile], step: Step) -> list[list[FileSplit]]:
    """Those of NLineInputFormat, or of CombineTextInputFormat where every node holds every block."""
    groups: list[list[FileSplit]] = []
    if step.reading.format == "n-line":
        groups = [[piece] for file in files for piece in file.between_seams() if piece.size]
        return groups or [[FileSplit(files[0], 0, 0)]]
    limit = step.reading.combined_size or math.inf
    size = math.inf
    for piece in (piece for file in files for piece in _chopped(file, step.reading.combined_size)):
        if size >= limit:
            groups.append([])
            size = 0
        groups[-1].append(piece)
        size += piece.size
    return groups


def _chopped(file: InputFile, most: int) -> Iterator[FileSplit]:
    """Each block, in pieces of at most that size, of which the last two are even."""
    if file.is_compressed or not file.size:
        yield FileSplit(file, 0, file.size)
        return
    for start in range(0, file.size, file.block_size):
        end = min(start + file.block_size, file.size)
        while left := end - start:
            length = left // 2 if most < left < 2 * most else min(most or left, left)
            yield FileSplit(file, start, start + length)
            start += length


def _at_seams(file: InputFile, ranges: Iterable[tuple[int, int]]) -> Iterable[tuple[int, int]]:
    """A row group goes with the range in which it starts."""
    if not file.seams:
        return ranges
    moved = ((file.seam_from(start), file.seam_from(end)) for start, end in ranges)
    return [(start, end) for start, end in moved if start < end]


def _reference_files(files: Sequence[InputFile]) -> list[list[InputFile]]:
    grouped: list[list[InputFile]] = []
    for file in files:
        if file.offset:
            grouped[-1].append(file)
        else:
            grouped.append([file])
    return grouped


def _reference_size(file: InputFile, step: Step, asked: SplitSize, total: int) -> int:
    """By the rule of Hadoop's FileInputFormat."""
    if stays_whole(file, step, asked):
        return max(1, file.reference_size)
    if isinstance(asked, int):
        return max(asked, step.min_split)
    least = _SYNC_INTERVAL if file.format == "sequence" else 1
    return max(least, step.min_split, min(total // step.maps, file.block_size) if step.maps else file.block_size)


def _count(file_size: int, split_size: int) -> int:
    return max(1, math.ceil(round(file_size / split_size - (LAST_SPLIT_SLACK - 1), 9)))


def _reference_ranges(file: InputFile, size: int) -> Iterable[tuple[int, int]]:
    return pairwise([*range(0, _count(file.reference_size, size) * size, size), file.reference_size])


def _finer(split: tuple[int, int], goal: int | None, least: int) -> Iterable[tuple[int, int]]:
    """In equal parts, so that none needs two blocks."""
    start, size = split[0], split[1] - split[0]
    parts = max(1, min(round(size / goal), size // max(least, 1))) if goal else 1
    return pairwise(start + size * number // parts for number in range(parts + 1))


def _stretch(parts: list[InputFile], start: int, end: int) -> list[FileSplit]:
    """A range of the one file that they make up."""
    if len(parts) == 1:
        return [FileSplit(parts[0], start, end)]
    first = bisect_right(parts, start, key=lambda file: file.offset) - 1
    reached = parts[first : max(first + 1, bisect_left(parts, end, key=lambda file: file.offset))]
    return [FileSplit(file, max(0, start - file.offset), min(file.size, end - file.offset)) for file in reached]


def left_out(files: Sequence[InputFile], read: Iterable[ByteRange]) -> list[FileSplit]:
    """What no range covers, in the order of the input. Raises if any byte was read twice, or is not there."""
    reached = [0] * len(files)
    gaps = []
    for number, start, end in sorted(read):
        if start < reached[number] or end > files[number].size:
            raise _fault(FileSplit(files[number], start, end), "overlap another task's, or the file's end")
        gaps.append(FileSplit(files[number], reached[number], start))
        reached[number] = end
    gaps += [FileSplit(file, start, file.size) for file, start in zip(files, reached, strict=True)]
    return sorted((gap for gap in gaps if gap.size), key=lambda gap: gap.file.number)


def check_tiled(files: Sequence[InputFile], read: Iterable[ByteRange]) -> None:
    if gaps := left_out(files, read):
        raise _fault(gaps[0], "were read by no task")


def _fault(piece: FileSplit, what: str) -> YarnGrassError:
    return YarnGrassError(
        f"Bytes {piece.start:,} to {piece.end:,} of {piece.file.name} {what}, so nothing was committed. "
        "This is a fault in yarn-grass: please report it. Meanwhile, --policy none cuts no task."
    )
