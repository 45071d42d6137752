"""A sandbox as commands, tests and benchmarks use it."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from yarn_grass.config.units import format_count
from yarn_grass.errors import UsageError, suggest
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.sandbox.addresses import MAX_NODES
from yarn_grass.sandbox.daemons import node_manager
from yarn_grass.sandbox.distribution import check_requirements
from yarn_grass.sandbox.errors import SandboxError, needs_native
from yarn_grass.sandbox.frameworks import RELEASES
from yarn_grass.sandbox.layout import (
    Layout,
    check_folder,
    choose_alias,
    find_logs,
    make_alias,
    remove_alias,
    sandbox_folder,
)
from yarn_grass.sandbox.maven import HADOOP_VERSION, check_version, locked
from yarn_grass.sandbox.native import NativeRuntime
from yarn_grass.sandbox.runtime import Parts, Runtime, Status, read_status
from yarn_grass.sandbox.site_files import SCHEDULERS, check_properties
from yarn_grass.sandbox.slow_node import Containers, check_factor
from yarn_grass.sandbox.state import Kind, State

if TYPE_CHECKING:
    from yarn_grass.sandbox.docker_runtime import DockerRuntime

DEFAULT_NODES = 3
DEFAULT_TIMEOUT_S = 180.0


class Sandbox:
    """A handle on the sandbox with this name or folder. The daemons outlive it, until `down`.

    A node is given by its number, from 1, or by its host.
    """

    def __init__(
        self, name: str | os.PathLike[str] | None = None, progress: Callable[[str], None] = lambda _: None
    ) -> None:
        self.folder = sandbox_folder(name)
        self._layout = Layout(self.folder)
        self._progress = progress

    def up(
        self,
        nodes: int | None = None,
        properties: Mapping[str, str] | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        kind: Kind | None = None,
        requirements: Path | None = None,
        hadoop: str | None = None,
        secure: bool = False,
        standbys: bool = False,
        realistic: bool = False,
        scheduler: str | None = None,
        trust_local_users: bool = False,
        link_mbit: int = 0,
        frameworks: Mapping[str, str] | None = None,
    ) -> bool:
        """Returns once jobs can run, with False if it was already up. A failed start leaves nothing running.

        With `link_mbit`, each node has a network of its own, and the caller must be in a private one: see `network`.
        `frameworks` are as `parse_frameworks` gives them.
        """
        wanted = State(
            DEFAULT_NODES if nodes is None else nodes,
            dict(properties or {}),
            kind or "native",
            secure,
            standbys,
            realistic,
            scheduler or SCHEDULERS[0],
            trust_local_users,
            link_mbit,
            frameworks={name: release or RELEASES[name] for name, release in (frameworks or {}).items()},
        )
        if frameworks and (kind == "docker" or secure):
            raise UsageError(
                "Spark and Tez are for a native sandbox without Kerberos. Leave out --docker and --secure."
            )
        if kind == "docker" and (secure or standbys or realistic):
            raise UsageError("--secure, --ha and --realistic are for a native sandbox. Leave out --docker.")
        if secure and realistic:
            raise UsageError("--secure and --realistic do not combine. Start one of each, with --name.")
        if wanted.scheduler not in SCHEDULERS:
            raise UsageError(f"There is no scheduler {scheduler!r}. {suggest(wanted.scheduler, SCHEDULERS)}")
        if not 1 <= wanted.nodes <= MAX_NODES:
            raise UsageError(f"A sandbox has from 1 to {MAX_NODES} nodes, not {nodes}.")
        if hadoop is not None:
            check_version(hadoop)
            if kind == "docker" and hadoop != HADOOP_VERSION:
                raise UsageError(f"The image holds Hadoop {HADOOP_VERSION}. For another, leave out --docker.")
            wanted.hadoop_version = hadoop
        check_properties(wanted.properties)
        check_folder(self.folder)
        if requirements:
            check_requirements(requirements)
        with self._locked() as runtime:
            if not runtime.whole():
                self._start(runtime, self._runtime(wanted), requirements, timeout_s)
                return True
            state = runtime.state
            same_shape = nodes in (None, state.nodes) and kind in (None, state.kind)
            same_shape &= hadoop in (None, state.hadoop_version)
            same_shape &= secure <= state.secure and standbys <= state.standbys and realistic <= state.realistic
            same_shape &= scheduler in (None, state.scheduler)
            for name, release in (frameworks or {}).items():
                same_shape &= name in state.frameworks and release in ("", state.frameworks[name])
            if not same_shape or not wanted.properties.items() <= state.properties.items():
                raise UsageError(
                    f"The sandbox in {self.folder} is already up, with another kind or Hadoop, or other nodes, "
                    "frameworks or settings. Run `yarn-grass sandbox down` first, or start another with --name."
                )
            if state.trusts_local_users and not trust_local_users:
                self._progress("Any user of this machine can run commands through it. `down` and `up` would end that.")
            if requirements:
                runtime.install(requirements)
            return False

    def down(self, delete_data: bool = False) -> bool:
        """Ends every process, and returns whether there were any. HDFS and the logs stay, unless deleted."""
        if not self._layout.state.exists():
            return False
        with self._locked() as runtime:
            was_alive = runtime.alive()
            self._stop(runtime)
            if delete_data:
                for folder in (*self.folder.glob("hdfs*"), self._layout.logs, self._layout.home):
                    shutil.rmtree(folder, ignore_errors=True)
                if self._layout.compose_file.exists():
                    self._docker_runtime(State()).delete_data()
            return was_alive

    def status(self) -> Status:
        return read_status(self._layout, self._current())

    def whole(self) -> bool:
        """Whether it is up and has lost no daemon. Unlike `status`, it asks none of them."""
        return self._current().whole()

    def env(self) -> dict[str, str]:
        """The variables that point yarn-grass, mrjob and `hadoop` at this sandbox."""
        return self._variables(self._running())

    def cluster(self) -> Cluster:
        """Clients for its ResourceManager and HDFS."""
        return self._running().cluster()

    def logs(self, source: str | None = None) -> list[Path]:
        """The log files of a daemon, an application or a container. By default, those of every daemon."""
        self._current().collect_logs()
        return find_logs(self._layout, source)

    def run(self, command: Sequence[str]) -> int:
        """Runs a client of the cluster, and returns its exit status. The client may take this process's place."""
        runtime = self._running()
        return runtime.run(command, self._variables(runtime))

    def slow(self, node: int | str, factor: float, datanode: bool = False, containers: bool = True) -> None:
        """Makes the node's containers, present and future, or its DataNode, `factor` times slower. 1 restores both."""
        check_factor(factor)
        with self._changing(node) as (runtime, number):
            if datanode and not runtime.state.data_node_on(number):
                raise UsageError(f"Node {node} has no DataNode. Each has one after `sandbox up --realistic`.")
            runtime.slow(number, factor, Parts(containers, datanode))

    def pause(self, node: int | str, datanode: bool = False) -> None:
        with self._changing(node) as (runtime, number):
            runtime.pause(number, whole_host=datanode)

    def kill(self, node: int | str) -> None:
        """Its NodeManager and its containers."""
        with self._changing(node) as (runtime, number):
            runtime.kill(number, whole_host=False)

    def fail(self, node: int | str) -> None:
        """Kills the whole host: its DataNode too, if it has one. Its disks keep what they hold."""
        with self._changing(node) as (runtime, number):
            runtime.kill(number, whole_host=True)

    def restore(self, node: int | str | None = None) -> None:
        """Undoes any of those, by default on every node, and returns once YARN and HDFS can use it."""
        for each in range(1, self._running().state.nodes + 1) if node is None else [node]:
            with self._changing(each) as (runtime, number):
                runtime.restore(number, DEFAULT_TIMEOUT_S)

    def fail_over(self) -> None:
        """Kills the active NameNode and ResourceManager, and returns once the standbys serve, and they stand by."""
        with self._changing(1) as (runtime, _):
            runtime.fail_over(DEFAULT_TIMEOUT_S)

    def restart(self, daemon: str) -> None:
        """Kills a NameNode or a ResourceManager without warning, and returns once it answers again."""
        with self._changing(1) as (runtime, _):
            runtime.restart(daemon, DEFAULT_TIMEOUT_S)

    def container_processes(self, node: int | str) -> list[psutil.Process]:
        """Every process in the node's containers, from their launch scripts down."""
        state = self._running().state
        if state.kind != "native":
            raise needs_native()
        return Containers(state.daemons[node_manager(_node_number(node, state))]).processes()

    def _runtime(self, state: State) -> Runtime:
        if state.kind == "docker":
            return self._docker_runtime(state)
        return NativeRuntime(self._layout, state, self._progress)

    def _docker_runtime(self, state: State) -> "DockerRuntime":
        from yarn_grass.sandbox.docker_runtime import DockerRuntime  # The docker package is slow to import.

        return DockerRuntime(self._layout, state, self._progress)

    def _current(self) -> Runtime:
        return self._runtime(State.load(self._layout.state))

    def _running(self) -> Runtime:
        runtime = self._current()
        if not (runtime.state.started and runtime.alive()):
            raise SandboxError(f"The sandbox in {self.folder} is not up. Start it with `yarn-grass sandbox up`.")
        return runtime

    @contextmanager
    def _locked(self) -> Iterator[Runtime]:
        with locked(self.folder, self._progress):
            if not self._layout.state.exists() and any(self.folder.iterdir()):
                raise UsageError(f"{self.folder} has other files in it. Give the sandbox a new or empty folder.")
            yield self._current()

    @contextmanager
    def _changing(self, node: int | str) -> Iterator[tuple[Runtime, int]]:
        self._running()  # The lock would make the folder.
        with locked(self.folder, self._progress):
            runtime = self._running()  # We may have waited for a `down`.
            yield runtime, _node_number(node, runtime.state)

    def _start(self, last: Runtime, runtime: Runtime, requirements: Path | None, timeout_s: float) -> None:
        runtime.prepare()
        if last.alive():
            self._progress("Ending what is left of the last start")
        self._stop(last)
        state = runtime.state
        self._progress(f"Starting Hadoop {state.hadoop_version} with {format_count(state.nodes, 'node')}")
        state.alias = str(alias := choose_alias(self.folder))
        try:
            self.folder.chmod(0o700)  # It holds the jobs' logs and temporary files.
            state.save(self._layout.state)
            make_alias(alias, self.folder)
            shutil.rmtree(self._layout.logs, ignore_errors=True)
            self._layout.logs.mkdir(exist_ok=True)
            runtime.start(requirements, timeout_s)
            state.started = True
            state.save(self._layout.state)
        except BaseException:
            self._stop(runtime)
            raise

    def _stop(self, runtime: Runtime) -> None:
        runtime.stop()
        remove_alias(Path(runtime.state.alias), self.folder)
        State().save(self._layout.state)

    def _variables(self, runtime: Runtime) -> dict[str, str]:
        layout = Layout(Path(runtime.state.alias))
        search_path = (os.environ.get("PATH") or os.defpath).split(os.pathsep)
        return {
            "YARN_GRASS_SANDBOX": str(self.folder),
            **layout.variables(),
            **(runtime.realm.variables() if runtime.realm else {}),
            "PATH": os.pathsep.join(dict.fromkeys([str(layout.bin), *search_path])),
        }


def _node_number(node: int | str, state: State) -> int:
    for number in range(1, state.nodes + 1):
        if str(node) in (str(number), state.hosts.node(number)):
            return number
    raise UsageError(
        f"The sandbox has no node {node}. Give a number from 1 to {state.nodes}, "
        f"or a host such as {state.hosts.node(1)}."
    )
