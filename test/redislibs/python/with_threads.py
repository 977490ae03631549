"""Counts under redis-py's Lock."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import redis

from settings import ADDRESS, LEASE, LOCK, MASTER, WORKERS, increment, sentinels


def connect() -> redis.Redis:
    if ADDRESS:
        return redis.Redis.from_url(f"redis://{ADDRESS}")
    return redis.Sentinel(sentinels(), sentinel_kwargs={"socket_timeout": 2, "retry": None}).master_for(MASTER)


def work(client: redis.Redis) -> None:
    while True:
        try:
            with client.lock(LOCK, timeout=LEASE / 2) as lock:
                token = client.execute_command("PICKET.TOKEN", lock.name, lock.local.token)
                lock.extend(LEASE / 2)
                increment(token)
        except redis.RedisError as error:
            print(repr(error), flush=True)
        time.sleep(random.uniform(0.02, 0.08))


if __name__ == "__main__":
    list(ThreadPoolExecutor(WORKERS).map(work, [connect()] * WORKERS))
