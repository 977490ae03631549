"""The errors. Their details have defaults, so that they survive the pickling that task queues do."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

JSON = dict[str, Any]

log = logging.getLogger("picketlock")


@dataclass(frozen=True)
class Holder:
    """Somebody who holds a lock."""

    token: int
    label: str
    value: str


class PicketError(Exception):
    """The base of every error of this package."""


class BusyError(PicketError):
    """The lock was not granted in time. `holders` has the first ten, or none if only other waiters are ahead."""

    def __init__(self, message: str, holders: Sequence[Holder] = ()) -> None:
        super().__init__(message)
        self.holders = tuple(holders)


class DeadlockError(PicketError):
    """The owner's wait could never end."""


class LostError(PicketError):
    """The lock ended before its holder let go. `reason` is a word such as `expired`, `revoked` or `max_hold`."""

    def __init__(self, message: str, reason: str = "unknown") -> None:
        super().__init__(message)
        self.reason = reason


class DeniedError(PicketError):
    """The API key is missing, wrong, or not allowed to do this."""


class InvalidError(PicketError, ValueError):
    """An argument breaks a rule."""


class UnavailableError(PicketError):
    """No quorum was in reach in time. `outcome_unknown` says whether the call may have taken effect."""

    def __init__(self, message: str, outcome_unknown: bool = False) -> None:
        super().__init__(message)
        self.outcome_unknown = outcome_unknown


class ClosedError(PicketError):
    """The client was closed."""


class StaleTokenError(PicketError):
    """A later holder of the lock has been at the resource."""


class UntrustedError(UnavailableError):
    """Every endpoint's certificate is untrusted. Even a wait with no limit ends with this (rule 40)."""


class SeqTakenError(InvalidError):
    """Somebody else has used a change's number."""


def final_error(refusal: JSON) -> PicketError | None:
    """Returns the error for a refusal, or None if a retry could succeed."""
    message = str(refusal.get("message"))
    match refusal.get("code"):
        case "unavailable" | "overloaded" | "outcome_unknown":
            return None
        case "busy":
            holders = refusal.get("holders") or ()
            return BusyError(message, [Holder(h["token"], h.get("label", ""), h.get("value", "")) for h in holders])
        case "deadlock":
            return DeadlockError(message)
        case "ended":
            return LostError(message, refusal.get("reason", "unknown"))
        case "stale_token":
            return StaleTokenError(message)
        case "unauthenticated" | "forbidden":
            return DeniedError(message)
        case "id_reused" if refusal.get("field") == "seq":
            return SeqTakenError(message)
        case _:
            return InvalidError(message)
