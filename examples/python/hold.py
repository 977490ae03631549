"""Holds a lock until a line, or the end, of standard input.

    python3 hold.py NAME [TTL_SECONDS [WAIT_SECONDS]]

It reads PICKET_ENDPOINTS, PICKET_CLUSTER, PICKET_API_KEY and PICKET_CA_FILE, and exits as `picket run` does.
"""

import os
import sys
import threading

import picket


def hold(name, ttl="10", wait="0"):
    client = picket.Client(
        os.environ.get("PICKET_ENDPOINTS", "127.0.0.1:7400").split(","),
        api_key=os.environ.get("PICKET_API_KEY"),
        ca_file=os.environ.get("PICKET_CA_FILE"),
        cluster=os.environ.get("PICKET_CLUSTER"),
    )
    with client.lock(name, ttl=float(ttl), wait=float(wait), label="hold.py") as lock:
        print(f"holding with token {lock.token}", flush=True)
        work = threading.Thread(target=os.read, args=(sys.stdin.fileno(), 1024), daemon=True)
        work.start()
        while work.is_alive():
            lock.check()
            work.join(0.05)


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        print(__doc__, file=sys.stderr)
        sys.exit(64)
    try:
        hold(*sys.argv[1:])
    except picket.Error as error:
        print(error, file=sys.stderr)
        sys.exit({"unavailable": 69, "busy": 75, "ended": 76, "unauthenticated": 77, "forbidden": 77}.get(error.code, 64))
