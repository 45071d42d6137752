"""A job's steps as the pool's stages: map, merge while there are too many files, reduce, and at last commit."""

from collections import Counter, defaultdict
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from yarn_grass.errors import YarnGrassError
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.mapreduce import shuffle
from yarn_grass.mapreduce.splits import InputFile, Piece, SplitSize, plan_splits
from yarn_grass.mapreduce.steps import Phase, Step
from yarn_grass.pool.contract import Json, Work
from yarn_grass.records.recorder import Recorder
from yarn_grass.scheduling.events import StageAdded, TaskSpec
from yarn_grass.storage import locate
from yarn_grass.storage.commit import check_unchanged, commit, staging_beside
from yarn_grass.storage.location import Entry, Location
from yarn_grass.units import format_size

_Stages = Generator[Work, list[Json], list[Json]]
_Task = tuple[Json, int, Sequence[str]]  # its payload, size and hosts
_SHARES_OF_STEP = {"map": (0, 0.7), "merge": (0.7, 0.7), "reduce": (0.7, 1)}


class MapReducePlan:
    def __init__(self, config: Json, run_id: str, cluster: Cluster, recorder: Recorder) -> None:
        self._config = config
        self._run_id = run_id
        self._cluster = cluster
        self._recorder = recorder
        self._workers: int = config["workers"]
        self._steps = [Step.from_json(step) for step in config["steps"]]
        self._output = locate(config["output"], cluster)
        self._scratch = locate(config["scratch"], cluster)
        self._staging = staging_beside(self._output, run_id)
        self._consumed: Location | None = None  # the folder that the stage now running reads

    def stages(self) -> Generator[Work, list[Json], None]:
        self._staging.make_folder(private=True)
        files = [InputFile(**file) for file in self._config["inputs"]]
        split_size: SplitSize = self._config["first_split_size"]
        for step in self._steps:
            results = yield from self._step(step, plan_splits(files, step, split_size, self._workers))
            files = [InputFile(each["file"], each["file"], each["size"]) for each in results]
            split_size = self._config["split_size"]
        check_unchanged(
            Entry(locate(name, self._cluster), False, size, modified)
            for name, size, modified in self._config["watched"]
        )
        parts = {
            f"part-{number:05d}{self._steps[-1].output_suffix}": (
                locate(file.location, self._cluster),
                file.size,
            )
            for number, file in enumerate(files)
        }
        commit(parts, self._staging, self._output, self._run_id)

    def clean_up(self) -> None:
        for folder in (self._staging, self._scratch):
            with suppress(YarnGrassError):  # Whatever ended the job is the error to report.
                folder.delete()

    def _step(self, step: Step, splits: list[list[Piece]]) -> _Stages:
        input_bytes = sum(piece.size for split in splits for piece in split)
        partitions = step.reducers or shuffle.partition_count(input_bytes, self._workers)
        maps = [_map_task(split) for split in splits]
        results = yield from self._stage(step, "map", step.mapping, maps, partitions)
        if not step.reducer:
            return results
        shuffle_bytes = sum(result["size"] for result in results)
        if shuffle_bytes > shuffle.LARGE_SHUFFLE_BYTES:
            advice = "Hadoop's own shuffle (stock mrjob, -r hadoop) suits so much better."
            self._recorder.note("notice", message=f"The maps wrote {format_size(shuffle_bytes)}. {advice}")
        level = 0
        while len(results) > shuffle.MAX_FILES_PER_REDUCER:
            level += 1
            groups = shuffle.merge_groups([result["size"] for result in results], self._workers)
            merges = [_reading([(results[n]["file"], 0, results[n]["size"]) for n in group]) for group in groups]
            results = yield from self._stage(step, "merge", step.reducing, merges, partitions, level)
        reducers = step.reducers or shuffle.reducer_count(shuffle_bytes, partitions, self._workers)
        reduces = [
            _reading([_byte_range(result, owned) for result in results])
            for owned in shuffle.even_ranges(partitions, reducers)
        ]
        return (yield from self._stage(step, "reduce", step.reducing, reduces, reducers))

    def _stage(
        self, step: Step, kind: str, phase: Phase, tasks: list[_Task], partitions: int, level: int = 0
    ) -> _Stages:
        name = f"step{step.number + 1}-{kind}{level or ''}"
        is_final = step is self._steps[-1] and (kind == "reduce" or not step.reducer)
        folder = (self._staging if is_final else self._scratch) / name
        folder.make_folder()
        shared = {
            "kind": kind,
            "step": step.number,
            "folder": str(folder),
            "partitions": partitions,
            # Only reducers need the index, and with many maps it would swamp the coordinator.
            "indexed": len(tasks) <= shuffle.MAX_FILES_PER_REDUCER,
        }
        specs = [TaskSpec(f"{name}-{n:05d}", size, tuple(hosts)) for n, (_, size, hosts) in enumerate(tasks)]
        payloads = {specs[n].id: {**shared, **payload, "number": n} for n, (payload, _, _) in enumerate(tasks)}
        stage = StageAdded(name, specs, phase.speculative, phase.max_failures, phase.timeout_s)
        shares = _SHARES_OF_STEP[kind] if step.reducer else (0, 1)
        before, after = ((step.number + share) / len(self._steps) for share in shares)
        results = yield Work(stage, payloads, {"kind": kind, "step": step.number}, (before, after))
        self._recorder.note("counters", stage=name, step=step.number, counters=_total_counters(results))
        self._recorder.sync()  # Wins are journalled before anything is built on them.
        if self._consumed:
            self._consumed.delete()
        self._consumed = folder
        return results


def _map_task(split: list[Piece]) -> _Task:
    pieces = [asdict(replace(piece, file=replace(piece.file, block_hosts=()))) for piece in split]
    largest = max(split, key=lambda piece: piece.size)
    hosts = largest.file.hosts_at((largest.start + largest.end) // 2)
    return {"pieces": pieces}, sum(piece.size for piece in split), hosts


def _reading(ranges: list[tuple[str, int, int]]) -> _Task:
    return {"ranges": [each for each in ranges if each[2]]}, sum(length for _, _, length in ranges), ()


def _byte_range(result: Json, partitions: range) -> tuple[str, int, int]:
    start, end = result["offsets"][partitions.start], result["offsets"][partitions.stop]
    return result["file"], start, end - start


def _total_counters(results: list[Json]) -> dict[str, dict[str, int]]:
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        for group, counts in result["counters"].items():
            totals[group].update(counts)
    return {group: dict(counts) for group, counts in totals.items()}
