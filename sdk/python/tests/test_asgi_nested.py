"""Two middlewares with one guard, and other code between them."""

import asyncio
import contextlib

from test_asyncio import in_event_loop

from picketlock.asgi import FencingMiddleware, Guard


def fence(app, guard):
    return FencingMiddleware(app, guard=guard, lock=lambda _: "a")


async def put(app, token, scope=None):
    async def receive():
        return {"type": "http.request"}

    async def send(message):
        statuses.append(message.get("status"))

    statuses = []
    request = {"type": "http", "method": "PUT", "path": "/", "headers": [(b"fencing-token", b"%d" % token)]}
    await app((scope or {}) | request, receive, send)
    return statuses[0] if statuses else None


@in_event_loop
async def test_a_timeout_between_the_layers_leaves_no_work_outside_the_fence():
    async def app(scope, receive, send):
        entered.set()
        try:
            await asyncio.Future()
        finally:
            ended.set()

    async def give_up(scope, receive, send):
        task = asyncio.create_task(fence(app, guard)(scope, receive, send))
        await entered.wait()
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    guard, entered, ended = Guard(None), asyncio.Event(), asyncio.Event()
    await put(fence(give_up, guard), 1)
    assert ended.is_set()


@in_event_loop
async def test_a_request_joins_its_own_fence_only_with_its_token_and_only_while_inside():
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})

    async def dispatch(scope, receive, send):
        scopes.append(scope)
        assert await put(fence(app, guard), 1, scope) == 200
        assert await put(fence(app, guard), 2, scope) == 400

    async def start_late_request(scope, receive, send):
        late.append(asyncio.create_task(put(fence(app, guard), 1, scopes[0])))
        for _ in range(100):
            await asyncio.sleep(0)
        assert not late[0].done()

    guard, scopes, late = Guard(None), [], []
    await put(fence(dispatch, guard), 1)
    await put(fence(start_late_request, guard), 1)
    assert await late[0] == 200
