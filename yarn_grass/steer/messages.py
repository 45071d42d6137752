"""What `steer` tells its user about each job."""

from dataclasses import replace

from yarn_grass.config.settings import WatchSettings
from yarn_grass.config.units import format_count, format_time
from yarn_grass.diagnosis.hindsight import JudgedStage, judged_stages
from yarn_grass.diagnosis.time_spent import on_critical_path_s
from yarn_grass.frameworks.model import Counts, Job
from yarn_grass.frameworks.steering import Plugin, Report
from yarn_grass.steer.job import SteeredJob

_UNCOMBINED = "keeps one split to a task, since"
_NOTES = {
    "own_speculator": "is not steered, since it or its cluster names a speculator of its own.",
    "speculation_off": "is not steered, since it turned speculation off. If copies would do no harm, add --speculate.",
    "no_output_folder": (
        "is not steered, and runs to its end. It has no output folder, so its tasks may write to a database or a "
        "service. If they may safely run twice, add --speculate."
    ),
    "other_format": f"{_UNCOMBINED} only text and sequence files can be combined, and its input format is {{}}.",
    "asks_for_file": f"{_UNCOMBINED} its mapper asks which file it is reading.",
    "follows_partial": "follows a job that may not have read all of its input, so its output is marked _PARTIAL too.",
}


def hook_note(job: str, note: str) -> str | None:
    code, _, detail = note.partition(" ")
    return f"{job} {_NOTES[code].format(detail)}" if code in _NOTES else None


def first_impressions(job: str, report: Report, is_bounded: bool) -> list[str]:
    if report.is_uber:
        return [f"{job} runs inside its ApplicationMaster, where nothing can be copied or dropped."]
    if is_bounded and not report.can_drop:
        return [f"{job} will run to its end, since only output in a folder of plain files can be marked partial."]
    return []


def no_bounds(plugin: Plugin) -> str:
    return f"--deadline and --coverage are not for {plugin.name}. {plugin.why_unbounded}"


def never_got_through(job: str, plugin: Plugin, address: str) -> str:
    return (
        f"The plugin in {job} has not got through to {address}, so {plugin.fallback} has the job"
        f"{'' if plugin.why_unbounded else ', and no bound holds'}. "
        f"Give --listen an address that the nodes can reach, or look for yarn-grass in {plugin.log}."
    )


def what_was_done(name: str, job: SteeredJob, status: str | None, settings: WatchSettings) -> str:
    deeds, done = job.deeds, []
    if deeds["copies"]:
        done.append(f"{deeds['copies']} copied ({deeds['copies_won']} won)")
    done += [f"{deeds[deed]} {deed}" for deed in ("restarted", "stopped") if deeds[deed]]
    moves = f"Attempts: {', '.join(done)}." if done else "No attempt was copied or restarted."
    ending = {"killed": "was killed", None: "may still be running"}.get(status, status)
    is_unsure = not job.plugin.knows_success and job.latest and job.latest.ending
    text = f"{name} {'ended' if is_unsure else ending}. {moves}"
    if job.avoided:
        text += f" New tasks were kept off {', '.join(sorted(job.avoided))} for a time."
    if job.lagged:
        text += _what_consent_would_save(job, settings)
    if job.latest and not job.latest.is_last and status:
        text += f" The plugin fell silent before the end: look for yarn-grass in {job.plugin.log}."
    if job.dropped and status in ("succeeded", None):
        share = f", so it stands on {job.coverage:.1%} of the input" if job.coverage is not None else ""
        lost = f"{len(job.dropped)} of {format_count(len(job.maps), 'map')} were dropped at the {job.reached}"
        marks = "_PARTIAL and no _SUCCESS" if job.latest and job.latest.ending else "no _SUCCESS"
        text += f" Its result is PARTIAL: {lost}{share}. The output has {marks}."
    elif job.latest and job.latest.can_drop and job.latest.ending == "succeeded":
        text += " It read all of its input, and is exact."
    return text


def _what_consent_would_save(job: SteeredJob, settings: WatchSettings) -> str:
    """By `explain`'s rules. A copy starts only once its original is seen to be late, so that much is still lost."""
    for task in (task for stage in job.lagged for task in stage.tasks.values()):
        task.attempts = [replace(each, counts=Counts(0, task.size, 0) if task.size else None) for each in task.attempts]
        task.attempts = [each for each in task.attempts if each.host]
    past = Job(application_type=job.plugin.application_type, stages={each.name: each for each in job.lagged})
    stages = judged_stages(past.settle(None), settings)

    def saved_s(stage: JudgedStage) -> float:
        return max(0.0, stage.delay_s(stage.stragglers) - (stage.peers.typical_s or 0.0))

    if (total_s := on_critical_path_s(stages, saved_s)) < 1:
        return ""
    stragglers = format_count(sum(len(each.stragglers) for each in stages), "straggler")
    return (
        f" Copying its {stragglers} would have saved about {format_time(total_s)}, unless the data made them slow. "
        "If its tasks may safely run twice, add --speculate."
    )
