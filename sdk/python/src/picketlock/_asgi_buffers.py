"""Buffers the bodies of fenced requests and replies, within limits of memory and time."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from ._runtime import now

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

FREE_BYTES = 16 << 10  # of each body are outside the budget, so that large bodies cannot starve small ones
STALL_TIMEOUT = 10.0  # the longest pause in a request's body, and the time to read WRITE_WINDOW of a reply
MIN_UPLOAD_RATE = 8 << 10  # bytes a second, once a body has had STALL_TIMEOUT
WRITE_WINDOW = 256 << 10


class RefusalError(Exception):
    """Its arguments are the status, the code and the message."""


class Budget:
    """The memory that is left for all of one middleware's buffers."""

    def __init__(self, limit: int) -> None:
        self.left = limit

    def share(self) -> "Share":
        return Share(self)


class Share(contextlib.AbstractContextManager["Share"]):
    """One buffer's part of the budget."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.size = 0

    def grow(self, count: int) -> bool:
        """Reports whether there was room. A negative count gives memory back."""
        charge = max(self.size + count - FREE_BYTES, 0) - max(self.size - FREE_BYTES, 0)
        if charge > self._budget.left:
            return False
        self._budget.left -= charge
        self.size += count
        return True

    def __exit__(self, *exception: object) -> None:
        self.grow(-self.size)


async def read_body(scope: Scope, receive: Receive, share: Share, limit: int) -> deque[bytes] | None:
    """Returns at least one chunk, or None if the caller has gone."""
    too_large = RefusalError(413, "too_large", f"a fenced request's body may be at most {limit} bytes")
    length = dict(scope["headers"]).get(b"content-length", b"")
    if length.isdigit() and int(length) > limit:
        raise too_large
    chunks: deque[bytes] = deque()
    start = now()
    while True:
        behind = max(now() - start - share.size / MIN_UPLOAD_RATE, 0)
        try:
            message = await asyncio.wait_for(receive(), STALL_TIMEOUT - behind)
        except asyncio.TimeoutError:
            raise RefusalError(408, "invalid", "the request's body came too slowly, so nothing was done") from None
        if message["type"] != "http.request":
            return None
        chunk = message.get("body", b"")
        if share.size + len(chunk) > limit:
            raise too_large
        if not share.grow(len(chunk)):
            raise RefusalError(429, "overloaded", "too many large bodies are in memory, so nothing was done; try again")
        chunks.append(chunk)
        if not message.get("more_body"):
            return chunks


class BufferedReply:
    """Keeps a reply until `flush`, and sends its oldest part sooner only when the buffer is full.

    `send` never fails, so an application that has passed the fence runs to its end even if its caller has gone.
    """

    def __init__(self, send: Send, budget: Budget, limit: int) -> None:
        self.complete = asyncio.Event()
        self._send, self._share, self._limit = send, budget.share(), limit
        self._messages: deque[Message] = deque()
        self._broken = False
        self._window_bytes, self._window_time = 0, 0.0

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._messages.append({**message, "headers": self._with_cache_headers(list(message.get("headers", ())))})
            return
        body, more = message.get("body", b""), message.get("more_body", False)
        for start in range(0, len(body) or 1, FREE_BYTES):  # a piece of this size always fits an empty buffer
            piece = bytes(body[start : start + FREE_BYTES])
            while (self._share.size and self._share.size + len(piece) > self._limit) or not self._share.grow(
                len(piece)
            ):
                await self._send_oldest()
            more_body = more or start + FREE_BYTES < len(body)
            self._messages.append({"type": "http.response.body", "body": piece, "more_body": more_body})
        if not more:
            self.complete.set()

    def _with_cache_headers(self, headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        # A read that a cache answered would not raise the fence.
        added = [(b"vary", b"Fencing-Token")]
        length = dict(headers).get(b"content-length", b"")
        if not length.isdigit() or int(length) > self._limit:
            added.append((b"x-accel-buffering", b"no"))
        return headers + [header for header in added if header not in headers]

    async def flush(self) -> None:
        with self._share:
            while self._messages:
                await self._send_oldest()

    async def _send_oldest(self) -> None:
        message = self._messages.popleft()
        size = len(message.get("body", b""))
        self._share.grow(-size)
        if self._broken:
            return
        if self._window_bytes >= WRITE_WINDOW:
            self._window_bytes, self._window_time = 0, 0.0
        start = now()
        try:
            await asyncio.wait_for(self._send(message), STALL_TIMEOUT - self._window_time)
        except (asyncio.TimeoutError, OSError):
            self._broken = True
        self._window_bytes += size
        self._window_time += now() - start
