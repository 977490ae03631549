"""The lock for threads."""

import concurrent.futures
import functools
import inspect
import threading
from collections.abc import Callable
from types import TracebackType
from typing import ParamSpec, TypeVar

from ._base_lock import BaseLock, Entry, check_text, suppress_release_errors
from ._errors import JSON, BusyError
from ._hold import Hold
from ._runtime import Duration, milliseconds
from ._worker import Job, Worker

P = ParamSpec("P")
T = TypeVar("T")


class ThreadLossEvent(threading.Event):
    def __init__(self, hold: Hold) -> None:
        super().__init__()
        self._hold = hold
        hold.on_lost(self.set)

    def is_set(self) -> bool:
        return super().is_set() or self._hold.loss() is not None  # this reads the clock (rule 7)

    def wait(self, timeout: float | None = None) -> bool:
        return self.is_set() or super().wait(timeout) or self.is_set()


class Lock(BaseLock):
    """A lock for threads, from `Client.lock`. Use it in `with`, as a decorator, or like a `threading.Lock`."""

    def __init__(self, get_worker: Callable[[], Worker], terms: JSON, timeout: float, reentrant: bool) -> None:
        super().__init__(get_worker, terms, timeout, reentrant)
        self._waits: set[Job[Entry]] = set()
        self._cancelled = False

    def _actor(self) -> object:
        return threading.current_thread()

    @property
    def lost(self) -> threading.Event:
        """An event that is set if the lock is lost, before the cluster can grant an expired lock to another caller."""
        entry = self._current()
        event: threading.Event = entry.event or ThreadLossEvent(entry.hold)
        entry.event = event
        return event

    def acquire(self, blocking: bool = True, timeout: Duration | None = -1) -> bool:
        """Returns False if the lock stayed busy. Raises UnavailableError if the cluster is out of reach."""
        try:
            self._acquire(self._parse_wait(blocking, timeout), self._add)
        except BusyError:
            return False
        return True

    def _acquire(self, timeout: float, record: Callable[[Entry], T]) -> T:
        job = self._acquire_job(self._actor(), timeout)
        self._waits.add(job)
        try:
            if self._cancelled:
                raise concurrent.futures.CancelledError("the wait was cancelled")
            return record(job.wait())
        except KeyboardInterrupt:  # it may come just after the grant
            job.cancel()
            raise
        finally:
            self._waits.discard(job)

    def cancel(self) -> None:
        """Ends every wait on this object, now and later, with `concurrent.futures.CancelledError`."""
        self._cancelled = True
        for job in list(self._waits):
            job.cancel_wait()

    def release(self) -> None:
        """Raises LostError if the lock was lost first, since the work may then have been unprotected."""
        if job := self._release_job(self._take_for_release()):
            job.wait()

    def extend(self, ttl: Duration) -> None:
        """Changes the TTL from now on. The lock must have been made with a `ttl`."""
        self._change_job({"ttl_ms": milliseconds("ttl", ttl)}).wait()

    def set_value(self, value: str) -> None:
        """Changes the text that others can read. Observers see it."""
        self._change_job({"value": check_text("value", value)}).wait()

    def __enter__(self) -> "Lock":
        return self._acquire(self._timeout, self._enter)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with suppress_release_errors(error):
            if job := self._release_job(self._leave()):
                job.wait()

    def __call__(self, function: Callable[P, T]) -> Callable[P, T]:
        """Makes each call of the function run under the lock."""
        lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        if any(test(function) for test in lazy):
            raise TypeError("the function's body would run after the release: use `with` inside it, or an AsyncClient")

        @functools.wraps(function)
        def locked(*args: P.args, **kwargs: P.kwargs) -> T:
            with self:
                return function(*args, **kwargs)

        return locked
