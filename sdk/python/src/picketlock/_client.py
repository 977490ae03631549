"""The two clients."""

import asyncio
import contextlib
import math
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Generic, Literal, TypeVar

from ._async_lock import AsyncLock
from ._base_lock import BaseLock, check_text
from ._call import Call
from ._claims import Claims
from ._election import Leader, Observer, leader_of
from ._errors import JSON, ClosedError, InvalidError, StaleTokenError
from ._lock import Lock
from ._runtime import Duration, milliseconds, process, seconds
from ._settings import Credentials, Settings, StrPath, parse_cluster, parse_endpoints
from ._worker import Job, Worker

L = TypeVar("L", bound=BaseLock)

Mode = Literal["exclusive", "shared"]


def check_integer(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise InvalidError(f"{name} must be an int, not {type(value).__name__}")
    return value


class BaseClient(Generic[L]):
    _lock_type: type[L]

    def __init__(
        self,
        endpoints: str | Iterable[str] | None = None,
        *,
        ttl: Duration = 10,
        outage_timeout: Duration = 15,
        label: str | None = None,
        api_key: str | None = None,
        api_key_file: StrPath | None = None,
        ca_file: StrPath | None = None,
        cluster: str | None = None,
    ) -> None:
        """Checks the options. The first call connects.

        Args:
            endpoints: Nodes or proxies, as HOST, HOST:PORT or URLs. Default: PICKET_ENDPOINTS, or 127.0.0.1:7400.
            ttl: The session's lease: how long locks outlast this process's crash.
            outage_timeout: How long a call tries while no quorum is in reach. A wait with no timeout ignores it.
            label: Shown to whoever finds a lock taken. Default: the script, host and process id.
            api_key: Default: PICKET_API_KEY.
            api_key_file: A file with the key, read again when it changes. Default: PICKET_API_KEY_FILE.
            ca_file: Turns on TLS, and trusts these authorities. Read again when it changes. Default: PICKET_CA_FILE.
            cluster: The id of the only cluster to use. Default: PICKET_CLUSTER, or the id that most endpoints name.
        """
        credentials = Credentials(api_key, api_key_file, ca_file)
        self._settings = Settings(
            endpoints=parse_endpoints(endpoints, credentials.requires_tls),
            credentials=credentials,
            ttl_ms=milliseconds("ttl", ttl),
            outage_timeout=seconds("outage_timeout", outage_timeout),
            label=None if label is None else check_text("label", label),
            cluster=parse_cluster(cluster),
        )
        if not self._settings.outage_timeout:
            raise InvalidError("outage_timeout must be above 0")
        self._closed = False
        # Both are by process, so a forked child starts afresh, and never meets a mutex that was held at the fork.
        self._workers: dict[object, Worker] = {}
        self._mutexes: dict[object, threading.RLock] = {}

    def lock(
        self,
        name: str | Iterable[str],
        *,
        timeout: Duration | None = None,
        shared: bool = False,
        limit: int | None = None,
        permits: int = 1,
        priority: int = 0,
        reentrant: bool = False,
        owner: str | None = None,
        ttl: Duration | None = None,
        min_hold: Duration | None = None,
        max_hold: Duration | None = None,
        label: str | None = None,
        value: str | None = None,
    ) -> L:
        """Returns a lock object. It contacts nobody until it is acquired.

        Args:
            name: The lock's name, or several names that are granted together under one token.
            timeout: How long `with` and the decorator wait before a BusyError. 0 tries once. Default: for ever.
            shared: Makes it a read lock.
            limit: Makes it a semaphore with this many permits.
            permits: How many of the semaphore's permits to take.
            priority: Waiters with a higher priority are served first.
            reentrant: Lets a thread or task enter again, and tells it of deadlocks.
            owner: The same, for a thread of work that you name.
            ttl: Gives the lock a lease of its own, which `extend` can change.
            min_hold: Keeps the lock taken for this long after the grant, even once it is released.
            max_hold: Loses the lock this long after the grant.
            label: Who and why, for people.
            value: Text that others can read while the lock is held.
        """
        names = name if isinstance(name, Iterable) and not isinstance(name, str | bytes) else [name]
        terms: JSON = {"locks": [check_text("a lock's name", n) for n in names]}
        if shared or limit is not None:
            terms["mode"] = "shared"
        # Defaults are left out, because older nodes do not know every field.
        for field, number, default in (("limit", limit, None), ("permits", permits, 1), ("priority", priority, 0)):
            if number is not None and number != default:
                terms[field] = check_integer(field, number)
        if terms.get("limit", 1) < 1 or terms.get("permits", 1) < 1:
            raise InvalidError("limit and permits must be at least 1")
        for field, text in (("owner", owner), ("label", label), ("value", value)):
            if text is not None:
                terms[field] = check_text(field, text)
        for field, duration in (("ttl", ttl), ("min_hold", min_hold or None), ("max_hold", max_hold)):
            if duration is not None:
                terms.setdefault("ttl_ms", self._settings.ttl_ms)
                terms[f"{field}_ms"] = milliseconds(field, duration)
        if "ttl_ms" in terms and (reentrant or owner):
            raise InvalidError("re-entry needs the client's session, so it cannot go with ttl, min_hold or max_hold")
        wait = math.inf if timeout is None or timeout == -1 else seconds("timeout", timeout)
        return self._lock_type(self._get_worker, terms, wait, reentrant and not owner)

    def campaign(
        self,
        election: str,
        value: str,
        *,
        timeout: Duration | None = None,
        priority: int = 0,
        ttl: Duration | None = None,
        label: str | None = None,
    ) -> L:
        """Returns the lock whose holder leads an election and publishes `value`. Release it to resign."""
        return self.lock(election, value=value, timeout=timeout, priority=priority, ttl=ttl, label=label)

    def _get_worker(self) -> Worker:
        key = process()
        if worker := self._workers.get(key):
            return worker
        with self._mutexes.setdefault(key, threading.RLock()):
            if self._closed:
                raise ClosedError("the client is closed")
            if key not in self._workers:
                self._workers[key] = Worker(self._settings)
            return self._workers[key]

    def _begin_close(self) -> Worker | None:
        with self._mutexes.setdefault(process(), threading.RLock()):
            self._closed = True
            worker = self._workers.get(process())
        if worker:
            worker.begin_close()
        return worker

    def _leader_job(self, election: str) -> Job[Leader | None]:
        request = {"name": check_text("election", election)}

        async def leader(claims: Claims) -> Leader | None:
            return leader_of((await Call(claims.caller, "lock", request).run()).body)

        return Job(self._get_worker(), leader)

    def _validate_job(self, lock: str, token: int) -> Job[Mode | None]:
        request = {"lock": check_text("lock", lock), "token": check_integer("token", token)}

        async def validate(claims: Claims) -> Mode | None:
            try:
                mode: Mode = (await Call(claims.caller, "validate", request).run()).body["mode"]
            except StaleTokenError:
                return None
            return mode

        return Job(self._get_worker(), validate)

    def _observe_jobs(self, election: str) -> Iterator[Job[Leader | None]]:
        observer = Observer(check_text("election", election))
        while True:
            yield Job(self._get_worker(), lambda claims: observer.next_change(claims.caller))


class Client(BaseClient[Lock]):
    """A client for threads. Make one and share it: its callers exclude each other as separate programs do."""

    _lock_type = Lock

    def leader(self, election: str) -> Leader | None:
        """Returns an election's leader, or None if nobody leads."""
        return self._leader_job(election).wait()

    def observe(self, election: str) -> Iterator[Leader | None]:
        """Yields the leader or None, and then each change, until the client closes. A slow reader gets the latest."""
        with contextlib.suppress(ClosedError):
            for job in self._observe_jobs(election):
                yield job.wait()

    def validate(self, lock: str, token: int) -> Mode | None:
        """Returns the mode in which a token holds a lock, or None. Unlike a fence, this can be stale on arrival."""
        return self._validate_job(lock, token).wait()

    def close(self) -> None:
        """Ends every wait, loses and releases every lock, and stops the thread, within 3 s. Stop the work first."""
        if worker := self._begin_close():
            worker.join()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(BaseClient[AsyncLock]):
    """A client for asyncio. It belongs to no event loop, so one can serve a whole program."""

    _lock_type = AsyncLock

    async def leader(self, election: str) -> Leader | None:
        """Returns an election's leader, or None if nobody leads."""
        return await self._leader_job(election).wait_async()

    async def observe(self, election: str) -> AsyncIterator[Leader | None]:
        """Yields the leader or None, and then each change, until the client closes. A slow reader gets the latest."""
        with contextlib.suppress(ClosedError):
            for job in self._observe_jobs(election):
                yield await job.wait_async()

    async def validate(self, lock: str, token: int) -> Mode | None:
        """Returns the mode in which a token holds a lock, or None. Unlike a fence, this can be stale on arrival."""
        return await self._validate_job(lock, token).wait_async()

    async def close(self) -> None:
        """Ends every wait, loses and releases every lock, and stops the thread, within 3 s. Stop the work first."""
        if worker := self._begin_close():
            await asyncio.wrap_future(worker.stopped)
            worker.join()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
