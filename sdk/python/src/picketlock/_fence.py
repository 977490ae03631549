"""The rule that every fence applies."""

import re
from typing import NamedTuple

from ._errors import InvalidError, StaleTokenError
from ._settings import trim

MAX_TOKEN = 2**53 - 1
MAX_NAME_BYTES = 512


class Marks(NamedTuple):
    """The highest token that has read or written, and the highest that has written. Neither ever decreases."""

    seen: int = 0
    written: int = 0


class Access(NamedTuple):
    """One holder's read or write of one resource."""

    lock: str
    token: int
    write: bool

    def validate(self) -> None:
        """Applies the cluster's own rules. Too large a token would raise the fence past every real one for ever."""
        lock, token = self.lock, self.token
        if isinstance(token, bool) or not isinstance(token, int) or not 1 <= token <= MAX_TOKEN:
            raise InvalidError(f"a token is an int from 1 to {MAX_TOKEN}, not {token!r}")
        if (
            not isinstance(lock, str)
            or re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lock)
            or not 1 <= len(lock.encode()) <= MAX_NAME_BYTES
            or lock != trim(lock)
        ):
            raise InvalidError("a lock's name has 1 to 512 bytes, no control character, and no space at either end")

    def advance(self, marks: Marks) -> Marks:
        """Returns the marks after this access, or raises StaleTokenError."""
        verb, bar = ("write", marks.seen) if self.write else ("read", marks.written)
        if self.token < bar:
            raise StaleTokenError(
                f"token {self.token} may not {verb} under {self.lock!r}, where {bar} has been; take the lock again"
            )
        return Marks(max(marks.seen, self.token), self.token if self.write else marks.written)
