"""Reading settings from the file, the variables and the flags."""

import os
from collections.abc import Iterator
from dataclasses import Field, dataclass, fields
from typing import Any

from yarn_grass.errors import UsageError, suggest
from yarn_grass.settings.schema import Settings, WatchSettings
from yarn_grass.units import MIB

_PREFIX = "YARN_GRASS_"
# Variables that are read elsewhere and are not settings.
_OTHER_VARIABLES = {"config", "cache", "sandbox"}
_MAX_FILE_BYTES = MIB
_FIELDS = {setting.name: setting for group in (Settings, WatchSettings) for setting in fields(group)}

_Path = str | os.PathLike[str]


@dataclass(frozen=True)
class _Given:
    name: str
    value: object
    place: str


def load_settings(config: _Path | None = None, **flags: object) -> Settings:
    return Settings(**_values(Settings, config, flags))


def load_watch_settings(config: _Path | None = None, **flags: object) -> WatchSettings:
    return WatchSettings(**_values(WatchSettings, config, flags))


def _values(group: type, config: _Path | None, flags: dict[str, object]) -> dict[str, Any]:
    """Every setting is checked, so that one file serves all commands and any of them finds its faults."""
    config = config or os.environ.get(f"{_PREFIX}CONFIG")
    from_flags = (_Given(name, value, f"--{name.replace('_', '-')}") for name, value in flags.items())
    values = {}
    for given in (*(_from_file(config) if config else ()), *_from_variables(), *from_flags):
        if given.name not in _FIELDS:
            raise UsageError(f"{given.place}: there is no setting {given.name!r}. {suggest(given.name, _FIELDS)}")
        if given.value not in (None, ""):
            try:
                values[given.name] = _parsed(_FIELDS[given.name], given.value)
            except UsageError as error:
                raise UsageError(f"{given.place}: {given.name}: {error}") from None
    return {setting.name: values[setting.name] for setting in fields(group) if setting.name in values}


def _parsed(setting: Field[Any], value: object) -> Any:
    if not isinstance(setting.default, tuple):
        if not isinstance(value, str | bool):
            raise UsageError(f"it takes one value, not a {type(value).__name__}.")
        return setting.metadata["parse"](str(value).strip())
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise UsageError("it takes a list of names, as in [etl, 'nightly-*'].")
    return tuple(item.strip() for item in items if item.strip())


def _from_variables() -> Iterator[_Given]:
    for variable, value in os.environ.items():
        name = variable.removeprefix(_PREFIX).lower()
        if variable.startswith(_PREFIX) and name not in _OTHER_VARIABLES:
            yield _Given(name, value, variable)


def _from_file(path: _Path) -> Iterator[_Given]:
    import yaml  # Slow to import, and most commands have no file.

    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise UsageError(f"{path} is over 1 MiB, the limit for a settings file.")
        # Nodes, not values: a queue named `no` or a user named 007 stays text, and a repeated name shows.
        document = yaml.compose(content, yaml.SafeLoader)
    except OSError as error:
        raise UsageError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {error}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a settings file.") from None
    if document is None or document.tag.endswith(":null"):
        return
    if not isinstance(document, yaml.MappingNode):
        raise UsageError(f"{path} must hold lines of `name: value`.")
    seen = set()
    for key, node in document.value:
        name, place = str(key.value).replace("-", "_"), f"{path}, line {key.start_mark.line + 1}"
        if name in seen:  # YAML would keep the last, and a deny list would be lost without a word.
            raise UsageError(f"{place}: {name} is set twice. Join the two.")
        seen.add(name)
        value = [item.value for item in node.value] if isinstance(node, yaml.SequenceNode) else node.value
        if name == "version" and value != "1":
            raise UsageError(f"{place}: this release reads version 1, not {value}. Upgrade yarn-grass.")
        if name != "version" and not node.tag.endswith(":null"):
            yield _Given(name, value, place)
