"""Clocks, durations, background tasks and the identity of this process."""

import asyncio
import math
import os
import sys
import time
from collections.abc import Collection, Coroutine
from datetime import timedelta
from typing import Any, TypeVar

from ._errors import InvalidError, PicketError, log

T = TypeVar("T")

Duration = float | timedelta

now = time.monotonic
"""The clock for timeouts. Leases use a Stopwatch."""

# A lease is measured on two clocks: one that counts suspend, and one that NTP does not slew (rule 6).
if sys.platform == "linux":
    SAFE_SHARE = 0.98

    def _read_clocks() -> tuple[float, float]:
        return time.clock_gettime(time.CLOCK_BOOTTIME), time.clock_gettime(time.CLOCK_MONOTONIC_RAW)

elif sys.platform == "darwin":
    SAFE_SHARE = 0.98

    def _read_clocks() -> tuple[float, float]:
        return time.clock_gettime(time.CLOCK_MONOTONIC), time.clock_gettime(time.CLOCK_MONOTONIC_RAW)

else:
    SAFE_SHARE = 0.9

    def _read_clocks() -> tuple[float, float]:
        return now(), now()


class Stopwatch:
    """Measures the time since it was made, and errs on the long side."""

    def __init__(self) -> None:
        self._start = _read_clocks()

    def elapsed(self) -> float:
        with_suspend, raw = _read_clocks()
        return max(with_suspend - self._start[0], raw - self._start[1])


def seconds(name: str, duration: Duration) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise InvalidError(f"{name} must be a number of seconds or a timedelta, and not negative; got {duration!r}")
    return value


def milliseconds(name: str, duration: Duration) -> int:
    value = seconds(name, duration)
    if value == math.inf:
        raise InvalidError(f"{name} must be finite")
    return math.ceil(round(value * 1000, 6))


_tasks: set[asyncio.Task[Any]] = set()  # an event loop keeps only weak references


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Starts a task whose PicketError nobody has to collect."""
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_reap)
    return task


def _reap(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    if not task.cancelled() and (error := task.exception()) and not isinstance(error, PicketError):
        log.error("a background task failed", exc_info=error)


async def wait_until(deadline: float, futures: Collection[asyncio.Future[Any]]) -> bool:
    """Reports whether the futures were done by the deadline. It never cancels them."""
    if futures:
        await asyncio.wait(futures, timeout=None if deadline == math.inf else max(deadline - now(), 0))
    return all(future.done() for future in futures)


def wake(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_count_fork)


def process() -> tuple[int, int]:
    """Identifies this process. A pid can be reused by a descendant, and a fork from C may skip Python's hooks."""
    return os.getpid(), _forks
