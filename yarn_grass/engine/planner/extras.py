"""What winning tasks add to a result besides its parts: their side files, the lists of what they left out, and what
they noticed in the input. Pure.
"""

from collections.abc import Sequence

from yarn_grass.config.units import format_count
from yarn_grass.engine.jobs.formats import FAILURES_PERCENT
from yarn_grass.engine.jobs.steps import Step
from yarn_grass.engine.planner.guard import most_given_up
from yarn_grass.engine.planner.payloads import KeptFile, TaskResult
from yarn_grass.errors import InputError, YarnGrassError

_MOST_NAMED = 10


class Extras:
    def __init__(self) -> None:
        self._results: list[TaskResult] = []
        self._titled: set[str] = set()
        self.maps: set[str] = set()

    def add(self, step: Step, results: Sequence[TaskResult]) -> None:
        """All of a stage's. Raises if together they left out too much."""
        self._results += [result for result in results if result.skipped or result.side_files]
        self._titled.update(name for result in results for name in result.titled)
        self.maps.update(path for result in results for path in result.maps)
        first = next((result.first_skipped for result in results if result.skipped), "")
        if (bad := sum(result.bad_records for result in results)) > step.reading.most_skipped:
            raise InputError(
                f"The input has {bad:,} bad records, and --skip-bad-records allows {step.reading.most_skipped:,}. "
                f"The first is {first}"
            )
        if bad and not any(result.met_good_records for result in results):
            raise InputError(f"Every record is bad, so the fault may be the job's. The first is {first}")
        if (failed := sum(result.gave_up for result in results)) > most_given_up(step.mapping, len(results)):
            raise YarnGrassError(f"{failed:,} of {len(results):,} maps failed, which is over {FAILURES_PERCENT}.")

    @property
    def side_files(self) -> list[KeptFile]:
        return [file for result in self._results for file in result.side_files]

    @property
    def skipped(self) -> list[KeptFile]:
        """In the order of the input."""
        return [result.skipped for result in self._results if result.skipped]

    def describe_titles(self) -> str | None:
        if not (names := sorted(self._titled)):
            return None
        listed = ", ".join(names[:_MOST_NAMED]) + (" and more" if len(names) > _MOST_NAMED else "")
        return (
            f"Lines above the header were passed over as titles in {format_count(len(names), 'later file')}: {listed}."
        )

    def describe_skipped(self) -> str:
        results = [result for result in self._results if result.skipped]
        bad, failed = sum(each.bad_records for each in results), sum(each.gave_up for each in results)
        what = [format_count(bad, "bad record")] if bad else []
        what += [f"the input of {format_count(failed, 'failed map')}"] if failed else []
        return f"This result leaves out {' and '.join(what)}. The first is {results[0].first_skipped.rstrip('.')}."


def laid_out(step: Step, results: Sequence[TaskResult], side_files: Sequence[KeptFile]) -> dict[str, KeptFile]:
    """The result's files, by their paths in it."""
    suffix = ".parquet" if step.writing.format == "parquet" else step.output_suffix
    files = {
        f"{part.name}part-{number:05d}{suffix}": part
        for number, result in enumerate(results)
        for part in (result.parts if step.writing.takes_rows else [KeptFile("", result.file, result.size)])
    }
    for file in side_files:
        if file.name in files:
            raise YarnGrassError(
                f"Two files of the result would be named {file.name}, so nothing was committed. In "
                "mapreduce.task.output.dir, give each a name of its own, such as one with mapreduce.task.id in it."
            )
        files[file.name] = file
    return files
