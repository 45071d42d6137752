"""Noticing that an attempt changes the world outside its own folder.

Python announces such things to audit hooks beforehand, and plain computation announces nothing. The hook here holds
the attempt back until the coordinator has granted it its effects. What C libraries do is not announced: the worker's
`DescriptorMonitor` looks in /proc for their sockets, files and commands, and `compiled_libraries.py` narrows what that
would miss.
"""

import _posixsubprocess
import fcntl
import os
import socket
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from yarn_grass.pool import compiled_libraries
from yarn_grass.pool.compiled_libraries import WRITING_EVENT

HAS_PROC = os.path.isdir("/proc/self/fd")  # macOS has none.
OPENING_SOCKET = "socket:[?]"  # An excuse for any socket, until the next excuse names it.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/tty", "/dev/stdout", "/dev/stderr", "/dev/fd/", "/dev/pts/", "/proc/")
_LONGEST_PATH = 1024

JOBS_FOLDERS = ("work", "tmp")  # in an attempt's own
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# For each event on a file, the places among its arguments of each path that it changes, and of that path's folder.
_FILE_EVENTS: dict[str, tuple[tuple[int, int | None], ...]] = {
    "open": ((0, None),),
    "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),),
    "os.link": ((1, 3),),
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.removexattr": ((0, None),),
    "os.rename": ((0, 2), (1, 3)),
    "os.rmdir": ((0, 1),),
    "os.setxattr": ((0, None),),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, None),),
    "os.utime": ((0, 3),),
    "sqlite3.connect": ((0, None),),
    WRITING_EVENT: ((0, None),),
}
_LEAVING_LINKS_ALONE = ("os.remove", "os.rename", "os.symlink", "os.link")
_SOCKET_EVENTS = ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.bind")
_LOOK_UP_EVENTS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_COMMAND_EVENTS = ("os.system", "os.exec", "os.posix_spawn", "subprocess.Popen")
_LOADING_EVENTS = ("import", "ctypes.dlsym")
_WATCHED = frozenset({*_FILE_EVENTS, *_SOCKET_EVENTS, *_COMMAND_EVENTS, *_LOOK_UP_EVENTS})
# What these do on the job's behalf is not the job's effect: our own reads and writes, logs, and bytecode caches.
_HARMLESS_CALLERS = ("yarn_grass.hadoop.", "yarn_grass.storage.", "logging.")
_BYTECODE_WRITERS = ("_write_atomic", "set_data")


def target_of(descriptor: int) -> str:
    """As /proc shows it. Empty if it is not open."""
    with suppress(OSError):
        if sys.platform == "darwin":
            return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(_LONGEST_PATH)).rstrip(b"\0"))
        return os.readlink(f"/proc/self/fd/{descriptor}")
    return ""


def is_harmless_file(path: str, scratch: str) -> bool:
    """`scratch` is the attempt's own folder, and ends in a slash. A file with no name is made by opening its folder."""
    return not path.startswith("/") or f"{path}/".startswith((scratch, *_DEVICES)) or path.endswith(" (deleted)")


class DescriptorMonitor:
    """Is made in the worker, whose own descriptors the attempt inherits, and which are no news."""

    def __init__(self, pid: int, scratch: str) -> None:
        self._pid = pid
        self._scratch = scratch
        self._excused: set[str] = set()
        self._is_opening_socket = False

    def excuse(self, target: str) -> None:
        """Or several, with NULs between them."""
        self._excused.update(target.split("\0"))
        if target.startswith("socket:"):
            self._is_opening_socket = target == OPENING_SOCKET

    def suspects(self) -> dict[str, str]:
        """Links in /proc, with their targets."""
        found, scratch = {}, os.path.join(os.path.realpath(self._scratch), "")
        for pid in _tree(self._pid):
            if pid != self._pid and (program := _read_link(f"/proc/{pid}/exe")) != _read_link("/proc/self/exe"):
                found[f"/proc/{pid}/exe"] = program
            found |= {link: target for link, target in _open_in(pid) if _is_suspect(link, target, scratch)}
        return found

    def confirmed(self, suspects: dict[str, str]) -> str | None:
        """The cause, if one of them is an effect. First take the excuses that were sent before they were found."""
        inherited = {target for _, target in _open_in(os.getpid())} if suspects else set()
        for link, target in suspects.items():
            if not target or target in inherited or target in self._excused or _read_link(link) != target:
                continue
            if link.endswith("/exe"):
                return "a library runs a command"
            if not target.startswith("socket:"):
                return f"a library has {os.path.basename(target)} open for writing"
            if not self._is_opening_socket:
                return "a library has a socket open"
        return None


@contextmanager
def own_requests(excuse: Callable[[str], None]) -> Iterator[None]:
    """In an attempt, before any of the job's code. The block may open sockets on any thread."""
    excuse(OPENING_SOCKET)
    try:
        yield
    finally:
        # In one message, since the worker may look as soon as the first socket is named.
        still_open = (target for _, target in _open_in(os.getpid()) if target.startswith("socket:"))
        excuse("\0".join(["socket:", *still_open]))


def _is_suspect(link: str, target: str, scratch: str) -> bool:
    if target.startswith("socket:"):
        return True
    if not is_harmless_file(target, scratch):
        with suppress(OSError):  # The link's own mode says how the file was opened.
            return bool(os.lstat(link).st_mode & stat.S_IWUSR) and stat.S_ISREG(os.stat(link).st_mode)
    return False


def _tree(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/children", "rb") as children:
                for child in children.read().split():
                    yield from _tree(int(child))


def _open_in(pid: int) -> Iterator[tuple[str, str]]:
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            yield (link := f"/proc/{pid}/fd/{descriptor}"), _read_link(link)


def _read_link(link: str) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""


class EffectHook:
    """For the rest of this process and its forks, since an audit hook cannot be removed."""

    def __init__(
        self,
        scratch: Path,
        is_own: Callable[[str], bool],
        ask: Callable[[str], None],
        excuse: Callable[[str], None],
    ) -> None:
        """`is_own` tells the job's modules from libraries. `ask` is given the cause, and returns once effects are
        granted. `excuse` tells the worker of an open file or socket that is no effect."""
        self.wrote_own_file = ""  # the latest place in the job's code that did, in its working folder or TMPDIR
        self._scratch = os.path.join(os.path.realpath(scratch), "")
        self._jobs_folders = tuple(f"{self._scratch}{name}/" for name in JOBS_FOLDERS)
        self._is_own = is_own
        self._ask = ask
        self._tell_worker = excuse
        self._is_granted = False

    def install(self) -> None:
        watched = _WATCHED if HAS_PROC else _WATCHED.union(_LOADING_EVENTS)

        def hear(event: str, arguments: tuple[Any, ...]) -> None:
            """Even `id` is announced, and Python takes several times as long to tell a bound method."""
            if event in watched:
                self._hear(event, arguments)

        sys.addaudithook(hear)
        write, make_socket, fork_exec = os.write, socket.socket.__init__, _posixsubprocess.fork_exec

        def announced_write(descriptor: int, data: Any, /) -> int:
            """The descriptor may be inherited, and then nothing else has been announced."""
            for path in () if self._is_granted else _changed_paths("open", (descriptor,)):
                self._changing(path, sys._getframe(1))
            return write(descriptor, data)

        def excused_socket(made: socket.socket, *arguments: Any, **keywords: Any) -> None:
            """It exists a moment before its use is announced, and the worker must not take it for a C library's."""
            self._excuse(OPENING_SOCKET)
            make_socket(made, *arguments, **keywords)
            self._excuse(target_of(made.fileno()))

        def announced_fork_exec(*arguments: Any) -> int:
            """multiprocessing starts a new Python so, which would have no hook."""
            self._hear("os.exec", ())
            return fork_exec(*arguments)

        vars(os)["write"], vars(_posixsubprocess)["fork_exec"] = announced_write, announced_fork_exec
        socket.socket.__init__ = excused_socket  # type: ignore[assignment]
        compiled_libraries.AnnouncedWriters().install()
        if not HAS_PROC and (module := compiled_libraries.loaded_that_may_act_unseen()):
            self._ask_for_unseen(module)

    def own_files(self) -> set[tuple[str, int, int]]:
        """Those that the job has made, each with its size and time."""
        found = set()
        for top in self._jobs_folders if self.wrote_own_file else ():
            for folder, _, names in os.walk(top):
                for path in (os.path.join(folder, name) for name in names):
                    with suppress(OSError):
                        if stat.S_ISREG((status := os.lstat(path)).st_mode):
                            found.add((path, status.st_size, status.st_mtime_ns))
        return found

    def ask(self, cause: str) -> None:
        if not self._is_granted:
            self._ask(cause)
            self._is_granted = True

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & _WRITING:
            return
        caller = sys._getframe(1)
        while caller.f_back and caller.f_globals is globals():
            caller = caller.f_back
        if event == "os.rename" and caller.f_globals.get("__name__") == "yarn_grass.storage.local":
            return  # The attempt is handing in its output.
        if event == "import":
            if compiled_libraries.may_act_unseen(*arguments[:2]):
                self._ask_for_unseen(arguments[0])
        elif event == "ctypes.dlsym":
            if not self._is_harmless(caller):
                self._ask_for_unseen("ctypes")
        elif event == WRITING_EVENT and "://" in str(arguments[0]):
            self.ask(f"{self._place(caller)} changes a file")
        elif event in _FILE_EVENTS:
            for path in _changed_paths(event, arguments):
                self._changing(path, caller)
        elif event in _LOOK_UP_EVENTS:  # for which the C library opens sockets
            self._excuse(OPENING_SOCKET)
        elif not self._is_granted and not self._is_harmless(caller):
            self.ask(f"{self._place(caller)} {'uses the network' if event in _SOCKET_EVENTS else 'runs a command'}")

    def _ask_for_unseen(self, module: str) -> None:
        self.ask(f"{module.partition('.')[0]} may have effects, which this system cannot observe")

    def _excuse(self, target: str) -> None:
        if not self._is_granted:
            self._tell_worker(target)

    def _changing(self, path: str, caller: FrameType) -> None:
        if path.startswith(self._jobs_folders):
            if not self._is_harmless(caller):
                self.wrote_own_file = self._place(caller)
        elif self._is_granted or is_harmless_file(path, self._scratch):
            return
        elif self._is_harmless(caller):
            self._excuse(path)
        else:
            self.ask(f"{self._place(caller)} changes a file")

    def _is_harmless(self, caller: FrameType) -> bool:
        """By the frames between the event and the job's own code."""
        for frame in _outwards(caller):
            module, function = str(frame.f_globals.get("__name__")), frame.f_code.co_name
            if self._is_own(module):
                return False
            is_library_loading = function == "<module>" and "__spec__" in frame.f_globals
            is_caching = module.endswith("_external") and function in _BYTECODE_WRITERS
            if is_library_loading or is_caching or f"{module}.".startswith(_HARMLESS_CALLERS):
                return True
            if module.startswith("yarn_grass."):  # Further out are the frames of whoever started the run.
                return False
        return False

    def _place(self, caller: FrameType) -> str:
        for frame in _outwards(caller):
            module = str(frame.f_globals.get("__name__"))
            if self._is_own(module):
                return f"line {frame.f_lineno} of {os.path.basename(frame.f_code.co_filename)}"
            if module.startswith("yarn_grass."):
                break
        return "the job"


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        if frame.f_globals is not vars(compiled_libraries):  # whose wrappers stand between the job and a library
            yield frame
        frame = frame.f_back


def _changed_paths(event: str, arguments: tuple[Any, ...]) -> Iterator[str]:
    for at, folder_at in _FILE_EVENTS[event]:
        if isinstance(named := arguments[at], int):
            with suppress(OSError):
                if stat.S_ISREG(os.fstat(named).st_mode):
                    yield target_of(named)
            continue
        path = _database_file(os.fsdecode(named)) if event == "sqlite3.connect" else os.fsdecode(named)
        if folder_at is not None and arguments[folder_at] not in (None, -1):
            path = os.path.join(target_of(arguments[folder_at]), path)
        if not path or "\0" in path or (event == "os.mkdir" and os.path.isdir(path)):
            continue
        folder, name = os.path.split(path)
        is_the_link_itself = event in _LEAVING_LINKS_ALONE
        yield os.path.join(os.path.realpath(folder), name) if is_the_link_itself else os.path.realpath(path)


def _database_file(name: str) -> str:
    """Empty for one that is in memory, or can only be read, as the job's FILES can."""
    path, _, query = name.removeprefix("file:").partition("?") if name.startswith("file:") else (name, "", "")
    is_harmless = path == ":memory:" or not {"mode=ro", "mode=memory", "immutable=1"}.isdisjoint(query.split("&"))
    with suppress(OSError, ValueError):
        is_harmless = is_harmless or not os.stat(path).st_mode & 0o222
    return "" if is_harmless else path
