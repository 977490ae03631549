"""Reading who leads an election."""

import math
from dataclasses import dataclass

from ._call import Call, Caller
from ._errors import JSON, LostError
from ._runtime import now

WATCH_TIME = 60.0  # how long one watch of a lock lasts before it is sent again


@dataclass(frozen=True)
class Leader:
    """The winner of an election, with the value that it publishes."""

    token: int
    value: str
    label: str


def leader_of(lock: JSON) -> Leader | None:
    for holder in lock.get("holders") or ():
        if holder["mode"] == "exclusive" and not holder.get("ended"):
            return Leader(holder["token"], holder.get("value", ""), holder.get("label", ""))
    return None


class Observer:
    """Follows an election by long polling, which works through any proxy."""

    def __init__(self, election: str) -> None:
        self._election = election
        self._position: tuple[str | None, int] | None = None  # a cluster's id, and a revision in that cluster
        self._reported: list[Leader | None] = []

    async def next_change(self, caller: Caller) -> Leader | None:
        while True:
            request: JSON = {"name": self._election}
            wait_until = None
            if self._position and self._position[0] == caller.cluster.id:
                request["after"], wait_until = self._position[1], now() + WATCH_TIME
            try:
                reply = await Call(caller, "lock", request, deadline=math.inf, wait_until=wait_until).run()
            except LostError:  # the cluster has changed
                continue
            self._position = caller.cluster.id, reply.body["revision"]
            leader = leader_of(reply.body)
            if self._reported != [leader]:
                self._reported = [leader]
                return leader
