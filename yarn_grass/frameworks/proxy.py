"""Requests to a running application's master, through YARN's proxy."""

from collections.abc import Callable, Mapping
from typing import Any

import requests

from yarn_grass.errors import ClusterError
from yarn_grass.frameworks.adapter import DeniedError, MasterAbsentError
from yarn_grass.hadoop.http import Service
from yarn_grass.hadoop.replies import RemoteError
from yarn_grass.hadoop.resource_manager import Application, ResourceManager

MASTER = "The job's ApplicationMaster"


class Proxy:
    """The way to every job's master: the ResourceManager's own proxy, or a standalone one."""

    def __init__(self, yarn: ResourceManager) -> None:
        remedy = "It may be ending, or overloaded."
        self.service = Service("the job's ApplicationMaster", yarn.endpoints, yarn.access, remedy, retry=False)
        self.standalone = False


class MasterApi:
    def __init__(
        self,
        proxy: Proxy,
        application: Application,
        root: str,
        before_request: Callable[[], object],
        acls: Mapping[str, str],
    ) -> None:
        """`acls` has the setting that lets a user in, for each method."""
        self._proxy = proxy
        self._application = application
        self._root = root
        self._before_request = before_request
        self._acls = acls
        self._approval: dict[str, str] = {}

    def get(self, path: str, **query: str | int) -> Any:
        return self._send("GET", path, query, None)

    def put(self, path: str, body: object) -> None:
        """It never waits for `before_request`."""
        self._send("PUT", path, {}, body)

    def _send(self, method: str, path: str, query: Mapping[str, str | int], body: object) -> Any:
        response = self._through_proxy(method, path, query, body)
        approval = {name: value for name, value in response.cookies.items() if name.startswith("checked_")}
        if approval and "html" in response.headers.get("Content-Type", ""):
            # A secure proxy's warning page for anyone but the owner. The request did nothing.
            self._approval = approval
            response = self._through_proxy(method, path, query, body)
        if response.is_redirect:
            raise MasterAbsentError("Its ApplicationMaster is starting or has ended.")
        try:
            return response.json()
        except (ValueError, RecursionError):
            form = "nothing" if not response.content else "HTML" if response.text.lstrip()[:1] == "<" else "broken JSON"
            raise ClusterError(f"{MASTER} answered with {form}.") from None

    def _through_proxy(self, method: str, path: str, query: Mapping[str, str | int], body: object) -> requests.Response:
        tracking_url = self._application.tracking_url.rstrip("/")
        own = f"/proxy/{self._application.id}"
        can_go_direct = tracking_url.endswith(own)  # Only ever a proxy, never an address that a job chose.
        standalone = self._proxy.standalone and can_go_direct
        # A whole URL, since a standby's proxy answers too, though it knows no job, and must not pass for active.
        proxy_url = tracking_url if standalone else self._proxy.service.endpoints.active + own
        url = f"{proxy_url}{self._root}{path}"
        approved = {**query, **({"proxyapproved": "true"} if self._approval else {})}
        if method == "GET":
            self._before_request()
        try:
            return self._proxy.service.request(method, url, approved, body=body, cookies=self._approval, follow=False)
        except RemoteError as error:
            if error.status == 404 and not error.exception and can_go_direct and not standalone:
                self._proxy.standalone = True
                try:
                    return self._through_proxy(method, path, query, body)
                except ClusterError as second:
                    self._proxy.standalone = isinstance(second, DeniedError)
                    raise
            raise self._explained(method, error) from None

    def _explained(self, method: str, error: RemoteError) -> ClusterError:
        user, is_write = self._proxy.service.access.who, method == "PUT"
        if error.is_by_job_acl or (is_write and "AccessControlException" in error.exception + str(error)):
            action = "kill this job's attempts" if is_write else "read this job's tasks"
            return DeniedError(f"{user} may not {action}. Add that user to {self._acls[method]}.")
        return MasterAbsentError("Its ApplicationMaster has ended.") if error.status == 404 else error
