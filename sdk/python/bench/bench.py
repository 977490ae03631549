"""Compares AsyncClient with two Redlock libraries. bench/internal/clients runs it, and describes its input."""

import asyncio
import os
import sys
import time
import uuid

import aioredlock
import pottery
import redis.asyncio

import picketlock

TTL = 30


async def measure(cycle, callers, locks, duration):
    prefix, end, cycles = uuid.uuid4(), time.monotonic() + duration, 0

    async def loop(name):
        nonlocal cycles
        while time.monotonic() < end:
            await cycle(name)
            cycles += time.monotonic() < end

    await asyncio.gather(*(loop(f"{prefix}/{caller % locks}") for caller in range(callers)))
    return cycles / duration


async def main():
    servers = [f"redis://{address}" for address in os.environ["BENCH_REDLOCK"].split(",")]
    picket = picketlock.AsyncClient(os.environ["BENCH_PICKET"], ttl=TTL)
    manager = aioredlock.Aioredlock(servers)
    masters = {redis.asyncio.Redis.from_url(server, max_connections=1000) for server in servers}

    async def with_picket(name):
        async with picket.lock(name):
            pass

    async def with_aioredlock(name):
        await manager.unlock(await manager.lock(name, lock_timeout=TTL))

    async def with_pottery(name):
        async with pottery.AIORedlock(key=name, masters=masters, auto_release_time=TTL):
            pass

    libraries = {"Picket": with_picket, "aioredlock": with_aioredlock, "pottery": with_pottery}
    while line := await asyncio.to_thread(sys.stdin.readline):
        _, library, callers, locks, ms = line.split()
        print(await measure(libraries[library], int(callers), int(locks), int(ms) / 1000), flush=True)


asyncio.run(main())
