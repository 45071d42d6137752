"""A job's steps as the pool's stages: map, merge while there are too many files, and reduce.

A map or reduce stage may end with a ruling of its guard's, and is then planned again with the care that this names.
A stage that reads the maps' runs may need some of them made again, which `chains` sees to.
"""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import count

from yarn_grass.config.units import KIB, format_size
from yarn_grass.engine.datapath.blocks import partition_prefix
from yarn_grass.engine.jobs.steps import Step
from yarn_grass.engine.planner import shuffle
from yarn_grass.engine.planner.extras import Extras
from yarn_grass.engine.planner.guard import PhaseGuard, SplitPlan, first_care, observing
from yarn_grass.engine.planner.map_tasks import (
    MapOutput,
    MapTasks,
    in_input_order,
    ranges_read,
    without_stray_prints,
)
from yarn_grass.engine.planner.payloads import (
    Partition,
    PartsInput,
    RunsInput,
    SplitInput,
    StageOptions,
    StartedStage,
    TaskKind,
    TaskPayload,
    TaskResult,
    file_ranges,
)
from yarn_grass.engine.planner.splits import (
    FileSplit,
    InputFile,
    InputSplit,
    SplitSize,
    as_one_file,
    check_tiled,
    is_chosen,
    plan_splits,
)
from yarn_grass.errors import YarnGrassError
from yarn_grass.events.schema import Notice
from yarn_grass.pool.contract import StageLabel, Work
from yarn_grass.scheduler.events import Bound, StageAdded, TaskSpec
from yarn_grass.storage.location import DEFAULT_BLOCK_BYTES, Location

_SHARES_OF_STEP = {"map": (0, 0.7), "reduce": (0.7, 1), "scale": (0.7, 1)}
_UNBOUNDED = Bound()
_USUAL_OPTIONS = StageOptions()
_LARGE_TASK = 128 * KIB
_MANY_TIMES = 25  # as many tasks as combining would leave, which is worth a notice
_MIXED_EDITIONS = (
    "In step {step}, map output was lost with its host, and came out differently when it was made again. Reducers had "
    "already changed the world outside from the first version, and running them again would repeat that. Nothing was "
    "committed. Undo those changes, and run the job with the jobconf mapreduce.job.reduces=1."
)


@dataclass(frozen=True)
class StepWork(Work[TaskResult]):
    payload: Callable[[str], TaskPayload]
    step: Step
    folder: Location  # where its tasks write
    maps: "Remakable | None" = None  # whose runs it reads
    replaces: Sequence[TaskResult] = ()  # results of the stage before, which it is doing again


@dataclass(frozen=True)
class Remakable:
    output: MapOutput
    stage_for: Callable[[str, list[TaskResult]], StepWork]  # from its name, and the results to make again


Dealing = Callable[[Sequence[TaskResult]], list[Partition]]  # of runs, to the same tasks whatever their edition

# Yields each stage, is sent it once it has ended, and returns the results of the last in order.
Chain = Generator[StepWork, StartedStage, list[TaskResult]]


@dataclass(frozen=True)
class Shuffle:
    """What a step's maps left for its reducers."""

    results: list[TaskResult]  # in the order of the input
    cuts: int = 0  # how many of the results are parts that a cut made
    maps: Remakable | None = None


@dataclass(frozen=True)
class StagePlanner:
    steps: Sequence[Step]
    workers: int
    split_size: SplitSize  # for the steps after the first
    scratch: Location
    staging: Location  # for the last stage
    notify: Callable[[Notice], None]
    keeps_runs_once: bool = False  # in HDFS, where they would otherwise be replicated
    said: set[str] = field(default_factory=set)  # for the guards of all phases
    extras: Extras = field(default_factory=Extras)
    # For stages that are not simply the job's next.
    label: str = ""  # before their names
    plan: int = 1  # of the phase
    kind: str | None = None  # as recorded
    urgent: bool = False
    options: StageOptions = _USUAL_OPTIONS

    def aside(self, kind: str, label: str = "", read_for_s: float | None = None) -> "StagePlanner":
        """For stages that are run only to be timed."""
        unheard = replace(self, staging=self.scratch, notify=lambda notice: None, extras=Extras())
        options = StageOptions(is_discarded=True, may_fail=True, read_for_s=read_for_s)
        return replace(unheard, label=label or kind, kind=kind, urgent=True, options=options)

    def from_step(self, step: Step, files: Sequence[InputFile], split_size: SplitSize) -> Chain:
        is_ours = not is_chosen(step, split_size)
        careful = plan_splits(files, step, split_size, self.workers, is_free=False)
        free = plan_splits(files, step, split_size, self.workers, is_free=True) if is_ours else careful
        differs = free != careful
        care = first_care(step.mapping, not is_ours or (step.cut_anywhere and not differs), differs)
        for plan in count(1):
            splits = free if care is SplitPlan.FREE else careful
            guard = self.guard(step, "map", care)
            guard.departs = care is SplitPlan.FREE
            guard.would_free = guard.would_combine = len(careful) >= 2 * len(free)
            guard.has_large_tasks = not step.cut_anywhere and max(split.size for split in careful) >= _LARGE_TASK
            if step.mapping.state and (len(free) > len(careful) or len(careful) >= _MANY_TIMES * len(free)):
                self._say_why(guard, step.mapping.state)
            is_expendable = self.keeps_runs_once and bool(step.reducer)
            stages = replace(self, plan=plan, options=self.options._replace(is_expendable=is_expendable))
            work = stages.maps(step, enumerate(splits), len(splits), guard, is_ours)
            # Containers take seconds to come, and are worth having by the time that the tasks share themselves out.
            foreseen = 0 if care is SplitPlan.REFERENCE else len(free)
            stage = yield replace(work, stage=work.stage._replace(tasks_foreseen=foreseen))
            if not stage.replan:
                break
            care = SplitPlan(stage.replan)
        results = in_input_order(stage.wins)
        check_tiled(files, ranges_read(results))
        self.accept(step, results)
        cuts, results = len(results) - len(splits), without_stray_prints(results)
        output = MapOutput(results) if is_expendable else None
        maps = Remakable(output, partial(self._remaking, work, stage, output)) if output else None
        return (yield from self.after_maps(step, Shuffle(results, cuts, maps)))

    def after_maps(self, step: Step, mapped: Shuffle) -> Chain:
        results = without_stray_prints(mapped.results)
        if step.reducer:
            results = yield from self._reduce(step, replace(mapped, results=results))
            self.accept(step, results)
            results = without_stray_prints(results)
        if step.number == len(self.steps) - 1:
            return (yield from self._with_one_schema(step, results))
        return (yield from self.from_step(self.steps[step.number + 1], _as_input(results, step), self.split_size))

    def accept(self, step: Step, results: Sequence[TaskResult]) -> None:
        """Those of a map or reduce stage that the job's result is to stand on."""
        if not self.options.is_discarded:
            self.extras.add(step, results)

    def guard(self, step: Step, kind: str, care: SplitPlan) -> PhaseGuard:
        phase, cuts_freely = (step.mapping, step.cut_anywhere) if kind == "map" else (step.reducing, False)
        is_discarded = self.options.is_discarded
        return PhaseGuard(kind, step.number, phase, care, self.said, cuts_freely=cuts_freely, is_discarded=is_discarded)

    def maps(
        self,
        step: Step,
        splits: Iterable[tuple[int, InputSplit]],
        split_count: int,
        guard: PhaseGuard,
        is_ours: bool,
        bound: Bound = _UNBOUNDED,
        units: Mapping[int, int] | None = None,
    ) -> StepWork:
        tasks = MapTasks(name := self._name(step, "map"), step, splits, split_count, is_ours, self.workers, units or {})
        guard = replace(guard, starts_split=tasks.starts_split, tasks=split_count)
        return replace(self._work(name, step, "map", tasks.specs(), tasks.input_of, guard, bound), cut=tasks.cut)

    def merged(self, step: Step, mapped: Shuffle) -> Generator[StepWork, StartedStage, Shuffle]:
        """The same lines in few enough runs, each with its index."""
        level = 0
        while shuffle.needs_merge(len(mapped.results), mapped.cuts) or any(
            each.marks is None for each in mapped.results
        ):
            level += 1
            groups = shuffle.merge_groups([result.size for result in mapped.results], self.workers)
            results, _ = yield from self._read_all(step, "merge", mapped, partial(shuffle.grouped, groups), level, None)
            mapped = Shuffle(results)
        return mapped

    def reading(self, step: Step, kind: TaskKind, portions: list[Partition], guard: PhaseGuard) -> Chain:
        """One stage whose tasks read the runs that earlier ones wrote, and whose plan is final."""
        results, _ = yield from self._read_all(step, kind, Shuffle([]), lambda runs: portions, 0, guard)
        return results

    def survey(self, step: Step, groups: Sequence[list[FileSplit]]) -> StepWork:
        """A stage that looks at the start of each of some files, with a task for each group of them."""
        name = self._name(step, "survey")
        numbers = {f"{name}-{number:05d}": number for number in range(len(groups))}
        specs = [TaskSpec(task, len(groups[number])) for task, number in numbers.items()]

        def input_of(task: str) -> SplitInput:
            return SplitInput(numbers[task], True, file_ranges(groups[numbers[task]]))

        return self._work(name, step, "survey", specs, input_of, None)

    def _reduce(self, step: Step, mapped: Shuffle) -> Chain:
        shuffle_bytes = sum(result.size for result in mapped.results)
        if shuffle_bytes > shuffle.LARGE_SHUFFLE_BYTES:
            advice = "No shuffle of this size has been tried on the pool, so --on mapreduce may suit the job better."
            self.notify(Notice(f"The maps wrote {format_size(shuffle_bytes)}. {advice}"))
        mapped = yield from self.merged(step, mapped)
        careful = bounds_of(step, mapped.results, 1)
        free = bounds_of(step, mapped.results, shuffle.reducer_count(shuffle_bytes, self.workers))
        differs = len(free) != len(careful)
        care = first_care(step.reducing, not differs, differs)
        for plan in count(1):
            guard = self.guard(step, "reduce", care)
            guard.departs, guard.would_free = care is SplitPlan.FREE, differs
            guard.starts_split = lambda task: task.endswith("-00000")
            if differs and step.reducing.state:
                self._say_why(guard, step.reducing.state)
            dealing = partial(shuffle.portions, bounds=free if care is SplitPlan.FREE else careful)
            results, replan = yield from replace(self, plan=plan)._read_all(step, "reduce", mapped, dealing, 0, guard)
            if not replan:
                break
            care = SplitPlan(replan)
        return results

    def _with_one_schema(self, step: Step, results: list[TaskResult]) -> Chain:
        """Each task wrote its Parquet with the types of its own rows."""
        if len(schemas := list(dict.fromkeys(result.schema for result in results if result.schema))) < 2:
            return results
        name = self._name(step, "conform")
        inputs = {
            f"{name}-{number:05d}": PartsInput(number, True, list(result.parts), result.schema, schemas)
            for number, result in enumerate(results)
            if result.schema
        }
        specs = [TaskSpec(task, results[each.number].size) for task, each in inputs.items()]
        stage = yield self._work(name, step, "conform", specs, inputs.__getitem__, None)
        parts = {win.result.number: win.result.parts for win in stage.wins}
        return [replace(result, parts=parts.get(number, ())) for number, result in enumerate(results)]

    def _read_all(
        self, step: Step, kind: TaskKind, mapped: Shuffle, dealing: Dealing, level: int, guard: PhaseGuard | None
    ) -> Generator[StepWork, StartedStage, tuple[list[TaskResult], str | None]]:
        """Gives results that are all of one edition of the runs, or else the new plan that a ruling has named."""
        output = mapped.maps and mapped.maps.output
        dealt = lru_cache(1)(lambda revision: dealing(output.results if output else mapped.results))

        def input_of(number: int) -> RunsInput:
            partitions, is_a_range = dealt(output and output.revision), not step.reducers
            return RunsInput(
                number,
                starts_split=not (is_a_range and number),
                partition=partitions[number],
                reducers=len(partitions),
                is_last=not is_a_range or number == len(partitions) - 1,
                edition=output.edition if output else None,
                replicated=output.replicated() if output else None,
            )

        sizes = [portion.size for portion in dealt(output and output.revision)]
        done: dict[int, TaskResult] = {}
        wanted, had_effects = list(range(len(sizes))), False
        for again in count():
            name = f"{self._name(step, kind)}{level or ''}" + (f"-again{again}" if again else "")
            specs = [TaskSpec(f"{name}-{number:05d}", sizes[number]) for number in wanted]
            work = self._work(name, step, kind, specs, lambda task: input_of(_number_of(task)), guard)
            stage = yield replace(work, maps=mapped.maps, replaces=[done[each] for each in wanted if again])
            done |= {win.result.number: win.result for win in stage.wins}
            wanted = [number for number in sorted(done) if output and done[number].edition != output.edition]
            if stage.replan or not wanted:
                break
            if had_effects := had_effects or stage.had_effects:
                if len({result.edition for result in done.values()}) == 1:  # Only a copy met the loss.
                    break
                raise YarnGrassError(_MIXED_EDITIONS.format(step=step.number + 1))
        return [done[number] for number in sorted(done)], stage.replan

    def _remaking(
        self, maps: StepWork, first: StartedStage, output: MapOutput, name: str, lost: list[TaskResult]
    ) -> StepWork:
        """Each map reads just what it did before, and has shown that its state allows that."""
        tasks = {win.result.number: win.task for win in first.wins}
        specs = [
            TaskSpec(f"{name}-{each.number:05d}", sum(end - start for _, start, end in each.read)) for each in lost
        ]
        (folder := self.scratch / name).make_folder()

        def payload(task: str) -> TaskPayload:
            before = maps.payload(tasks[_number_of(task)])
            assert isinstance(before.input, SplitInput)
            # One that is lost twice is replicated, so that there is an end to it.
            options = before.options._replace(is_expendable=_number_of(task) not in output.remade, is_discarded=True)
            uncut = before.input._replace(least_part=None)
            return before._replace(
                folder=str(folder), observing=observing(None), options=options, input=uncut, gives_up=None
            )

        may_copy = maps.stage.speculative and not first.had_effects
        stage = maps.stage._replace(stage=name, tasks=specs, speculative=may_copy, urgent=True)
        return StepWork(
            stage, payload, TaskResult, None, maps.label._replace(kind="remake"), None, None, maps.step, folder
        )

    def _say_why(self, guard: PhaseGuard, cause: str) -> None:
        if notice := guard.state_notice(cause):
            self.notify(notice)

    def _name(self, step: Step, kind: str) -> str:
        return f"{self.label}-step{step.number + 1}-{kind}-plan{self.plan}".removeprefix("-").removesuffix("-plan1")

    def _work(
        self,
        name: str,
        step: Step,
        kind: TaskKind,
        specs: list[TaskSpec],
        input_of: Callable[[str], SplitInput | RunsInput | PartsInput],
        guard: PhaseGuard | None,
        bound: Bound = _UNBOUNDED,
    ) -> StepWork:
        is_final = step.number == len(self.steps) - 1 and (kind in ("reduce", "scale") or not step.reducer)
        folder = (self.staging if is_final else self.scratch) / name
        folder.make_folder()
        size = sum(spec.size for spec in specs)
        marks = shuffle.mark_count(
            len(specs), size, step.reducers or self.workers, bound != _UNBOUNDED or kind == "tally"
        )
        folders = str(folder), str(self.staging)
        shared = kind, step.number, *folders, step.reducers or 1, marks, observing(guard), self.options
        phase = step.mapping if kind == "map" else step.reducing
        tries = phase.max_failures + bool(phase.failures_percent)  # One more attempt gives the task up.
        stage = StageAdded(name, specs, phase.speculative, tries, phase.timeout_s, bound, self.urgent)
        stage = stage._replace(cuts_allowed=not guard or guard.allows_cuts_at_first, most_running=phase.most_running)
        label = StageLabel(self.kind or kind, step.number, self.options.round)
        span = None
        if not self.label and (shares := _SHARES_OF_STEP.get(kind) if step.reducer or kind != "map" else (0, 1)):
            span = (step.number + shares[0]) / len(self.steps), (step.number + shares[1]) / len(self.steps)

        maps = sorted(self.extras.maps)

        def payload(task: str) -> TaskPayload:
            return TaskPayload(*shared, input_of(task), guard.given_up.get(task) if guard else None, maps)

        return StepWork(stage, payload, TaskResult, None, label, span, guard, step, folder)


def bounds_of(step: Step, runs: Sequence[TaskResult], ranges: int) -> list[bytes]:
    """By Hadoop's hash if the job names its number of reducers, or else of at most so many ranges of keys."""
    if step.reducers:
        return [partition_prefix(number) for number in range(1, step.reducers)]
    return shuffle.even_bounds(runs, ranges, step.shuffling.order)


def _number_of(task: str) -> int:
    return int(task.rpartition("-")[2])


def _as_input(results: Sequence[TaskResult], step: Step) -> list[InputFile]:
    """For the next step, whose reference input is one file for each of the reference's tasks."""
    outputs: list[list[InputFile]] = []
    block_size = step.block_size or DEFAULT_BLOCK_BYTES
    for result in results:
        if result.starts_split or not outputs:
            outputs.append([])
        outputs[-1].append(InputFile(result.file, result.file, result.size, block_size=block_size))
    files = (file for parts in outputs for file in as_one_file(parts))
    return [replace(file, number=number) for number, file in enumerate(files)]
