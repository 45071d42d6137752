"""What a watcher keeps on disk: its evidence on hosts, so that a restart forgets nothing, and a plain list of the slow
ones. `steer` reads the evidence too. Each file is replaced by one rename, and only when it has changed.
"""

import hashlib
import json
import logging
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from yarn_grass.config.settings import WatchSettings, cache_folder
from yarn_grass.diagnosis.hosts import Comparison, HostEvidence, LateTask, SlowNode
from yarn_grass.errors import UsageError, YarnGrassError
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.typed_json import MalformedError, from_json, to_json

_FORMAT, _VERSION = "yarn-grass-hosts", 1
_HOST = re.compile(r"[A-Za-z0-9][\w.:-]*")  # A script may put it in a command, and a job's master chose it.
_BETWEEN_LISTS = "--\n"
_SAVE_EVERY_S = 15.0
_ASK_TIMEOUT_S = 3.0


class _Saved(NamedTuple):
    format: str
    version: int
    late: list[LateTask]
    comparisons: list[Comparison]


def host_list(hosts: Sequence[str]) -> str:
    """One a line, as in YARN's own file of excluded nodes."""
    return "".join(f"{host}\n" for host in sorted(filter(_HOST.fullmatch, hosts)))


def remembered_slow_hosts(cluster: Cluster, settings: WatchSettings, say: Callable[[str], None]) -> list[str]:
    """As a watcher of that cluster last left them, the worst first. The cluster is asked only if there may be any."""
    try:
        yarn = cluster.resource_manager.for_polling(_ASK_TIMEOUT_S)
    except UsageError:
        return []
    try:
        evidence = _remembered(_state_file(yarn.endpoints.urls, settings), settings)
        if not (evidence.late or evidence.comparisons):
            return []
        return [each.host for each in evidence.slow_nodes(len(yarn.nodes()), time.time())]
    except YarnGrassError as error:
        say(f"The slow hosts that `watch` remembers are not used. {error}")
        return []


def _state_file(cluster_urls: Sequence[str], settings: WatchSettings) -> Path:
    cluster = hashlib.sha256(",".join(sorted(cluster_urls)).encode()).hexdigest()[:16]
    return Path(settings.state_file or cache_folder() / "watch" / f"{cluster}.json")


def _remembered(state: Path, settings: WatchSettings) -> HostEvidence:
    evidence, remedy = HostEvidence(settings), "Delete it, or name another in state_file."
    try:
        saved = from_json(_Saved, json.loads(state.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return evidence
    except (OSError, ValueError, MalformedError, RecursionError) as error:
        raise UsageError(f"{state} is not what a watcher remembers of hosts ({error}). {remedy}") from None
    if (saved.format, saved.version) != (_FORMAT, _VERSION):
        raise UsageError(f"{state} is of version {saved.version}, and this release reads {_VERSION}. {remedy}")
    for late in saved.late:
        evidence.add(late)
    for comparison in saved.comparisons:
        evidence.add(comparison)
    return evidence


class HostMemory:
    def __init__(self, cluster_urls: Sequence[str], settings: WatchSettings) -> None:
        self._state = _state_file(cluster_urls, settings)
        self._list = Path(settings.slow_hosts_file) if settings.slow_hosts_file else None
        self._warnings: set[str] = set()
        self._saved_at = 0.0
        self.evidence = _remembered(self._state, settings)
        self._saved = self._state_text()
        for path in filter(None, [settings.state_file, settings.slow_hosts_file]):
            if os.path.isdir(path) or not os.access(Path(path).parent, os.W_OK):
                raise UsageError(f"Cannot write {path}. Name a file in a folder of yours.")
        if self._list:
            _our_list(self._list)

    def keep(self, slow: Sequence[SlowNode]) -> None:
        if self._list:
            self._keep_list(self._list, host_list([each.host for each in slow]))
        if time.monotonic() - self._saved_at >= _SAVE_EVERY_S:
            self.save()

    def save(self) -> None:
        self._saved_at = time.monotonic()
        if (content := self._state_text()) != self._saved and self._write(self._state, content):
            self._saved = content

    def _keep_list(self, file: Path, content: str) -> None:
        try:
            listed = _our_list(file)
        except UsageError as error:
            self._warn_once(str(error))
            return
        # The copy has both, since the watcher may be killed before it replaces the list.
        if listed != content and self._write(_copy_of(file), _BETWEEN_LISTS.join([listed or "", content])):
            self._write(file, content)

    def _state_text(self) -> str:
        late, comparisons = self.evidence.late.values(), self.evidence.comparisons.values()
        return json.dumps(to_json(_Saved(_FORMAT, _VERSION, list(late), list(comparisons))))

    def _write(self, path: Path, content: str) -> bool:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            (partial := path.with_name(f".{path.name}.{os.getpid()}")).write_text(content)
            partial.replace(path)
        except OSError as error:  # A full disk must not end the watch.
            self._warn_once(f"Cannot write {path}: {error.strerror}.")
            return False
        return True

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logging.getLogger("yarn_grass").warning("%s", message)


def _copy_of(file: Path) -> Path:
    return file.with_name(f".{file.name}.last")


def _our_list(file: Path) -> str | None:
    """An operator's own list, such as YARN's exclude file, looks just like ours. So a copy says what we last wrote."""
    if not os.path.lexists(file):
        return None
    with suppress(OSError, UnicodeError):
        ours = ["", *_copy_of(file).read_text().split(_BETWEEN_LISTS)]
        if (listed := file.read_text()) in ours:
            return listed
    raise UsageError(
        f"{file} is not as `watch` last wrote it, so it is left alone. Delete it, or give --slow-hosts another name."
    )
