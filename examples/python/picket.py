"""A Picket client in one file, for Python 3.8 or later. Copy it into your project.

    client = picket.Client(["10.0.0.1:7400", "10.0.0.2:7400", "10.0.0.3:7400"])
    with client.lock("stock/42", ttl=10, wait=60) as lock:
        for item in work:
            lock.check()                    # raises LockLost
            store.write(item, lock.token)   # the store refuses an old token

A thread renews the lease while the block runs. Python cannot stop the block for
you: call check() between steps, or wait on the event lock.lost.
"""

import contextlib
import http.client
import json
import re
import ssl
import threading
import time
import urllib.parse
import uuid

# The share of a lease that is not used. It allows for clock drift, and gives
# the work time to stop.
_MARGIN = 0.1
# Seconds that one node gets to answer. It is less than the 5 s for which a
# waiter keeps its place with no request open.
_ATTEMPT = 3.0
_BARE_HOST = re.compile(r"^(\[.*\]|[^:/]+)(?=/|$)")
# Seconds, at most, to look for a quorum beyond the wait, and to release.
_PATIENCE = 10.0


class Error(Exception):
    """A failure. code is the API's, such as "invalid" or "forbidden"."""

    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


class Busy(Error):
    """Somebody else kept the lock for the whole wait."""


class Unavailable(Error):
    """No node with a quorum answered in time."""


class LockLost(Error):
    """The lock may have another holder, so the work was not protected."""


class Client:
    """Calls a cluster. Threads may share one."""

    def __init__(self, endpoints, api_key=None, ca_file=None, cluster=None):
        """endpoints are HOST (port 7400), HOST:PORT or URLs. With ca_file, HOST:PORT means HTTPS.

        cluster is the cluster's id. With it, a node of another cluster refuses each call.
        """
        scheme = "https://" if ca_file else "http://"
        given = [e.strip() for e in endpoints if e.strip()]
        self._nodes = [urllib.parse.urlsplit(e if "://" in e else scheme + _BARE_HOST.sub(r"\g<0>:7400", e)) for e in given]
        if isinstance(endpoints, str) or not given or any(n.scheme not in ("http", "https") for n in self._nodes):
            raise ValueError('endpoints must be a list such as ["127.0.0.1:7400"]')
        self._headers = {"Content-Type": "application/json"}
        if api_key:
            self._headers["Authorization"] = "Bearer " + api_key.strip()
        if cluster:
            self._headers["Picket-Cluster"] = cluster.strip()
        secure = any(node.scheme == "https" for node in self._nodes)
        self._tls = ssl.create_default_context(cafile=ca_file or None) if secure else None
        self._current = 0

    @contextlib.contextmanager
    def lock(self, name, ttl=10.0, wait=0.0, shared=False, label=""):
        """Holds the lock for the length of a with block. Times are in seconds.

        Entering raises Busy, Unavailable or Error. Leaving raises LockLost if
        the lock was lost, unless the block has raised an exception of its own.
        """
        request = {"lock": name, "ttl_ms": round(ttl * 1000), "mode": "shared" if shared else "exclusive", "label": label}
        lock = self._acquire(request, ttl, time.monotonic() + wait)
        try:
            lock._keep()
            yield lock
        finally:
            loss = lock._finish()
        if loss:
            raise loss

    def _acquire(self, request, ttl, wait_until):
        give_up = wait_until + min(ttl, _PATIENCE)
        while True:
            lock = Lock(self, request["lock"], ttl)

            def body():
                return {**request, "id": lock.id, "wait_ms": max(0, round((wait_until - time.monotonic()) * 1000))}

            try:
                lock._extend(*self._call("acquire", body, give_up, _ATTEMPT))
                # A late or repeated reply may leave little of the lease.
                while time.monotonic() >= lock._safe_until - ttl / 3:
                    lock._renew(give_up)
                return lock
            except (Unavailable, KeyboardInterrupt):
                lock._release(patience=1)  # a grant's reply may have been lost
                raise
            except Error as error:
                # A claim that ended before it could be used is tried anew.
                if error.code != "ended":
                    raise

    def _call(self, route, body, give_up, timeout):
        """Tries the nodes in turn. Returns the reply, and when its request was sent."""
        failure = "no time was left"
        while (sent := time.monotonic()) < give_up:
            index = self._current
            node = self._nodes[index]
            try:
                status, reply = self._post(node, route, body(), min(timeout, give_up - sent))
                if status == 200:
                    return reply, sent
                code, message = reply["error"]["code"], reply["error"]["message"]
                if status < 500 and status != 429:
                    raise (Busy if code == "busy" else Error)(code, message)
                failure = f"{node.netloc}: {message}"
            except (OSError, http.client.HTTPException, json.JSONDecodeError, KeyError) as error:
                failure = f"{node.netloc}: {error}"
            self._current = (index + 1) % len(self._nodes)
            time.sleep(0.05)
        raise Unavailable("unavailable", f"no quorum within reach ({failure})")

    def _post(self, node, route, body, timeout):
        if node.scheme == "https":
            connection = http.client.HTTPSConnection(node.netloc, timeout=timeout, context=self._tls)
        else:
            connection = http.client.HTTPConnection(node.netloc, timeout=timeout)
        with contextlib.closing(connection):
            connection.request("POST", f"{node.path.rstrip('/')}/v1/{route}", json.dumps(body).encode(), self._headers)
            response = connection.getresponse()
            return response.status, json.load(response)


class Lock:
    """A held lock: its name, its fencing token, and lost, a threading.Event."""

    def __init__(self, client, name, ttl):
        self.name = name
        self.id = str(uuid.uuid4())
        self.token = None
        self.lost = threading.Event()
        self._client = client
        self._ttl = ttl
        self._safe_until = self._renew_at = 0.0
        self._loss = None
        self._done = threading.Event()

    def check(self):
        """Raises LockLost unless the lock is safe at this moment."""
        if self._left() <= 0:
            raise self._loss

    def _left(self):
        left = self._safe_until - time.monotonic()
        if left <= 0:
            self._lose("its lease ran out before it could be renewed")
        return 0 if self._loss else left

    def _lose(self, why):
        self._loss = self._loss or LockLost("ended", f"lost {self.name}: {why}")
        self.lost.set()

    def _extend(self, reply, sent):
        self.token = reply["token"]
        # The lease counts from sending: the reply may have been long on its way.
        end = sent + reply["lease_ms"] / 1000
        self._safe_until = end - _MARGIN * max(self._ttl, end - sent)
        self._renew_at = end - self._ttl * 2 / 3

    def _ask(self, route, give_up):
        # A silent node must leave time to try the others.
        return self._client._call(route, lambda: {"id": self.id}, give_up, min(_ATTEMPT, self._ttl / 5))

    def _renew(self, give_up):
        self._extend(*self._ask("renew", give_up))

    def _keep(self):
        # The watch has its own thread, since a call can block past its timeout.
        for task in (self._keep_renewing, self._watch):
            threading.Thread(target=task, name=f"picket {self.name}", daemon=True).start()

    def _keep_renewing(self):
        try:
            while not self._done.wait(self._renew_at - time.monotonic()) and self._left() > 0:
                self._renew(self._safe_until)
        except Error as error:
            if not self._done.is_set():
                self._lose(error)

    def _watch(self):
        while (left := self._left()) > 0 and not self._done.wait(left):
            pass

    def _finish(self):
        """Releases the lock. Returns a LockLost if it did not last, else None."""
        left = self._left()
        loss = self._loss
        self._done.set()
        refusal = self._release(patience=min(max(left, 1), _PATIENCE))
        self._lose(refusal or "it was released")
        return loss or (refusal and self._loss)

    def _release(self, patience):
        """Returns the refusal if the claim had ended. One that cannot be released expires."""
        try:
            self._ask("release", time.monotonic() + patience)
        except Error as error:
            return error if error.code == "ended" else None
        return None
