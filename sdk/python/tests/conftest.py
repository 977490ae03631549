import json
import time
import urllib.parse
import urllib.request

import pytest

PATIENCE = 60


def eventually(check):
    deadline = time.monotonic() + PATIENCE
    while not check():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


class Admin:
    """Looks at a node, and acts on it, without the client."""

    def __init__(self, endpoint):
        self.endpoint = endpoint

    def request(self, path, body=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self.endpoint}/v1/{path}", body and json.dumps(body).encode()) as reply:
            return json.load(reply)

    def counts(self, name):
        lock = self.request(f"lock?name={urllib.parse.quote(name)}")
        return lock["holder_count"], lock["waiter_count"]

    def expect(self, name, holders, waiters):
        eventually(lambda: self.counts(name) == (holders, waiters))

    def revoke(self, name, token):
        self.request("revoke", {"lock": name, "token": token})


@pytest.fixture
def admin(picket_node):
    return Admin(picket_node.endpoint)
