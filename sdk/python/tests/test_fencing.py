"""Go starts the databases, and has written token 200 under SHARED_FENCE in each."""

import asyncio
import contextlib
import os
import sqlite3
import uuid

import psycopg
import psycopg2
import pymysql
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from picketlock import InvalidError, StaleTokenError, fencing

SHARED_FENCE = "café €"
DRIVERS = {
    "postgresql+psycopg": fencing.POSTGRESQL,
    "postgresql+psycopg2": fencing.POSTGRESQL,
    "mysql+pymysql": fencing.MYSQL,
    "sqlite": fencing.SQLITE,
}


def url_for(driver):
    return sqlalchemy.make_url(os.environ["MYSQL_URL" if "mysql" in driver else "POSTGRES_URL"]).set(drivername=driver)


def connect_mysql(**options):
    url = url_for("mysql")
    return pymysql.connect(host=url.host, port=url.port, user=url.username, database=url.database, **options)


def connect_directly(driver, path, autocommit):
    """Rows come as dicts where the driver can give them."""
    if driver == "sqlite":
        return sqlite3.connect(path, isolation_level=None if autocommit else "")
    if driver == "mysql+pymysql":
        return connect_mysql(autocommit=autocommit, cursorclass=pymysql.cursors.DictCursor)
    if driver == "postgresql+psycopg":
        return psycopg.connect(os.environ["POSTGRES_URL"], autocommit=autocommit, row_factory=psycopg.rows.dict_row)
    connection = psycopg2.connect(os.environ["POSTGRES_URL"])
    connection.autocommit = autocommit
    return connection


@pytest.fixture(params=DRIVERS)
def driver(request):
    return request.param


@pytest.fixture
def fence(driver):
    return DRIVERS[driver]


@pytest.fixture(params=["DB-API", "Connection", "Session"])
def connect(request, driver, fence, tmp_path):
    path = tmp_path / "db"
    engine = sqlalchemy.create_engine(f"sqlite:///{path}" if driver == "sqlite" else url_for(driver))
    with engine.begin() as connection:
        connection.exec_driver_sql(fence.schema)

    def connect(autocommit=False):
        if request.param == "DB-API":
            return stack.enter_context(contextlib.closing(connect_directly(driver, path, autocommit)))
        source = engine.execution_options(isolation_level="AUTOCOMMIT") if autocommit else engine
        return stack.enter_context(Session(source) if request.param == "Session" else source.connect())

    with contextlib.ExitStack() as stack:
        stack.callback(engine.dispose)
        yield connect


@pytest.fixture
def name():
    return f"{uuid.uuid4()} é '%s ? :x \\"


def test_the_rule(fence, connect, name):
    db = connect()
    read, write = fence.read, fence.write
    for access, token, passes in [
        (write, 33, True),
        (write, 33, True),
        (read, 35, True),
        (read, 34, True),
        (write, 34, False),
        (read, 32, False),
        (write, 2**53 - 1, True),
        (read, 2**53 - 2, False),
    ]:
        with contextlib.nullcontext() if passes else pytest.raises(StaleTokenError):
            access(db, name, token)
        db.commit()


def test_a_refusal_rolls_back(fence, connect, name):
    db = connect()
    for bad_name, bad_token in [(name, 2**53), (name, 0), (name, "7"), (name, True), ("", 7), (" a", 7), ("a\n", 7)]:
        fence.write(db, name, 9)
        with pytest.raises(InvalidError):
            fence.write(db, bad_name, bad_token)
        db.commit()
    fence.write(db, name, 1)


def test_autocommit_is_refused(fence, connect, name):
    with pytest.raises(InvalidError, match="outside a transaction"):
        fence.write(connect(autocommit=True), name, 1)


@pytest.mark.parametrize("driver", ["postgresql+psycopg", "mysql+pymysql"])
def test_the_table_is_shared_with_go(driver, fence):
    with connect_directly(driver, None, autocommit=False) as db:
        with pytest.raises(StaleTokenError):
            fence.write(db, SHARED_FENCE, 199)
        fence.write(db, SHARED_FENCE, 300)
        db.commit()


@pytest.mark.parametrize(("charset", "encoding", "lock"), [("utf8mb4", "cp1252", "thé €"), ("gbk", "gbk", "库存")])
def test_mysql_rows_in_other_spellings_count(charset, encoding, lock):
    with connect_mysql(charset=charset) as db:
        db.cursor().execute("INSERT INTO picket_fences VALUES (UNHEX(%s), 9, 9)", [lock.encode(encoding).hex()])
        db.commit()
        with pytest.raises(StaleTokenError):
            fencing.MYSQL.write(db, lock, 8)


def test_an_async_session_goes_through_run_sync(name):
    async def main():
        engine = create_async_engine(url_for("postgresql+psycopg"))
        async with AsyncSession(engine) as session:
            with pytest.raises(TypeError, match="run_sync"):
                fencing.POSTGRESQL.write(session, name, 2)
            await session.run_sync(fencing.POSTGRESQL.write, name, 2)
            await session.commit()
            with pytest.raises(StaleTokenError):
                await session.run_sync(fencing.POSTGRESQL.write, name, 1)
        await engine.dispose()

    asyncio.run(main())
