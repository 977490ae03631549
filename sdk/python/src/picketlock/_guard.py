"""The fences of the ASGI middleware."""

import asyncio
import contextlib
import hashlib
import os
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import AsyncIterator
from pathlib import Path

from ._fence import Access, Marks
from ._runtime import process
from ._settings import StrPath

FORMAT = 1
SCHEMA = f"""
PRAGMA synchronous = EXTRA;
PRAGMA user_version = {FORMAT};
CREATE TABLE fences (name TEXT NOT NULL PRIMARY KEY, seen INTEGER NOT NULL, written INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE checksum (value INTEGER NOT NULL);
INSERT INTO checksum VALUES (0);
"""


def digest(lock: str, marks: Marks | None) -> int:
    """The file's checksum is the XOR of its rows' digests, so it also shows a row that has gone."""
    text = f"{marks.seen} {marks.written} {lock}" if marks else None
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7], "big") if text else 0


class FenceFile:
    """A SQLite database that one process has locked."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            self._create(path)
        self._path, self._process, self._inode = path, process(), path.stat().st_ino
        self._db = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            self.marks = self._load()
        except (sqlite3.Error, ValueError, TypeError) as error:
            self._db.close()
            raise OSError(
                f"cannot use the fence file {path}: {error}. It must be whole, and used by one process only. "
                "Never restore an older copy, which would accept stale tokens"
            ) from error

    @staticmethod
    def _create(path: Path) -> None:
        """Makes the file under another name first, so that an empty file always means damage."""
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            with contextlib.closing(sqlite3.connect(draft)) as db:
                db.executescript(SCHEMA)
            with contextlib.suppress(FileExistsError):
                os.link(draft, path)  # SQLite syncs the folder when it first makes a journal there

    def _load(self) -> dict[str, Marks]:
        self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = EXTRA; BEGIN EXCLUSIVE; COMMIT")
        if self._db.execute("PRAGMA user_version").fetchone() != (FORMAT,):
            raise ValueError("it is empty, belongs to another program or has a newer format")
        rows = self._db.execute("SELECT name, seen, written FROM fences")
        marks = {lock: Marks(seen, written) for lock, seen, written in rows}
        self._checksum = 0
        for lock, row in marks.items():
            self._checksum ^= digest(lock, row)
        if self._db.execute("SELECT value FROM checksum").fetchall() != [(self._checksum,)]:
            raise ValueError("its checksum is wrong")
        return marks

    def check_process(self) -> None:
        if self._process != process():
            raise OSError(f"the fence file {self._path} belongs to the process that this one was forked from")

    def save(self, lock: str, marks: Marks) -> None:
        if self._path.stat().st_ino != self._inode:
            raise OSError(f"the fence file {self._path} was replaced while it was open")
        checksum = self._checksum ^ digest(lock, self.marks.get(lock)) ^ digest(lock, marks)
        with self._db:
            self._db.execute("REPLACE INTO fences VALUES (?, ?, ?)", (lock, *marks))
            self._db.execute("UPDATE checksum SET value = ?", (checksum,))
        self._checksum = checksum

    def close(self) -> None:
        self._db.close()


class Guard:
    """Keeps a fence for each lock's name, and runs one request at a time under each. It serves one event loop.

    `path` is the file for the fences, which is opened at the first request. A second process cannot use it meanwhile.
    None keeps them in memory, which suits only a resource that dies with this process.
    """

    def __init__(self, path: StrPath | None) -> None:
        self._path = None if path is None else Path(path).absolute()
        self._file: FenceFile | None = None
        self._marks: dict[str, Marks] = {}
        self._failure: str | None = None
        self._saving = threading.Lock()
        self._mutexes: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    def close(self) -> None:
        """Frees the file, and refuses later requests. Call it only after the server has finished its requests."""
        with self._saving:
            self._failure = "it was closed"
            if self._file:
                self._file.close()

    def _precheck(self, access: Access) -> Marks:
        """Refuses without the name's mutex. A fence only rises, so a refusal is final."""
        if self._failure:
            raise OSError(f"the guard refuses all access: {self._failure}")
        if self._file:
            self._file.check_process()
        return access.advance(self._marks.get(access.lock, Marks()))

    @contextlib.asynccontextmanager
    async def _enter(self, access: Access, nested: bool) -> AsyncIterator[None]:
        # Invariant: the check, the save and the work all happen under the name's mutex, in that order.
        async with contextlib.nullcontext() if nested else self._mutexes.setdefault(access.lock, asyncio.Lock()):
            marks = self._precheck(access)
            if not self._path:
                self._marks[access.lock] = marks
            elif marks != self._marks.get(access.lock):
                await asyncio.to_thread(self._save, self._path, access)
            yield

    def _save(self, path: Path, access: Access) -> None:
        with self._saving:
            if not self._file and not self._failure:
                self._file = FenceFile(path)
                self._marks = self._file.marks
            marks = self._precheck(access)
            assert self._file
            try:
                self._file.save(access.lock, marks)
            except (OSError, sqlite3.Error) as error:
                self._failure = f"a write to {path} failed: {error}"
                raise
            self._marks[access.lock] = marks
