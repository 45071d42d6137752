"""An application's private folder in HDFS."""

import time
from contextlib import suppress
from urllib.parse import quote

from yarn_grass.errors import ClusterError, UsageError
from yarn_grass.hadoop.cluster import Cluster
from yarn_grass.hadoop.resource_manager import Archive
from yarn_grass.storage.hdfs import HdfsLocation
from yarn_grass.storage.location import Location

JOURNAL = "journal"
_ABANDONED_AFTER_MS = 24 * 3600 * 1000


def make_staging(cluster: Cluster, application_id: str) -> Location:
    named = (cluster.settings.staging_dir or f"{cluster.hdfs.home()}/.yarn-grass").removeprefix("hdfs://")
    if not named.startswith("/"):
        raise UsageError(f"The setting staging_dir is {named!r}, and must be an absolute path in HDFS.")
    staging = HdfsLocation(named, cluster) / application_id
    try:
        staging.make_folder(private=True)
    except ClusterError as error:
        raise ClusterError(f"Cannot make {staging}. {error} Name another place in YARN_GRASS_STAGING_DIR.") from None
    _sweep(staging.parent, cluster)
    return staging


def archive_at(location: Location) -> Archive:
    if not (entry := location.entry()) or entry.is_folder:
        raise UsageError(f"The archive {location} does not exist, or is a folder.")
    return Archive(location.uri.removesuffix(location.path) + quote(location.path), entry.size, entry.modified)


def _sweep(parent: Location, cluster: Cluster) -> None:
    """Removes what clients that were killed outright left behind, once YARN says that their runs are over."""
    with suppress(ClusterError):
        for entry in parent.children(lambda name: name.startswith("application_")):
            with suppress(ClusterError):
                if time.time() * 1000 - entry.modified > _ABANDONED_AFTER_MS:
                    application = cluster.resource_manager.application(entry.location.name)
                    if application.ended and application.user == cluster.user:
                        entry.location.delete()
