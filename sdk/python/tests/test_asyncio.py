import asyncio
import functools
import sys
import threading

import pytest
from conftest import PATIENCE

import picketlock


def in_event_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), PATIENCE))

    return run


@in_event_loop
async def test_a_loss_cancels_the_block_and_becomes_an_error(admin):
    async with picketlock.AsyncClient(ttl=5) as client:
        lock = client.lock("a")

        @lock
        async def work():
            admin.revoke("a", lock.token)
            await asyncio.Future()

        with pytest.raises(picketlock.LostError, match="revoked"):
            await work()
        await lock.lost.wait()
        assert sys.version_info < (3, 11) or asyncio.current_task().cancelling() == 0
        async with lock:
            assert lock.held


@in_event_loop
async def test_nested_blocks_that_are_lost_together_raise_one_error(picket_node):
    async def work():
        async with client.lock("a"), client.lock("b"):
            threading.Thread(target=asyncio.run, args=[client.close()]).start()
            await asyncio.Future()

    client = picketlock.AsyncClient()
    with pytest.raises(picketlock.LostError, match="closed"):
        await work()
    await client.close()


@in_event_loop
async def test_a_cancelled_block_stays_cancelled_and_releases(admin):
    async def work():
        async with client.lock("a"):
            entered.set()
            await asyncio.Future()

    async with picketlock.AsyncClient(ttl=600) as client:
        entered = asyncio.Event()
        task = asyncio.create_task(work())
        await entered.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        admin.expect("a", 0, 0)


@in_event_loop
async def test_a_grant_that_its_cancelled_caller_never_saw_is_released(admin):
    async with picketlock.AsyncClient(ttl=600) as client:
        task = asyncio.create_task(client.lock("a").acquire())
        await asyncio.sleep(0)
        admin.expect("a", 1, 0)  # this blocks the loop, so the task cannot see the grant
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        admin.expect("a", 0, 0)


@in_event_loop
async def test_a_blocked_event_loop_keeps_its_lock(admin):
    async with picketlock.AsyncClient(ttl=4) as client, client.lock("a") as lock:
        admin.request("acquire", {"lock": "timer", "ttl_ms": 4500})
        admin.expect("timer", 0, 0)
        assert lock.held


def test_one_client_serves_several_event_loops(picket_node):
    async def work():
        async with client.lock("a") as lock:
            return lock.token

    client = picketlock.AsyncClient()
    assert asyncio.run(work()) < asyncio.run(work())
    asyncio.run(client.close())


@pytest.mark.parametrize("arrival", ["at once", "one by one"])
@in_event_loop
async def test_a_thousand_waiters_need_few_threads_and_files(admin, arrival):
    resource = pytest.importorskip("resource")
    limits, threads, tokens = resource.getrlimit(resource.RLIMIT_NOFILE), threading.active_count(), []

    async def wait():
        async with client.lock("a", shared=True) as lock:
            tokens.append(lock.token)

    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        async with picketlock.AsyncClient(ttl=600) as client:
            async with client.lock("a"):
                waiters = []
                for _ in range(1000):
                    waiters.append(asyncio.create_task(wait()))
                    if arrival == "one by one":
                        await asyncio.sleep(0.001)
                await asyncio.sleep(0)
                admin.expect("a", 1, 1000)
                assert threading.active_count() <= threads + 1
            await asyncio.gather(*waiters)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(set(tokens)) == 1000
    assert threading.active_count() <= threads


@pytest.mark.parametrize("ttl", [None, 600])
@in_event_loop
async def test_closing_the_client_cancels_the_block(picket_node, ttl):
    async def work():
        async with client.lock("a", ttl=ttl):
            closer.start()
            closer.join()
            await asyncio.Future()

    client = picketlock.AsyncClient()
    closer = threading.Thread(target=asyncio.run, args=[client.close()])
    with pytest.raises(picketlock.LostError, match="closed"):
        await work()


@in_event_loop
async def test_a_block_does_not_begin_under_a_lock_that_is_already_lost(admin):
    async def work():
        async with client.lock("a", max_hold=3):
            pytest.fail("the block ran")

    async with picketlock.AsyncClient() as client:
        task = asyncio.create_task(work())
        await asyncio.sleep(0)
        admin.expect("a", 1, 0)  # these block the loop, so the task cannot see the grant
        admin.expect("a", 0, 0)
        with pytest.raises(picketlock.LostError):
            await task
