"""Settings that commands share. Flags beat YARN_GRASS_* variables, which beat the YAML file.

What none of them gives is left as None here, and `hadoop.cluster` takes it from HADOOP_CONF_DIR.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from yarn_grass.errors import UsageError, suggest
from yarn_grass.units import MIB, parse_duration

_PREFIX = "YARN_GRASS_"
# Variables that are read elsewhere and are not settings.
_OTHER_VARIABLES = {"config", "cache", "sandbox"}
_MAX_FILE_BYTES = MIB


def _setting(default: Any = None, parse: Callable[[str], Any] = str) -> Any:
    return field(default=default, metadata={"parse": parse})


@dataclass(frozen=True)
class Settings:
    resource_manager: str | None = _setting()
    webhdfs: str | None = _setting()
    user: str | None = _setting()
    datanode_host: str | None = _setting()
    staging_dir: str | None = _setting()
    request_timeout: float = _setting(30.0, parse_duration)
    container_timeout: float = _setting(1800.0, parse_duration)


def load_settings(config: str | os.PathLike[str] | None = None, **flags: object) -> Settings:
    config = config or os.environ.get(f"{_PREFIX}CONFIG")
    given = [
        *(_from_file(config) if config else ()),
        *_from_variables(os.environ),
        *((name, value, f"--{name.replace('_', '-')}") for name, value in flags.items()),
    ]
    parsers = {setting.name: setting.metadata["parse"] for setting in fields(Settings)}
    values = {}
    for name, value, place in given:
        if name not in parsers:
            raise UsageError(f"{place}: there is no setting {name!r}. {suggest(name, parsers)}")
        if isinstance(value, list | dict):
            raise UsageError(f"{place}: {name} takes one value, not a {type(value).__name__}.")
        if value not in (None, ""):
            try:
                values[name] = parsers[name](str(value).strip())
            except UsageError as error:
                raise UsageError(f"{place}: {name}: {error}") from None
    return Settings(**values)


def _from_variables(variables: Mapping[str, str]) -> Iterator[tuple[str, object, str]]:
    for variable, value in variables.items():
        name = variable.removeprefix(_PREFIX).lower()
        if variable.startswith(_PREFIX) and name not in _OTHER_VARIABLES:
            yield name, value, variable


def _from_file(path: str | os.PathLike[str]) -> Iterator[tuple[str, object, str]]:
    import yaml  # Slow to import, and most commands have no file.

    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise UsageError(f"{path} is over 1 MiB, the limit for a settings file.")
        document = yaml.safe_load(content) or {}
    except OSError as error:
        raise UsageError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {error}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a settings file.") from None
    if not isinstance(document, dict):
        raise UsageError(f"{path} must hold lines of `name: value`.")
    if (version := document.pop("version", 1)) != 1:
        raise UsageError(f"{path} is of version {version}, and this release reads 1. Upgrade yarn-grass.")
    for name, value in document.items():
        yield str(name).replace("-", "_"), value, str(path)
