"""The lock for asyncio."""

import asyncio
import functools
import sys
from collections.abc import Awaitable, Callable, Coroutine
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from ._base_lock import BaseLock, Entry, check_text, suppress_release_errors
from ._errors import BusyError
from ._hold import Hold
from ._runtime import Duration, milliseconds
from ._worker import Mailbox

P = ParamSpec("P")
T = TypeVar("T")


class TaskLossEvent(asyncio.Event):
    def __init__(self, hold: Hold) -> None:
        super().__init__()
        self._hold = hold
        mailbox = Mailbox.of(asyncio.get_running_loop())
        hold.on_lost(lambda: mailbox.post(self.set))

    def is_set(self) -> bool:
        return super().is_set() or self._hold.loss() is not None


class AsyncLock(BaseLock):
    """A lock for asyncio, from `AsyncClient.lock`. A loss cancels an `async with` block, which raises LostError."""

    def _actor(self) -> object:
        try:
            return asyncio.current_task()
        except RuntimeError:  # a thread that works for the holder
            return None

    @property
    def lost(self) -> asyncio.Event:
        """An event that is set if the lock is lost, before the cluster can grant an expired lock to another caller."""
        entry = self._current()
        event: asyncio.Event = entry.event or TaskLossEvent(entry.hold)
        entry.event = event
        return event

    def acquire(self, blocking: bool = True, timeout: Duration | None = -1) -> Coroutine[Any, Any, bool]:
        """Returns False if the lock stayed busy. Raises UnavailableError if the cluster is out of reach."""
        # The caller is noted now, because asyncio.wait_for may run the coroutine in another task.
        return self._acquire(self._actor(), self._parse_wait(blocking, timeout))

    async def _acquire(self, actor: object, timeout: float) -> bool:
        try:
            entry = self._add(await self._acquire_job(actor or self._actor(), timeout).wait_async())
        except BusyError:
            return False
        if entry.in_block:
            cancel_on_loss(entry)
        return True

    async def release(self) -> None:
        """Raises LostError if the lock was lost first, since the work may then have been unprotected."""
        if job := self._release_job(self._take_for_release()):
            await job.wait_async()

    async def extend(self, ttl: Duration) -> None:
        """Changes the TTL from now on. The lock must have been made with a `ttl`."""
        await self._change_job({"ttl_ms": milliseconds("ttl", ttl)}).wait_async()

    async def set_value(self, value: str) -> None:
        """Changes the text that others can read. Observers see it."""
        await self._change_job({"value": check_text("value", value)}).wait_async()

    async def __aenter__(self) -> "AsyncLock":
        task = asyncio.current_task()
        entry = await self._acquire_job(task, self._timeout).wait_async()
        view = self._enter(entry)
        entry.task_to_cancel = task
        if sys.version_info >= (3, 11) and task:
            entry.earlier_cancels = task.cancelling()
        cancel_on_loss(entry)
        return view

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        entry = self._leave()
        task, entry.task_to_cancel = entry.task_to_cancel, None
        if task and entry.cancelled_task:
            # As in asyncio.timeout, the cancellation becomes an error unless somebody else has asked for one too.
            only_ours = True
            if sys.version_info >= (3, 11):
                only_ours = task.uncancel() <= entry.earlier_cancels
            if only_ours and isinstance(error, asyncio.CancelledError):
                self._release_job(entry)  # raises the loss, unless the block has released the lock
                entry.hold.check()
        with suppress_release_errors(error):
            if job := self._release_job(entry):
                await job.wait_async()

    def __call__(self, function: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
        """Makes each call of the coroutine function run under the lock."""

        @functools.wraps(function)
        async def locked(*args: P.args, **kwargs: P.kwargs) -> T:
            async with self:
                return await function(*args, **kwargs)

        return locked


def cancel_on_loss(entry: Entry) -> None:
    hold, mailbox = entry.hold, Mailbox.of(asyncio.get_running_loop())

    def cancel() -> None:
        if entry.task_to_cancel and not entry.cancelled_task and not hold.released:
            entry.cancelled_task = entry.task_to_cancel.cancel()

    hold.on_lost(lambda: mailbox.post(cancel))
