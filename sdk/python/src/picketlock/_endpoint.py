"""What the client knows about one address."""

import asyncio
import math

import aiohttp
from yarl import URL

from ._errors import JSON, DeniedError
from ._http import NETWORK_ERRORS, Connections, Pools, describe, parse_object
from ._runtime import now
from ._settings import Credentials

PROBE_TIMEOUT = 3.0

# Before the client follows an endpoint to another cluster, the endpoint must name it this steadily (rule 21).
STEADY_REPLIES = 10
STEADY_TIME = 2.0
STEADY_TIME_AFTER_FLAPPING = 60.0


class Endpoint:
    """An address that leads to one node or to several."""

    def __init__(self, url: URL, credentials: Credentials, pools: Pools) -> None:
        self.url = url
        self.address = f"{url.host_subcomponent}:{url.port}"
        self.connections = Connections(url, credentials, pools)
        self.node: str | None = None
        self.cluster: str | None = None
        self.failure: str | None = None
        self.failed_at = -math.inf
        self.untrusted = False
        self.denied: DeniedError | None = None
        """Its latest refusal of the key, if that named no cluster."""
        self.probe: asyncio.Task[None] | None = None
        self.streams = False
        """Whether it has delivered one answer of a batch while another call was waiting (rule 35)."""
        self.check_streaming_at = 0.0
        self._streak = 0
        self._streak_since = 0.0
        self._clusters_named: set[str] = set()
        self._flapped = False

    @property
    def steady(self) -> bool:
        needed = STEADY_TIME_AFTER_FLAPPING if self._flapped else STEADY_TIME
        return self._streak >= STEADY_REPLIES and now() - self._streak_since >= needed

    def note_cluster(self, cluster: str) -> None:
        if cluster != self.cluster:
            self._flapped |= cluster in self._clusters_named
            self._clusters_named.add(cluster)
            self.cluster, self._streak, self._streak_since = cluster, 0, now()
        self._streak += 1

    def note_reply(self, response: aiohttp.ClientResponse) -> None:
        self.node, self.failure, self.untrusted = response.headers.get("Picket-Node"), None, False

    def note_failure(self, cause: BaseException | str) -> str:
        self.untrusted = isinstance(cause, aiohttp.ClientConnectorCertificateError)
        self.failure = cause if isinstance(cause, str) else describe(cause)
        self.failed_at = now()
        return f"{self.address}: {self.failure}"

    async def get(self, path: str, headers: dict[str, str]) -> JSON | None:
        """Returns the reply's body, with the cluster that it names as `cluster`. A failure gives None."""
        try:
            return await asyncio.wait_for(self._get(path, headers), PROBE_TIMEOUT)
        except NETWORK_ERRORS as error:
            self.note_failure("no answer" if isinstance(error, asyncio.TimeoutError) else error)
            self.connections.discard()
            return None

    async def _get(self, path: str, headers: dict[str, str]) -> JSON:
        async with self.connections.request(path, headers) as response:
            body = parse_object(await response.read())
            if not body and "Picket-Node" not in response.headers:
                raise ConnectionError(f"status {response.status}, and the reply is not Picket's")
            self.note_reply(response)
            return body | {"cluster": response.headers.get("Picket-Cluster") or body.get("cluster")}
