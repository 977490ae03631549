import asyncio
import contextlib
import shutil
import socket
from pathlib import Path

import aiohttp
import pytest
import uvicorn
from conftest import PATIENCE
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from test_asyncio import in_event_loop

import picketlock
from picketlock import _asgi_buffers
from picketlock.asgi import FencingMiddleware, Guard

LARGE = 12 << 20  # more than the kernel buffers


class Shop:
    """A Starlette application behind the middleware, on uvicorn."""

    def __init__(self):
        self.calls = []
        self.entered, self.resume = asyncio.Event(), asyncio.Event()

    async def handle(self, request):
        body = await request.body()
        self.entered.set()
        if "pause" in request.query_params:
            await self.resume.wait()
        self.calls.append(request.headers.get("Fencing-Token"))
        if "large" in request.query_params:
            return StreamingResponse(iter([b"x" * (LARGE // 4)] * 4))
        return Response(body)

    async def status(self, method, token, path="/a", **options):
        headers = [("Fencing-Token", str(t)) for t in (token if isinstance(token, list) else [token])]
        async with self.http.request(method, path, headers=headers, **options) as self.reply:
            self.body = await self.reply.read()
            return self.reply.status

    async def begin(self, head):
        reader, writer = await asyncio.open_connection(*self.address)
        writer.write(f"{head}\r\nHost: shop\r\n\r\n".encode())
        self.stack.push_async_callback(writer.wait_closed)
        self.stack.callback(writer.close)
        return reader, writer


@contextlib.asynccontextmanager
async def serve(path=None, layers=1, **options):
    shop, guard = Shop(), Guard(path)
    app = Starlette(routes=[Route("/{item}", shop.handle, methods=["GET", "PUT"])])
    for _ in range(layers):
        app = FencingMiddleware(
            app, guard=guard, lock=lambda scope: scope["path"][1:].removeprefix("open") or None, **options
        )
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.closing(guard):
        shop.address = listener.getsockname()
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with contextlib.AsyncExitStack() as shop.stack:
                shop.http = await shop.stack.enter_async_context(
                    aiohttp.ClientSession("http://{}:{}".format(*shop.address))
                )
                yield shop
        finally:
            server.should_exit = True
            await serving


@pytest.mark.parametrize("layers", [1, 2])
@in_event_loop
async def test_the_rule_and_the_refusals(layers):
    async with serve(layers=layers, max_body=100) as shop:
        assert await shop.status("PUT", 33, data="hello") == 200
        assert (shop.body, shop.reply.headers.getall("Vary")) == (b"hello", ["Fencing-Token"])
        assert await shop.status("GET", 35) == 200
        assert await shop.status("GET", 34) == 200
        assert await shop.status("PUT", 34) == 409
        assert b'"stale_token"' in shop.body
        assert await shop.status("GET", 32) == 409
        assert await shop.status("PUT", []) == 428
        for bad in ("x", -1, 0, 2**53, "1_0", [99, 99]):
            assert await shop.status("PUT", bad) == 400
        assert await shop.status("PUT", 99, "/%20a") == 400
        assert await shop.status("PUT", 99, data="x" * 101) == 413
        assert await shop.status("PUT", 99, data="x" * 101, chunked=True) == 413
        assert await shop.status("PUT", 35) == 200
        assert await shop.status("PUT", [], "/open") == 200
        assert shop.calls == ["33", "35", "34", "35", None]


@in_event_loop
async def test_the_file_outlasts_a_restart_and_serves_one_guard(tmp_path):
    path = tmp_path / "fences"
    async with serve(path) as shop:
        assert await shop.status("GET", 34) == 200
        async with serve(path) as second:
            assert await second.status("PUT", 33) == 503
    async with serve(path) as shop:
        assert await shop.status("PUT", 33) == 409
        path.unlink()
        assert await shop.status("PUT", 35) == 503
        assert await shop.status("GET", 34) == 503


@in_event_loop
async def test_a_released_file_still_opens(tmp_path):
    """Never make the fixture again. In it, 33 wrote and 34 read "stock", and the highest token wrote "订单"."""
    async with serve(shutil.copy(Path(__file__).parent / "testdata/fences-format-1.db", tmp_path)) as shop:
        assert await shop.status("GET", 32, "/stock") == 409
        assert await shop.status("GET", 33, "/stock") == 200
        assert await shop.status("PUT", 33, "/stock") == 409
        assert await shop.status("PUT", 34, "/stock") == 200
        assert await shop.status("GET", 2**53 - 2, "/订单") == 409
        assert await shop.status("PUT", 2**53 - 1, "/订单") == 200


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:5000], lambda data: data.replace(b"stock", b"stick")]
)
@in_event_loop
async def test_a_damaged_file_is_refused(tmp_path, damage, caplog):
    path = tmp_path / "fences"
    async with serve(path) as shop:
        assert await shop.status("PUT", 34, "/stock") == 200
    path.write_bytes(damage(path.read_bytes()))
    async with serve(path) as shop:
        assert await shop.status("PUT", 33, "/stock") == 503
    assert "cannot use the fence file" in caplog.text


@in_event_loop
async def test_a_validator_refuses_forged_tokens_and_fails_closed(picket_node):
    client = picketlock.AsyncClient(ttl=600)
    a, b = client.lock("a"), client.lock("b", shared=True)
    await a.acquire()
    await b.acquire()
    async with client, serve(validator=client) as shop:
        assert await shop.status("PUT", b.token) == 409
        assert await shop.status("PUT", a.token) == 200
        assert await shop.status("GET", b.token, "/b") == 200
        assert await shop.status("PUT", b.token, "/b") == 403
        await client.close()
        assert await shop.status("PUT", a.token) == 200
        assert await shop.status("PUT", a.token + 9) == 503


@in_event_loop
async def test_a_request_keeps_the_fence_after_its_caller_has_gone():
    async with serve() as shop:
        _, writer = await shop.begin("PUT /a?pause HTTP/1.1\r\nFencing-Token: 1")
        await shop.entered.wait()
        writer.close()
        successor = asyncio.create_task(shop.status("PUT", 2))
        assert await shop.status("PUT", 3, "/b") == 200
        shop.resume.set()
        assert await successor == 200
        assert shop.calls == ["3", "1", "2"]


@in_event_loop
async def test_a_paused_caller_blocks_nobody(monkeypatch):
    monkeypatch.setattr(_asgi_buffers, "STALL_TIMEOUT", 10 * PATIENCE)
    async with serve() as shop:
        await shop.begin("GET /a?large HTTP/1.1\r\nFencing-Token: 1")
        await shop.entered.wait()
        reader, writer = await shop.begin("PUT /a HTTP/1.1\r\nFencing-Token: 1\r\nContent-Length: 1")
        assert await shop.status("PUT", 2) == 200
        writer.write(b"x")
        assert b" 409 " in await reader.readline()


@in_event_loop
async def test_a_stalled_body_is_refused(monkeypatch):
    monkeypatch.setattr(_asgi_buffers, "STALL_TIMEOUT", 0.1)
    async with serve() as shop:
        reader, _ = await shop.begin("PUT /a HTTP/1.1\r\nFencing-Token: 1\r\nContent-Length: 1")
        assert b" 408 " in await reader.readline()


@in_event_loop
async def test_memory_is_bounded_and_a_large_reply_is_streamed():
    size = 100_000
    async with serve(max_body=size, max_buffered=1) as shop:
        assert await shop.status("GET", 1, "/a?large") == 200
        assert len(shop.body) == LARGE
        for item in "bc":
            shop.entered.clear()
            _, writer = await shop.begin(f"PUT /{item}?pause HTTP/1.1\r\nFencing-Token: 1\r\nContent-Length: {size}")
            writer.write(b"x" * size)
            await shop.entered.wait()
        assert await shop.status("PUT", 1, data="x" * size) == 429
        assert await shop.status("PUT", 1, data="small") == 200
        shop.resume.set()
