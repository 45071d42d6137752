"""The most memory that any of a job's processes has held."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def watching_memory(
    processes: Callable[[], Iterable[psutil.Process]], peaks: list[int], every_s: float
) -> Iterator[None]:
    """Adds each process's resident bytes to `peaks`, at this interval."""
    ended = threading.Event()

    def sample() -> None:
        while not ended.wait(every_s):
            with suppress(psutil.Error):
                peaks.extend(process.memory_info().rss for process in processes())

    (thread := threading.Thread(target=sample)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
