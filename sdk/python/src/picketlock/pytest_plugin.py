"""Fixtures that start a real Picket node. pytest finds them once this package is installed."""

import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator

import pytest

from ._client import Client

__all__ = ["Node", "picket_client", "picket_node"]

_TIMEOUT = 60


class Node:
    """A cluster of one node, on a free loopback port and a temporary folder."""

    endpoint: str

    def __init__(self, program: str) -> None:
        command = [program, "dev", "--nodes", "1", "--port", "0"]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8")
        assert self._process.stdout
        watchdog = threading.Timer(_TIMEOUT, self._process.kill)
        watchdog.start()
        try:
            for line in self._process.stdout:
                if address := re.search(r"127\.0\.0\.1:\d+", line):
                    self.endpoint = address[0]
                    return
            raise RuntimeError(f"{' '.join(command)} did not start; its log is in the captured stderr")
        except BaseException:
            self.stop()
            raise
        finally:
            watchdog.cancel()

    def stop(self) -> None:
        """Ends the node early, to test an outage: calls fail, and locks are lost as their leases run out."""
        with self._process:
            self._process.terminate()
            try:
                self._process.wait(_TIMEOUT)
            except subprocess.TimeoutExpired:
                self._process.kill()


@pytest.fixture
def picket_node(monkeypatch: pytest.MonkeyPatch) -> Iterator[Node]:
    """A new node. PICKET_ENDPOINTS names it during the test, so clients with default settings use it."""
    program = shutil.which(os.environ.get("PICKET_BINARY") or "picket")
    if not program:
        pytest.fail("picket_node needs the program picket: put it on the PATH, or set PICKET_BINARY", pytrace=False)
    for name in ("PICKET_API_KEY", "PICKET_API_KEY_FILE", "PICKET_CA_FILE", "PICKET_CLUSTER"):
        monkeypatch.delenv(name, raising=False)
    node = Node(program)
    monkeypatch.setenv("PICKET_ENDPOINTS", node.endpoint)
    yield node
    node.stop()


@pytest.fixture
def picket_client(picket_node: Node) -> Iterator[Client]:
    """A client of picket_node, which is closed after the test."""
    with Client(picket_node.endpoint) as client:
        yield client
