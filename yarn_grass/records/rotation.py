"""A service's record, in bounded disk: FILE, and before it FILE.1 to FILE.3, each with its own header."""

import logging
import os
import threading

from yarn_grass.errors import UsageError
from yarn_grass.records import Line
from yarn_grass.records.files import RecordWriter, holds_record

FILES = 4


class RotatingRecord:
    """For any thread. An earlier run's record is moved aside, never replaced: it says what was killed, and why."""

    def __init__(self, path: str, driver: str, started_at: float, limit: int) -> None:
        self._paths = [path, *(f"{path}.{age}" for age in range(1, FILES))]
        self._header = driver, started_at
        self._file_limit = limit // FILES
        self._lock = threading.Lock()
        self._writer: RecordWriter | None = self._next()

    def write(self, line: Line) -> None:
        with self._lock:
            if not self._writer:
                return
            self._writer.write(line)
            if self._writer.size >= self._file_limit and os.path.isfile(self._paths[0]):
                self._writer.close()
                try:
                    self._writer = self._next()
                except UsageError as error:
                    self._writer = None
                    logging.getLogger("yarn_grass").warning("The record has stopped. %s", error)

    def close(self) -> None:
        with self._lock:
            if self._writer:
                self._writer.close()
            self._writer = None

    def _next(self) -> RecordWriter:
        try:
            held = [holds_record(path) for path in self._paths]
            for age in reversed(range(FILES - 1)) if held[0] else ():
                if held[age]:
                    os.replace(self._paths[age], self._paths[age + 1])
        except OSError as error:
            raise UsageError(f"Cannot move the record {self._paths[0]} aside: {error.strerror}.") from None
        return RecordWriter(self._paths[0], *self._header)
