"""Fetches Hadoop's jars into the cache, once."""

import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from xml.sax.saxutils import escape

from yarn_grass.sandbox.errors import MissingToolError, SandboxError
from yarn_grass.sandbox.layout import cache_folder
from yarn_grass.sandbox.locks import locked

_ARTIFACTS = (
    "hadoop-common",
    "hadoop-hdfs",
    "hadoop-hdfs:tests",  # The only jar with the web apps, without which HDFS does not start.
    "hadoop-hdfs-client",
    "hadoop-yarn-client",
    "hadoop-yarn-server-resourcemanager",
    "hadoop-yarn-server-timelineservice",
    "hadoop-yarn-server-nodemanager",
    "hadoop-mapreduce-client-shuffle",
    "hadoop-mapreduce-client-app",
    "hadoop-mapreduce-client-jobclient",
    "hadoop-mapreduce-client-hs",
    "hadoop-mapreduce-examples",
    "hadoop-streaming",
)


def cached_jars(version: str, progress: Callable[[str], None]) -> Path:
    """The folder of jars. It appears by one rename, so if it exists it is complete."""
    release = cache_folder() / f"hadoop-{version}"
    jars = release / "jars"
    if jars.is_dir():
        return jars
    if not (maven := shutil.which("mvn")):
        raise MissingToolError(
            "The sandbox needs Maven to fetch Hadoop, and there is no `mvn` on PATH. "
            "Install Maven, or set HADOOP_HOME to an installation."
        )
    with locked(release, progress):
        if not jars.is_dir():
            progress(f"Fetching Hadoop {version} with Maven (about 100 MB, once) into {release}")
            _fetch(maven, version, jars)
    return jars


def _fetch(maven: str, version: str, jars: Path) -> None:
    partial, log = jars.with_name("partial"), jars.with_name("maven.log")
    shutil.rmtree(partial, ignore_errors=True)
    jars.with_name("pom.xml").write_text(_pom(version))
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={partial.name}"]
    try:
        with log.open("wb") as output:
            ended = subprocess.run(
                [maven, "--batch-mode", *goal],
                cwd=jars.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        if ended.returncode:
            lines = log.read_text(errors="replace").splitlines()
            cause = next((line for line in lines if "ERROR" in line), f"It exited with {ended.returncode}.")
            raise SandboxError(
                f"Maven could not fetch Hadoop {version}. Check the network and Maven's mirror settings, "
                f"or set HADOOP_HOME to an installation. From {log}:\n{cause}"
            )
        partial.rename(jars)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _pom(version: str) -> str:
    dependencies = "".join(
        f"<dependency><groupId>org.apache.hadoop</groupId><artifactId>{name}</artifactId>"
        f"<version>{escape(version)}</version><classifier>{classifier}</classifier></dependency>\n"
        for name, _, classifier in (artifact.partition(":") for artifact in _ARTIFACTS)
    )
    return (
        "<project><modelVersion>4.0.0</modelVersion>\n"
        "<groupId>yarn-grass</groupId><artifactId>sandbox</artifactId><version>1</version>\n"
        f"<dependencies>\n{dependencies}</dependencies></project>\n"
    )
