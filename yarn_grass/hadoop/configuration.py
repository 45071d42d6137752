"""Hadoop's *-site.xml files."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from yarn_grass.errors import UsageError

_SITE_FILES = ("core-site.xml", "hdfs-site.xml", "yarn-site.xml", "mapred-site.xml")
_VARIABLE = re.compile(r"\$\{([^}$\s]+)\}")
_MAX_SUBSTITUTIONS = 20  # Hadoop's own limit


class Configuration:
    def __init__(self, properties: Mapping[str, str], folder: Path | None = None) -> None:
        self._properties = properties
        self.folder = folder

    @classmethod
    def from_folder(cls, folder: Path) -> "Configuration":
        if not folder.is_dir():
            raise UsageError(f"HADOOP_CONF_DIR is {folder}, which is not a folder. Correct it, or unset it.")
        properties: dict[str, str] = {}
        for name in _SITE_FILES:
            if (folder / name).exists():
                properties |= read_properties(folder / name)
        return cls(properties, folder)

    @classmethod
    def from_environment(cls, variables: Mapping[str, str] = os.environ) -> "Configuration":
        """Looks where Hadoop's own tools do. The result is empty if there is nothing there."""
        if folder := variables.get("HADOOP_CONF_DIR") or variables.get("YARN_CONF_DIR"):
            return cls.from_folder(Path(folder))
        if (home := variables.get("HADOOP_HOME")) and Path(home, "etc/hadoop").is_dir():
            return cls.from_folder(Path(home, "etc/hadoop"))
        return cls({})

    def get(self, name: str) -> str | None:
        """The value with its ${variables} filled in. Unknown ones stay as they are, as in Hadoop."""
        value = self._properties.get(name)
        if not value:
            return None
        for _ in range(_MAX_SUBSTITUTIONS):
            known = (match for match in _VARIABLE.finditer(value) if self._variable(match[1]) is not None)
            if not (match := next(known, None)):
                return value
            value = value.replace(match[0], self._variable(match[1]) or "", 1)
        raise UsageError(f"{name} in {self.folder} needs over {_MAX_SUBSTITUTIONS} substitutions. Is it a loop?")

    def _variable(self, name: str) -> str | None:
        if name.startswith("env."):
            return os.environ.get(name.removeprefix("env."))
        return self._properties.get(name)


def read_properties(path: Path) -> dict[str, str]:
    try:
        return parse_properties(path.read_bytes())
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise UsageError(f"Cannot read Hadoop's configuration in {path}: {error}.") from None


def parse_properties(xml: bytes) -> dict[str, str]:
    def part(element: ElementTree.Element, name: str) -> str:
        return (element.findtext(name) or element.get(name) or "").strip()

    return {part(item, "name"): part(item, "value") for item in ElementTree.fromstring(xml).iter("property")}
