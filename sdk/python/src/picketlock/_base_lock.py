"""What Lock and AsyncLock share."""

import asyncio
import contextlib
import copy
import itertools
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from ._errors import JSON, ClosedError, InvalidError, LostError, UnavailableError
from ._hold import Hold
from ._runtime import Duration, seconds
from ._worker import Job, Worker

L = TypeVar("L", bound="BaseLock")

_owners: "weakref.WeakKeyDictionary[object, str]" = weakref.WeakKeyDictionary()
_owner_numbers = itertools.count(1)


@dataclass(eq=False)
class Entry:
    """One acquisition through a lock object."""

    actor: object  # the thread or task that asked for it
    hold: Hold
    worker: Worker
    in_block: bool = False
    event: Any = None
    task_to_cancel: asyncio.Task[Any] | None = None
    cancelled_task: bool = False
    earlier_cancels: int = 0


class BaseLock:
    """Many threads or tasks may use one object, and each sees its own acquisition."""

    def __init__(self, get_worker: Callable[[], Worker], terms: JSON, timeout: float, reentrant: bool) -> None:
        self._get_worker, self._terms, self._timeout, self._reentrant = get_worker, terms, timeout, reentrant
        self._entries: list[Entry] = []
        self._pinned: Entry | None = None  # in the copy that `with` returns
        self._last: Entry | None = None
        self._contenders: weakref.WeakSet[object] = weakref.WeakSet()  # the threads or tasks that have tried to acquire

    def __repr__(self) -> str:
        return f"<picketlock.{type(self).__name__} {', '.join(self._terms['locks'])}>"

    @property
    def token(self) -> int:
        """The fencing token. Send it to the resource with every read and write."""
        return self._current().hold.token

    @property
    def held(self) -> bool:
        """Whether the lock can be relied on at this moment."""
        entry = self._find()
        return entry is not None and not entry.hold.released and not entry.hold.loss()

    def check(self) -> None:
        """Raises LostError if the lock has been lost."""
        self._current().hold.check()

    def locked(self) -> bool:
        """Reports whether any thread or task holds the lock through this object. It does not ask the cluster."""
        return any(not e.hold.released and not e.hold.loss() for e in list(self._entries))

    def _actor(self) -> object:
        raise NotImplementedError

    def _find(self) -> Entry | None:
        """Returns the caller's latest acquisition. A caller that has never tried to acquire gets the only one."""
        if self._pinned:
            return self._pinned
        entries, actor = list(self._entries), self._actor()
        for entry in reversed(entries):
            if entry.actor is actor:
                return entry
        if actor in self._contenders:  # a loser, or an earlier holder, must not take a rival's token for its own
            return self._last if self._last and self._last.actor is actor else None
        if not entries:
            return self._last
        return entries[0] if len(entries) == 1 else None

    def _current(self) -> Entry:
        if entry := self._find():
            return entry
        raise RuntimeError(f"{self!r} was not acquired by this thread or task")

    def _parse_wait(self, blocking: bool, timeout: Duration | None) -> float:
        if timeout is None or timeout == -1:
            return self._timeout if blocking else 0
        if not blocking:
            raise InvalidError("can't specify a timeout for a non-blocking call")
        return seconds("timeout", timeout)

    def _acquire_job(self, actor: object, timeout: float) -> Job[Entry]:
        self._contenders.add(actor)
        worker, terms = self._get_worker(), self._terms
        if self._reentrant:
            # Thread ids are reused, and a new thread must not enter a lock that a dead one left behind.
            name = _owners.get(actor) or _owners.setdefault(actor, f"{type(actor).__name__}#{next(_owner_numbers)}")
            terms = terms | {"owner": name}

        async def acquire(_: object) -> Entry:
            return Entry(actor, await worker.claims.acquire(terms, timeout), worker)

        return Job(worker, acquire, discard=lambda entry: worker.claims.let_go(entry.hold))

    def _add(self, new: Entry) -> Entry:
        """Records an acquisition. One that follows a release inside a block takes over that block."""
        if new.hold.loss():  # between the grant and now, as when the caller's event loop was blocked
            self._release_job(new)  # raises the loss
        block = self._find()
        if block in self._entries and block and block.hold.released and block.actor is new.actor and not new.in_block:
            block.hold, block.worker, block.event = new.hold, new.worker, None
            return block
        self._entries.append(new)
        self._last, self._pinned = new, None
        return new

    def _enter(self: L, entry: Entry) -> L:
        entry.in_block = True
        view = copy.copy(self)
        view._pinned = self._add(entry)
        return view

    def _leave(self) -> Entry:
        """Returns the acquisition of the block that is ending."""
        blocks, actor = [entry for entry in list(self._entries) if entry.in_block], self._actor()
        own = [entry for entry in blocks if entry.actor is actor]
        if not own and len(blocks) != 1:
            raise RuntimeError(f"{self!r} was not entered by this thread or task")
        entry = (own or blocks)[-1]
        self._entries.remove(entry)
        return entry

    def _take_for_release(self) -> Entry:
        entry, entries = self._find(), list(self._entries)
        if not self._pinned and entry not in entries and len(entries) == 1 and not entries[0].in_block:
            entry = entries[0]  # as with threading.Lock, one thread may release what another acquired
        if not entry or entry.hold.released:
            raise RuntimeError("release unlocked lock")
        if not entry.in_block:
            self._entries.remove(entry)
        return entry

    @staticmethod
    def _release_job(entry: Entry) -> Job[None] | None:
        """Starts the release, and returns the job that waits for it. Raises LostError if the lock was lost first."""
        hold, worker = entry.hold, entry.worker
        if hold.released:
            return None
        hold.mark_released()
        if hold.inherited:
            return None
        worker.post(lambda: worker.claims.let_go(hold))
        if loss := hold.loss():
            raise copy.copy(loss)
        return Job(worker, lambda claims: claims.confirm_release(hold))

    def _change_job(self, change: JSON) -> Job[None]:
        entry = self._current()
        if "ttl_ms" in change and entry.hold.session:
            raise InvalidError("this lock shares the client's session: give it a ttl of its own to extend it")
        entry.hold.check()
        return Job(entry.worker, lambda _: entry.hold.change(change))


def suppress_release_errors(error: BaseException | None) -> contextlib.suppress:
    """Chooses which failures of a release to hide at the end of a block.

    The work was protected even if the release is not confirmed yet. An error of the block itself is never replaced.
    """
    return contextlib.suppress(UnavailableError, ClosedError, *([LostError] if error else []))


def check_text(name: str, text: object) -> str:
    if not isinstance(text, str):
        raise InvalidError(f"{name} must be a str, not {type(text).__name__}")
    try:
        text.encode()
    except UnicodeEncodeError:  # a node would store U+FFFD in its place, and so confuse two names
        raise InvalidError(f"{name} is not valid Unicode: {text!r}") from None
    return text
