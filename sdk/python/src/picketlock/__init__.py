"""Distributed locks with leases and fencing tokens: the client for Picket.

    with picketlock.Client("n1:7400,n2:7400,n3:7400") as client, client.lock("stock/42") as lock:
        sell(lock.token)

Client serves threads, and AsyncClient serves asyncio. Both hand their work to an event loop on one background thread,
so the protocol is written once, and a busy caller never delays a renewal. "Rule N" in the source refers to Picket's
docs/client-rules.md.
"""

from ._async_lock import AsyncLock
from ._client import AsyncClient, Client
from ._election import Leader
from ._errors import (
    BusyError,
    ClosedError,
    DeadlockError,
    DeniedError,
    Holder,
    InvalidError,
    LostError,
    PicketError,
    StaleTokenError,
    UnavailableError,
)
from ._lock import Lock

__all__ = [
    "AsyncClient",
    "AsyncLock",
    "BusyError",
    "Client",
    "ClosedError",
    "DeadlockError",
    "DeniedError",
    "Holder",
    "InvalidError",
    "Leader",
    "Lock",
    "LostError",
    "PicketError",
    "StaleTokenError",
    "UnavailableError",
]
