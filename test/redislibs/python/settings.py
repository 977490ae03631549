"""What the test tells a program: see ../doc.go."""

import os
import urllib.request

LOCK = os.environ["LOCK"]
LEASE = int(os.environ["LEASE_MS"]) / 1000
ADDRESS = os.environ["REDIS_ADDRESS"]
MASTER = os.environ.get("REDIS_MASTER", "")
WORKERS = 2


def sentinels() -> list[tuple[str, int]]:
    addresses = (address.split(":") for address in os.environ["REDIS_SENTINELS"].split(","))
    return [(host, int(port)) for host, port in addresses]


def increment(token: int) -> None:
    urllib.request.urlopen(f"{os.environ['COUNTER_URL']}?token={token}").close()
