"""One of the workers of TestSlowFourLanguagesShareOneCounter, which describes them."""

import os
import sys

import psycopg

import picketlock
from picketlock.fencing import POSTGRESQL

with picketlock.Client(ttl=3) as client, psycopg.connect(os.environ["DATABASE_URL"]) as db:
    order = None
    while order != "stop":
        try:
            with client.lock("counter") as lock:
                POSTGRESQL.read(db, "counter", lock.token)
                value, order = db.execute("SELECT value, command FROM counter").fetchone()
                db.commit()
                if order == "pause Python":
                    print("paused", flush=True)
                    sys.stdin.readline()
                POSTGRESQL.write(db, "counter", lock.token)
                db.execute("UPDATE counter SET value = %s", [value + 1])
                db.commit()
                print("incremented", flush=True)
        except picketlock.StaleTokenError:
            print("refused", flush=True)
        except picketlock.LostError:
            pass
