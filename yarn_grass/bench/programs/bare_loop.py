"""The plain job's mapper, added up in a dict with no framework: bare_loop.py PROCESSES OUTPUT FILE..."""

import os
import sys
from collections import Counter, defaultdict
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

_READ_BYTES = 2**18


def count(files: list[str], processes: int, number: int) -> dict[str, int]:
    """Of this process's share of each file."""
    mapper = import_module("plain_wordcount").PlainWordCount([]).mapper
    counts: defaultdict[str, int] = defaultdict(int)
    for name in files:
        start, end = (os.path.getsize(name) * each // processes for each in (number, number + 1))
        with open(name, "rb") as file:
            if start:
                file.seek(start - 1)
                file.readline()
            while (left := end - file.tell()) > 0:
                text = file.read(min(left, _READ_BYTES) - 1) + file.readline()
                for line in text.decode().split("\n"):
                    for word, value in mapper(None, line):
                        counts[word] += value
    return counts


def main(processes: str, output: str, *files: str) -> None:
    totals: Counter[str] = Counter()
    with get_context("fork").Pool(int(processes)) as pool:
        for counts in pool.imap_unordered(partial(count, list(files), int(processes)), range(int(processes))):
            totals.update(counts)
    Path(output).mkdir()
    Path(output, "part-00000").write_bytes("".join(f"{word}\t{total}\n" for word, total in totals.items()).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
