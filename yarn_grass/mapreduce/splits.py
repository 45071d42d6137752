"""Cutting files into the pieces that map tasks read. Pure."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from yarn_grass.errors import UsageError
from yarn_grass.mapreduce.compression import codec_suffix
from yarn_grass.mapreduce.steps import Step
from yarn_grass.storage.location import DEFAULT_BLOCK_BYTES
from yarn_grass.units import KIB

SplitSize = int | Literal["whole"] | None

# Enough tasks to even out the workers and to learn what is usual, and few enough to keep the shuffle small.
_WAVES = 4
_SMALLEST_DEFAULT_SPLIT = 64 * KIB
_LAST_SPLIT_SLACK = 1.1  # as in Hadoop
_MAX_SPLITS = 1_000_000


@dataclass(frozen=True)
class InputFile:
    uri: str  # what the job and the user know it by
    location: str  # where it is read from: on YARN, local files are uploaded end to end as one
    size: int
    base: int = 0  # its offset there
    block_size: int = DEFAULT_BLOCK_BYTES
    block_hosts: Sequence[tuple[int, list[str]]] = field(default=())

    def hosts_at(self, offset: int) -> list[str]:
        index = bisect_right(self.block_hosts, self.base + offset, key=lambda block: block[0])
        return self.block_hosts[index - 1][1] if index else []


@dataclass(frozen=True)
class Piece:
    """The lines of a file that start from `start` and before `end`."""

    file: InputFile
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


def plan_splits(files: Sequence[InputFile], step: Step, asked: SplitSize, workers: int) -> list[list[Piece]]:
    """Each map task's pieces."""
    total = sum(file.size for file in files)
    goal = asked if isinstance(asked, int) else max(_SMALLEST_DEFAULT_SPLIT, total // (workers * _WAVES))
    if total // max(goal, step.min_split) > _MAX_SPLITS:
        raise UsageError(f"Splits of {goal:,} bytes would make over {_MAX_SPLITS:,} tasks. Raise --split-size.")
    pieces = [piece for file in files for piece in _cut(file, _split_size(file, step, asked, goal))]
    if not step.combine_files or asked == "whole":
        return [[piece] for piece in pieces]
    splits: list[list[Piece]] = []
    room = -1
    for piece in pieces:
        if piece.size > room:
            splits.append([])
            room = min(goal, DEFAULT_BLOCK_BYTES)
        splits[-1].append(piece)
        room -= piece.size
    return splits


def _split_size(file: InputFile, step: Step, asked: SplitSize, goal: int) -> int:
    if asked == "whole" or step.raw or codec_suffix(file.uri) or not file.size:
        return file.size
    if isinstance(asked, int):
        return max(asked, step.min_split)
    if step.keep_small_files:
        return max(file.block_size, step.min_split)
    # Equal parts of a block, so that no split needs two.
    span = min(file.size, file.block_size)
    return max(math.ceil(span / max(1, round(span / goal))), step.min_split)


def _cut(file: InputFile, size: int) -> Iterator[Piece]:
    start = 0
    while file.size - start > size * _LAST_SPLIT_SLACK:
        yield Piece(file, start, start + size)
        start += size
    yield Piece(file, start, file.size)
