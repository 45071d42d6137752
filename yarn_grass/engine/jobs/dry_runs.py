"""Running a job's modules again in forks of the client, to see what they would do in a task.

The forks can read, but they have no output, and whatever would change the world raises PermissionError.
A log file is output, so setting one up succeeds.
"""

import json
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from io import StringIO
from tempfile import TemporaryFile
from typing import Any, NoReturn

from yarn_grass.pool.compiled_libraries import WRITING_EVENT, AnnouncedWriters
from yarn_grass.pool.forking import fork

_LIMIT_S = 60
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_EFFECTS = re.compile(
    r"os\.(ch(mod|own)|exec|fork|kill|link|mkdir|posix_spawn|remove|rename|rmdir|symlink|system|truncate|utime)"
    rf"|shutil\.|socket\.(bind|connect|send)|sqlite3\.connect|subprocess\.|{re.escape(WRITING_EVENT)}"
)


def dry_runs(functions: Sequence[Callable[[], object]]) -> list[Any]:
    """Runs them all at once. Gives what each returned, through JSON, or None if it failed or took too long."""
    with ExitStack() as stack:
        files = [stack.enter_context(TemporaryFile()) for _ in functions]
        nowhere = dict.fromkeys(range(3), stack.enter_context(open(os.devnull, "r+b")).fileno())
        running: list[int] = []
        stack.callback(_end, running)
        for function, file in zip(functions, files, strict=True):
            running.append(fork(partial(_report, function, file.fileno()), nowhere, os.setsid))
        while running:
            with suppress(ChildProcessError):  # The caller may ignore SIGCHLD.
                os.waitpid(running[-1], 0)
            running.pop()
        return [json.loads(os.pread(file.fileno(), file.seek(0, os.SEEK_END), 0) or "null") for file in files]


def _end(pids: list[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _report(function: Callable[[], object], descriptor: int) -> NoReturn:
    try:
        for inherited in set(map(int, os.listdir("/dev/fd"))) - {descriptor}:
            os.dup2(1, inherited)
        sys.addaudithook(_refuse_effects)
        AnnouncedWriters().install()
        sys.dont_write_bytecode = True
        logging.FileHandler._open = lambda _: StringIO()  # type: ignore[method-assign,assignment,return-value]
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # A fork lacks the threads that a library may wait for.
        signal.alarm(_LIMIT_S)
        os.write(descriptor, json.dumps(function()).encode())
    finally:
        os._exit(0)  # No exit handler of the job's may run.


def _refuse_effects(event: str, arguments: tuple[Any, ...]) -> None:
    if arguments[2] & _WRITING if event == "open" else _EFFECTS.match(event):
        raise PermissionError(f"{event} is not repeated here.")
