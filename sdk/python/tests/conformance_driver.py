"""The driver for the conformance suite, whose README has the protocol. Its argument is `threads` or `asyncio`."""

import asyncio
import concurrent.futures
import json
import sys
import threading
import traceback

import picketlock

KINDS = ["Busy", "Deadlock", "Lost", "Denied", "Invalid", "Unavailable", "Closed"]

clients, locks = {}, {}
writing = threading.Lock()


def write(line):
    with writing:
        print(json.dumps(line), flush=True)


def failure(error):
    if isinstance(error, asyncio.CancelledError | concurrent.futures.CancelledError):
        return {"error": "cancelled"}
    for kind in KINDS:
        if isinstance(error, getattr(picketlock, f"{kind}Error")):
            unknown = getattr(error, "outcome_unknown", False)
            return {"error": kind.lower(), "message": str(error), "outcome_unknown": unknown}
    return {"error": "other", "message": "".join(traceback.format_exception(error))}


def prepare(client_type, r):
    """Does the part of a request that must happen in order."""
    if r["op"] == "connect":
        clients[r["client"]] = client_type(
            r["endpoints"],
            ttl=r["ttl_ms"] / 1000,
            outage_timeout=r["timeout_ms"] / 1000,
            cluster=r.get("cluster"),
            api_key=r.get("key"),
            api_key_file=r.get("key_file"),
            ca_file=r.get("ca_file"),
        )
    elif r["op"] == "campaign":
        locks[r["handle"]] = clients[r["client"]].campaign(r["locks"][0], r["value"])
    elif r["op"] == "lock":
        options = {k: r[k] for k in ("shared", "limit", "permits", "priority", "label", "value", "owner") if k in r}
        times = {"wait_ms": "timeout", "ttl_ms": "ttl", "min_hold_ms": "min_hold", "max_hold_ms": "max_hold"}
        options |= {option: r[field] / 1000 for field, option in times.items() if field in r}
        locks[r["handle"]] = clients[r["client"]].lock(r["locks"], **options)


def simple_call(r):
    """Makes a call that looks the same in both clients."""
    lock = locks.get(r.get("handle"))
    match r["op"]:
        case "unlock":
            return lock.release()
        case "extend":
            return lock.extend(r["ttl_ms"] / 1000)
        case "set_value":
            return lock.set_value(r["value"])
        case "close":
            return clients[r["client"]].close()


def report_loss(handle):
    try:
        locks[handle].check()
    except picketlock.LostError as error:
        if error.reason != "closed":
            write({"event": "lost", "handle": handle, "message": str(error)})


def report_leader(handle, leader):
    write({"event": "leader", "handle": handle} | ({"token": leader.token, "value": leader.value} if leader else {}))


BUSY = {"error": "busy"}


def serve_threads():
    def watch(handle):
        locks[handle].lost.wait()
        report_loss(handle)

    def observe(r):
        for leader in clients[r["client"]].observe(r["locks"][0]):
            report_leader(r["handle"], leader)

    def perform(r):
        lock = locks.get(r.get("handle"))
        match r["op"]:
            case "lock" | "campaign":
                if not lock.acquire():
                    return BUSY
                threading.Thread(target=watch, args=[r["handle"]], daemon=True).start()
                return {"token": lock.token}
            case "cancel":
                lock.cancel()
            case "held":
                return {"held": lock.held}
            case "observe":
                threading.Thread(target=observe, args=[r]).start()
            case _:
                simple_call(r)

    def answer(r):
        try:
            reply = perform(r) or {}
        except Exception as error:
            reply = failure(error)
        write({"n": r["n"]} | reply)

    for r in requests(picketlock.Client):
        threading.Thread(target=answer, args=[r]).start()


async def serve_asyncio():
    waits, background = {}, []

    async def watch(handle):
        await locks[handle].lost.wait()
        report_loss(handle)

    async def observe(r):
        async for leader in clients[r["client"]].observe(r["locks"][0]):
            report_leader(r["handle"], leader)

    async def perform(r):
        lock = locks.get(r.get("handle"))
        match r["op"]:
            case "lock" | "campaign":
                waits[r["handle"]] = asyncio.current_task()
                if not await lock.acquire():
                    return BUSY
                background.append(asyncio.create_task(watch(r["handle"])))
                return {"token": lock.token}
            case "cancel":
                waits[r["handle"]].cancel()
            case "held":
                return {"held": lock.held}
            case "observe":
                background.append(asyncio.create_task(observe(r)))
            case "connect":
                pass
            case _:
                await simple_call(r)

    async def answer(r):
        try:
            reply = await perform(r) or {}
        except (Exception, asyncio.CancelledError) as error:
            reply = failure(error)
        write({"n": r["n"]} | reply)

    lines = requests(picketlock.AsyncClient)
    while r := await asyncio.to_thread(next, lines, None):
        background.append(asyncio.create_task(answer(r)))


def requests(client_type):
    for r in map(json.loads, sys.stdin.buffer):
        try:
            prepare(client_type, r)
        except picketlock.PicketError as error:
            write({"n": r["n"]} | failure(error))
        else:
            yield r


if __name__ == "__main__":
    if sys.argv[1] == "threads":
        serve_threads()
    else:
        asyncio.run(serve_asyncio())
    # The clients' threads are daemons, so one that outlived its client would not show by keeping the driver alive.
    if any(thread.name == "picketlock" for thread in threading.enumerate()):
        sys.exit("a closed client left its thread running")
