"""Leases, which renew themselves and say when they can no longer be relied on (rules 5 to 11)."""

import asyncio
import math
from collections.abc import Callable

from ._batcher import Lane
from ._call import Call, Caller, Reply
from ._errors import LostError
from ._runtime import SAFE_SHARE, spawn

MAX_TIMER_MARGIN = 0.25
CHECK_INTERVAL = 1.0  # timers stand still during a suspend, so the deadline is checked at least this often


class Term:
    """What one reply promises."""

    def __init__(self, reply: Reply) -> None:
        lease: float = reply.body["lease_ms"] / 1000
        max_hold_left: float = reply.body.get("max_hold_left_ms", math.inf) / 1000
        self.ttl: float = reply.body.get("ttl_ms", 0) / 1000 or max(lease - reply.sent.elapsed(), 0)
        self.capped = max_hold_left <= lease
        lease = min(lease, max_hold_left)
        self._sent = reply.sent
        self._length = lease * SAFE_SHARE - min(self.ttl / 10, lease / 10, MAX_TIMER_MARGIN)

    def left(self) -> float:
        # Invariant: a lease counts from before the request was sent, never from the reply.
        return self._length - self._sent.elapsed()


class Lease:
    """The lease of a session or of one claim. Any thread may call `loss`; the rest runs on the client's loop."""

    def __init__(
        self,
        caller: Caller,
        renewal: str,
        lease_id: str,
        first: Reply,
        on_lost: Callable[[LostError], None],
        on_renewal: Callable[[], Callable[[Reply], None]] | None = None,
    ) -> None:
        """`on_renewal` runs before each renewal is sent, and its result gets the reply."""
        self._caller, self._renewal_name, self._id = caller, renewal, lease_id
        self._on_lost, self._on_renewal = on_lost, on_renewal
        self._loop = asyncio.get_running_loop()
        self._term = self.latest = Term(first)
        self._loss: LostError | None = None
        self._stopped = False
        self._call: Call | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._renew_timer = self._schedule_renewal()
        self._check_timer = self._schedule_check()

    def loss(self) -> LostError | None:
        """Reads the clock, since timers are late after a pause. A loss that any thread has seen is final."""
        if not self._loss and self._term.left() <= 0:
            call = self._call
            cause = (call.cause or "no answer") if call else "this process was paused"
            if self.latest.capped:
                self._loss = LostError("it reached its maximum hold", "max_hold")
            else:
                self._loss = LostError(f"its lease was not renewed in time: {cause}", "expired")
        return self._loss

    def accept(self, renewed: Reply) -> None:
        if self._stopped or self.loss():
            return
        self.latest = Term(renewed)
        self._term = max(self._term, self.latest, key=Term.left)
        self._renew_timer.cancel()
        self._renew_timer = self._schedule_renewal()

    def lose(self, error: LostError) -> None:
        if not self._stopped:
            self._loss = self._loss or error
            self.stop()
            self._on_lost(self._loss)

    def stop(self) -> None:
        self._stopped = True
        self._renew_timer.cancel()
        self._check_timer.cancel()
        if self._renewal:
            self._renewal.cancel()

    def renew(self) -> asyncio.Task[None]:
        """Starts a renewal, unless one is under way."""
        if not self._renewal or self._renewal.done():
            self._renewal = spawn(self._renew())
        return self._renewal

    async def _renew(self) -> None:
        if self._stopped or self.loss():
            return
        on_reply = self._on_renewal() if self._on_renewal else None
        self._call = Call(
            self._caller,
            self._renewal_name,
            {"id": self._id},
            lane=Lane.RENEWALS,
            deadline=math.inf,
            persistent=True,
            late=lambda: min(max(self._term.left() / 8, 0.05), 2),
        )
        try:
            reply = await self._call.run()
        except LostError as error:
            self.lose(error)
            return
        self.accept(reply)
        self._call = None
        if on_reply:
            on_reply(reply)

    def _schedule_renewal(self) -> asyncio.TimerHandle:
        # Renewals cannot put off a maximum hold, but they still find out about a revoke.
        span = self.latest.ttl if self.latest.capped else min(self.latest.ttl, self._term.left())
        return self._loop.call_later(max(span / 3, 0.01), self.renew)

    def _schedule_check(self) -> asyncio.TimerHandle:
        return self._loop.call_later(min(self._term.left(), CHECK_INTERVAL), self._check)

    def _check(self) -> None:
        if loss := self.loss():
            self.lose(loss)
        else:
            self._check_timer = self._schedule_check()
