"""How a sandbox is now."""

import getpass
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import psutil

from yarn_grass.hadoop.configuration import Configuration
from yarn_grass.hadoop.resource_manager import Node
from yarn_grass.sandbox.addresses import node_host
from yarn_grass.sandbox.layout import Layout
from yarn_grass.sandbox.readiness import Readiness
from yarn_grass.sandbox.slow_node import slowdown
from yarn_grass.sandbox.state import Daemon, State


@dataclass(frozen=True)
class DaemonStatus:
    name: str
    pid: int | None  # None once it has ended
    memory_bytes: int
    url: str | None


@dataclass(frozen=True)
class NodeStatus:
    number: int
    host: str
    state: str
    containers: int
    slowdown: float


@dataclass(frozen=True)
class Status:
    state: Literal["up", "degraded", "down"]
    folder: str
    hadoop_version: str | None = None
    problems: tuple[str, ...] = ()
    daemons: tuple[DaemonStatus, ...] = ()
    nodes: tuple[NodeStatus, ...] = ()


def read_status(layout: Layout, state: State) -> Status:
    if not state.alive:
        return Status("down", str(layout.root))
    ready = Readiness(Configuration.from_folder(layout.conf), getpass.getuser(), state.nodes)
    daemons = [_daemon(name, daemon, ready.urls.get(name)) for name, daemon in state.hadoop_daemons.items()]
    problems = [f"{daemon.name} has ended" for daemon in daemons if daemon.pid is None]
    problems += [*ready.hdfs(), *ready.yarn(), *ready.history()]
    if not state.started:
        problems.append("`up` has not finished")
    known = ready.nodes() or {}
    return Status(
        "degraded" if problems else "up",
        str(layout.root),
        state.hadoop_version,
        tuple(problems),
        tuple(daemons),
        tuple(_node(number, known.get(node_host(number)), state) for number in range(1, state.nodes + 1)),
    )


def _daemon(name: str, daemon: Daemon, url: str | None) -> DaemonStatus:
    with suppress(psutil.Error):
        if daemon.process and (process := daemon.process.find()):
            return DaemonStatus(name, process.pid, process.memory_info().rss, url)
    return DaemonStatus(name, None, 0, url)


def _node(number: int, node: Node | None, state: State) -> NodeStatus:
    return NodeStatus(
        number,
        node_host(number),
        node.state if node else "UNKNOWN",
        node.containers if node else 0,
        slowdown(state, number),
    )
