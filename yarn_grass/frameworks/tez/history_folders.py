"""Where Tez's histories are: in the folder that tez-site.xml names, or else among the master's own logs."""

import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timezone
from functools import cached_property, partial
from pathlib import Path

from yarn_grass.config.units import DAY_S, MIB, format_count
from yarn_grass.errors import ClusterError, YarnGrassError
from yarn_grass.frameworks.adapter import History, NoHistoryError, Wanted
from yarn_grass.frameworks.model import Job
from yarn_grass.frameworks.reading import Warn, modified_s, opened
from yarn_grass.frameworks.tez.history import TYPE, application_in, read_history, read_parts
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.hadoop.configuration import read_properties
from yarn_grass.hadoop.resource_manager import Application
from yarn_grass.storage import locate
from yarn_grass.storage.location import FileStatus

_FOLDER_SETTINGS = ("tez.history.logging.proto-base-dir", "tez.simple.history.logging.dir")
_WITH_EVENTS, _MANIFESTS = ("app_data", "dag_data"), "dag_meta"
_FILE = re.compile(r"dag_\d+_\d+_\d+(_\d+)?|(history\.txt\.)?appattempt_\d+_\d+_\d+")
_CONTAINER = re.compile(r"/container_(?:e\d+_)?(\d+_\d+)_(\d+)_\d+")
_MOST_LOG_BYTES = 256 * MIB
_TO_KEEP_THEM = (
    "Set tez.history.logging.service.class to ProtoHistoryLoggingService, with tez.history.logging.proto-base-dir. "
    "If that is done, point TEZ_CONF_DIR at tez-site.xml's folder, or set YARN_GRASS_TEZ_HISTORY_DIR."
)


def histories_among(entries: list[FileStatus]) -> tuple[list[History], list[FileStatus]]:
    """An application has a file for each DAG and one for its master, in a folder for each day."""
    others = [each for each in entries if not _is_ours(each) and each.location.name != _MANIFESTS]
    return [partial(read_parts, parts) for parts in _by_application(entries).values()], others


def _is_ours(entry: FileStatus) -> bool:
    name = entry.location.name
    if not entry.is_folder:
        return bool(_FILE.fullmatch(name))
    return name in _WITH_EVENTS or (name.startswith("date=") and entry.location.parent.name in _WITH_EVENTS)


def _files(entries: list[FileStatus], first_day: str) -> Iterator[FileStatus]:
    for entry in filter(_is_ours, entries):
        if not entry.is_folder:
            yield entry
        elif entry.location.name in _WITH_EVENTS or entry.location.name >= f"date={first_day}":
            yield from _files(entry.location.children(), first_day)


def _by_application(entries: list[FileStatus], since_s: float = 0.0) -> dict[str, list[FileStatus]]:
    def order(entry: FileStatus) -> tuple[bool, list[int]]:
        return entry.location.name.startswith("dag"), [int(each) for each in re.findall(r"\d+", entry.location.name)]

    # A day early, since a session may have begun then.
    first_day = f"{datetime.fromtimestamp(max(0.0, since_s - DAY_S), timezone.utc):%Y-%m-%d}"
    parts = defaultdict(list)
    for entry in sorted(_files(entries, first_day), key=order):
        parts[application_in(entry.location.name) or ""].append(entry)
    return parts


class HistoryFolders:
    """A `HistoryService`."""

    def __init__(self, cluster: Cluster, warn: Warn) -> None:
        self._cluster, self._warn = cluster, warn

    def find(self, name: str, application: Application | None) -> Job:
        # An id begins with the time at which the ResourceManager started.
        since_s = application.submitted_at if application else min(int(name.split("_")[1]), 10**13) / 1000
        return self._read(name, self._histories(since_s).get(name, []), application)

    def recent(self, wanted: Wanted, say: Warn) -> Iterator[Job]:
        histories, known = self._histories(wanted.ended_after_s), wanted.applications
        names = [
            name
            for name, parts in histories.items()
            if name not in known and max(map(modified_s, parts)) >= wanted.ended_after_s
        ]
        for each in known.values():
            is_wanted = each.type.upper() == TYPE and wanted.includes_application(each)
            names += [each.id] if is_wanted and each.ended else []
        if names:
            say(f"Reading the history of {format_count(len(names), 'Tez application')}")
        for name in names:
            try:
                yield self._read(name, histories.get(name, []), known.get(name))
            except NoHistoryError:
                continue  # What is not seen is summed up, with its cause.
            except YarnGrassError as error:
                self._warn(f"{name} is left out. {error}")

    def check(self) -> str:
        if not self._folders:
            raise NoHistoryError(
                f"Its histories are only in its ApplicationMasters' logs, while the nodes keep those. {_TO_KEEP_THEM}"
            )
        files = [each for parts in self._histories(datetime.now(timezone.utc).timestamp()).values() for each in parts]
        for newest in sorted(files, key=modified_s)[-1:]:
            with opened(newest) as file:
                file.peek(1)
        return f"Its histories in {self._folders[0]} can be read."

    def _read(self, name: str, parts: list[FileStatus], application: Application | None) -> Job:
        jobs = read_parts(parts, self._warn) if parts else self._from_its_masters_log(application)
        if not jobs:
            cause = "ran no DAG" if parts else f"has no history in {' or '.join([*self._folders, 'its logs'])}"
            raise NoHistoryError(f"{name} {cause}.{'' if parts else f' {_TO_KEEP_THEM}'}")
        return jobs[0]

    def _from_its_masters_log(self, application: Application | None) -> list[Job]:
        """Where the default logging service writes."""
        if not application or not (found := _CONTAINER.search(application.master_logs_url)):
            return []
        name = f"history.txt.appattempt_{found[1]}_{int(found[2]):06d}"
        try:
            log = self._cluster.resource_manager.masters_log(application, name, _MOST_LOG_BYTES)
        except ClusterError:
            return []
        records = "".join(line for line in log.splitlines(keepends=True) if line.startswith('{"'))
        return list(read_history(io.BufferedReader(io.BytesIO(records.encode())), name, self._warn))

    def _histories(self, since_s: float) -> dict[str, list[FileStatus]]:
        folders = [locate(each, self._cluster) for each in self._folders]
        return _by_application([each for folder in folders if folder.entry() for each in folder.children()], since_s)

    @cached_property
    def _folders(self) -> list[str]:
        if named := self._cluster.settings.tez_history_dir:
            return [named]
        for folder in filter(
            None, [os.environ.get("TEZ_CONF_DIR"), self._cluster.configuration.folder, "/etc/tez/conf"]
        ):
            if os.access(file := Path(folder, "tez-site.xml"), os.R_OK):
                found = filter(None, map(read_properties(file).get, _FOLDER_SETTINGS))
                return [each if ":" in each else f"hdfs://{each}" for each in found]
        return []
