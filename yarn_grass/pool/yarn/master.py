"""The ApplicationMaster: the coordinator, with containers for workers, and a journal for its client and heir."""

import os
import sys
import time
import traceback
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from yarn_grass import debug_log
from yarn_grass.config.units import MIB, format_count, format_size
from yarn_grass.errors import ClusterError, YarnGrassError
from yarn_grass.events import schema
from yarn_grass.events.journal import JournalWriter
from yarn_grass.events.recorder import Recorder
from yarn_grass.events.schema import Line
from yarn_grass.hadoop.configuration import scheduler_addresses
from yarn_grass.hadoop.rpc.clients import SchedulerClient, SchedulerLostError
from yarn_grass.hadoop.rpc.tokens import ContainerTokens
from yarn_grass.hadoop.rpc.yarn_messages import Registered
from yarn_grass.pool.attempt import tail
from yarn_grass.pool.bundle import certificate, read_secret
from yarn_grass.pool.contract import Plan
from yarn_grass.pool.coordinator import Coordinator
from yarn_grass.pool.recovery import RecoveredState
from yarn_grass.pool.registry import WorkerRegistry
from yarn_grass.pool.rpc_server import RpcServer
from yarn_grass.pool.spec import RunSpec
from yarn_grass.pool.yarn import diagnostics, web
from yarn_grass.pool.yarn.containers import ContainerLauncher
from yarn_grass.pool.yarn.diagnostics import BUNDLE
from yarn_grass.pool.yarn.relay import relay
from yarn_grass.pool.yarn.staging import JOURNAL, RunManifest, leave_only_journal, resource_at
from yarn_grass.pool.yarn.web import StatusPage
from yarn_grass.serving import serving
from yarn_grass.storage import locate


def main(bundle: Path, failed_log: str | None = None) -> None:
    """With `failed_log`, it only saves the end of that: a master or a worker in this container has just failed."""
    spec = RunSpec.load(bundle)
    assert spec.yarn
    if failed_log:
        staging = locate(spec.yarn.staging, spec.cluster())
        diagnostics.save_last_words(staging, os.environ["CONTAINER_ID"], tail(Path(failed_log)))
        return
    debug_log.set_up_for_pool("master", spec.verbose)
    if spec.plan:
        spec.plan.preload()
    origin = time.monotonic() - (time.time() - spec.started_at)
    page = StatusPage(lambda: time.monotonic() - origin)
    with ExitStack() as stack:
        _Master(spec, bundle, page, stack).serve()


class _Master:
    def __init__(self, spec: RunSpec, bundle: Path, page: StatusPage, stack: ExitStack) -> None:
        assert spec.yarn
        self._spec, self._yarn, self._page = spec, spec.yarn, page
        self._cluster = spec.cluster()
        self._tokens = ContainerTokens()
        addresses = scheduler_addresses(self._cluster.configuration) or spec.yarn.schedulers
        self._scheduler = SchedulerClient(addresses, self._tokens.for_scheduler, spec.settings.request_timeout)
        self._server, self._tracking_url = self._listen(bundle, addresses, stack)
        # Its own connections, since the journal has its own thread.
        self._journal = JournalWriter(locate(spec.yarn.staging, spec.cluster()) / JOURNAL)
        self._recorder = Recorder(spec.run_id, page.clock, self._tell, self._journal.sync, keeps_results=True)
        self._past = RecoveredState()
        self._plan: Plan | None = None

    def serve(self) -> None:
        registered = self._scheduler.register(os.environ["NM_HOST"], self._tracking_url)
        try:
            self._spec.check_python()
            if self._spec.plan:
                self._plan = self._spec.plan.build(self._spec.run_id, self._cluster, self._recorder)
            self._recover()
            self._coordinate(registered)
        except SchedulerLostError:
            self._clean_up_if_over()
            raise
        except Exception as error:
            public = self._report(str(error) if isinstance(error, YarnGrassError) else traceback.format_exc())
            try:
                self._journal.hold()
                self._clean_up()
            except YarnGrassError:
                self._clean_up_if_over()
            self._scheduler.finish(False, public)
        else:
            with suppress(YarnGrassError):  # The job has ended, and a lost last line must not change how.
                self._journal.sync()
                self._clean_up()
            self._scheduler.finish(True, "")

    def _listen(self, bundle: Path, schedulers: list[str], stack: ExitStack) -> tuple[RpcServer, str]:
        host, node_conf, given = os.environ["NM_HOST"], self._cluster.configuration, self._yarn.settings
        settings = {name: value for name in web.SETTINGS if (value := given.get(name) or node_conf.get(name))}
        # Either may turn ACLs on, and with neither to go by they are taken to be.
        is_unknown = web.ACL_SWITCHES[0] not in given and not node_conf.folder
        if is_unknown or any((node_conf.get(name) or "").lower() == "true" for name in web.ACL_SWITCHES):
            settings[web.ACL_SWITCHES[0]] = "true"
        client_ports = web.parse_ports(settings.get(web.CLIENT_PORTS))
        server = web.listen(
            host, client_ports, lambda at: RpcServer(host, read_secret(bundle), at, certificate(bundle))
        )
        web_ports = web.parse_ports(settings[web.WEB_PORTS]) if web.WEB_PORTS in settings else [*client_ports, 0]
        proxies = [each.rpartition(":")[0] for each in (*schedulers, *self._yarn.schedulers)]
        access = web.PageAccess(self._cluster.user, settings, proxies)
        answer = partial(self._page.answer, access)
        port = web.listen(host, web_ports, lambda at: stack.enter_context(serving(*at, answer)))
        return server, f"http://{host}:{port}"

    def _report(self, error: str) -> str:
        """Leaves the error for the job's owner, and gives what others may read."""
        container = os.environ["CONTAINER_ID"]
        with suppress(OSError):  # A full disk may be the very error.
            print(diagnostics.for_the_log(error), file=sys.stderr, flush=True)
        try:
            diagnostics.save_last_words(locate(self._yarn.staging, self._cluster), container, error)
        except YarnGrassError as trouble:  # It names only the file and the daemon.
            return f"{diagnostics.for_everyone(container)} The error could not be saved in HDFS. {trouble}"
        return diagnostics.for_everyone(container)

    def _recover(self) -> None:
        if not (masters := int(os.environ["CONTAINER_ID"].split("_")[-2]) - 1):
            return
        lines = self._journal.take_over(masters)
        if lines and not self._yarn.resumable:
            raise YarnGrassError("The ApplicationMaster was lost, and only an exact job can be resumed. Run it again.")
        for line in lines:
            self._page.follow(line)
        self._past = RecoveredState(lines, masters)
        kept = format_count(sum(len(stage.wins) for stage in self._past.stages.values()), "finished task")
        self._recorder.notice(f"The ApplicationMaster was lost. A new one goes on, and keeps {kept}.")
        for event in self._past.loose_ends():
            self._recorder.note(event)

    def _coordinate(self, registered: Registered) -> None:
        spec, recorder = self._spec, self._recorder
        if spec.worker_memory > (largest := registered.largest_container.memory_mb * MIB):
            raise ClusterError(
                f"The queue {registered.queue} allows containers of {format_size(largest)}. Lower --worker-memory."
            )
        resources = self._yarn.resources | {BUNDLE: resource_at(locate(self._yarn.bundle, self._cluster))}
        server = self._server
        launcher = ContainerLauncher(
            spec, self._scheduler, registered.queue, resources, self._tokens.for_workers, server.address
        )
        with ExitStack() as stack:
            stack.enter_context(closing(launcher))
            stack.enter_context(closing(server))
            registry = WorkerRegistry(server, launcher, recorder, spec.settings.container_timeout)
            if self._plan:
                coordinator = Coordinator(spec, registry, recorder, self._past)
                launcher.progress = lambda: coordinator.progress
                self._plan.run(coordinator)
            else:
                recorder.note(schema.RelayOpened(*server.address))
                recorder.sync()
                relay(registry, server, gives_notice=spec.serves_itself)
                with suppress(YarnGrassError):  # A client that was killed cannot remove its data.
                    leave_only_journal(locate(self._yarn.staging, self._cluster))

    def _clean_up(self) -> None:
        if self._plan:
            self._plan.clean_up()
        if self._yarn.detached:
            leave_only_journal(locate(self._yarn.staging, self._cluster))

    def _clean_up_if_over(self) -> None:
        """Until then the files are the next master's. After it, they are folders that we woke to make anew."""
        staging = locate(self._yarn.staging, self._cluster)
        with suppress(YarnGrassError):
            manifest = RunManifest.find(staging)
            if self._plan and (not manifest or manifest.has_committed(self._cluster)):
                self._plan.clean_up()
            if not manifest:
                staging.delete()

    def _tell(self, line: Line) -> None:
        if self._past.is_news(line):
            self._journal.add(line)
            self._page.follow(line)
