"""Takes a sandbox from an empty folder, or kept data, to a cluster that is ready for jobs."""

import getpass
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from yarn_grass.hadoop.configuration import Configuration
from yarn_grass.hadoop.webhdfs import WebHdfs
from yarn_grass.sandbox.addresses import reserved_ports
from yarn_grass.sandbox.daemons import DaemonCommands, node_manager
from yarn_grass.sandbox.distribution import Distribution
from yarn_grass.sandbox.errors import SandboxError
from yarn_grass.sandbox.layout import Layout
from yarn_grass.sandbox.readiness import Check, Readiness
from yarn_grass.sandbox.scripts import write_scripts
from yarn_grass.sandbox.site_files import own_properties, write_site_files
from yarn_grass.sandbox.supervisor import Supervisor

_POLL_S = 0.2
_FORMAT = "namenode-format"
# Anyone may add to these. Left to the history server, the last three would shut other users out.
_SHARED_FOLDERS = (
    "/user",
    "/tmp",
    "/tmp/hadoop-yarn",
    "/tmp/hadoop-yarn/staging",
    "/tmp/hadoop-yarn/staging/history",
)


class Startup:
    def __init__(
        self, supervisor: Supervisor, hadoop: Distribution, timeout_s: float, progress: Callable[[str], None]
    ) -> None:
        self._supervisor = supervisor
        self._state = supervisor.state
        self._hadoop = hadoop
        self._layout = Layout(Path(self._state.alias))
        self._commands = DaemonCommands(self._layout, hadoop)
        self._user = getpass.getuser()
        self._timeout_s = timeout_s
        self._deadline = time.monotonic() + timeout_s
        self._progress = progress

    def run(self) -> None:
        with reserved_ports() as ports:
            self._write_files(ports)
            ready = Readiness(Configuration.from_folder(self._layout.conf), self._user, self._state.nodes)
            # HDFS is the longer path, so YARN starts while it is being formatted.
            self._start("resourcemanager")
            self._format_once()
            self._start("namenode")
            self._start("datanode")
            for number in range(1, self._state.nodes + 1):
                self._start(node_manager(number), self._commands.node_manager(number))
            self._wait_for(ready.hdfs)
            self._make_folders(WebHdfs(ready.urls["namenode"], self._user))
            self._start("historyserver")
            self._wait_for(ready.history)
            self._wait_for(ready.yarn)

    def _write_files(self, ports: range) -> None:
        for folder in (self._layout.home, self._layout.logs, self._layout.scratch):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
        properties = own_properties(self._layout, self._hadoop, ports) | self._state.properties
        write_site_files(self._layout.conf, properties)
        write_scripts(self._layout, self._hadoop)
        self._commands.write_hosts_file()

    def _start(self, name: str, command: list[str] | None = None) -> None:
        self._supervisor.start(name, command or self._commands.command(name), self._commands.variables)

    def _format_once(self) -> None:
        formatted = self._layout.hdfs / "formatted"
        if formatted.exists():
            return
        shutil.rmtree(self._layout.hdfs, ignore_errors=True)  # what an interrupted format left
        self._layout.hdfs.mkdir()
        self._start(_FORMAT, self._commands.command("namenode", "-format", "-nonInteractive"))
        self._wait_for(lambda: ["HDFS is not formatted"] if self._state.daemons[_FORMAT].running else [])
        self._supervisor.end([_FORMAT])
        if b"has been successfully formatted" not in self._layout.log(_FORMAT).read_bytes():
            raise self._supervisor.failure(_FORMAT)
        formatted.touch()

    def _make_folders(self, hdfs: WebHdfs) -> None:
        for folder in _SHARED_FOLDERS:
            hdfs.make_folder(folder, permission="1777")
        hdfs.make_folder(f"/user/{self._user}")

    def _wait_for(self, check: Check) -> None:
        told: set[str] = set()
        while True:
            problems = check()
            self._supervisor.check([name for name in self._state.daemons if name != _FORMAT])
            if not problems:
                return
            if time.monotonic() > self._deadline:
                raise SandboxError(
                    f"The sandbox was not ready in {self._timeout_s:g} s: {'; '.join(problems)}. "
                    "See `yarn-grass sandbox logs`, or allow longer with --timeout."
                )
            for problem in problems:
                if problem not in told:
                    self._progress(f"Waiting: {problem}")
            told.update(problems)
            time.sleep(_POLL_S)
