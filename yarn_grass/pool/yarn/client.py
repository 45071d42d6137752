"""Submitting a run to YARN, over HTTP alone."""

import math
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from yarn_grass.config.units import MIB, format_size
from yarn_grass.errors import ClusterError, UsageError, YarnGrassError
from yarn_grass.events import schema
from yarn_grass.events.recorder import Recorder
from yarn_grass.events.schema import Listener
from yarn_grass.exits import INTERRUPTIONS, finishing
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.hadoop.configuration import scheduler_addresses
from yarn_grass.hadoop.replies import RemoteError
from yarn_grass.hadoop.resource_manager import Node
from yarn_grass.hadoop.submission import Requirements, Submission
from yarn_grass.pool import bundle as bundles
from yarn_grass.pool.spec import RunSpec, YarnSpec
from yarn_grass.pool.yarn import web
from yarn_grass.pool.yarn.diagnostics import BUNDLE, add_container_script, master_command
from yarn_grass.pool.yarn.following import Follower, kill_and_wait
from yarn_grass.pool.yarn.staging import (
    KEPT_DAYS,
    PACKED_BUNDLE,
    RunManifest,
    leave_only_journal,
    make_staging,
    packed_python,
    resource_at,
    staging_root,
)
from yarn_grass.storage.hdfs import HdfsLocation
from yarn_grass.storage.location import PROMPT, Location

_MASTER_MB = 512
_MASTER_MB_PER_RUN_MB = 20  # A run's description grows with its files, and so does what the master holds.
_DEFAULT_WORKERS = range(2, 33)
_CA_FILE = "authority.pem"


@dataclass(frozen=True)
class ApplicationOptions:
    name: str
    queue: str | None
    environment: str  # names a packed Python, if there is one
    result: Location | None = None  # the folder that the run commits
    resumable: bool = False  # whether a second master can go on from the first one's journal
    detached: bool = False
    requirements: Requirements = field(default_factory=Requirements)
    jobconf: Mapping[str, str] = field(default_factory=dict)  # of which the master takes those in `ports`
    files: Mapping[str, tuple[Location, bool]] = field(default_factory=dict)  # for workers, and whether to unpack each
    bundle_stays_in_zone: bool = False


class YarnApplication:
    """Closing it kills the application if it still runs, and removes its temporary folders, unless it is detached."""

    def __init__(self, cluster: Cluster, worker_memory: int, recorder: Recorder, listener: Listener) -> None:
        self._cluster = cluster
        self._yarn = cluster.resource_manager
        self._recorder = recorder
        self._listener = listener
        self.id, self._largest_mb = self._yarn.new_application()
        if worker_memory > self._largest_mb * MIB:
            raise UsageError(
                f"A worker of {format_size(worker_memory)} is more than this cluster's largest container, "
                f"{format_size(self._largest_mb * MIB)}. Lower --worker-memory."
            )
        self.nodes = [node for node in self._yarn.nodes() if node.state == "RUNNING"]
        self.spec: RunSpec | None = None  # as the nodes have it
        self._staging: Location | None = None
        self._temporary: list[Location] = []
        self._may_be_running = False
        self._unfetched: Location | None = None  # a finished result, of which there is no other copy

    def stage(self, in_zone: Sequence[HdfsLocation] = ()) -> Location:
        self._staging = make_staging(self._cluster, self.id, self._temporary.append, in_zone)
        return self._staging

    def make_temporary(self, folder: Location) -> None:
        self._temporary.append(folder)
        folder.make_folder(private=True)

    def run(
        self,
        spec: RunSpec,
        bundle: Path,
        launch: bundles.Launch,
        options: ApplicationOptions,
        check_time: Callable[[str], None] = lambda doing: None,
    ) -> None:
        """Returns once the application has succeeded, or if it is detached, once YARN has accepted it.

        `check_time` is told what the job is waiting for until it starts, and raises if it is too late for that.
        """
        assert self._staging
        result = str(options.result) if options.result else None
        manifest = RunManifest(
            spec.run_id, spec.started_at, spec.policy, result, options.detached, self._yarn.endpoints.urls
        )
        manifest.save(self._staging)
        submission = self._upload(spec, bundle, launch, options, self._staging)
        self._may_be_running = True
        self._yarn.submit(self.id, submission)
        self._recorder.note(schema.JobSubmitted(self.id, f"{self._yarn.url}/cluster/app/{self.id}"))
        follower = Follower(self._cluster, self.id, self._staging, manifest, self._recorder, self._listener)
        if options.detached:
            follower.until_accepted()
            self._may_be_running, self._temporary = False, []
            return
        try:
            application = follower.until_ended(check_time)
        except YarnGrassError:
            if not self._end() or not follower.has_committed():
                raise
        except INTERRUPTIONS:
            with suppress(ClusterError):
                if self._end() and follower.has_committed():
                    if self._is_to_fetch(options):
                        self._unfetched = options.result
                    else:
                        message = f"The result had already been committed, in {options.result}."
                        self._recorder.warn(message)
            raise
        else:
            self._may_be_running = False
            follower.check_succeeded(application)
        if self._is_to_fetch(options):
            self._unfetched = options.result

    @contextmanager
    def fetching(self, result: Location) -> Iterator[None]:
        """Around the download of a result. Unless that ends well, closing keeps the result."""
        try:
            yield
        except (YarnGrassError, OSError) as error:
            raise YarnGrassError(f"The job finished, but its result in {result} was not downloaded. {error}") from None
        self._unfetched = None

    def close(self) -> None:
        finishing(self._clear)

    def _is_to_fetch(self, options: ApplicationOptions) -> bool:
        return bool(options.result and self._staging and options.result.parent.path == self._staging.path)

    def _clear(self) -> None:
        if self._may_be_running and not self._end():
            advice = f"`yarn-grass follow {self.id}` shows it, and `yarn-grass kill {self.id}` ends it."
            self._recorder.notice(f"{self.id} could not be ended, and may still be running. {advice}")
            self._temporary = [folder for folder in self._temporary if not isinstance(folder, HdfsLocation)]
        if result := self._unfetched:
            self._temporary = [folder for folder in self._temporary if not folder.name.endswith(self.id)]
            fetch = f"`hadoop fs -get {shlex.quote(str(result))}` fetches it."
            self._recorder.warn(f"The result is kept in {result} for {KEPT_DAYS} days. {fetch}")
            with suppress(ClusterError):
                leave_only_journal(result.parent)
        for folder in self._temporary:
            try:
                folder.delete()
            except ClusterError as error:
                self._recorder.notice(f"Could not remove {folder}. {error}")

    def _end(self) -> bool:
        """Whether it is now known not to be running."""
        try:
            self._may_be_running = self._may_be_running and not kill_and_wait(self._yarn, self.id).ended
        except ClusterError as error:
            self._may_be_running = not (isinstance(error, RemoteError) and error.status == 404)
        return not self._may_be_running

    def _upload(
        self, spec: RunSpec, bundle: Path, launch: bundles.Launch, options: ApplicationOptions, staging: Location
    ) -> Submission:
        cluster = self._cluster
        asked = options.requirements if options.resumable else replace(options.requirements, most_masters=1)
        for_all = {}
        if options.environment:
            for_all[bundles.ENVIRONMENT] = packed_python(options.environment, cluster, self.id, self._recorder.notice)
        for_workers = {name: resource_at(*file, is_cached=True) for name, file in options.files.items()} | for_all
        tokens, settings = cluster.delegation_tokens(), cluster.settings_for_nodes()
        if settings.ca_file and cluster.hdfs.url.startswith("https:"):
            shutil.copyfile(settings.ca_file, bundle / _CA_FILE)
        if cluster.protects_traffic:
            bundles.add_certificate(bundle)
        hosts = (urlsplit(url).hostname for url in self._yarn.endpoints.in_order())
        nodes = [node for node in self.nodes if node.label == (asked.label or "")] or self.nodes
        # Under Kerberos a node can fetch nothing from an encryption zone, for want of a token for the key server.
        stored = (staging if options.bundle_stays_in_zone else staging_root(cluster) / self.id) / PACKED_BUNDLE
        yarn = YarnSpec(
            str(staging),
            str(stored),
            for_workers,
            racks={node.host: node.rack for node in sorted(nodes, key=lambda node: node.containers)},
            schedulers=scheduler_addresses(cluster.configuration) or [f"{host}:8030" for host in hosts],
            settings=self._master_settings(options.jobconf),
            label=asked.label,
            vcores=asked.vcores,
            has_tokens=bool(tokens),
            resumable=options.resumable,
            detached=options.detached,
        )
        settings = replace(settings, ca_file=_CA_FILE if (bundle / _CA_FILE).exists() else None)
        spec = replace(spec, yarn=yarn, settings=settings, default_fs=cluster.default_fs, cluster_use=self._use())
        self.spec = spec
        held_mb = _MASTER_MB_PER_RUN_MB * math.floor(spec.save(bundle) / MIB) + spec.relayed_bytes // MIB
        bundles.add_runtime(bundle, launch)
        add_container_script(bundle)
        bundles.pack(bundle, packed := bundle.with_name(PACKED_BUNDLE))
        stored.move_in(packed, lambda: None, PROMPT)
        resources = {BUNDLE: resource_at(stored)} | for_all
        master_mb = min(self._largest_mb, max(asked.master_mb, _MASTER_MB + held_mb))
        return Submission(options.name, options.queue, master_mb, master_command(), resources, asked, tokens)

    def _master_settings(self, jobconf: Mapping[str, str]) -> dict[str, str]:
        """The site's, where they are known here. A job may choose its ports and its viewers, and no more."""
        site = self._cluster.configuration
        found = {name: site.get(name) or "" for name in web.SETTINGS} if site.folder else {}
        for name in (web.CLIENT_PORTS, web.WEB_PORTS, web.VIEWERS):
            found |= {name: jobconf[name]} if name in jobconf and not site.is_final(name) else {}
        for name in (web.CLIENT_PORTS, web.WEB_PORTS):
            web.parse_ports(found.get(name))
        return found

    def _use(self) -> float:
        """The share of the cluster's memory that is taken."""
        taken_mb = sum(node.memory_mb - node.free_memory_mb for node in self.nodes)
        return taken_mb / max(1, sum(node.memory_mb for node in self.nodes))


def modest_workers(nodes: list[Node], worker_memory: int) -> int:
    """About a quarter of the cluster."""
    by_memory = sum(node.memory_mb * MIB // worker_memory for node in nodes)
    quarter = min(by_memory, sum(node.vcores for node in nodes)) // 4
    return min(max(quarter, _DEFAULT_WORKERS[0]), _DEFAULT_WORKERS[-1])
