"""Which cluster the client talks to, and through which endpoint (rules 18 to 26)."""

import asyncio
import contextlib
import math
from collections.abc import Callable

import aiohttp

from ._endpoint import Endpoint
from ._errors import JSON, DeniedError, InvalidError, PicketError, UntrustedError, final_error, log
from ._http import Pools
from ._runtime import now, spawn
from ._settings import Settings, parse_endpoint

DISCOVERY_TIMEOUT = 1.0  # how long a silent endpoint can delay the adoption of an id
PROBE_INTERVAL = 0.15  # the least time between two rounds of probes
AVOID_TIME = 3.0  # how long a failure keeps the client from following the leader back to that endpoint


class Cluster:
    def __init__(self, settings: Settings, on_change: Callable[[str], None]) -> None:
        """`on_change` must end every lease. It runs before any call goes to another cluster."""
        self.id = settings.cluster
        self.pools = Pools()
        self._settings, self._on_change = settings, on_change
        self._configured = [Endpoint(url, settings.credentials, self.pools) for url in settings.endpoints]
        self._learned: dict[tuple[str, str], Endpoint] = {}  # by the member's name and address
        self._proxied: set[str] | None = None  # members behind the user's proxy, which the client must not bypass
        self._current: Endpoint | None = None
        self._discovery: asyncio.Task[PicketError | None] | None = None
        self._probed_at = -math.inf
        self._warned: set[tuple[str, str, str]] = set()

    def choose(self) -> Endpoint | None:
        """Returns where to send a call, or None if no endpoint is known to lead to the cluster."""
        if self.id and (not self._current or self._current.cluster not in (None, self.id)):
            self._current = min(self._usable(), key=lambda e: (e.cluster is None, e.failed_at), default=None)
        return self._current

    def _usable(self) -> list[Endpoint]:
        configured = [e for e in self._configured if e.cluster in (None, self.id)]
        return configured + [e for e in self._learned.values() if e.cluster == self.id]

    def fail(self, endpoint: Endpoint, cause: BaseException | str) -> str:
        """Moves away from an endpoint that failed or stayed silent, and returns the cause as text."""
        text = endpoint.note_failure(cause)
        if endpoint is self._current:
            self._current = min(self._usable(), key=lambda e: (e.failed_at, e.cluster is None), default=None)
        if now() - self._probed_at >= PROBE_INTERVAL:
            self._probe_all()
        return text

    def accepts(self, endpoint: Endpoint, response: aiohttp.ClientResponse, sent_to: str | None) -> bool:
        """Reports whether a reply is from the client's cluster. Nothing of any other may be used (rule 20)."""
        cluster = response.headers.get("Picket-Cluster")
        if cluster:
            self._note_cluster(endpoint, cluster)
        if (cluster or sent_to) != sent_to or sent_to != self.id:
            return False
        endpoint.note_reply(response)
        leader = response.headers.get("Picket-Leader")
        if leader and leader != endpoint.node and endpoint is self._current:
            for other in self._configured:
                if other.node == leader and other.cluster == self.id and now() - other.failed_at > AVOID_TIME:
                    self._current = other
        return True

    @property
    def untrusted(self) -> bool:
        return all(e.untrusted for e in self._configured)

    def describe(self) -> str:
        """Says what each configured endpoint last said."""
        said = "; ".join(
            f"{e.address}: {e.failure or (f'cluster {e.cluster}' if e.cluster else 'no answer that names a cluster')}"
            for e in self._configured
        )
        return f"cannot reach cluster {self.id} ({said})" if self.id else f"cannot tell which cluster to use ({said})"

    def discover(self) -> asyncio.Task[PicketError | None]:
        """Asks every endpoint for its cluster. The result is an error if asking again would not help."""
        if not self._discovery or self._discovery.done():
            self._discovery = spawn(self._discover())
        return self._discovery

    async def _discover(self) -> PicketError | None:
        self._settings.credentials.reload()
        probes, deadline = self._probe_all(), now() + DISCOVERY_TIMEOUT
        while probes and not self.choose() and now() < deadline:
            _, probes = await asyncio.wait(probes, timeout=deadline - now(), return_when=asyncio.FIRST_COMPLETED)
        named = {e.cluster for e in self._configured if e.cluster}
        # An older node that refuses the key could be of any cluster.
        denied = next((e.denied for e in self._configured if e.denied), None)
        if not self.id and len(named) == 1 and not denied:
            self._adopt(next(iter(named)))
        if self.untrusted:
            return UntrustedError(self.describe())
        return None if self.id else denied

    def learn_members(self) -> None:
        if self._current:
            self._start_probe(self._current)

    def _probe_all(self) -> set[asyncio.Task[None]]:
        self._probed_at = now()
        return {self._start_probe(endpoint) for endpoint in self._configured}

    def _start_probe(self, endpoint: Endpoint) -> asyncio.Task[None]:
        if not endpoint.probe or endpoint.probe.done():
            endpoint.probe = spawn(self._probe(endpoint))
        return endpoint.probe

    async def _probe(self, endpoint: Endpoint) -> None:
        # With Picket-Cluster, an older node of another cluster would refuse, and not name its own.
        status = await endpoint.get("v1/status", self._settings.credentials.headers())
        if not status:
            return
        error = final_error(status["error"]) if isinstance(status.get("error"), dict) else None
        endpoint.denied = error if isinstance(error, DeniedError) and not status["cluster"] else None
        if status["cluster"]:
            self._note_cluster(endpoint, status["cluster"])
        if self.id and status["cluster"] == self.id and status.get("members"):
            self._update_members(status["members"], endpoint.url.scheme == "https")

    def _note_cluster(self, endpoint: Endpoint, cluster: str) -> None:
        endpoint.note_cluster(cluster)
        if cluster == self.id:
            return
        if self.id:
            endpoint.connections.discard()  # behind a balancer, the next connection may reach the right cluster
        votes = sum(e.cluster == cluster and (not self.id or e.steady) for e in self._configured)
        if votes > len(self._configured) / 2 and not self._settings.cluster:
            self._adopt(cluster)
        self._warn_of_strays()

    def _adopt(self, cluster: str) -> None:
        if self.id:
            why = f"most endpoints now lead to cluster {cluster}, in place of {self.id}"
            log.warning("%s; every lock is lost", why)
            self._on_change(why)
        self.id, self._current, self._proxied = cluster, None, None
        self._forget_members(keep=set())
        self._warn_of_strays()

    def _warn_of_strays(self) -> None:
        for e in self._configured:
            if self.id and e.cluster and e.cluster != self.id and (e.address, e.cluster, self.id) not in self._warned:
                self._warned.add((e.address, e.cluster, self.id))
                log.warning("the endpoint %s is in cluster %s, not %s, and is not used", e.address, e.cluster, self.id)

    def _update_members(self, members: list[JSON], tls: bool) -> None:
        configured = {e.address for e in self._configured}
        others = {(m["name"], m["address"]) for m in members if m["address"].lower() not in configured}
        if self._proxied is None:
            self._proxied = {name for name, _ in others} if len(others) == len(members) else set()
        wanted = {(name, address) for name, address in others if name not in self._proxied}
        self._forget_members(keep=wanted)
        for name, address in wanted - self._learned.keys():
            with contextlib.suppress(InvalidError):
                endpoint = Endpoint(parse_endpoint(address, tls), self._settings.credentials, self.pools)
                self._learned[name, address] = endpoint
                spawn(self._verify_member(name, address, endpoint))

    async def _verify_member(self, name: str, address: str, endpoint: Endpoint) -> None:
        """A learned address gets no key until it has shown that it is that member (rule 26)."""
        reply = await endpoint.get("readyz", {})
        if self._learned.get((name, address)) is not endpoint:
            return
        if self.id and reply and endpoint.node == name and reply["cluster"] in (None, self.id):
            endpoint.note_cluster(self.id)
        else:
            self._forget_members(keep=self._learned.keys() - {(name, address)})

    def _forget_members(self, keep: set[tuple[str, str]]) -> None:
        for member in self._learned.keys() - keep:
            endpoint = self._learned.pop(member)
            endpoint.connections.discard()
            if endpoint is self._current:
                self._current = None
