"""The `hadoop`, `hdfs`, `mapred` and `yarn` commands, which Maven's jars lack, and the nodes' `python3`."""

import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from yarn_grass.sandbox.distribution import Distribution
from yarn_grass.sandbox.layout import Layout

_COMMON = {"version": "util.VersionInfo"}
_MAIN_CLASSES = {
    "hadoop": {"fs": "fs.FsShell", "jar": "util.RunJar", "job": "mapred.JobClient"},
    "hdfs": {"dfs": "fs.FsShell", "dfsadmin": "hdfs.tools.DFSAdmin", "fsck": "hdfs.tools.DFSck"},
    "mapred": {"job": "mapred.JobClient"},
    "yarn": {"jar": "util.RunJar", "rmadmin": "yarn.client.cli.RMAdminCLI"},
}

_LAUNCHER = """\
conf={conf}
jars={jars}
export CLASSPATH="${{HADOOP_CONF_DIR:-$conf}}:$jars${{HADOOP_CLASSPATH:+:$HADOOP_CLASSPATH}}"
case "$1" in
{cases}
  classpath) printf '%s\\n' "$CLASSPATH"; exit ;;
  *) echo "The sandbox's {name} has these commands: {commands}, classpath." >&2; exit 2 ;;
esac
# Most commands end before the optimising compiler pays for itself. A jar may do real work.
[ "$1" = jar ] && compiler= || compiler=-XX:TieredStopAtLevel=1
shift
exec {java} $compiler $HADOOP_OPTS $HADOOP_CLIENT_OPTS "org.apache.hadoop.$main" "$@"
"""


def write_scripts(layout: Layout, hadoop: Distribution) -> None:
    for name, classes in _MAIN_CLASSES.items():
        _write_script(layout.bin / name, _launcher(name, classes | _COMMON, layout, hadoop))
    for name in ("python", "python3"):
        # A link would lose the virtual environment, which Python finds from the path that it was run by.
        _write_script(layout.node_bin / name, f'exec {shlex.quote(sys.executable)} "$@"\n')
    layout.streaming_jar.symlink_to(hadoop.streaming_jar)
    layout.examples_jar.symlink_to(hadoop.examples_jar)
    # An installation's own scripts read this.
    (layout.conf / "hadoop-env.sh").write_text(shell_exports({"JAVA_HOME": str(hadoop.java_home)}))


def shell_exports(variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())


def _launcher(name: str, classes: Mapping[str, str], layout: Layout, hadoop: Distribution) -> str:
    return _LAUNCHER.format(
        name=name,
        conf=shlex.quote(str(layout.conf)),
        jars=shlex.quote(os.pathsep.join(hadoop.classpath)),
        cases="\n".join(f"  {command}) main={main} ;;" for command, main in classes.items()),
        commands=", ".join(classes),
        java=shlex.join([str(hadoop.java), "-XX:+UseSerialGC", *hadoop.java_options]),
    )


def _write_script(path: Path, body: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(f"#!/bin/sh\n{body}"))
    path.chmod(0o755)
