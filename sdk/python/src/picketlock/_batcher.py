"""Packs the attempts of many calls into few HTTP requests (rules 28 and 35 to 37)."""

import asyncio
import enum
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import aiohttp

from ._cluster import Cluster
from ._endpoint import Endpoint
from ._errors import JSON
from ._http import NETWORK_ERRORS, never_arrived, parse_object
from ._runtime import Stopwatch, now, spawn
from ._settings import Credentials

MAX_CALLS = 500
MAX_BYTES = 900_000

# A request costs far more CPU than a call in it. So while this many ordinary requests are unanswered, later calls
# collect for the next one, but for no longer than BATCH_DELAY.
MAX_IN_FLIGHT = 2
BATCH_DELAY = 0.01

# Waits share requests only on an endpoint that streams. From CHECK_FROM waits on, one of them checks for that.
CHECK_FROM = 8
CHECK_TIMEOUT = 2.0
CHECK_LEAD = 0.2  # a proxy that buffers delivers its answers closer together than this
CHECK_INTERVAL = 10.0
MAX_WAIT_REQUESTS = 64  # beyond this, the small requests are merged, to save file descriptors


class Lane(enum.Enum):
    """Calls share a request only within a lane."""

    RENEWALS = enum.auto()
    ORDINARY = enum.auto()
    WAITS = enum.auto()
    ALONE = enum.auto()  # for calls that make an older node refuse its whole batch


@dataclass
class Failure:
    """The end of an attempt that got no answer."""

    cause: str
    may_have_arrived: bool


@dataclass(eq=False)
class Attempt:
    """One sending of a call. `deliver` gets its outcome once, unless it is dropped first."""

    body: str
    endpoint: Endpoint
    deliver: Callable[["Attempt", JSON | Failure | None], None]  # None asks for the call to be sent again at once
    credentials_version: int
    awaited_lock: str | None
    request: "Request | None" = None
    over: bool = False


@dataclass(eq=False)
class Request:
    attempts: list[Attempt]
    lane: Lane
    open: int
    checks_streaming: bool = False
    sent: Stopwatch = field(default_factory=Stopwatch)
    heard_at: float = field(default_factory=now)
    task: asyncio.Task[None] = field(init=False)


def finish(attempt: Attempt) -> bool:
    """Marks an attempt as over, and reports whether it was open until now."""
    if attempt.over:
        return False
    attempt.over = True
    if attempt.request:
        attempt.request.open -= 1
    return True


def pack(attempts: list[Attempt], most: int) -> Iterator[list[Attempt]]:
    batch: list[Attempt] = []
    size = 0
    for attempt in attempts:
        if attempt.over:
            continue
        full = len(batch) == most or size + len(attempt.body) > MAX_BYTES
        if batch and (full or attempt.endpoint is not batch[0].endpoint):
            yield batch
            batch, size = [], 0
        batch.append(attempt)
        size += len(attempt.body)
    if batch:
        yield batch


class Batcher:
    def __init__(self, cluster: Cluster, credentials: Credentials) -> None:
        self._cluster, self._credentials = cluster, credentials
        self._ready: dict[Lane, list[Attempt]] = {lane: [] for lane in Lane}
        self._requests: dict[Lane, set[Request]] = {lane: set() for lane in Lane}
        self._flush_is_due = False
        self._delay: asyncio.TimerHandle | None = None
        self._check: Request | None = None

    def add(self, attempt: Attempt, lane: Lane) -> None:
        self._ready[lane].append(attempt)
        self._flush_soon()

    def drop(self, attempt: Attempt) -> None:
        """Gives up on an attempt. A request with no open attempt left is broken off."""
        if finish(attempt) and (request := attempt.request) and request.open == 0:
            self._requests[request.lane].discard(request)
            request.task.cancel()

    def _flush_soon(self) -> None:
        if not self._flush_is_due:
            self._flush_is_due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_is_due = False
        self._send_ready(Lane.RENEWALS, MAX_CALLS)
        self._send_ready(Lane.ALONE, 1)
        if len(self._requests[Lane.ORDINARY]) < MAX_IN_FLIGHT:
            self._send_ordinary()
        elif self._ready[Lane.ORDINARY] and not self._delay:
            self._delay = asyncio.get_running_loop().call_later(BATCH_DELAY, self._send_ordinary)
        if self._ready[Lane.WAITS]:
            self._send_waits()

    def _send_ordinary(self) -> None:
        if self._delay:
            self._delay.cancel()
            self._delay = None
        self._send_ready(Lane.ORDINARY, MAX_CALLS)

    def _send_ready(self, lane: Lane, most: int) -> None:
        ready, self._ready[lane] = self._ready[lane], []
        for batch in pack(ready, most):
            self._send(batch, lane)

    def _send_waits(self) -> None:
        ready, self._ready[Lane.WAITS] = self._ready[Lane.WAITS], []
        requests = self._requests[Lane.WAITS]
        for attempt in ready:
            if attempt.over or attempt.endpoint.streams:
                continue
            if self._check and len(requests) >= MAX_WAIT_REQUESTS:
                self._ready[Lane.WAITS].append(attempt)  # the check will soon tell whether it can share a request
                continue
            request = self._send([attempt], Lane.WAITS)
            if not self._check and len(requests) >= CHECK_FROM and now() >= attempt.endpoint.check_streaming_at:
                self._check, request.checks_streaming = request, True
                asyncio.get_running_loop().call_later(CHECK_TIMEOUT, self._end_check, request, False)
        shared = [attempt for attempt in ready if attempt.endpoint.streams]
        if shared and len(requests) >= MAX_WAIT_REQUESTS:
            self._merge_waits()
        for batch in pack(shared, MAX_CALLS):
            self._send(batch, Lane.WAITS)

    def _merge_waits(self) -> None:
        """Has the calls of the smaller requests sent again, together. A repeated wait keeps its place."""
        requests = sorted(self._requests[Lane.WAITS], key=lambda request: request.open)
        for request in requests[: len(requests) // 2]:
            if request.open < MAX_CALLS // 2 and request.attempts[0].endpoint.streams:
                for attempt in [a for a in request.attempts if not a.over]:
                    self.drop(attempt)
                    attempt.deliver(attempt, None)

    def _end_check(self, request: Request, answered: bool) -> None:
        endpoint = request.attempts[0].endpoint
        if request.open and answered:
            endpoint.streams = True
        elif request.open:
            endpoint.check_streaming_at = now() + CHECK_INTERVAL
        if self._check is request:
            self._check = None
            self._flush_soon()

    def _send(self, batch: list[Attempt], lane: Lane) -> Request:
        request = Request(batch, lane, open=len(batch))
        for attempt in batch:
            attempt.request = request
        self._requests[lane].add(request)
        request.task = spawn(self._exchange(request))
        return request

    async def _exchange(self, request: Request) -> None:
        endpoint, cluster = request.attempts[0].endpoint, self._cluster.id
        calls = [attempt.body for attempt in request.attempts]
        if request.checks_streaming:  # any call that is answered at once will do
            calls.append(json.dumps({"validate": {"lock": request.attempts[0].awaited_lock, "token": 1}}))
        body = f'{{"calls":[{",".join(calls)}]}}'.encode()
        headers = self._credentials.headers() | {"Picket-Cluster": cluster or "", "Content-Type": "application/json"}
        try:
            async with endpoint.connections.request("v1/batch", headers, body) as response:
                if not self._cluster.accepts(endpoint, response, cluster):
                    self._fail(request, f"it is in cluster {endpoint.cluster}", may_have_arrived=False)
                elif response.status == 200:
                    await self._read_answers(request, response)
                    self._fail(request, "the reply broke off")
                else:
                    self._refused(request, response.status, parse_object(await response.read()).get("error"))
        except NETWORK_ERRORS as error:
            self._fail(request, error, may_have_arrived=not never_arrived(error))
        finally:
            self._requests[request.lane].discard(request)
            if self._check is request:
                self._check = None
            self._flush_soon()

    async def _read_answers(self, request: Request, response: aiohttp.ClientResponse) -> None:
        loop, attempts, partial = asyncio.get_running_loop(), request.attempts, b""
        timeout: asyncio.TimerHandle | None = None
        async for chunk in response.content.iter_any():
            request.heard_at = now()
            *lines, partial = (partial + chunk).lstrip().split(b"\n")
            for answer in map(parse_object, lines):
                index = answer.get("index")
                if index == len(attempts) and request.checks_streaming:
                    loop.call_later(CHECK_LEAD, self._end_check, request, True)
                elif isinstance(index, int) and 0 <= index < len(attempts) and finish(attempts[index]):
                    attempts[index].deliver(attempts[index], answer)
            if request.open == 0 and not timeout and not response.content.at_eof():
                # The end of the reply frees the connection for reuse. It never comes if a dropped call still waits.
                timeout = loop.call_later(1, request.task.cancel)
        if timeout:
            timeout.cancel()

    def _refused(self, request: Request, status: int, refusal: object) -> None:
        if status in (400, 413) and len(request.attempts) > 1:
            # Nothing was applied, and one call may be to blame (rule 36).
            for half in pack(request.attempts, math.ceil(len(request.attempts) / 2)):
                self._send(half, request.lane)
        elif isinstance(refusal, dict) and "code" in refusal:
            for attempt in filter(finish, request.attempts):
                attempt.deliver(attempt, {"error": refusal})
        else:
            self._fail(request, f"status {status}, and the reply is not Picket's")

    def _fail(self, request: Request, cause: BaseException | str, may_have_arrived: bool = True) -> None:
        unanswered = [attempt for attempt in request.attempts if attempt.request is request and finish(attempt)]
        if unanswered:
            failure = Failure(self._cluster.fail(unanswered[0].endpoint, cause), may_have_arrived)
            for attempt in unanswered:
                attempt.deliver(attempt, failure)
