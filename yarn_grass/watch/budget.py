"""Spaces requests out evenly, in the order in which threads ask."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from yarn_grass.scheduling.polling import request_rate
from yarn_grass.settings import WatchSettings

_NEWEST_WEIGHT = 0.3


class RequestBudget:
    def __init__(self, settings: WatchSettings) -> None:
        self.requests = 0
        self._settings = settings
        self._lock = threading.Lock()
        self._free_at = 0.0
        self._reply_s = 0.0

    @property
    def rate(self) -> float:
        return request_rate(self._reply_s, self._settings)

    @property
    def queue_s(self) -> float:
        """How long a request would wait now."""
        return max(0.0, self._free_at - time.monotonic())

    def wait(self) -> None:
        with self._lock:
            wait_s = self.queue_s
            self._free_at = time.monotonic() + wait_s + 1 / self.rate
            self.requests += 1
        time.sleep(wait_s)

    @contextmanager
    def timed_request(self) -> Iterator[None]:
        """Around a request that the ResourceManager answers itself. A slow job's master says nothing about it."""
        self.wait()
        started = time.monotonic()
        try:
            yield
        finally:
            self._reply_s += _NEWEST_WEIGHT * (time.monotonic() - started - self._reply_s)
