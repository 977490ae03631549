"""All of a client's claims: it asks for them, keeps track of them, and releases them (rules 12 to 17)."""

import asyncio
import copy
import math
import secrets

from ._batcher import Lane
from ._call import Call, Caller, Reply
from ._errors import (
    JSON,
    BusyError,
    DeadlockError,
    DeniedError,
    InvalidError,
    LostError,
    PicketError,
    UnavailableError,
    UntrustedError,
)
from ._hold import Hold, Session
from ._lease import Term
from ._runtime import now, spawn, wait_until
from ._settings import Settings, default_label

ANSWER_GRACE = 5.0  # how long past its timeout a wait allows for the cluster's answer, which an election can delay


def new_id() -> str:
    return secrets.token_urlsafe(18)


class Claims:
    """One client's claims. Use it only on the client's event loop."""

    def __init__(self, settings: Settings) -> None:
        self.caller = Caller(settings, self._on_cluster_change)
        self.holds: set[Hold] = set()
        self._settings = settings
        self._label = default_label() if settings.label is None else settings.label
        self._session: Session | None = None
        self._opening: asyncio.Task[Session] | None = None
        self._open_call: Call | None = None
        self._releases: dict[str, asyncio.Task[None]] = {}  # those not yet confirmed, by the claim's id
        self._owners_releases: dict[str, set[asyncio.Task[None]]] = {}

    async def learn_members(self) -> None:
        while True:
            await asyncio.sleep(min(max(self._settings.ttl_ms / 10_000, 1), 10))
            if self.holds or self.caller.calls:
                self.caller.cluster.learn_members()

    def _on_cluster_change(self, why: str) -> None:
        error = LostError(why)
        for call in self.caller.calls:
            call.abort(error)
        if self._session:
            self._session.lease.lose(error)
        for hold in list(self.holds):
            hold.lose(error)

    async def acquire(self, terms: JSON, timeout: float) -> Hold:
        outage_timeout = self._settings.outage_timeout
        queue_until = now() + timeout
        deadline = queue_until + (min(outage_timeout, ANSWER_GRACE) if timeout else outage_timeout)
        # A single try shares a request with other calls, which a wait often cannot. So try first.
        queue = False
        while True:
            try:
                return await self._claim(terms, deadline, queue_until if queue else None)
            except BusyError:
                if now() >= queue_until:
                    raise
                queue = True
            except LostError as error:  # a waiter whose session was lost queues again (rule 13)
                if error.reason == "max_hold":
                    raise
            except UnavailableError as error:
                if timeout < math.inf or isinstance(error, UntrustedError):
                    raise
                await asyncio.sleep(0.1)

    async def _claim(self, terms: JSON, deadline: float, queue_until: float | None) -> Hold:
        """Makes one claim, under one id."""
        # Otherwise this claim could re-enter, or deadlock with, one that its owner has given up (rule 16).
        if not await wait_until(deadline, set(self._owners_releases.get(terms.get("owner", ""), ()))):
            raise UnavailableError("no quorum confirmed the owner's earlier release")
        session = None if "ttl_ms" in terms else await self._live_session(deadline)
        claim_id = new_id()
        request = {"session": session.id} if session else {"label": self._label}
        lane = Lane.ALONE if "permits" in terms and queue_until is None else Lane.ORDINARY
        call = Call(
            self.caller,
            "acquire",
            request | terms | {"id": claim_id},
            lane=lane,
            deadline=deadline,
            wait_until=queue_until,
        )
        waiting = session.waiting if session else {}
        waiting[claim_id] = call
        grant = None
        try:
            grant = await call.run()
            if session and (loss := session.lease.loss()):
                raise copy.copy(loss)
            lease = session or await self._freshen(claim_id, grant, deadline)
            return Hold(self.caller, claim_id, terms, grant.body["token"], lease, self.holds)
        except BaseException as error:
            refused = not grant and isinstance(error, BusyError | DeadlockError | InvalidError | DeniedError)
            if call.attempted and not refused:
                self._release(claim_id, terms, session)  # rule 14
            if session and isinstance(error, LostError):  # only a renewal tells whether the session has ended
                await wait_until(deadline, [session.lease.renew()])
            raise
        finally:
            del waiting[claim_id]

    async def _freshen(self, claim_id: str, grant: Reply, deadline: float) -> Reply:
        """Renews a grant that has little of its lease left, as after a long wait (rule 10)."""
        term = Term(grant)
        if term.left() >= term.ttl * 2 / 3:
            return grant
        renewed = await Call(self.caller, "renew", {"id": claim_id}, lane=Lane.RENEWALS, deadline=deadline).run()
        term = Term(renewed)
        if term.left() <= 0:
            raise LostError("the lease ran out before it could be used", "max_hold" if term.capped else "expired")
        return renewed

    async def _live_session(self, deadline: float) -> Session:
        if self._session and not self._session.lease.loss():
            return self._session
        if not self._opening or self._opening.done():
            self._opening = spawn(self._open_session())
        opening = self._opening
        if not await wait_until(deadline, [opening]):
            cause = self._open_call and self._open_call.cause
            raise UnavailableError(f"no session could be opened: {cause or self.caller.cluster.describe()}")
        try:
            return opening.result()
        except PicketError as error:
            raise copy.copy(error) from None  # each caller gets its own traceback

    async def _open_session(self) -> Session:
        session_id = new_id()
        request = {"id": session_id, "ttl_ms": self._settings.ttl_ms, "label": self._label}
        self._open_call = Call(self.caller, "open_session", request)
        opened = await self._open_call.run()
        self._session = Session(self.caller, session_id, opened, lambda orphan: self._release(orphan, {}, None))
        return self._session

    def let_go(self, hold: Hold) -> None:
        """Ends a hold, and starts its release."""
        hold.mark_released()
        hold.detach()
        self._start_release(hold)

    def _start_release(self, hold: Hold) -> None:
        terms = hold.terms if hold.session else {"ttl_ms": hold.lease.latest.ttl * 1000}
        hold.release = hold.release or self._release(hold.id, terms, hold.session)

    async def confirm_release(self, hold: Hold) -> None:
        assert hold.release
        if not await wait_until(now() + self._settings.outage_timeout, [hold.release]):
            why = self.caller.cluster.describe()
            raise UnavailableError(f"the release is not confirmed, and goes on in the background: {why}", True)
        try:
            hold.release.result()
        except LostError as error:
            raise LostError(f"the lock {', '.join(hold.terms['locks'])} was lost: {error}", error.reason) from None

    def _release(self, claim_id: str, terms: JSON, session: Session | None) -> asyncio.Task[None]:
        if claim_id in self._releases:
            return self._releases[claim_id]
        ttl = terms.get("ttl_ms", self._settings.ttl_ms) / 1000
        task = self._releases[claim_id] = spawn(self._send_release(claim_id, ttl, session))
        if owner := terms.get("owner"):
            self._owners_releases.setdefault(owner, set()).add(task)

        def forget(_: object) -> None:
            del self._releases[claim_id]
            if owner:
                self._owners_releases[owner].remove(task)
                if not self._owners_releases[owner]:
                    del self._owners_releases[owner]

        task.add_done_callback(forget)
        return task

    async def _send_release(self, claim_id: str, ttl: float, session: Session | None) -> None:
        """Keeps trying until the claim must have expired."""
        while True:
            deadline = now() + ttl + self._settings.outage_timeout
            try:
                await Call(self.caller, "release", {"id": claim_id}, deadline=deadline, persistent=True).run()
                return
            except UnavailableError:
                if not session or session.lease.loss():
                    raise

    async def close(self, deadline: float, release_held: bool) -> None:
        """Ends every hold, and waits for the releases. The callers' waits must have ended."""
        holds = list(self.holds)
        for hold in holds:
            hold.lose(LostError("its client was closed", "closed"))
            if release_held and not hold.session:
                self._start_release(hold)  # not let_go: the holder must see a loss, and not a release of its own
        pending: list[asyncio.Future[Reply] | asyncio.Future[None]] = [*self._releases.values()]
        if self._session and not self._session.lease.loss() and (release_held or not holds):
            self._session.lease.stop()
            pending.append(spawn(Call(self.caller, "close_session", {"id": self._session.id}).run()))
        await wait_until(deadline, pending)
