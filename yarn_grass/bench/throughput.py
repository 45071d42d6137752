"""`make bench`: word count on the sandbox, against Hadoop's Java WordCount and stock mrjob. No stragglers."""

import sys
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click

from yarn_grass.bench import corpus
from yarn_grass.bench.timing import RUN, mrjob_counts, say, some_sandbox, timed
from yarn_grass.errors import YarnGrassError
from yarn_grass.exits import clean_exit
from yarn_grass.sandbox import Sandbox
from yarn_grass.storage import locate
from yarn_grass.storage.location import Location
from yarn_grass.storage.patterns import is_visible
from yarn_grass.units import KIB, MIB, format_size

FULL, SMALL, TINY = 512 * MIB, 64 * MIB, 4 * KIB
_PLAIN = str(Path(__file__).with_name("plain_wordcount.py"))


@dataclass(frozen=True)
class _Contender:
    name: str
    command: Callable[[str, str], list[str]]  # from the input and the output
    read: Callable[[bytes], dict[str, int]] = mrjob_counts


def _java_counts(output: bytes) -> dict[str, int]:
    return {word.decode(): int(count) for word, count in (line.split(b"\t") for line in output.splitlines())}


class _Bench:
    def __init__(self, sandbox: Sandbox, text: bytes, folder: Location) -> None:
        self._variables = sandbox.env()
        self._folder = folder
        self._expected = {}
        for size in (FULL, SMALL, TINY):
            sandbox.cluster().hdfs.write(f"{folder.path}/{size}", filter(None, corpus.repeated(text, size)), 128 * MIB)
            expected: Counter[str] = Counter()
            for part, copies in Counter(corpus.repeated(text, size)).items():
                expected.update({word.decode(): count * copies for word, count in Counter(part.split()).items()})
            self._expected[size] = expected

    def seconds(self, contender: _Contender, size: int) -> float:
        """From the command's start until its output is committed in HDFS. The output must be right."""
        output = self._folder / uuid.uuid4().hex
        seconds, _ = timed(contender.command(str(self._folder / str(size)), str(output)), self._variables)
        parts = (chunk for part in output.children(is_visible) for chunk in part.location.read(0, part.size))
        if contender.read(b"".join(parts)) != self._expected[size]:
            raise YarnGrassError(f"{contender.name} gave the wrong counts.")
        print(f"{contender.name:<34}{format_size(size):>8}{seconds:8.1f} s", flush=True)
        return seconds


@click.command()
@click.argument("file", required=False)
def main(file: str | None) -> None:
    with clean_exit(), some_sandbox() as sandbox:
        text = corpus.text_of(file) if file else corpus.standard_library()
        jar = sandbox.env()["HADOOP_EXAMPLES_JAR"]
        java = _Contender("Java WordCount", lambda i, o: ["hadoop", "jar", jar, "wordcount", i, o], _java_counts)
        bundled = _Contender("yarn-grass, wordcount", lambda i, o: [*RUN, "wordcount", i, "-o", o, "--on", "yarn"])
        stock = _Contender("stock mrjob, plain job", lambda i, o: [sys.executable, _PLAIN, "-r", "hadoop", i, "-o", o])
        plain = _Contender("yarn-grass, plain job", lambda i, o: [*RUN, _PLAIN, i, "-o", o, "--on", "yarn"])
        folder = locate(f"hdfs:///tmp/bench-{uuid.uuid4().hex}", sandbox.cluster())
        try:
            say(f"Writing {format_size(len(text))} of text to HDFS, repeated")
            bench = _Bench(sandbox, text, folder)
            # The tiny runs show each one's start-up, and warm the daemons for all.
            stock_start_s = [bench.seconds(contender, TINY) for contender in (java, bundled, stock)][-1]
            java_s, bundled_s = bench.seconds(java, FULL), bench.seconds(bundled, FULL)
            stock_s, plain_s = bench.seconds(stock, SMALL), bench.seconds(plain, FULL)
        finally:
            folder.delete()
        print(f"wordcount takes {bundled_s / java_s:.2f} of Java WordCount's time.")
        ratio, without_start = (FULL / plain_s / (SMALL / seconds) for seconds in (stock_s, stock_s - stock_start_s))
        print(f"The plain job has {ratio:.1f} times stock mrjob's throughput.")
        print(f"With stock mrjob's start-up left out, and ours left in, {without_start:.1f} times.")


if __name__ == "__main__":
    main()
