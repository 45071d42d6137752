"""Slows process trees from outside, without root, by stopping and continuing them many times a second."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from signal import SIGCONT, SIGSTOP

import psutil

from yarn_grass.errors import UsageError
from yarn_grass.sandbox.processes import ProcessTable, send

MAX_FACTOR = 100

_PERIOD_S = 0.1
_MIN_RUN_S = 0.01  # Any shorter, and the time goes on waking up.
_MAX_PAUSE_S = 3.0  # If we were held up ourselves, do not make up for it with one long freeze.
# Remembers the last line of pids, and continues them when the pipe closes: that is, however we die.
_RESCUER = 'while read -r line; do pids=$line; done; [ -z "$pids" ] || kill -CONT $pids 2>/dev/null'


def check_factor(factor: float) -> None:
    if not 1 <= factor <= MAX_FACTOR:
        raise UsageError(f"Cannot slow by a factor of {factor:g}. Give one from 1 (full speed) to {MAX_FACTOR}.")


@contextmanager
def throttled(root_pids: Callable[[], Iterable[int]], factor: float) -> Iterator[None]:
    """While open, the roots and their descendants run for one part in `factor` of the time.

    `root_pids` is called on another thread in every cycle, so the roots may come and go.
    """
    check_factor(factor)
    if factor == 1:
        yield
        return
    done = threading.Event()
    with _rescuer() as entrust, ThreadPoolExecutor(1, "throttle") as thread:
        try:
            cycling = thread.submit(_DutyCycle(root_pids, factor, entrust).run_until, done)
            yield
        finally:
            done.set()
        cycling.result()


@contextmanager
def _rescuer() -> Iterator[Callable[[Iterable[psutil.Process]], None]]:
    """Gives a function that names the processes to continue should this one be killed."""
    command = ["/bin/sh", "-c", _RESCUER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as shell:

        def entrust(processes: Iterable[psutil.Process]) -> None:
            assert shell.stdin
            shell.stdin.write(b" ".join(b"%d" % process.pid for process in processes) + b"\n")
            shell.stdin.flush()

        try:
            yield entrust
        finally:
            shell.kill()  # A forked child of ours may be holding the pipe open.


class _DutyCycle:
    def __init__(
        self,
        root_pids: Callable[[], Iterable[int]],
        factor: float,
        entrust: Callable[[Iterable[psutil.Process]], None],
    ) -> None:
        self._root_pids = root_pids
        self._factor = factor
        self._entrust = entrust
        self._table = ProcessTable()
        self._held: list[psutil.Process] = []

    def run_until(self, done: threading.Event) -> None:
        run_s = max(_PERIOD_S / self._factor, _MIN_RUN_S)
        try:
            while not done.is_set():
                continued = time.monotonic()
                send(SIGCONT, self._held)
                done.wait(continued + run_s - time.monotonic())
                send(SIGSTOP, self._held)
                stopped = time.monotonic()
                self._catch_up()
                # On a busy machine we wake late, so the pause follows the time that they really had.
                pause_s = min((stopped - continued) * (self._factor - 1), _MAX_PAUSE_S)
                done.wait(stopped + pause_s - time.monotonic())
        finally:
            send(SIGCONT, self._held)

    def _catch_up(self) -> None:
        """Stops newcomers until there are none. What is stopped cannot fork, so this ends."""
        while True:
            roots = list(self._root_pids())
            self._table.refresh()
            wanted = [process for process in self._table.trees(roots) if process.pid != os.getpid()]
            new, released = set(wanted) - set(self._held), set(self._held) - set(wanted)
            if not new and not released:
                return
            send(SIGCONT, released)
            self._held = wanted
            self._entrust(wanted)
            send(SIGSTOP, new)
