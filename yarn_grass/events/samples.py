"""The samples from which GRASS learns its switching point, in a SQLite file that a user's runs share.

They only tune a policy, so no trouble with the file ever fails a job.
"""

import json
import sqlite3
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from yarn_grass.config.settings import cache_folder
from yarn_grass.scheduler.switch_samples import SwitchSample
from yarn_grass.typed_json import from_json, to_json

FILE_NAME = "switch-samples.sqlite"
KEPT_OF_EACH_KIND = 50
_VERSION = 1
_SCHEMA = "CREATE TABLE samples (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, sample TEXT NOT NULL)"
_TRIM = "DELETE FROM samples WHERE id IN (SELECT id FROM samples WHERE kind = ? ORDER BY id DESC LIMIT -1 OFFSET ?)"
# Of the errors that SQLite calls operational, these are about what the file holds and not about reaching it.
_SIGNS_OF_DAMAGE = ("no such", "has no column", "already exists", "unsupported file format", "Could not decode")


class _NewerStoreError(Exception):
    pass


class SampleStore:
    """No connection stays open, since one must not cross a fork."""

    def __init__(self, warn: Callable[[str], None], lock_wait_s: float = 0.5) -> None:
        self._warn = warn
        self._lock_wait_s = lock_wait_s
        self._out_of_reach = False

    def load(self) -> list[SwitchSample]:
        """The oldest first."""
        with self._surviving():
            if self._path().exists():
                with self._transaction("DEFERRED") as database:
                    rows = database.execute("SELECT sample FROM samples ORDER BY id") if _version(database) else ()
                    return [from_json(SwitchSample, json.loads(sample)) for (sample,) in rows]
        return []

    def add(self, sample: SwitchSample) -> None:
        if self._out_of_reach:
            return
        kind, saved = sample.kind, json.dumps(to_json(sample))
        with self._surviving():
            self._path().parent.mkdir(parents=True, exist_ok=True)
            with self._transaction("IMMEDIATE") as database:
                if not _version(database):
                    database.execute(_SCHEMA)
                    database.execute(f"PRAGMA user_version = {_VERSION}")
                database.execute("INSERT INTO samples (kind, sample) VALUES (?, ?)", (kind, saved))
                database.execute(_TRIM, (kind, KEPT_OF_EACH_KIND))

    def _path(self) -> Path:
        try:
            return cache_folder() / FILE_NAME
        except RuntimeError as error:  # There is no home folder.
            raise OSError(str(error)) from None

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path(), timeout=self._lock_wait_s, isolation_level=None)) as database:
            database.execute(f"BEGIN {mode}")
            yield database
            database.execute("COMMIT")

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._do_without(f"Cannot reach the store of learned samples: {error}. YARN_GRASS_CACHE names its folder.")
        except _NewerStoreError:
            self._do_without(f"{self._path()} is from a newer release, and is left alone. Upgrade yarn-grass.")
        except sqlite3.OperationalError as error:
            if any(sign in str(error) for sign in _SIGNS_OF_DAMAGE):
                self._set_aside(error)
            else:
                self._do_without(f"Cannot use {self._path()}: {error}. YARN_GRASS_CACHE names another folder for it.")
        except (sqlite3.DatabaseError, ValueError, TypeError, RecursionError) as error:
            self._set_aside(error)

    def _do_without(self, why: str) -> None:
        self._out_of_reach = True
        self._warn(f"{why} The job does without it.")

    def _set_aside(self, damage: Exception) -> None:
        path = self._path()
        aside = path.with_name(f"{path.name}.damaged-{uuid.uuid4().hex[:8]}")
        try:
            with suppress(FileNotFoundError):  # Another run found it first.
                path.rename(aside)
                self._warn(f"{path} is damaged ({damage}). It is now {aside.name}, and learning starts again.")
        except OSError as error:
            self._do_without(f"{path} is damaged ({damage}), and cannot be set aside: {error.strerror}. Remove it.")


def _version(database: sqlite3.Connection) -> int:
    """0 for a file that is still empty."""
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > _VERSION:
        raise _NewerStoreError
    return version
