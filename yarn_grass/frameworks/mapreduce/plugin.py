"""Getting the plugin into a MapReduce job. Hadoop's client loads a hook from its folder of settings."""

import os
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

from yarn_grass.errors import UsageError
from yarn_grass.frameworks.mapreduce.reports import REPORT_S, MasterDialect
from yarn_grass.frameworks.plugin_jar import Part, run_quietly
from yarn_grass.frameworks.run_folder import RunFolder
from yarn_grass.frameworks.steering import Client, NotInstalledError, Plugin
from yarn_grass.scheduler.limits import Capabilities, Limits

_PROGRAMS = ("hadoop", "mapred", "yarn")
_PART = Part("Hadoop", "yarngrass.Plugin", ("java/**/*.java", "mapreduce/java/**/*.java"))
_PROVIDERS = "META-INF/services/org.apache.hadoop.mapreduce.protocol.ClientProtocolProvider"


def find_hadoop(command: Sequence[str] = ()) -> str | None:
    """The command's own, if it names one by its path."""
    program = Path(command[0] if command else "")
    beside = [program.parent] if program.name in _PROGRAMS and program.name != command[0] else []
    homes = [Path(home, "bin") for name in ("HADOOP_HOME", "HADOOP_PREFIX") if (home := os.environ.get(name))]
    return shutil.which("hadoop", path=os.pathsep.join(map(str, [*beside, *os.get_exec_path(), *homes])))


def hadoop_classpath(command: Sequence[str] = ()) -> list[str]:
    if not (hadoop := find_hadoop(command)):
        raise NotInstalledError(
            "There is no `hadoop` command on PATH or in HADOOP_HOME. Use a client of the cluster, or start one to try "
            'with `yarn-grass sandbox up` and `eval "$(yarn-grass sandbox env)"`.'
        )
    answer = run_quietly([hadoop, "classpath"])
    if answer.returncode or not answer.stdout.strip():
        raise UsageError(f"`{hadoop} classpath` failed, so mend that first: {answer.stderr.strip()[-500:]}")
    return answer.stdout.strip().splitlines()[-1].split(os.pathsep)


def _find_client(command: Sequence[str]) -> Client:
    classpath = hadoop_classpath(command)
    with_settings = (entry for entry in classpath if Path(entry, "core-site.xml").is_file())
    return Client(classpath, Path(os.environ.get("HADOOP_CONF_DIR") or next(with_settings, classpath[0])))


def _switch_on(folder: RunFolder, jar: Path, client: Client) -> dict[str, str]:
    """Hadoop puts its folder of settings first on the classpath. Ours has links to all of that, and the hook."""
    assert client.hadoop_settings
    overlay = folder.path / "conf"
    with zipfile.ZipFile(folder.to_ship(jar)) as archive:
        archive.extractall(overlay)
    (overlay / _PROVIDERS).parent.mkdir(parents=True)
    (overlay / _PROVIDERS).write_text("yarngrass.Hook\n")
    for entry in client.hadoop_settings.absolute().iterdir():
        if not (overlay / entry.name).exists():
            (overlay / entry.name).symlink_to(entry)
    return {"HADOOP_CONF_DIR": str(overlay)}


PLUGIN = Plugin(
    name="MapReduce",
    application_type="MAPREDUCE",
    kind="job",
    programs=_PROGRAMS,
    part=_PART,
    classpath=hadoop_classpath,
    hook=_PART,
    find_client=_find_client,
    switch_on=_switch_on,
    dialect=MasterDialect,
    # Inside a job's ApplicationMaster the plugin hears every report, and can put a copy first.
    capabilities=Capabilities(assign=False),
    limits=Limits(report_s=REPORT_S, min_age_s=3.0, stall_s=10.0),
    fallback="Hadoop's own speculator",
    log="the ApplicationMaster's log",
)
