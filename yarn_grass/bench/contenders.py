"""The commands that are timed: ours, and each peer's with sensible settings."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from yarn_grass.bench.testbed import FILE_BYTES, PROGRAMS, RUN, Input, Testbed
from yarn_grass.errors import UsageError
from yarn_grass.frameworks.mapreduce.plugin import find_hadoop, hadoop_classpath
from yarn_grass.storage.codecs import codec_suffix
from yarn_grass.storage.location import Location

OURS = "yarn-grass"
PEERS = (
    "java-on",
    "java-off",
    "mrjob-on",
    "mrjob-off",
    "streaming-on",
    "streaming-off",
    "spark-rdd",
    "spark-dataframe",
    "loop",
    "processpool",
    "dask",
)
PLAIN_JOB = str(PROGRAMS / "plain_wordcount.py")
_SPARK_OVERHEAD_MB = 384
_ELSEWHERE = "HADOOP_CONF_DIR, which it goes by, does not name this ResourceManager"
_NO_HADOOP = "there is no `hadoop` command on PATH or in HADOOP_HOME"


@dataclass(frozen=True)
class Contender:
    name: str
    command: Callable[[Input, Location], list[str]]  # from the input and the output
    starts_like: str | None  # Those that start alike share a measurement of their start-up. None: it times itself.
    has_json_keys: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)
    missing: str | None = None  # why it cannot be run
    waits_for_children: bool = True  # If not, their CPU time cannot be counted.


@dataclass(frozen=True)
class Slots:
    """Containers so large that each node has one, beside a master."""

    count: int
    memory_mb: int
    master_mb: int


def ours(testbed: Testbed, name: str, job: str, *options: str, on: str | None = None) -> Contender:
    where = [
        *testbed.placing(on),
        *([f"--workers={testbed.workers}"] if on != "mapreduce" or testbed.limits_hadoop else []),
    ]

    def command(source: Input, output: Location) -> list[str]:
        return [*RUN, job, str(source.place), "-o", str(output), *where, *options]

    missing = _without_hadoop(testbed) if on == "mapreduce" else None
    return Contender(name, command, f"{job} {on}", has_json_keys=True, missing=missing)


def java(testbed: Testbed, speculates: bool) -> Contender:
    jar, options = _jar("HADOOP_EXAMPLES_JAR", "hadoop-mapreduce-examples"), _jobconf(testbed, speculates)

    def command(source: Input, output: Location) -> list[str]:
        return [str(find_hadoop()), "jar", str(jar), "wordcount", *options, source.place.uri, output.uri]

    missing = _without_hadoop(testbed) or (None if jar else "set HADOOP_EXAMPLES_JAR to Hadoop's examples")
    return Contender(_named("java", speculates), command, "java", missing=missing)


def mrjob(testbed: Testbed, speculates: bool, job: str = PLAIN_JOB) -> Contender:
    options = ["-r", "local", f"--num-cores={testbed.workers}"]
    missing = "its local runner has no speculation" if speculates else None
    if testbed.on == "yarn":
        jar = _jar("HADOOP_STREAMING_JAR", "hadoop-streaming")
        options = ["-r", "hadoop", f"--hadoop-tmp-dir={testbed.folder.uri}/mrjob", *_jobconf(testbed, speculates)]
        options += [f"--hadoop-streaming-jar={jar}"] if jar else []
        missing = _without_hadoop(testbed)

    def command(source: Input, output: Location) -> list[str]:
        # Given a folder, its local runner would count _SUCCESS too.
        inputs = [source.place] if testbed.on == "yarn" else [file.location for file in source.files]
        return [sys.executable, job, *options, *map(str, inputs), "-o", str(output)]

    return Contender(_named("mrjob", speculates), command, f"mrjob {job}", has_json_keys=True, missing=missing)


def streaming(testbed: Testbed, speculates: bool, slots: Slots, pace: str) -> Contender:
    """Hadoop with a paced mapper, since Java's WordCount cannot be paced."""
    jar = _jar("HADOOP_STREAMING_JAR", "hadoop-streaming")
    sizes = {
        "mapreduce.map.memory.mb": slots.memory_mb,
        "mapreduce.reduce.memory.mb": slots.memory_mb,
        "yarn.app.mapreduce.am.resource.mb": slots.master_mb,
        "yarn.app.mapreduce.am.command-opts": f"-Xmx{slots.master_mb * 3 // 4}m",
        "mapreduce.job.running.map.limit": 0,
        "mapreduce.job.reduce.slowstart.completedmaps": 1,  # A waiting reducer would take a slot from the maps.
        "mapreduce.task.progress-report.interval": 1000,  # Its speculator sees a straggler sooner.
    }
    options = [*_jobconf(testbed, speculates, sizes), "-files", (PROGRAMS / "paced_words.py").as_uri()]
    options += ["-cmdenv", f"PACE={pace}", "-mapper", "python3 -S paced_words.py", "-reducer", "aggregate"]

    def command(source: Input, output: Location) -> list[str]:
        return [str(find_hadoop()), "jar", str(jar), *options, "-input", source.place.uri, "-output", output.uri]

    missing = _without_hadoop(testbed) or (None if jar else "set HADOOP_STREAMING_JAR")
    return Contender(_named("streaming", speculates), command, "streaming", missing=missing)


def spark(
    testbed: Testbed, style: str, slots: Slots | None = None, pace: str | None = None, program: Sequence[str] = ()
) -> Contender:
    """`program` is a script with its first arguments, in place of the word count."""
    package = find_spec("pyspark")
    home = os.environ.get("SPARK_HOME") or (package and package.origin and os.path.dirname(package.origin))
    submit = shutil.which("spark-submit", path=f"{home}/bin" if home else None)
    executors = slots.count if slots else testbed.workers
    settings: dict[str, object] = {"spark.speculation": "true", "spark.ui.enabled": "false"}
    variables = {"PYSPARK_DRIVER_PYTHON": sys.executable, "SPARK_LOCAL_DIRS": str(testbed.here)}
    if testbed.on == "yarn":
        settings |= {"spark.master": "yarn", "spark.executor.instances": executors, "spark.executor.cores": 1}
        settings |= {"spark.dynamicAllocation.enabled": "false", "spark.yarn.stagingDir": testbed.folder.uri}
        settings |= {"spark.yarn.queue": testbed.queue} if testbed.queue else {}
    else:
        settings["spark.master"] = f"local[{executors}]"
        settings["spark.hadoop.fs.local.block.size"] = FILE_BYTES  # The default, 32 MiB, makes splits uneven.
    if testbed.sandbox or testbed.on == "local":
        variables |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
        # The nodes have its jars already, and the one DataNode is not worth waiting for.
        settings |= {"spark.locality.wait": 0} | ({"spark.yarn.jars": f"local:{home}/jars/*"} if home else {})
    if slots:
        settings["spark.executor.memory"] = f"{slots.memory_mb - _SPARK_OVERHEAD_MB}m"
        settings["spark.yarn.am.memory"] = f"{slots.master_mb - _SPARK_OVERHEAD_MB}m"
        settings["spark.submit.pyFiles"] = (PROGRAMS / "paced_words.py").as_uri()
    options = [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    script = program or [str(PROGRAMS / "spark_wordcount.py"), pace or style, str(executors)]

    def command(source: Input, output: Location) -> list[str]:
        return [str(submit), *options, *script, source.place.uri, output.uri]

    missing = None if submit else "PySpark is not installed: `pip install pyspark`, or set SPARK_HOME"
    if testbed.on == "yarn" and not testbed.is_known_to_peers:
        missing = missing or _ELSEWHERE
    return Contender(
        f"spark-{style}",
        command,
        f"spark-{style} {executors}",
        variables=variables,
        missing=missing,
        waits_for_children=style != "rdd",
    )


def bare_loop(testbed: Testbed, text: Input) -> Contender:
    def command(source: Input, output: Location) -> list[str]:
        files = (file.location.path for file in source.files)
        return [sys.executable, str(PROGRAMS / "bare_loop.py"), str(testbed.workers), output.path, *files]

    is_plain = testbed.on == "local" and not any(codec_suffix(file.location.name) for file in text.files)
    return Contender("loop", command, "loop", missing=None if is_plain else "it is for uncompressed text, --on local")


def _named(peer: str, speculates: bool) -> str:
    return f"{peer}-{'on' if speculates else 'off'}"


def _jobconf(testbed: Testbed, speculates: bool, more: Mapping[str, object] | None = None) -> list[str]:
    settings: dict[str, object] = {
        f"mapreduce.{each}.speculative": str(speculates).lower() for each in ("map", "reduce")
    }
    settings["mapreduce.job.reduces"] = max(1, testbed.workers // 4)
    settings |= {"mapreduce.job.running.map.limit": testbed.workers} if testbed.limits_hadoop else {}
    settings |= {"mapreduce.job.queuename": testbed.queue} if testbed.queue else {}
    return [word for name, value in {**settings, **(more or {})}.items() for word in ("-D", f"{name}={value}")]


def _without_hadoop(testbed: Testbed) -> str | None:
    if testbed.on == "local":
        return "it is for --on yarn"
    return _NO_HADOOP if not find_hadoop() else None if testbed.is_known_to_peers else _ELSEWHERE


@cache
def _jar(variable: str, name: str) -> Path | None:
    """Distributions keep it on the classpath, or in a folder of tools beside that."""
    if named := os.environ.get(variable):
        return Path(named)
    with suppress(UsageError):
        for folder in (Path(entry.removesuffix("*")) for entry in hadoop_classpath()):
            found = [*folder.glob(f"{name}*.jar"), *folder.glob(f"../tools/lib/{name}*.jar")]
            if found:
                return min(found, key=lambda jar: len(jar.name))
    return None
