"""Connections to one endpoint, through aiohttp."""

import asyncio
import contextlib
import ipaddress
import json
import socket
import threading
import urllib.request
from collections.abc import AsyncIterator

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from ._errors import JSON
from ._runtime import spawn
from ._settings import Credentials

NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, asyncio.TimeoutError)


def parse_object(text: bytes) -> JSON:
    """Returns a JSON object, or an empty one for anything else."""
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def never_arrived(error: BaseException) -> bool:
    return isinstance(error, aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError)


def describe(error: BaseException) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted: {error.certificate_error}"
    if isinstance(error, aiohttp.ClientResponseError):  # its own text has a URL, perhaps with a proxy's password
        return f"status {error.status}: {error.message}"
    return str(error) or type(error).__name__


def find_proxy(url: URL) -> str | None:
    """Applies HTTPS_PROXY and NO_PROXY (rule 31). aiohttp's trust_env would also read .netrc, for each request."""
    proxy = urllib.request.getproxies_environment().get("https")
    if not proxy or url.scheme != "https" or url.host == "localhost":
        return None
    with contextlib.suppress(ValueError):
        if ipaddress.ip_address(url.host or "").is_loopback:
            return None
    if urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class Resolver(AbstractResolver):
    """Looks a name up for each new connection, and begins with another address after a failure (rule 24).

    It has its own threads, because executors refuse work once the main thread has ended, while other threads may
    still hold locks. Connections that are opened together share one look-up.
    """

    def __init__(self) -> None:
        self.rotation = 0
        self._lookups: dict[str, asyncio.Future[list[ResolveResult] | OSError]] = {}

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        if host not in self._lookups:
            loop = asyncio.get_running_loop()
            threading.Thread(target=self._look_up, args=(loop, host, port), name="picketlock-dns", daemon=True).start()
            self._lookups[host] = loop.create_future()
        found = await asyncio.shield(self._lookups[host])
        if isinstance(found, OSError):
            raise found
        first = self.rotation % len(found)
        return found[first:] + found[:first]

    def _look_up(self, loop: asyncio.AbstractEventLoop, host: str, port: int) -> None:
        found: list[ResolveResult] | OSError
        try:
            found = [
                ResolveResult(hostname=host, host=str(address[0]), port=port, family=family, proto=proto, flags=0)
                for family, _, proto, _, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            ]
        except (OSError, UnicodeError) as error:
            found = OSError(None, str(error))
        with contextlib.suppress(RuntimeError):  # the client has closed
            loop.call_soon_threadsafe(lambda: self._lookups.pop(host).set_result(found))

    async def close(self) -> None:
        pass


class Pools:
    """All of a client's connection pools, with the number of requests in each."""

    def __init__(self) -> None:
        self.requests: dict[aiohttp.ClientSession, int] = {}

    def open(self, resolver: Resolver) -> aiohttp.ClientSession:
        pool = aiohttp.ClientSession(
            # With no limit, a renewal or a release never waits for a connection (rule 28).
            connector=aiohttp.TCPConnector(limit=0, resolver=resolver, use_dns_cache=False),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self.requests[pool] = 0
        return pool

    async def close(self, pool: aiohttp.ClientSession) -> None:
        await pool.close()
        self.requests.pop(pool, None)


class Connections:
    """The connections to one URL."""

    def __init__(self, url: URL, credentials: Credentials, pools: Pools) -> None:
        self._url, self._credentials, self._pools = url, credentials, pools
        self._proxy = find_proxy(url)
        self._resolver = Resolver()
        self._pool: aiohttp.ClientSession | None = None

    @contextlib.asynccontextmanager
    async def request(
        self, path: str, headers: dict[str, str], body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        pool = self._pool = self._pool or self._pools.open(self._resolver)
        self._pools.requests[pool] += 1
        try:
            async with pool.request(
                "GET" if body is None else "POST",
                self._url / path,
                headers=headers,
                data=body,
                allow_redirects=False,
                proxy=self._proxy,
                ssl=self._credentials.tls() if self._url.scheme == "https" else True,
            ) as response:
                yield response
        finally:
            self._pools.requests[pool] -= 1
            self._close_if_retired(pool)

    def discard(self) -> None:
        """Makes later requests use fresh connections. Open requests go on."""
        pool, self._pool = self._pool, None
        if pool:
            self._resolver.rotation += 1
            self._close_if_retired(pool)

    def _close_if_retired(self, pool: aiohttp.ClientSession) -> None:
        if pool is not self._pool and self._pools.requests[pool] == 0:
            spawn(self._pools.close(pool))
