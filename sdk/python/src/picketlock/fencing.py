"""Fences for data in SQL databases, on the table that Picket's other clients use.

Call `read` or `write` first in a transaction. The fence's row then stays locked until the transaction ends, which makes
the check and the work one step:

    fencing.POSTGRESQL.write(connection, "stock/42", lock.token)

A connection is one of any DB-API driver, or a SQLAlchemy Connection or Session. With SQLAlchemy's asyncio extension:

    await session.run_sync(fencing.POSTGRESQL.write, "stock/42", lock.token)
"""

import contextlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._errors import InvalidError
from ._fence import Access, Marks

__all__ = ["MYSQL", "POSTGRESQL", "SQLITE", "Fence"]

_NO_TRANSACTION = "a fence guards nothing outside a transaction: turn autocommit off, or begin one"


class _Transaction:
    """Runs statements on any of the kinds of connection."""

    def __init__(self, connection: Any) -> None:
        if inspect.iscoroutinefunction(getattr(connection, "rollback", None)):
            raise TypeError("a fence needs a blocking connection; with SQLAlchemy, use `await session.run_sync(...)`")
        if not hasattr(connection, "rollback"):
            raise TypeError(f"a fence needs one connection or session, not {type(connection).__name__}")
        self._owner = connection
        self._connection = connection.connection() if hasattr(connection, "get_bind") else connection
        self._is_sqlalchemy = hasattr(self._connection, "exec_driver_sql")

    @property
    def driver_connection(self) -> Any:
        return self._connection.connection.driver_connection if self._is_sqlalchemy else self._connection

    def execute(self, statement: str, *parameters: object) -> list[Sequence[Any]]:
        arguments = (statement, parameters) if parameters else (statement,)
        if self._is_sqlalchemy:
            result = self._connection.exec_driver_sql(*arguments)
            return list(result) if result.returns_rows else []
        with contextlib.closing(self._connection.cursor()) as cursor:
            cursor.execute(*arguments)
            rows = cursor.fetchall() if cursor.description else []
        return [list(row.values()) if isinstance(row, Mapping) else row for row in rows]

    def require_open(self) -> None:
        """Outside a transaction, PostgreSQL refuses the first of these statements, and MySQL the second."""
        try:
            self.execute("SAVEPOINT picket_fence")
            self.execute("RELEASE SAVEPOINT picket_fence")
        except Exception as error:
            cause = getattr(error, "orig", error)
            codes = (getattr(cause, "sqlstate", None), getattr(cause, "pgcode", None), *cause.args[:1])
            if "25P01" in codes or 1305 in codes:
                raise InvalidError(_NO_TRANSACTION) from error
            raise

    def roll_back(self) -> None:
        # Some drivers' rollback() ignores a transaction that a BEGIN statement opened.
        with contextlib.suppress(Exception):
            self.execute("ROLLBACK")
        with contextlib.suppress(Exception):
            self._owner.rollback()


class Fence:
    """The fence for one kind of database. On any error, `read` and `write` roll the transaction back."""

    def __init__(self, schema: str, raise_rows: Callable[[_Transaction, str, int, int], list[Sequence[Any]]]) -> None:
        self.schema = schema
        """The statement that creates the table picket_fences if it is absent."""
        self._raise_rows = raise_rows

    def read(self, connection: Any, lock: str, token: int) -> None:
        """Raises StaleTokenError if a higher token has written. Commit before you use what you read."""
        self._check(connection, Access(lock, token, write=False))

    def write(self, connection: Any, lock: str, token: int) -> None:
        """Raises StaleTokenError if a higher token has read or written."""
        self._check(connection, Access(lock, token, write=True))

    def _check(self, connection: Any, access: Access) -> None:
        transaction = _Transaction(connection)
        try:
            access.validate()
            token = int(access.token)
            rows = self._raise_rows(transaction, access.lock, token, token if access.write else 0)
            # A database can store one name in several spellings, and the token must pass the row of each.
            access.advance(Marks(max(int(row[0]) for row in rows), max(int(row[1]) for row in rows)))
        except BaseException:
            transaction.roll_back()
            raise


# For PostgreSQL and MySQL the statements contain only hex digits and integers, and no parameters. They therefore suit
# every driver's parameter style, and no connection's character set changes the name.


def _raise_postgresql(transaction: _Transaction, lock: str, seen: int, written: int) -> list[Sequence[Any]]:
    transaction.require_open()
    # With synchronous_commit off, a crash could undo a raise whose read has been used.
    return transaction.execute(f"""INSERT INTO picket_fences AS f (name, seen, written)
SELECT convert_from(decode('{lock.encode().hex()}', 'hex'), 'UTF8'), {seen}, {written}
FROM set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)
ON CONFLICT (name) DO UPDATE SET
  written = CASE WHEN excluded.written >= f.seen THEN excluded.written ELSE f.written END,
  seen = GREATEST(f.seen, excluded.seen)
RETURNING seen, written""")


def _raise_mysql(transaction: _Transaction, lock: str, seen: int, written: int) -> list[Sequence[Any]]:
    def raise_row(spelling: bytes) -> Sequence[Any]:
        name = f"UNHEX('{spelling.hex()}')"
        transaction.execute(f"""INSERT INTO picket_fences (name, seen, written) VALUES ({name}, {seen}, {written})
ON DUPLICATE KEY UPDATE written = IF({written} >= seen, {written}, written), seen = GREATEST(seen, {seen})""")
        # Without FOR UPDATE, an upsert that changed nothing leaves the transaction's old snapshot in view.
        return transaction.execute(f"SELECT seen, written FROM picket_fences WHERE name = {name} FOR UPDATE")[0]

    transaction.require_open()
    spellings = _mysql_spellings(lock)
    rows = [raise_row(spelling) for spelling in spellings]
    if not lock.isascii():
        # This finds the row of a program that binds the name as text, in this connection's character set.
        with contextlib.suppress(UnicodeEncodeError):
            own = transaction.execute("SELECT HEX(name) FROM picket_fences WHERE name = %s", lock)
            rows += [raise_row(bytes.fromhex(row[0])) for row in own if bytes.fromhex(row[0]) not in spellings]
    return rows


def _mysql_spellings(lock: str) -> list[bytes]:
    """Returns the name in UTF-8, and in MySQL's latin1 unless those bytes spell another name in UTF-8."""
    spellings = [lock.encode()]
    try:
        lock.encode("cp1252").decode()
    except UnicodeDecodeError as error:
        spellings.append(bytes(error.object))
    except UnicodeEncodeError:
        pass
    return spellings


def _raise_sqlite(transaction: _Transaction, lock: str, seen: int, written: int) -> list[Sequence[Any]]:
    # To SQLite, text and a blob with the same bytes are different keys.
    statement = """INSERT INTO picket_fences (name, seen, written)
VALUES (CAST(? AS TEXT), ?, ?), (CAST(? AS BLOB), ?, ?)
ON CONFLICT (name) DO UPDATE SET
  written = CASE WHEN excluded.written >= seen THEN excluded.written ELSE written END,
  seen = max(seen, excluded.seen)
RETURNING seen, written"""
    rows = transaction.execute(statement, lock, seen, written, lock.encode(), seen, written)
    if not transaction.driver_connection.in_transaction:  # sqlite3 begins one only at the first change
        raise InvalidError(_NO_TRANSACTION)
    return rows


POSTGRESQL = Fence(
    """CREATE TABLE IF NOT EXISTS picket_fences (
  name TEXT COLLATE "C" PRIMARY KEY, seen BIGINT NOT NULL, written BIGINT NOT NULL)""",
    _raise_postgresql,
)

MYSQL = Fence(
    """CREATE TABLE IF NOT EXISTS picket_fences (
  name VARBINARY(512) PRIMARY KEY, seen BIGINT NOT NULL, written BIGINT NOT NULL) ENGINE=InnoDB""",
    _raise_mysql,
)
"""Also for MariaDB. Read the fenced data FOR UPDATE."""

SQLITE = Fence(
    """CREATE TABLE IF NOT EXISTS picket_fences (
  name TEXT NOT NULL PRIMARY KEY, seen INTEGER NOT NULL, written INTEGER NOT NULL)""",
    _raise_sqlite,
)
"""For SQLite 3.35 and later."""
