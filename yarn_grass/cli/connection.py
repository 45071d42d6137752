"""The flags with which every command finds its cluster."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from yarn_grass.settings import load_settings


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and passes the command `settings` in their place."""

    @click.option("--resource-manager", metavar="URL", help="Its web address.  [default: from HADOOP_CONF_DIR]")
    @click.option("--webhdfs", metavar="URL", help="The NameNode's web address.  [default: from HADOOP_CONF_DIR]")
    @click.option("--user", metavar="NAME", help="Who to be on the cluster.  [default: you]")
    @click.option("--config", metavar="FILE", help="A YAML file of settings.")
    @wraps(command)
    def wrapper(
        config: str | None, resource_manager: str | None, webhdfs: str | None, user: str | None, **rest: Any
    ) -> None:
        command(
            settings=load_settings(config, resource_manager=resource_manager, webhdfs=webhdfs, user=user),
            **rest,
        )

    return wrapper
