"""One job's lines in the record. Only late tasks are written, so that a busy cluster's record stays small."""

from collections.abc import Sequence

from yarn_grass.diagnosis.findings import Finding
from yarn_grass.events import schema
from yarn_grass.events.recorder import Recorder, rounded
from yarn_grass.frameworks.redaction import redacted
from yarn_grass.hadoop.resource_manager import Application
from yarn_grass.scheduler.decisions import Relaunch
from yarn_grass.scheduler.events import Progressed
from yarn_grass.typed_json import from_json
from yarn_grass.watch.stage_watch import Running


class JobLog:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._written: set[object] = set()

    def started(self, application: Application) -> None:
        self.recorder.note(
            schema.JobStarted(
                redacted(application.name),
                policy="grass",
                application=application.id,
                owner=application.user,
                queue=application.queue,
            )
        )

    def findings(self, findings: Sequence[Finding]) -> None:
        """Each is written when it appears or changes, and its attempt's progress is sampled."""
        for finding in findings:
            if finding.identity not in self._written:
                # In a record, a `reason` is always a code with figures.
                self.recorder.note(
                    from_json(schema.Finding, finding.as_json() | {"message": finding.reason}), finding.job
                )
                if finding.attempt:
                    self.recorder.sample(finding.attempt)
        self._written = {finding.identity for finding in findings}
        shares = [(each.attempt, each.figures["done"]) for each in findings if each.attempt and "done" in each.figures]
        self.recorder.progress(Progressed(shares))

    def kill(self, known: Running, result: str, advice: Relaunch) -> None:
        assert known.attempt
        self.recorder.note(
            schema.Kill(known.task.id, known.attempt.id, known.attempt.host, result, rounded(advice.reason))
        )
