"""Granted claims, and the session that most of them share."""

import asyncio
import copy
from collections.abc import Callable
from functools import cached_property

from ._batcher import Lane
from ._call import Call, Caller, Reply
from ._errors import JSON, LostError, SeqTakenError, UnavailableError
from ._lease import Lease
from ._runtime import process


class Session:
    """One lease for many claims."""

    def __init__(self, caller: Caller, session_id: str, opened: Reply, release_orphan: Callable[[str], object]) -> None:
        self.id = session_id
        self.waiting: dict[str, Call] = {}
        self.held: dict[str, Hold] = {}
        self._release_orphan = release_orphan
        self.lease = Lease(caller, "renew_session", session_id, opened, self._lose_claims, self._reconcile)

    def _lose_claims(self, error: LostError) -> None:
        # A lost session is left to expire. Closing it would free its locks before their holders had stopped.
        for call in self.waiting.values():
            call.abort(error)
        for hold in list(self.held.values()):
            hold.lose(error)

    def _reconcile(self) -> Callable[[Reply], None]:
        """Compares the cluster's list of claims with the client's (rule 12)."""
        held_before = dict(self.held)

        def compare(reply: Reply) -> None:
            listed = set(reply.body.get("claims") or ())
            for claim_id in held_before.keys() - listed:
                held_before[claim_id].lose(LostError("it was revoked, or released by somebody else", "revoked"))
            for claim_id in listed - self.waiting.keys() - self.held.keys():
                self._release_orphan(claim_id)

        return compare


class Hold:
    """A claim that was granted. Any thread may use the methods up to `mark_released`."""

    def __init__(
        self, caller: Caller, claim_id: str, terms: JSON, token: int, lease: Session | Reply, holds: "set[Hold]"
    ) -> None:
        self.id, self.terms, self.token = claim_id, terms, token
        self.released = False
        self.release: asyncio.Task[None] | None = None
        self._caller, self._holds, self._process = caller, holds, process()
        self._loss: LostError | None = None
        self._listeners: list[Callable[[], None]] = []
        self._seq = 0
        self.session = lease if isinstance(lease, Session) else None
        if isinstance(lease, Session):
            self.lease = lease.lease
            lease.held[claim_id] = self
        else:
            self.lease = Lease(caller, "renew", claim_id, lease, self.lose)
        holds.add(self)

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child's copy of its parent's hold."""
        return self._process != process()

    def loss(self) -> LostError | None:
        if not self._loss and not self.released:
            if self.inherited:
                self._note_loss(LostError("it belongs to the process that this one was forked from", "forked"))
            elif cause := self.lease.loss():
                self._note_loss(cause)
        return self._loss

    def check(self) -> None:
        if loss := self.loss():
            raise copy.copy(loss)
        if self.released:
            raise RuntimeError("the lock has been released")

    def on_lost(self, listener: Callable[[], None]) -> None:
        """Calls the listener at least once if the lock is lost, on any thread."""
        self._listeners.append(listener)
        if self.loss():
            listener()

    def mark_released(self) -> None:
        """Ends the handle. This must come before the release is sent (rule 15)."""
        self.loss()
        self.released = True

    def lose(self, cause: LostError) -> None:
        if not self.released:
            self._note_loss(cause)
        self.detach()

    def _note_loss(self, cause: LostError) -> None:
        if not self._loss:
            self._loss = LostError(f"the lock {', '.join(self.terms['locks'])} was lost: {cause}", cause.reason)

    def detach(self) -> None:
        """Stops the renewals, and tells the listeners if the lock was lost."""
        self._holds.discard(self)
        if not self.session:
            self.lease.stop()
        elif self.released:  # until then the holder may be at work, so the claim is no orphan
            self.session.held.pop(self.id, None)
        while self._loss and self._listeners:
            self._listeners.pop()()

    @cached_property
    def _changing(self) -> asyncio.Lock:
        return asyncio.Lock()

    async def change(self, change: JSON) -> None:
        """Changes the TTL or the value. Changes go one at a time, and are numbered (rule 4)."""
        async with self._changing:
            while not await self._try_change(change):
                pass
        self.check()

    async def _try_change(self, change: JSON) -> bool:
        self.check()
        # Skipping a number after a failed change would let a delayed change undo somebody else's newer one.
        seq = self._seq + 1
        call = Call(self._caller, "renew", {"id": self.id, "seq": seq, **change}, lane=Lane.ALONE)
        try:
            reply = await call.run()
        except SeqTakenError:
            self._seq = seq
            return False
        except LostError as error:
            self.lose(error)
            return False  # the next check raises
        if not self.session:
            self.lease.accept(reply)
        self._seq = max(seq, reply.body.get("seq", 0))
        if self._seq > seq and call.outcome_unknown:
            raise UnavailableError("somebody else changed the claim, perhaps after this change was applied", True)
        return self._seq == seq
