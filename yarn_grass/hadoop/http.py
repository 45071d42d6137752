"""The one path that every HTTP request takes: timeout, identity, safe retries and error decoding."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from http.cookiejar import DefaultCookiePolicy
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from yarn_grass.errors import ClusterError

_RETRY_WAITS_S = (0.2, 1.0)
_KEPT_CONNECTIONS = 32
_RPC_PORT_REPLY = "Hadoop IPC port"


class UnreachableError(ClusterError):
    """No whole reply came, so a write may or may not have happened."""


class RemoteError(ClusterError):
    """The service answered with an error."""

    def __init__(self, message: str, status: int, exception: str) -> None:
        super().__init__(message)
        self.status = status
        self.exception = exception  # the Java class's simple name, if the reply gave one


class Service:
    """One of Hadoop's web services. `remedy` says what to do when it cannot be reached."""

    def __init__(self, name: str, url: str, user: str, timeout_s: float, remedy: str, retry: bool = True) -> None:
        """A caller that polls, and counts its requests, turns `retry` off."""
        self._retry_waits_s = _RETRY_WAITS_S if retry else ()
        self.name = name
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.user = user
        self.timeout_s = timeout_s
        self._remedy = remedy
        self._session = requests.Session()
        # Like Hadoop's own tools, ignore http_proxy and .netrc.
        self._session.trust_env = False
        # YARN's proxy sets a cookie for each application, and a service sees millions.
        self._session.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        self._session.mount("http://", HTTPAdapter(pool_maxsize=_KEPT_CONNECTIONS))

    def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, str | int] | None = None,
        *,
        body: object = None,
        content: bytes | Iterable[bytes] | None = None,
        accept: str = "application/json, */*;q=0.5",
        cookies: dict[str, str] | None = None,
        stream: bool = False,
        follow: bool = True,
        repeatable: bool = False,
    ) -> requests.Response:
        """Sends to a path under the service, or to a whole URL that the service itself gave.

        A request that got no reply is sent again only if it is a GET or `repeatable`.
        """
        url = self.url + path if path.startswith("/") else path
        identity = {} if "user.name=" in url else {"user.name": self.user}
        headers = {"X-XSRF-Header": "yarn-grass", "Accept": accept}
        if cookies:
            headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in cookies.items())
        if content is not None:
            headers["Content-Type"] = "application/octet-stream"
        waits = list(self._retry_waits_s if method == "GET" or repeatable else ())
        while True:
            try:
                response = self._session.request(
                    method,
                    url,
                    params={**identity, **(params or {})},
                    json=body,
                    data=content,
                    headers=headers,
                    stream=stream,
                    allow_redirects=follow,
                    timeout=self.timeout_s,
                )
            except (requests.RequestException, ValueError) as error:
                if not waits or isinstance(error, requests.Timeout | ValueError):
                    raise UnreachableError(self._unreachable(url, error)) from None
                time.sleep(waits.pop(0))
            else:
                if response.status_code >= 400:
                    raise self._refusal(response)
                return response

    def json(self, method: str, path: str, params: Mapping[str, str | int] | None = None, **how: Any) -> Any:
        response = self.request(method, path, params, **how)
        try:
            return response.json()
        except (ValueError, RecursionError):
            raise ClusterError(
                f"At {self.url}, {self.name} answered {path} with something other than JSON. {self._remedy}"
            ) from None

    def _unreachable(self, url: str, error: Exception) -> str:
        if isinstance(error, requests.Timeout):
            cause = f"no answer in {self.timeout_s:g} s"
        else:
            root: BaseException = error
            while earlier := root.__cause__ or root.__context__:
                root = earlier
            cause = getattr(root, "strerror", None) or type(root).__name__
        return f"Cannot reach {self.name} at {urlsplit(url).netloc.rpartition('@')[2]}: {cause}. {self._remedy}"

    def _refusal(self, response: requests.Response) -> RemoteError:
        exception = ""
        if _RPC_PORT_REPLY in response.text:
            message = (
                f"{self.url} is an RPC port. Give the web port: by default 8088 for a ResourceManager "
                "and 9870 for a NameNode."
            )
        elif response.status_code == 401:
            message = (
                f"At {self.url}, {self.name} asks for authentication "
                f"({response.headers.get('WWW-Authenticate', 'no scheme given')}). "
                "This release supports only Hadoop's simple authentication, as the user in --user."
            )
        else:
            try:
                remote = response.json()["RemoteException"]
                exception, detail = remote["exception"], remote["message"] or remote["exception"]
            except (ValueError, KeyError, TypeError):
                detail = f"HTTP {response.status_code} {response.reason}"
                if response.text and not response.text.lstrip().startswith("<"):
                    detail += f": {response.text[:500]}"
            message = f"Refused by {self.name}: " + detail.split("\n\tat ")[0].strip()
        return RemoteError(message, response.status_code, exception)


@contextmanager
def expected_shape(source: str) -> Iterator[None]:
    """Around the turning of a reply into records."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise ClusterError(f"{source} sent JSON of a shape that this release does not know ({error!r}).") from None


def listed(container: Any, name: str) -> list[Any]:
    """The list under `name`. Hadoop gives null or {} for an empty one, and sometimes a lone object."""
    items = (container or {}).get(name) or []
    return items if isinstance(items, list) else [items]
