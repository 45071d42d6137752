"""A sandbox as commands, tests and benchmarks use it."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import psutil

from yarn_grass.errors import UsageError
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.hadoop.configuration import Configuration
from yarn_grass.sandbox.addresses import MAX_NODES, check_node_hosts, node_host
from yarn_grass.sandbox.alias import check_folder, choose_alias, make_alias, remove_alias
from yarn_grass.sandbox.containers import Containers
from yarn_grass.sandbox.daemons import node_manager
from yarn_grass.sandbox.distribution import find_distribution
from yarn_grass.sandbox.errors import SandboxError
from yarn_grass.sandbox.layout import Layout, sandbox_folder
from yarn_grass.sandbox.locks import locked
from yarn_grass.sandbox.logs import find_logs
from yarn_grass.sandbox.site_files import check_properties
from yarn_grass.sandbox.slow_node import set_slowdown
from yarn_grass.sandbox.startup import Startup
from yarn_grass.sandbox.state import State
from yarn_grass.sandbox.status import Status, read_status
from yarn_grass.sandbox.supervisor import Supervisor
from yarn_grass.sandbox.throttle import check_factor
from yarn_grass.settings import Settings
from yarn_grass.units import format_count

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
    ) -> bool:
        """Returns once jobs can run, with False if it was already up. A failure leaves nothing running."""
        wanted = State(DEFAULT_NODES if nodes is None else nodes, dict(properties or {}))
        if not 1 <= wanted.nodes <= MAX_NODES:
            raise UsageError(f"A sandbox has from 1 to {MAX_NODES} nodes, not {nodes}.")
        check_properties(wanted.properties)
        check_folder(self.folder)
        check_node_hosts(wanted.nodes)
        with self._supervisor() as supervisor:
            state = supervisor.state
            if not state.whole:
                self._start(supervisor, wanted, timeout_s)
                return True
            if nodes not in (None, state.nodes) or not wanted.properties.items() <= state.properties.items():
                raise UsageError(
                    "The sandbox is already up, with other nodes or settings. "
                    "Run `yarn-grass sandbox down` first, or start a second one with --name."
                )
            return False

    def down(self, delete_data: bool = False) -> bool:
        """Ends every process, and returns whether there were any. HDFS and the logs stay, unless deleted."""
        if not self._layout.state.exists():
            return False
        with self._supervisor() as supervisor:
            was_alive = supervisor.state.alive
            self._stop(supervisor)
            if delete_data:
                for folder in (self._layout.hdfs, self._layout.logs, self._layout.home):
                    shutil.rmtree(folder, ignore_errors=True)
            return was_alive

    def status(self) -> Status:
        return read_status(self._layout, State.load(self._layout.state))

    def env(self) -> dict[str, str]:
        """The variables that point yarn-grass, mrjob and `hadoop` at this sandbox."""
        layout = Layout(Path(self._running_state().alias))
        search_path = (os.environ.get("PATH") or os.defpath).split(os.pathsep)
        # HADOOP_HOME is left alone: it tells `up` which Hadoop to run, and mrjob manages without.
        return {
            "YARN_GRASS_SANDBOX": str(self.folder),
            "HADOOP_CONF_DIR": str(layout.conf),
            "HADOOP_LOG_DIR": str(layout.logs),
            "HADOOP_STREAMING_JAR": str(layout.streaming_jar),
            "HADOOP_EXAMPLES_JAR": str(layout.examples_jar),
            "PATH": os.pathsep.join(dict.fromkeys([str(layout.bin), *search_path])),
        }

    def cluster(self) -> Cluster:
        """Clients for its ResourceManager and HDFS."""
        self._running_state()
        return Cluster(Settings(), Configuration.from_folder(self._layout.conf))

    def logs(self, source: str | None = None) -> list[Path]:
        """The log files of a daemon, an application or a container. By default, those of every daemon."""
        return find_logs(self._layout, source)

    def slow(self, node: int | str, factor: float) -> None:
        """Makes the node's containers, present and future, `factor` times slower. 1 restores them."""
        check_factor(factor)
        number = _node_number(node, self._running_state())
        with self._supervisor() as supervisor:
            self._running_state()  # We may have waited for a `down`.
            set_slowdown(supervisor, self._layout, number, factor)

    def container_processes(self, node: int | str) -> list[psutil.Process]:
        """Every process in the node's containers, from their launch scripts down."""
        state = self._running_state()
        return Containers(state.daemons[node_manager(_node_number(node, state))]).processes()

    @contextmanager
    def _supervisor(self) -> Iterator[Supervisor]:
        with locked(self.folder, self._progress):
            if not self._layout.state.exists() and any(self.folder.iterdir()):
                raise UsageError(f"{self.folder} has other files in it. Give the sandbox a new or empty folder.")
            yield Supervisor(self._layout, State.load(self._layout.state))

    def _start(self, supervisor: Supervisor, wanted: State, timeout_s: float) -> None:
        hadoop = find_distribution(self._progress)
        if supervisor.state.alive:
            self._progress("Ending what is left of the last start")
        self._stop(supervisor)
        self._progress(f"Starting Hadoop {hadoop.version} with {format_count(wanted.nodes, 'node')}")
        alias = choose_alias(self.folder)
        wanted.hadoop_version, wanted.alias = hadoop.version, str(alias)
        supervisor.state = wanted
        try:
            supervisor.save()
            make_alias(alias, self.folder)
            Startup(supervisor, hadoop, timeout_s, self._progress).run()
            wanted.started = True
            supervisor.save()
        except BaseException:
            self._stop(supervisor)
            raise

    def _stop(self, supervisor: Supervisor) -> None:
        supervisor.end(supervisor.state.daemons)
        remove_alias(Path(supervisor.state.alias), self.folder)
        supervisor.state = State()
        supervisor.save()
        shutil.rmtree(self._layout.scratch, ignore_errors=True)

    def _running_state(self) -> State:
        state = State.load(self._layout.state)
        if not (state.started and state.alive):
            raise SandboxError(f"The sandbox in {self.folder} is not up. Start it with `yarn-grass sandbox up`.")
        return state


def _node_number(node: int | str, state: State) -> int:
    for number in range(1, state.nodes + 1):
        if str(node) in (str(number), node_host(number)):
            return number
    raise UsageError(
        f"The sandbox has no node {node}. Give a number from 1 to {state.nodes}, or a host such as {node_host(1)}."
    )
