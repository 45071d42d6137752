"""`--on mapreduce`: mrjob's own Hadoop runner, with each step's job steered."""

import json
import posixpath
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any, cast
from urllib.parse import urlsplit

from mrjob.fs.composite import CompositeFilesystem
from mrjob.hadoop import HadoopJobRunner
from mrjob.job import MRJob
from mrjob.parse import is_uri
from mrjob.step import GENERIC_ARGS

from yarn_grass.config.settings import Settings
from yarn_grass.config.units import MIB
from yarn_grass.engine.jobs import formats
from yarn_grass.engine.jobs.jobconf import Jobconf
from yarn_grass.engine.jobs.mrjob_options import check_limits, script_known
from yarn_grass.engine.jobs.source import JobSource
from yarn_grass.engine.jobs.steps import REPEAT_HEADER
from yarn_grass.engine.options import RunOptions
from yarn_grass.errors import MissingInputError, UsageError, YarnGrassError
from yarn_grass.exits import INTERRUPTIONS, finishing, stopping_cleanly
from yarn_grass.frameworks.mapreduce.plugin import PLUGIN
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.hadoop.configuration import UMASK
from yarn_grass.steer.job import SteerOptions
from yarn_grass.steer.session import Say, Session
from yarn_grass.storage import hdfs, locate
from yarn_grass.storage.commit import (
    PARTIAL,
    SUCCESS,
    Marker,
    describe_input,
    describe_partial_input,
    is_mark,
    partial_inputs,
    partial_mark,
    staging_beside,
    with_partial_inputs,
)
from yarn_grass.storage.hdfs import HdfsLocation
from yarn_grass.storage.location import FileStatus, Location
from yarn_grass.storage.patterns import find_files
from yarn_grass.storage.temporary import OwnedFolder, sweep

# Streaming's splits are the input's size over this many, but never under their least size.
_MAPS_HINT = 10**6
_WHOLE_FILES = 2**62
_MARK_SUCCESS = "mapreduce.fileoutputcommitter.marksuccessfuljobs"


class HadoopRunner:
    """The same to its user as the pool's runner."""

    def __init__(
        self,
        job: MRJob,
        options: RunOptions,
        settings: Settings,
        script: JobSource | None,
        say: Say,
        started: float | None,
    ) -> None:
        if not (source := script or JobSource.of_class(type(job))):
            raise UsageError(f"Hadoop runs a job from its file, so move {type(job).__qualname__} to the top of one.")
        check_limits(job.options.conf_paths)
        self._steering = _steering_options(options)
        self._settings, self._started = settings, started
        self._cluster = Cluster(settings)
        self._say = say
        self._succeeded = self._has_run = False
        self._partial: dict[str, Any] | None = None
        output = job.options.output_dir
        is_local = output and (not is_uri(output) or output.startswith("file:"))
        self._has_output_dir = bool(output)
        self._local_output = locate(output, self._cluster) if is_local else None
        job.options.runner, asked = "hadoop", job.options.runner
        try:
            with script_known(job):
                arguments = _arguments(job._runner_kwargs(), options, source)
        finally:
            job.options.runner = asked
        self._mrjob = HadoopJobRunner(**arguments | {"output_dir": None if is_local else output})

    def __enter__(self) -> "HadoopRunner":
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup()

    @property
    def fs(self) -> CompositeFilesystem:
        return cast(CompositeFilesystem, self._mrjob.fs)

    def run(self) -> None:
        if self._has_run:
            raise UsageError("This runner has already run its job. Make another.")
        self._has_run = True
        with stopping_cleanly():
            try:
                self._run(self._started or time.monotonic())
            except INTERRUPTIONS:  # The process may end before the caller's `with` block does.
                finishing(self._clean_up_after_signal)
                raise

    def _run(self, started: float) -> None:
        if self._local_output and self._local_output.entry():
            raise UsageError(f"The output {self._local_output} already exists. Remove it, or choose another.")
        self._leave_out_marks()
        self._check_zones()
        inherited = list({each["folder"]: each for each in self._partial_inputs()}.values())
        for each in inherited:
            self._say(describe_partial_input(each))
            self._mrjob._opts["jobconf"][_MARK_SUCCESS] = "false"
        hadoop = self._mrjob._opts["hadoop_bin"] or ()
        with Session(self._steering, self._settings, hadoop, self._say, started, only=PLUGIN) as session:
            usual: Callable[[int], dict[str, str]] = self._mrjob._env_for_step
            self._mrjob._env_for_step = lambda step_num: usual(step_num) | session.variables  # type: ignore[method-assign]
            try:
                self._make_temporary_folders()
                with stopping_cleanly(wake=session.kill_jobs):
                    self._mrjob.run()
            except INTERRUPTIONS:
                for name in session.kill_jobs():  # Their files are about to be deleted.
                    subprocess.run([*self._mrjob.fs.hadoop.get_hadoop_bin(), "job", "-kill", name], stdout=sys.stderr)
                raise
            except CalledProcessError as error:
                raise YarnGrassError(f"mrjob could not prepare the job: {error}") from None
            except OSError as error:
                raise (MissingInputError(str(error)) if "Input path" in str(error) else error) from None
        if session.mark or inherited:
            self._partial = self._marked(session, inherited)
        if self._local_output:
            self._download(self._local_output)
        self._succeeded = True

    def cat_output(self) -> Iterator[bytes]:
        if not self.get_output_dir():
            raise UsageError("There is no output: run() has not succeeded, or the runner has been cleaned up.")
        yield from self._mrjob.cat_output()

    def skipped(self) -> Iterator[dict[str, Any]]:
        """Hadoop keeps no list of what it leaves out."""
        return iter(())

    def counters(self) -> list[dict[str, dict[str, int]]]:
        return list(self._mrjob.counters())

    def partial(self) -> dict[str, Any] | None:
        if not self._succeeded:
            raise UsageError("There is no result: run() has not succeeded.")
        return self._partial

    def get_output_dir(self) -> str | None:
        return str(self._local_output or self._mrjob.get_output_dir()) if self._succeeded else None

    def cleanup(self) -> None:
        if self._has_run and not self._mrjob._closed:
            self._mrjob.cleanup()

    def _clean_up_after_signal(self) -> None:
        """As after success. mrjob keeps a failed job's files for debugging, but this one has not failed."""
        if not self._mrjob._closed:
            self._mrjob.cleanup(self._mrjob._opts["cleanup"])

    def _make_temporary_folders(self) -> None:
        """mrjob would let every user read them, with the job's code, its local input and each step's output."""
        Path(self._mrjob._get_local_tmp_dir()).chmod(0o700)
        if posixpath.isabs(urlsplit(self._mrjob._opts["hadoop_tmp_dir"]).path):  # Other users may share it.
            self._mrjob.fs.mkdir(posixpath.dirname(self._mrjob._hadoop_tmp_dir))
        # Not through WebHDFS, where we may be another user than Hadoop's client is.
        self._mrjob.fs.hadoop.invoke_hadoop(["fs", f"-D{UMASK}=077", "-mkdir", "-p", self._mrjob._hadoop_tmp_dir])

    def _leave_out_marks(self) -> None:
        """mrjob would upload the marks in a shell's `out/*` under names that Hadoop no longer skips."""
        paths = [path for path in self._mrjob._input_paths if not self._is_mark(path)]
        if not paths:
            raise UsageError(f"There is no data in {', '.join(self._mrjob._input_paths)}. Name the result's folder.")
        self._mrjob._input_paths = paths

    def _is_mark(self, path: str) -> bool:
        if is_uri(path):  # Hadoop reads no such file, and fails if it is named.
            return posixpath.basename(path) in (SUCCESS, PARTIAL)
        entry = locate(path, self._cluster).entry()
        return bool(entry and not entry.is_folder and is_mark(entry))

    def _check_zones(self) -> None:
        """mrjob keeps each step's output, and a result that is to be fetched, in its hadoop_tmp_dir."""
        files: list[FileStatus] = []
        for path in filter(is_uri, self._mrjob._input_paths):
            with suppress(YarnGrassError):  # Hadoop's own client needs no WebHDFS, and knows other file systems.
                files += self._files_at(path)
        if not any(file.is_encrypted for file in files):
            return
        output = self._local_output or (self._has_output_dir and locate(self._mrjob._output_dir, self._cluster))
        temporary = locate(self._mrjob._hadoop_tmp_dir, self._cluster)
        may_leave = Jobconf(self._mrjob._opts["jobconf"]).flag(hdfs.MAY_LEAVE, False)
        zone = hdfs.zone_to_stay_in(files, output or None, may_leave)
        uses_temporary = self._mrjob._num_steps() > 1 or not isinstance(output, HdfsLocation)
        if zone and uses_temporary and not hdfs.is_in(temporary, zone):
            raise UsageError(
                f"The job reads from the encryption zone {zone}, and mrjob would keep its steps' output in "
                f"{temporary}. Give the job --hadoop-tmp-dir with a folder inside the zone."
            )

    def _files_at(self, path: str) -> list[FileStatus]:
        return list(find_files(locate(path, self._cluster)))

    def _partial_inputs(self) -> Iterator[Marker]:
        fs = self._mrjob.fs
        for path in filter("-".__ne__, [*self._mrjob._input_paths, *self._mrjob._working_dir_mgr.paths("file")]):
            try:
                yield from partial_inputs(self._files_at(path))
            except MissingInputError:
                continue  # mrjob says so, unless it was told not to.
            except YarnGrassError:
                # Hadoop's own client is slow to start, but needs no WebHDFS and knows other file systems.
                for pattern in (path, posixpath.join(posixpath.dirname(path.rstrip("/")), PARTIAL)):
                    with suppress(OSError):
                        for file in [file for file in fs.ls(pattern) if posixpath.basename(file) == PARTIAL]:
                            yield describe_input(posixpath.dirname(file), b"".join(fs.cat(file)))

    def _marked(self, session: Session, inherited: list[Marker]) -> Marker:
        """Completes the output's _PARTIAL. The plugin writes one for a bound, if the last step is a MapReduce job."""
        fs, output = self._mrjob.fs, self._mrjob.get_output_dir().rstrip("/")
        own = session.mark
        if own and fs.exists(f"{output}/{PARTIAL}"):
            own = dict(json.loads(b"".join(fs.cat(f"{output}/{PARTIAL}"))))
            if not inherited:
                return own
        mark = partial_mark(session.run_id, with_partial_inputs(own, inherited, None) or {})
        (draft := Path(self._mrjob._get_local_tmp_dir(), PARTIAL)).write_text(json.dumps(mark) + "\n")
        fs.rm(f"{output}/{{{SUCCESS},{PARTIAL}}}")
        fs.put(str(draft), f"{output}/{PARTIAL}")
        return mark

    def _download(self, output: Location) -> None:
        staging, result = staging_beside(output, secrets.token_hex(8)), self._mrjob.get_output_dir()
        kept = f"The result could not be copied to {output}, and is kept in {result}"
        self._mrjob._closed = True  # so that its clean-up spares the result
        owned = None
        try:
            sweep(Path(output.parent.path))
            staging.make_folder(private=True)
            owned = OwnedFolder(Path(staging.path))
            # From within the folder, since Hadoop would take its name for a URI.
            hadoop = self._mrjob.fs.hadoop.get_hadoop_bin()
            subprocess.run([*hadoop, "fs", "-get", result, "output"], cwd=staging.path, check=True)
            (staging / "output").rename(output)
            self._mrjob._closed = False
        except (CalledProcessError, OSError, YarnGrassError) as error:
            raise YarnGrassError(f"{kept}: {error}") from None
        except INTERRUPTIONS:
            self._say(kept)
            raise
        finally:
            (owned or staging).delete()


def _steering_options(options: RunOptions) -> SteerOptions:
    bounds = options.bounds
    for flag, is_given in {
        "--estimate or --max-error": bounds and bounds.estimate,
        "--group-size (--combine-splits saves launches here)": options.fixed_group_size != 1,
        "--encoding": options.encoding,
        "--overwrite": options.overwrite,
        "--python-archive": options.python_archive,
        **{formats.FLAGS[name]: True for name in options.format_flags},
    }.items():
        if is_given:
            raise UsageError(f"Hadoop's MapReduce has no {flag}. Leave that out, or use --on yarn.")
    return SteerOptions(
        options.policy_name,
        bounds.deadline_s if bounds else None,
        bounds.coverage if bounds else None,
        combine_splits=options.combine_splits,
        listen=options.listen,
        record=options.record,
        plugin_jar=options.plugin_jar,
    )


def _arguments(mrjobs: dict[str, Any], options: RunOptions, source: JobSource) -> dict[str, Any]:
    """`run`'s flags, as mrjob's options and Hadoop's settings."""
    memory_mb, split = options.worker_bytes and options.worker_bytes // MIB, options.split_bytes
    jobconfs = [Jobconf(each.get("jobconf") or {}) for each in (mrjobs, *mrjobs["steps"])]
    expects_header = any(each.flag(REPEAT_HEADER, False) for each in jobconfs)
    for name in formats.FLAGS.keys() - ({formats.FORMAT} if expects_header else set()):  # It can read lines too.
        if any(each.text(name) not in (None, "text", "0") for each in jobconfs):
            raise UsageError(f"Hadoop's MapReduce would ignore the jobconf {name}. Use --on yarn.")
    if expects_header:
        if split not in (None, "whole") or options.combine_splits > 1:
            raise UsageError(
                "The job needs each file's header, which Hadoop gives only to a task of that one whole file. "
                "Leave out --split-size and --combine-splits."
            )
        split = "whole"
    jobconf = {
        "mapreduce.job.name": options.name,
        "mapreduce.job.queuename": options.queue,
        "mapreduce.job.running.map.limit": options.workers,
        "mapreduce.job.running.reduce.limit": options.workers,
        "mapreduce.map.memory.mb": memory_mb,
        "mapreduce.reduce.memory.mb": memory_mb,
        "mapreduce.input.fileinputformat.split.minsize": _WHOLE_FILES if split == "whole" else split,
        "mapreduce.job.maps": split and _MAPS_HINT,
    }
    given = {name: value for name, value in jobconf.items() if value}
    for number, step in enumerate(mrjobs["steps"], start=1):
        if given and step["type"] == "jar" and GENERIC_ARGS not in step.get("args", ()):
            raise UsageError(
                f"Step {number} would not get {', '.join(given)}, which this command's options set. "
                "Put mrjob's GENERIC_ARGS in that JarStep's args, or leave the options out."
            )
    python = {"python_bin": options.python} if options.python else {}
    return mrjobs | python | {"mr_job_script": source.path, "jobconf": {**(mrjobs.get("jobconf") or {}), **given}}
