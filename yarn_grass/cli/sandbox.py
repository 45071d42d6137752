"""`yarn-grass sandbox`"""

import json
import shlex
import sys
from dataclasses import asdict
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table

from yarn_grass.config.units import format_size, parse_duration
from yarn_grass.config.values import parsed
from yarn_grass.sandbox.frameworks import RELEASES, parse_frameworks
from yarn_grass.sandbox.layout import tail
from yarn_grass.sandbox.maven import HADOOP_VERSION
from yarn_grass.sandbox.runtime import Status
from yarn_grass.sandbox.sandbox import DEFAULT_NODES, DEFAULT_TIMEOUT_S, Sandbox
from yarn_grass.sandbox.scripts import shell_exports
from yarn_grass.sandbox.site_files import SCHEDULERS, parse_assignments

_RELEASES = " and ".join(RELEASES.values())
_name_option = click.option(
    "--name",
    metavar="NAME",
    help="Which sandbox: a name, or a folder's path.  [default: YARN_GRASS_SANDBOX, or else 'default']",
)


@click.group("sandbox")
def command() -> None:
    """Run a real Hadoop cluster on this machine."""


@command.command()
@_name_option
@click.option("--docker", is_flag=True, help="Run the daemons in Docker, which needs no Java here.")
@click.option(
    "--realistic",
    is_flag=True,
    help="Like production: a DataNode on each node, two racks, memory checks, and you are not the superuser.",
)
@click.option("--scheduler", type=click.Choice(SCHEDULERS), help=f"YARN's scheduler.  [default: {SCHEDULERS[0]}]")
@click.option("--secure", is_flag=True, help="With a Kerberos realm, RPC privacy and https.")
@click.option("--ha", is_flag=True, help="With a standby NameNode and ResourceManager.")
@click.option("--hadoop", metavar="RELEASE", help=f"Which Hadoop.  [default: HADOOP_HOME's, or {HADOOP_VERSION}]")
@click.option(
    "--with",
    "frameworks",
    metavar="NAMES",
    default="",
    help=f"Install spark, tez or spark,tez. They are {_RELEASES}, unless named, as in spark=3.5.10.",
)
@click.option("--nodes", type=int, help=f"How many NodeManagers.  [default: {DEFAULT_NODES}]")
@click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Set a Hadoop property.")
@click.option(
    "--requirements",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Install these packages on the nodes, as `pip install -r` would.",
)
@click.option(
    "--timeout",
    metavar="TIME",
    default=f"{DEFAULT_TIMEOUT_S:g}s",
    show_default=True,
    help="Give up after this.",
)
@click.option("--trust-local-users", is_flag=True, help="Let every user of this machine connect, and so act as you.")
def up(
    name: str | None,
    docker: bool,
    realistic: bool,
    scheduler: str | None,
    secure: bool,
    ha: bool,
    hadoop: str | None,
    frameworks: str,
    nodes: int | None,
    assignments: tuple[str, ...],
    requirements: Path | None,
    timeout: str,
    trust_local_users: bool,
) -> None:
    """Start the cluster, and wait until it can run jobs."""
    properties = parse_assignments(assignments, "--set")
    started = _sandbox(name).up(
        nodes,
        properties,
        parsed("--timeout", timeout, parse_duration),
        "docker" if docker else None,
        requirements,
        hadoop,
        secure=secure,
        standbys=ha,
        realistic=realistic,
        scheduler=scheduler,
        trust_local_users=trust_local_users,
        frameworks=parse_frameworks(frameworks, "--with"),
    )
    chosen = f" --name {shlex.quote(name)}" if name else ""
    click.echo(f"The sandbox is {'up' if started else 'already up'}. To point this shell at it:")
    click.echo(f'  eval "$(yarn-grass sandbox env{chosen})"')


@command.command()
@_name_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(name: str | None, as_json: bool) -> None:
    """Show the daemons and nodes. Exits 1 unless all are well."""
    found = _sandbox(name).status()
    if as_json:
        click.echo(json.dumps(asdict(found), indent=2))
    else:
        _print_status(found)
    sys.exit(0 if found.state == "up" else 1)


@command.command()
@_name_option
def env(name: str | None) -> None:
    """Print shell exports for yarn-grass, mrjob and `hadoop`."""
    click.echo(shell_exports(_sandbox(name).env()), nl=False)


@command.command("exec", context_settings={"allow_interspersed_args": False})
@_name_option
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def execute(name: str | None, words: tuple[str, ...]) -> None:
    """Run a command as a client of the cluster.

    It runs in this folder, with `hadoop` and the nodes' Python, which has mrjob. Its exit status is ours.
    """
    sys.exit(_sandbox(name).run(words))


@command.command()
@_name_option
@click.argument("source", required=False)
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(0),
    default=20,
    show_default=True,
    help="Lines of each file; 0 for all.",
)
def logs(name: str | None, source: str | None, lines: int) -> None:
    """Print the end of the logs.

    SOURCE is a daemon, as `status` names it, or the id of an application or a container.
    By default it is every daemon.
    """
    for log in _sandbox(name).logs(source):
        if text := tail(log, lines or None):
            click.echo(f"==> {log} <==\n{text}\n")


@command.command()
@_name_option
@click.argument("node")
@click.argument("factor", type=float)
@click.option("--datanode", is_flag=True, help="Slow its DataNode too.")
@click.option("--datanode-only", is_flag=True, help="Slow its DataNode, and not its containers.")
def slow(name: str | None, node: str, factor: float, datanode: bool, datanode_only: bool) -> None:
    """Make a node's containers FACTOR times slower.

    NODE is a number from 1, or the node's host. A FACTOR of 1 restores it.
    """
    _sandbox(name).slow(node, factor, datanode or datanode_only, containers=not datanode_only)
    what = f"The DataNode of node {node}" if datanode_only else f"Node {node}"
    click.echo(f"{what} runs {'at full speed' if factor == 1 else f'{factor:g} times slower'}.")


@command.command()
@_name_option
@click.argument("node")
def fail(name: str | None, node: str) -> None:
    """Kill a whole host: its DataNode, its NodeManager and its containers.

    NODE is a number from 1, or the node's host.
    """
    _sandbox(name).fail(node)
    click.echo(f"Node {node} is dead. `yarn-grass sandbox restore {shlex.quote(node)}` brings it back.")


@command.command()
@_name_option
@click.argument("node", required=False)
def restore(name: str | None, node: str | None) -> None:
    """Bring a failed or slowed host back, and wait until it can work.

    NODE is a number from 1, or the node's host. By default it is every node.
    """
    _sandbox(name).restore(node)
    click.echo(f"{f'Node {node}' if node else 'Every node'} runs at full speed.")


@command.command()
@_name_option
def failover(name: str | None) -> None:
    """Kill the active NameNode and ResourceManager, so that the standbys of --ha take over."""
    _sandbox(name).fail_over()
    click.echo("The standbys are now active, and the others stand by.")


@command.command()
@_name_option
@click.option("--delete-data", is_flag=True, help="Also delete the files in HDFS, and the logs.")
def down(name: str | None, delete_data: bool) -> None:
    """End the cluster and everything that runs on it."""
    stopped = _sandbox(name).down(delete_data)
    click.echo("The sandbox is down." if stopped else "The sandbox was not running.")


def _sandbox(name: str | None) -> Sandbox:
    return Sandbox(name, progress=lambda line: click.echo(line, err=True))


def _print_status(found: Status) -> None:
    click.echo(f"The sandbox in {found.folder} is {found.state}.")
    for problem in found.problems:
        click.echo(f"  {problem}")
    if found.state == "down":
        return
    daemons = Table(
        f"Hadoop {found.hadoop_version}, {found.kind}", "Process", "Memory", "Web", box=None, pad_edge=False
    )
    for daemon in found.daemons:
        daemons.add_row(daemon.name, str(daemon.pid or "ended"), format_size(daemon.memory_bytes), daemon.url)
    nodes = Table("Node", "Host", "State", "Containers", "Speed", box=None, pad_edge=False)
    for node in found.nodes:
        speed = "full" if node.slowdown == 1 else f"1/{node.slowdown:g}"
        nodes.add_row(str(node.number), node.host, node.state, str(node.containers), speed)
    Console(markup=False, highlight=False).print("", daemons, "", nodes)
