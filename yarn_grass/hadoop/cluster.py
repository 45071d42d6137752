"""Finds the cluster: settings first, then Hadoop's own configuration."""

import getpass
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from yarn_grass.config.settings import Settings
from yarn_grass.config.values import octal_umask
from yarn_grass.errors import UsageError
from yarn_grass.hadoop import configuration as addresses
from yarn_grass.hadoop.configuration import UMASK, Configuration

if TYPE_CHECKING:
    from yarn_grass.hadoop.authentication import Access
    from yarn_grass.hadoop.resource_manager import ResourceManager
    from yarn_grass.hadoop.webhdfs import WebHdfs

UNKNOWN_FS = "hdfs://"  # Behind a gateway. Before a path, it means whichever is the nodes' default.
_MOUNTS_SHOWN = 20
_DEFAULT = "hdfs"  # the name of the default file system's token


class Cluster:
    """Nothing is read or imported until it is asked for, so a local job pays nothing for this."""

    def __init__(
        self,
        settings: Settings,
        configuration: Configuration | None = None,
        tokens: Mapping[str, str] | None = None,
        name_service: str = "",
        transfer_tokens: Mapping[str, str] | None = None,
    ) -> None:
        """Tokens are as `delegation_tokens` and `transfer_tokens` gave them. `name_service` is for another HDFS."""
        self.settings = settings
        self.name_service = name_service
        self._configuration = configuration
        self._tokens = tokens or {}
        self._transfer_tokens = transfer_tokens or {}
        self._others: dict[str, Cluster] = {}

    @classmethod
    def on_node(cls, client_settings: Settings, default_fs: str | None, tokens: Mapping[str, str]) -> "Cluster":
        """The client may have come through a gateway, so a node prefers its own way to the same HDFS."""
        configuration = Configuration.on_node()
        webhdfs, authority = client_settings.webhdfs or "", addresses.default_authority(configuration)
        if authority and default_fs in (UNKNOWN_FS, f"hdfs://{authority}"):
            own = addresses.name_node_urls(configuration, authority)
            webhdfs = ",".join(sorted(own, key=webhdfs.partition(",")[0].__ne__))  # The active one first.
            default_fs = f"hdfs://{authority}"
        cluster = cls(replace(client_settings, webhdfs=webhdfs), configuration, tokens)
        cluster.default_fs = default_fs or UNKNOWN_FS  # A token is no right to ask the NameNode.
        return cluster

    def settings_for_nodes(self) -> Settings:
        """With nothing that is a secret, or names one."""
        ours = Settings(user=self.user, webhdfs=str(self.hdfs.endpoints), umask=self.umask)
        kept = ("ca_file", "staging_dir", "request_timeout", "container_timeout")
        return replace(ours, **{name: getattr(self.settings, name) for name in kept})

    def settings_for_local_workers(self) -> Settings:
        """Settled here, since a worker's environment may say otherwise."""
        has_login = bool(self.hdfs.endpoints.logins)
        webhdfs = self.settings.webhdfs if has_login else str(self.hdfs.endpoints)
        return replace(self.settings, webhdfs=webhdfs, user=self.access.user, umask=self.umask)

    @cached_property
    def configuration(self) -> Configuration:
        return self._configuration or Configuration.from_environment()

    @cached_property
    def access(self) -> "Access":
        from yarn_grass.hadoop.authentication import Access, Kerberos

        settings = self.settings
        user = settings.user or os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
        kerberos = Kerberos(settings.keytab, settings.principal)
        return Access(user, settings.request_timeout, kerberos, settings.password_file, settings.ca_file)

    @property
    def user(self) -> str:
        return self.access.who

    @cached_property
    def resource_manager(self) -> "ResourceManager":
        from yarn_grass.hadoop.resource_manager import ResourceManager

        urls = self.settings.resource_manager or addresses.resource_manager_urls(self.configuration)
        if not urls:
            raise self._not_found("ResourceManager", "resource_manager", 8088)
        return ResourceManager.at(urls, self.access)

    @cached_property
    def hdfs(self) -> "WebHdfs":
        from yarn_grass.hadoop.webhdfs import WebHdfs

        authority = None if self.settings.webhdfs else self._authority
        urls = addresses.name_node_urls(self.configuration, authority) if authority else self.settings.webhdfs
        if not urls:
            raise self._not_found("NameNode", "webhdfs", 9870)
        return WebHdfs(
            urls,
            self.access,
            self.settings.datanode_host,
            self._tokens.get(self._token_name),
            lambda: self.umask,
            transfer_token=self._transfer_tokens.get(self._token_name),
        )

    @cached_property
    def umask(self) -> str:
        """In octal. HDFS leaves it to each client to apply, so one with no configuration asks for the NameNode's."""
        text = self.settings.umask or self.configuration.get(UMASK)
        if not text and not self.configuration.folder:
            text = self.hdfs.setting(UMASK)
        try:
            return octal_umask(text or "022")
        except UsageError as error:
            raise UsageError(f"{UMASK}: {error} Correct it, or set YARN_GRASS_UMASK.") from None

    @cached_property
    def history_server_url(self) -> str:
        if not (url := self.settings.history_server or addresses.history_server_url(self.configuration)):
            raise self._not_found("history server", "history_server", 19888)
        return url

    @cached_property
    def default_fs(self) -> str:
        """The `hdfs://authority` of the file system behind `hdfs`."""
        if self.settings.default_fs or not self.settings.webhdfs:
            authority = self._authority
        elif (service := self.hdfs.setting("dfs.nameservice.id")) and self.hdfs.setting(f"dfs.ha.namenodes.{service}"):
            authority = service  # As fs.defaultFS, each of a pair gives its own address.
        else:
            authority = addresses.authority_of(self.hdfs.setting("fs.defaultFS") or "") or self._authority
        return f"hdfs://{authority or ''}"

    @property
    def protects_traffic(self) -> bool:
        """Whether it uses Kerberos or https, or signs or encrypts its RPC or its blocks. Ask once it has been used."""
        site = self.configuration
        levels = ",".join(site.get(name) or "" for name in ("hadoop.rpc.protection", "dfs.data.transfer.protection"))
        switches = (site.get(name) or "" for name in ("dfs.encrypt.data.transfer", "mapreduce.shuffle.ssl.enabled"))
        return (
            self.access.was_challenged
            or any(url.startswith("https:") for url in (self.hdfs.url, self.resource_manager.url))
            or any(level in levels.lower() for level in ("integrity", "privacy"))
            or any(switch.lower() == "true" for switch in switches)
        )

    def on_name_service(self, name: str) -> "Cluster | None":
        """The same cluster with another of its file systems, if the configuration has one of that name."""
        if name not in self._others and name in addresses.name_services(self.configuration):
            settings = replace(self.settings, webhdfs=None, default_fs=None)
            self._others[name] = Cluster(settings, self.configuration, self._tokens, name, self._transfer_tokens)
        return self._others.get(name)

    def delegation_tokens(self) -> dict[str, str]:
        """One for each file system that has been used, which YARN renews. None on a cluster without Kerberos."""
        if not self.access.was_challenged:
            return {}
        name = "yarn.resourcemanager.principal"
        renewer = self.configuration.get(name) or self.resource_manager.setting(name) or "yarn"
        renewer = renewer.replace("_HOST", self.resource_manager.host)
        tokens = {each._token_name: each._new_token(renewer) for each in (self, *self._others.values())}
        return {name: token for name, token in tokens.items() if token}

    def transfer_tokens(self) -> dict[str, str]:
        """For local workers, each of whose attempts would otherwise leave a token of its own in the NameNode."""
        tokens = {each._token_name: each.hdfs.transfers.take_token() for each in (self, *self._others.values())}
        return {name: token for name, token in tokens.items() if token}

    def _new_token(self, renewer: str) -> str | None:
        authority = self.default_fs.removeprefix("hdfs://")
        is_told = self.settings.default_fs or self.settings.webhdfs
        is_paired = addresses.has_standby(self.configuration, authority) or (
            is_told and authority and ":" not in authority
        )
        return self.hdfs.delegation_token(renewer, f"ha-hdfs:{authority}" if is_paired else None)

    @property
    def _token_name(self) -> str:
        return f"{_DEFAULT}:{self.name_service}".rstrip(":")

    @property
    def _authority(self) -> str | None:
        given = self.name_service or addresses.authority_of(self.settings.default_fs or "")
        if not given and (mounts := addresses.view_mounts(self.configuration)) is not None:
            raise _view_refusal(self.configuration.get("fs.defaultFS"), mounts)
        return given or addresses.default_authority(self.configuration)

    def _not_found(self, daemon: str, setting: str, port: int) -> UsageError:
        folder = self.configuration.folder
        cause = f"the configuration in {folder} names none" if folder else "HADOOP_CONF_DIR is not set"
        ways = f"Give --{setting.replace('_', '-')} http://HOST:{port} or set YARN_GRASS_{setting.upper()}"
        return UsageError(
            f"Cannot find the {daemon}: {cause}. {ways}, or start a cluster to try with "
            '`yarn-grass sandbox up` and `eval "$(yarn-grass sandbox env)"`.'
        )


def _view_refusal(view: str | None, mounts: Mapping[str, str]) -> UsageError:
    table = "".join(f"\n  {point} is {target}" for point, target in sorted(mounts.items())[:_MOUNTS_SHOWN])
    return UsageError(
        f"The default file system, {view}, is a ViewFs, whose mount table yarn-grass does not follow. Name the HDFS "
        f"that holds your home in YARN_GRASS_DEFAULT_FS, and give each path as it is in its own HDFS.{table}"
    )
