"""One call, repeated with the same id until it has an answer or its time is up (rule 2)."""

import asyncio
import copy
import json
import math
import random
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ._batcher import Attempt, Batcher, Failure, Lane
from ._cluster import Cluster
from ._errors import JSON, DeniedError, LostError, PicketError, UnavailableError, UntrustedError, final_error
from ._runtime import Stopwatch, now, wake
from ._settings import Settings

LATE = 1.5  # when to send another attempt beside one that has no answer (rule 29)
SILENT_WAIT = 2.5  # the same for a wait, which may lose its place after 5 s without a request (rule 33)
CUT_WAIT = 0.5  # a wait that broke after this long was cut by a proxy, which is no outage (rule 32)
PARKED_WAIT = 4.0  # only a queued wait outlasts the 3 s for which a node keeps a call during an election
MAX_OPEN_ATTEMPTS = 5
MAX_WAIT = 7 * 24 * 3600.0
FIRST_PAUSE = 0.005
LONGEST_PAUSE = 0.4
OVERLOAD_PAUSE = 1.0


class Reply(NamedTuple):
    body: JSON
    sent: Stopwatch  # started before the attempt that got this reply was sent (rule 5)


class Caller:
    """What all of a client's calls share."""

    def __init__(self, settings: Settings, on_cluster_change: Callable[[str], None]) -> None:
        self.settings = settings
        self.cluster = Cluster(settings, on_cluster_change)
        self.batcher = Batcher(self.cluster, settings.credentials)
        self.calls: set[Call] = set()


class Call:
    def __init__(
        self,
        caller: Caller,
        name: str,
        request: JSON,
        *,
        lane: Lane = Lane.ORDINARY,
        deadline: float | None = None,
        wait_until: float | None = None,
        persistent: bool = False,
        late: Callable[[], float] = lambda: LATE,
    ) -> None:
        """Prepares a call.

        It fails at `deadline`, which defaults to the outage timeout. With `wait_until` it is a wait, and each attempt
        has what is left as `wait_ms`. A `persistent` call retries after every refusal but `ended`.
        """
        self._caller, self._name, self._request = caller, name, request
        self._lane = lane if wait_until is None or lane is Lane.ALONE else Lane.WAITS
        self._deadline = now() + caller.settings.outage_timeout if deadline is None else deadline
        self._wait_until, self._persistent = wait_until, persistent
        self._late = late if wait_until is None else lambda: SILENT_WAIT
        self._attempts: list[Attempt] = []  # those with no outcome yet, oldest first
        self._outcomes: deque[tuple[Attempt, JSON | Failure | None]] = deque()
        self._wakeup: asyncio.Future[None] | None = None
        self._aborted: PicketError | None = None
        self._latest: Attempt | None = None  # None during a pause
        self._due = 0.0  # when to send the next attempt
        self._pause = FIRST_PAUSE
        self._failing_since: float | None = None
        self._may_have_applied = False
        self.attempted = False
        self.cause: str | None = None

    @property
    def outcome_unknown(self) -> bool:
        """Whether an attempt may have taken effect unseen. A later refusal does not settle that (rule 42)."""
        return "id" in self._request and (self._may_have_applied or any(a.request for a in self._attempts))

    def abort(self, error: PicketError) -> None:
        self._aborted = copy.copy(error)
        self._wake()

    async def run(self) -> Reply:
        self._caller.calls.add(self)
        try:
            while True:
                if self._aborted:
                    raise self._aborted
                if self._outcomes:
                    if reply := self._handle(*self._outcomes.popleft()):
                        return reply
                elif now() >= self._deadline:
                    raise self._unavailable()
                elif now() < self._due:
                    await self._sleep(min(self._due, self._deadline))
                elif self._latest:
                    self._handle_silence(self._latest)
                else:
                    await self._attempt()
        finally:
            self._caller.calls.discard(self)
            for attempt in self._attempts:
                self._caller.batcher.drop(attempt)

    def _deliver(self, attempt: Attempt, outcome: JSON | Failure | None) -> None:
        self._outcomes.append((attempt, outcome))
        self._wake()

    def _wake(self) -> None:
        if self._wakeup:
            wake(self._wakeup)

    async def _sleep(self, until: float) -> None:
        loop = asyncio.get_running_loop()
        self._wakeup = loop.create_future()
        timer = loop.call_later(until - now(), self._wake)
        try:
            await self._wakeup
        finally:
            timer.cancel()

    async def _attempt(self) -> None:
        cluster = self._caller.cluster
        endpoint = cluster.choose()
        if not endpoint:
            error = await asyncio.shield(cluster.discover())
            if error and not self._persistent:
                raise copy.copy(error)
            if not cluster.choose():
                self._retry(cluster.describe())
            return
        request, awaited_lock = self._request, None
        if self._wait_until is not None:
            request = request | {"wait_ms": math.ceil(min(max(self._wait_until - now(), 0), MAX_WAIT) * 1000)}
            awaited_lock = request.get("name") or request["locks"][0]
        version = self._caller.settings.credentials.version
        self._latest = Attempt(json.dumps({self._name: request}), endpoint, self._deliver, version, awaited_lock)
        self._attempts.append(self._latest)
        self._due, self.attempted = now() + self._late(), True
        self._caller.batcher.add(self._latest, self._lane)

    def _handle_silence(self, attempt: Attempt) -> None:
        """Has the call sent again on another connection, and still listens to the earlier attempts (rule 27)."""
        is_wait, request = self._wait_until is not None, attempt.request
        heard_at = request.heard_at if request else now()
        if (is_wait or not request) and now() < heard_at + self._late():
            self._due = heard_at + self._late()
            return
        self.cause = self._caller.cluster.fail(attempt.endpoint, "no answer")
        attempt.endpoint.connections.discard()
        if is_wait:  # a proxy that buffers makes every long wait silent, so this is no outage
            attempt.endpoint.streams = False
            self._note_queued()
        if len(self._attempts) >= (2 if is_wait else MAX_OPEN_ATTEMPTS):
            self._may_have_applied = True
            self._caller.batcher.drop(self._attempts.pop(0))
        self._latest = None

    def _handle(self, attempt: Attempt, outcome: JSON | Failure | None) -> Reply | None:
        assert attempt.request
        self._attempts.remove(attempt)
        sent = attempt.request.sent
        if isinstance(outcome, dict) and isinstance(body := outcome.get(self._name), dict):
            return Reply(body, sent)
        if outcome is None:
            self._may_have_applied = True
            if attempt is self._latest:
                self._latest, self._due = None, 0
            return None
        if isinstance(outcome, Failure):
            cause, queued_after = self._handle_failure(attempt, outcome), CUT_WAIT
        else:
            refusal = outcome.get("error") or {"code": "outcome_unknown", "message": "the answer is not Picket's"}
            cause, queued_after = self._handle_refusal(attempt, refusal), PARKED_WAIT
        if self._wait_until is not None and sent.elapsed() > queued_after:
            self._note_queued()
        if attempt is self._latest:
            self._retry(cause)
        return None

    def _handle_failure(self, attempt: Attempt, failure: Failure) -> str:
        self._may_have_applied |= failure.may_have_arrived
        if self._caller.cluster.untrusted and not self._credentials_changed(attempt) and not self._persistent:
            raise UntrustedError(failure.cause, self.outcome_unknown)
        return failure.cause

    def _handle_refusal(self, attempt: Attempt, refusal: JSON) -> str:
        """Raises the error if the refusal is final, and otherwise returns the cause of the retry."""
        error, message = final_error(refusal), str(refusal.get("message"))
        if isinstance(error, DeniedError) and self._credentials_changed(attempt):
            return message
        if error and (isinstance(error, LostError) or not self._persistent):
            self.cause = message
            raise self._unavailable() if isinstance(error, DeniedError) and self.outcome_unknown else error
        self._may_have_applied |= refusal.get("code") == "outcome_unknown"
        if error:
            self._pause = LONGEST_PAUSE
        elif refusal.get("code") == "overloaded":
            self._pause = LONGEST_PAUSE if self._lane is Lane.RENEWALS else OVERLOAD_PAUSE
        else:
            self._caller.cluster.fail(attempt.endpoint, message)
        return f"{attempt.endpoint.address}: {message}"

    def _credentials_changed(self, attempt: Attempt) -> bool:
        return self._caller.settings.credentials.reload() != attempt.credentials_version

    def _note_queued(self) -> None:
        """Time in a lock's queue is no outage (rule 30)."""
        self._pause, self._failing_since = FIRST_PAUSE, None

    def _retry(self, cause: str) -> None:
        self.cause, self._latest = cause, None
        self._failing_since = self._failing_since or now()
        limited = self._deadline < math.inf and not self._persistent
        if limited and now() - self._failing_since >= self._caller.settings.outage_timeout:
            raise self._unavailable()
        self._due = now() + self._pause * random.uniform(0.5, 1)
        self._pause = min(self._pause * 2, LONGEST_PAUSE)

    def _unavailable(self) -> UnavailableError:
        outcome = "may have taken effect" if self.outcome_unknown else "did not get through"
        return UnavailableError(f"the call {self._name} {outcome}: {self.cause or 'no answer'}", self.outcome_unknown)
