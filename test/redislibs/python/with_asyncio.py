"""Counts under redis-py's asyncio Lock."""

import asyncio
import random

import redis.asyncio as redis

from settings import ADDRESS, LEASE, LOCK, MASTER, WORKERS, increment, sentinels


def connect() -> redis.Redis:
    if ADDRESS:
        return redis.Redis.from_url(f"redis://{ADDRESS}")
    return redis.Sentinel(sentinels(), sentinel_kwargs={"socket_timeout": 2, "retry": None}).master_for(MASTER)


async def work(client: redis.Redis) -> None:
    while True:
        try:
            async with client.lock(LOCK, timeout=LEASE / 2) as lock:
                token = await client.execute_command("PICKET.TOKEN", lock.name, lock.local.token)
                await lock.extend(LEASE / 2)
                await asyncio.to_thread(increment, token)
        except redis.RedisError as error:
            print(repr(error), flush=True)
        await asyncio.sleep(random.uniform(0.02, 0.08))


async def main() -> None:
    client = connect()
    await asyncio.gather(*(work(client) for _ in range(WORKERS)))


if __name__ == "__main__":
    asyncio.run(main())
