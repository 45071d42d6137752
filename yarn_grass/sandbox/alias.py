"""A plain path to a folder. YARN puts paths into shell commands unquoted, so a space would break jobs."""

import os
import re
import secrets
from pathlib import Path

from yarn_grass.errors import UsageError

_PLAIN = re.compile(r"[A-Za-z0-9_./-]+")


def check_folder(folder: Path) -> None:
    # HDFS follows the link, and hands the real path to a shell between single quotes.
    if "'" in str(folder):
        raise UsageError(
            f"HDFS cannot keep its data in {folder}, whose path has an apostrophe. "
            "Choose another folder with --name or YARN_GRASS_CACHE."
        )


def choose_alias(folder: Path) -> Path:
    """The folder itself where that will do, or else the place for a link to it."""
    if _PLAIN.fullmatch(str(folder)):
        return folder
    temporary = os.environ.get("TMPDIR", "")
    return Path(temporary if _PLAIN.fullmatch(temporary) else "/tmp", f"yarn-grass-{secrets.token_hex(8)}")


def make_alias(alias: Path, folder: Path) -> None:
    if alias != folder:
        alias.symlink_to(folder)


def remove_alias(alias: Path, folder: Path) -> None:
    if alias.is_symlink() and alias.readlink() == folder:
        alias.unlink()
