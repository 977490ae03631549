"""The thread that runs a client's event loop, and the way that callers hand work to it."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import threading
import weakref
from collections import deque
from collections.abc import Callable, Coroutine, MutableMapping
from typing import Any, ClassVar, Generic, TypeVar

from ._claims import Claims
from ._errors import ClosedError
from ._runtime import now, process, spawn, wait_until, wake
from ._settings import Settings

T = TypeVar("T")

RELEASE_TIMEOUT = 2.5  # with DISCONNECT_TIMEOUT, this bounds a close at 3 s (rule 17)
DISCONNECT_TIMEOUT = 0.25
SIGNAL_CHECK_INTERVAL = 0.5  # a signal interrupts no wait on Windows, nor when it lands on another thread


class Mailbox:
    """Runs callbacks on an event loop, from any thread. A burst of them costs one wake-up."""

    _of_loop: ClassVar[MutableMapping[asyncio.AbstractEventLoop, "Mailbox"]] = weakref.WeakKeyDictionary()

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = weakref.ref(loop)
        self._callbacks: deque[Callable[[], object]] = deque()
        self._drains = 0  # how many have begun
        self._woken_after = -1  # the value of _drains before the latest wake-up

    @classmethod
    def of(cls, loop: asyncio.AbstractEventLoop) -> "Mailbox":
        return cls._of_loop.get(loop) or cls._of_loop.setdefault(loop, cls(loop))

    def post(self, callback: Callable[[], object]) -> None:
        """Does nothing if the loop has closed."""
        self._callbacks.append(callback)
        drains = self._drains
        if self._woken_after != drains and (loop := self._loop()):
            # A wake-up is recorded only once it has been sent. A signal handler can interrupt this method, and then
            # raise, or post and wait for the result.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(self._drain)
                self._woken_after = drains

    def _drain(self) -> None:
        self._drains += 1
        try:
            for _ in range(len(self._callbacks)):
                self._callbacks.popleft()()
        finally:
            if self._callbacks:
                self.post(lambda: None)


class Job(Generic[T]):
    """A caller's work on the worker's loop. `discard` gets a result that its caller no longer wants."""

    def __init__(
        self,
        worker: "Worker",
        work: Callable[[Claims], Coroutine[Any, Any, T]],
        discard: Callable[[T], object] | None = None,
    ) -> None:
        self._worker, self._work, self._discard = worker, work, discard
        self._cancelled = False
        self.task: asyncio.Task[T] | None = None

    def wait(self) -> T:
        """Runs the job, and blocks this thread until it ends."""
        done = threading.Lock()
        done.acquire()
        try:
            self._submit(done.release)
            while not done.acquire(timeout=SIGNAL_CHECK_INTERVAL):
                pass
        except BaseException:
            self.cancel()
            raise
        return self._result()

    async def wait_async(self) -> T:
        loop = asyncio.get_running_loop()
        done: asyncio.Future[None] = loop.create_future()
        mailbox = Mailbox.of(loop)
        try:
            self._submit(lambda: mailbox.post(lambda: wake(done)))
            await done
        except BaseException:
            self.cancel()
            raise
        return self._result()

    def cancel(self) -> None:
        """Cancels the job and discards any result. Only the job's own caller may call this."""
        self._cancelled = True
        self._worker.post(self._stop)

    def cancel_wait(self) -> None:
        """Cancels the job from another thread. A finished job keeps its result, which its caller may be using."""
        self._cancelled = True
        self._worker.post(lambda: self.task and self.task.cancel())

    def _submit(self, notify: Callable[[], None]) -> None:
        # Invariant: a job is listed before `closing` is read, and the worker sets that before it finishes every
        # listed job. So no caller is left waiting.
        self._worker.jobs[self] = notify
        if self._worker.closing:
            self.finish()
        else:
            self._worker.post(self._start)

    def _start(self) -> None:
        if self._cancelled or self._worker.closing:
            self.finish()
        else:
            self.task = asyncio.create_task(self._work(self._worker.claims))
            self.task.add_done_callback(self.finish)

    def finish(self, task: asyncio.Task[T] | None = None) -> None:
        if task and not task.cancelled():
            task.exception()  # so that asyncio does not log one that an abandoned job leaves
        if notify := self._worker.jobs.pop(self, None):
            notify()

    def _stop(self) -> None:
        task = self.task
        if task and not task.cancel() and not task.cancelled() and not task.exception() and self._discard:
            self._discard(task.result())

    def _result(self) -> T:
        if self.task and self.task.done() and not self.task.cancelled():
            return self.task.result()
        if self._cancelled:
            raise concurrent.futures.CancelledError("the wait was cancelled")
        raise ClosedError("the client is closed")


class Worker:
    """One client's thread, loop and claims, in one process.

    A forked child leaves its copy of a worker untouched. The copy shares sockets and an epoll instance with the parent,
    so even closing it would disturb the parent.
    """

    def __init__(self, settings: Settings) -> None:
        self.claims = Claims(settings)
        self.jobs: dict[Job[Any], Callable[[], None]] = {}
        self.closing = False
        self.process = process()
        self.stopped: concurrent.futures.Future[None] = concurrent.futures.Future()
        self.stopped.set_running_or_notify_cancel()
        self._loop = asyncio.SelectorEventLoop()
        self._stop: asyncio.Future[None] = self._loop.create_future()
        self._release_held = True
        self.post = Mailbox(self._loop).post
        self._thread = threading.Thread(target=self._run, name="picketlock", daemon=True)
        _running.add(self)
        self._thread.start()

    def begin_close(self, release_held: bool = True) -> None:
        if not self.closing:
            self.closing, self._release_held = True, release_held
        self.post(lambda: wake(self._stop))

    def join(self) -> None:
        self._thread.join()

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._serve())
        finally:
            self.closing = True
            self._loop.close()
            for job in list(self.jobs):
                job.finish()
            _running.discard(self)
            self.stopped.set_result(None)

    async def _serve(self) -> None:
        spawn(self.claims.learn_members())
        await self._stop
        deadline = now() + RELEASE_TIMEOUT
        await wait_until(deadline, [job.task for job in list(self.jobs) if job.task and job.task.cancel()])
        await self.claims.close(deadline, self._release_held)

        # A cancelled request may start a task that closes its pool, so this takes more than one round.
        deadline = now() + DISCONNECT_TIMEOUT
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            if not await wait_until(deadline, tasks):
                break
        pools = self.claims.caller.cluster.pools
        await wait_until(now() + DISCONNECT_TIMEOUT, [spawn(pools.close(pool)) for pool in list(pools.requests)])


_running: set[Worker] = set()


@atexit.register
def _close_at_exit() -> None:
    """Sends the releases that are under way, as after Ctrl-C.

    Locks that are still held are left to expire, because a daemon thread may be working under them.
    """
    workers = [worker for worker in list(_running) if worker.process == process()]
    for worker in workers:
        worker.begin_close(release_held=False)
    with contextlib.suppress(KeyboardInterrupt):
        for worker in workers:
            worker.join()
