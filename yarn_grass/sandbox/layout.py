"""Where the cache and a sandbox's files are."""

import os
import re
from pathlib import Path

from yarn_grass.errors import UsageError

_NAME = re.compile(r"\w[\w.-]{0,63}")


def cache_folder() -> Path:
    if chosen := os.environ.get("YARN_GRASS_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "yarn-grass").resolve()


def sandbox_folder(name: str | os.PathLike[str] | None) -> Path:
    """A plain name is kept in the cache. A path, or any text with a slash, is the folder itself."""
    name = name or os.environ.get("YARN_GRASS_SANDBOX") or "default"
    if not isinstance(name, str) or os.sep in name:
        return Path(name).expanduser().resolve()
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a sandbox. Use up to 64 letters, digits, dots and dashes, "
            "or a folder's path with a slash in it."
        )
    return cache_folder() / "sandboxes" / name


class Layout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.state = root / "sandbox.json"
        self.hdfs = root / "hdfs"
        self.logs = root / "logs"
        self.container_logs = self.logs / "userlogs"  # mrjob looks under this name
        self.scratch = root / "scratch"
        # Shaped like an installation, because mrjob looks for the streaming jar above `hadoop`.
        self.home = root / "hadoop"
        self.bin = self.home / "bin"
        self.node_bin = self.home / "node-bin"
        self.conf = self.home / "conf"
        self.hosts = self.conf / "hosts"
        self.streaming_jar = self.home / "hadoop-streaming.jar"
        self.examples_jar = self.home / "hadoop-mapreduce-examples.jar"

    def log(self, daemon: str) -> Path:
        return self.logs / f"{daemon}.log"
