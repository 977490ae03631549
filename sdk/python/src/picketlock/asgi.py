"""An ASGI middleware that fences HTTP requests, as Go's `Guard.Middleware` does."""

import asyncio
import contextlib
import json
import re
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from ._asgi_buffers import App, Budget, BufferedReply, Receive, RefusalError, Scope, Send, read_body
from ._client import AsyncClient
from ._errors import InvalidError, StaleTokenError, log
from ._fence import MAX_TOKEN, Access
from ._guard import Guard
from ._settings import trim

__all__ = ["FencingMiddleware", "Guard"]

_HEADER = "Fencing-Token"
_ENTERED = "picketlock.entered"  # the scope's key for the fences that a request is already inside
_VALIDATE_TIMEOUT = 5.0  # longer than the 3 s that a node waits for a new leader
_MAX_CACHED_GRANTS = 32_768


@dataclass
class _Section:
    """A request's time inside one fence."""

    token: int
    open: bool = True

    def close(self) -> None:
        self.open = False


class FencingMiddleware:
    """Runs the application inside a fence: as a read for GET and HEAD, and as a write for any other method.

    Requests under one lock run one at a time. So that a paused caller cannot block the next holder, the whole request
    is read before the fence is entered, and the reply is sent after it is left. A refusal has the JSON form of Picket's
    own errors, and means that the application did not run.

    Args:
        guard: Keeps the fences.
        lock: Returns the name of the lock that guards a request, or None if it needs no fence. Derive it from the
            path, and never from a header: a caller that can choose the name can avoid the fence. `scope["path"]`
            begins with `scope["root_path"]` under a mount or behind a proxy.
        validator: Is asked about each new token. Without it callers are trusted, and one forged high token locks out
            every real holder.
        max_body: The largest request body in bytes, and the most of a reply that is buffered.
        max_buffered: Bounds the bodies that are in memory at once, beyond 16 KiB of each.
    """

    def __init__(
        self,
        app: App,
        *,
        guard: Guard,
        lock: Callable[[Scope], str | None],
        validator: AsyncClient | None = None,
        max_body: int = 16 << 20,
        max_buffered: int = 256 << 20,
    ) -> None:
        if validator is not None and not isinstance(validator, AsyncClient):
            raise TypeError(f"validator must be an AsyncClient, not {type(validator).__name__}")
        self._app, self._guard, self._lock, self._validator = app, guard, lock, validator
        self._max_body = max_body
        self._budget = Budget(max(max_buffered, 2 * max_body))
        self._grants: OrderedDict[tuple[str, int], str] = OrderedDict()
        self._requests: set[asyncio.Task[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        lock = self._lock(scope) if scope["type"] in ("http", "websocket") else None
        if lock is None:
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":  # its messages would bypass the fence
            await send({"type": "websocket.close", "code": 1008})
        elif self._outer_section(lock, scope):
            # A shielded task could outlive the outer middleware, which holds the mutex.
            await self._serve(lock, scope, receive, send)
        else:
            # A request that has passed the fence keeps it until the application ends, even if the server cancels.
            task = asyncio.create_task(self._serve(lock, scope, receive, send))
            self._requests.add(task)
            task.add_done_callback(self._requests.discard)
            await asyncio.shield(task)

    def _outer_section(self, lock: str, scope: Scope) -> _Section | None:
        """Finds a middleware further out that holds the same mutex for this request. Waiting for it would deadlock."""
        section: _Section | None = scope.get(_ENTERED, {}).get((self._guard, lock))
        return section if section and section.open else None

    async def _serve(self, lock: str, scope: Scope, receive: Receive, send: Send) -> None:
        reply = BufferedReply(send, self._budget, self._max_body)
        async with contextlib.AsyncExitStack() as stack:  # it leaves the fence first, and sends the reply last
            stack.push_async_callback(reply.flush)
            try:
                access = Access(lock, _parse_token(scope), write=scope["method"] not in ("GET", "HEAD"))
                access.validate()
                self._guard._precheck(access)
                await self._validate(access)
                body = await read_body(scope, receive, stack.enter_context(self._budget.share()), self._max_body)
                if body is None:
                    return
                outer = self._outer_section(lock, scope)
                if outer and outer.token != access.token:
                    raise InvalidError(f"this request is already inside the fence of {lock!r} with token {outer.token}")
                await stack.enter_async_context(self._guard._enter(access, nested=outer is not None))
            except Exception as error:
                await _refuse(scope, reply, error)
                return
            # Extensions such as pathsend would have the server read the resource outside the fence.
            extensions = {k: v for k, v in (scope.get("extensions") or {}).items() if not k.startswith("http.response")}
            section = _Section(access.token)
            stack.callback(section.close)
            entered = scope.get(_ENTERED, {}) | {(self._guard, lock): section}
            inner = {**scope, _ENTERED: entered, "extensions": extensions}

            async def replay() -> dict[str, object]:
                if body:
                    return {"type": "http.request", "body": body.popleft(), "more_body": bool(body)}
                await reply.complete.wait()  # the application runs to its end even if its caller has gone
                return {"type": "http.disconnect"}

            await self._app(inner, replay, reply.send)

    async def _validate(self, access: Access) -> None:
        """A cached grant never expires: it says only that the token was real, and the fence decides if it is stale."""
        if not self._validator:
            return
        grant = access.lock, access.token
        mode = self._grants.get(grant) or await asyncio.wait_for(self._validator.validate(*grant), _VALIDATE_TIMEOUT)
        if not mode:
            raise StaleTokenError(f"the cluster says that {access.token} does not hold {access.lock!r}; take it again")
        self._grants[grant] = mode
        self._grants.move_to_end(grant)
        if len(self._grants) > _MAX_CACHED_GRANTS:
            self._grants.popitem(last=False)
        if access.write and mode != "exclusive":
            raise RefusalError(403, "forbidden", f"only an exclusive holder may write, and {access.token} is shared")


def _parse_token(scope: Scope) -> int:
    values = [value for name, value in scope["headers"] if name.lower() == _HEADER.lower().encode()]
    if len(values) > 1:
        raise InvalidError(f"send one {_HEADER} header, not {len(values)}")
    if not values or not values[0]:
        raise RefusalError(428, "invalid", f"this resource is fenced: take its lock, and send the token in {_HEADER}")
    text = trim(values[0].decode(errors="replace"))
    if not re.fullmatch("[0-9]{1,40}", text):
        raise InvalidError(f"a token is a whole number from 1 to {MAX_TOKEN}, not {text[:40]!r}")
    return int(text)


async def _refuse(scope: Scope, reply: BufferedReply, error: Exception) -> None:
    if isinstance(error, RefusalError):
        status, code, message = error.args
    elif isinstance(error, InvalidError):
        status, code, message = 400, "invalid", str(error)
    elif isinstance(error, StaleTokenError):
        status, code, message = 409, "stale_token", str(error)
    else:
        log.error("refused a request for %r, whose token could not be checked: %r", scope["path"], error)
        status, code = 503, "unavailable"
        message = "the token could not be checked, so nothing was done; try again, or see the resource server's log"
    details = {"code": code, "message": message} | ({"field": _HEADER} if status == 428 else {})
    body = json.dumps({"error": details}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    headers += {429: [(b"retry-after", b"1")], 408: [(b"connection", b"close")]}.get(status, [])
    await reply.send({"type": "http.response.start", "status": status, "headers": headers})
    await reply.send({"type": "http.response.body", "body": body})
