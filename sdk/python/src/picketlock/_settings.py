"""A client's options, checked and with their defaults filled in."""

import os
import re
import socket
import ssl
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from yarl import URL

from ._errors import InvalidError, log
from ._runtime import now

T = TypeVar("T")

StrPath = str | os.PathLike[str]

DEFAULT_PORT = 7400
REREAD_INTERVAL = 1.0


def trim(text: str) -> str:
    """Removes white space and byte-order marks from both ends."""
    return text.strip().strip("\ufeff").strip()


def variable(name: str) -> str | None:
    return trim(os.environ.get(name, "")) or None


class ReloadedFile(Generic[T]):
    """A key file or a trust file, which is read again when it may have changed (rule 39)."""

    def __init__(self, path: StrPath, parse: Callable[[str], T]) -> None:
        self._path, self._parse = Path(path).absolute(), parse
        self._text: str | None = None
        self._warning = ""
        self.version = 0
        try:
            self._read()
        except (OSError, ValueError) as error:
            raise InvalidError(f"cannot use {path}: {error}") from None

    def get(self) -> T:
        if now() - self._read_at > REREAD_INTERVAL:
            self.reload()
        return self._value

    def reload(self) -> None:
        try:
            self._read()
            self._warning = ""
        except (OSError, ValueError) as error:
            if str(error) != self._warning:
                log.warning("cannot use %s, so its last good contents stay in use: %s", self._path, error)
            self._warning = str(error)

    def _read(self) -> None:
        self._read_at = now()
        text = trim(self._path.read_text(encoding="utf-8", errors="replace"))
        if text != self._text:
            self._value = self._parse(text)
            self._text = text
            self.version += 1


def parse_key(key: str) -> str:
    if not re.fullmatch("[!-~]+", key):
        raise InvalidError("an API key is one word of ASCII, as `picket keys add` prints it")
    return key


def parse_authorities(pem: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # A bundle's comments need not be ASCII, and the ssl module takes nothing else.
    context.load_verify_locations(cadata=pem.encode("ascii", "ignore").decode())
    return context


class Credentials:
    """The API key, and the authorities to trust."""

    def __init__(self, key: str | None, key_file: StrPath | None, ca_file: StrPath | None) -> None:
        if key is None and key_file is None:
            key, key_file = variable("PICKET_API_KEY"), variable("PICKET_API_KEY_FILE")
        if key and key_file:
            raise InvalidError("give an API key or a key file, not both")
        ca_file = ca_file or variable("PICKET_CA_FILE")
        self._key = parse_key(trim(key)) if key else None
        self._key_file = ReloadedFile(key_file, parse_key) if key_file else None
        self._ca_file = ReloadedFile(ca_file, parse_authorities) if ca_file else None
        self._files = [file for file in (self._key_file, self._ca_file) if file]
        self.requires_tls = bool(ca_file)

    def headers(self) -> dict[str, str]:
        key = self._key_file.get() if self._key_file else self._key
        return {"Authorization": f"Bearer {key}"} if key else {}

    def tls(self) -> ssl.SSLContext:
        return self._ca_file.get() if self._ca_file else self._system_tls

    @cached_property
    def _system_tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    @property
    def version(self) -> int:
        """Rises whenever a file changes."""
        return sum(file.version for file in self._files)

    def reload(self) -> int:
        """Reads the files now, and returns the version."""
        for file in self._files:
            file.reload()
        return self.version


def parse_endpoints(endpoints: str | Iterable[str] | None, tls: bool) -> list[URL]:
    if endpoints is None:
        endpoints = variable("PICKET_ENDPOINTS") or "127.0.0.1"
    text = endpoints if isinstance(endpoints, str) else ",".join(endpoints)
    urls = [parse_endpoint(word, tls) for word in re.findall(r"[^,\s\ufeff]+", text)]
    if not urls:
        raise InvalidError("endpoints is empty: list the nodes, as in n1:7400,n2:7400,n3:7400")
    return list(dict.fromkeys(urls))


def parse_endpoint(text: str, tls: bool) -> URL:
    """Reads HOST, HOST:PORT or a URL (rule 23)."""
    if "@" in text:
        raise InvalidError("an endpoint takes no user or password: set api_key")
    bare = "://" not in text
    try:
        url = URL(f"{'https' if tls else 'http'}://{text}" if bare else text)
        if url.scheme not in ("http", "https") or not url.host or url.query_string or url.fragment:
            raise ValueError
        if bare and url.explicit_port is None:
            url = url.with_port(DEFAULT_PORT)
    except ValueError:
        raise InvalidError(f"the endpoint {text!r} is not HOST, HOST:PORT or an http or https URL") from None
    if tls and url.scheme == "http":
        raise InvalidError(f"the endpoint {text} is plain HTTP, but ca_file asks for TLS")
    return url.with_path(url.raw_path.rstrip("/") + "/", encoded=True)


def parse_cluster(cluster: str | None) -> str | None:
    cluster = trim(cluster or "") or variable("PICKET_CLUSTER")
    if cluster and not re.fullmatch(r"[\w-]+", cluster, re.ASCII):
        raise InvalidError("cluster must be the id that `picket status` shows")
    return cluster


def default_label() -> str:
    script = Path(sys.argv[0]).name if sys.argv else ""
    return f"{script[:40] or 'python'}@{socket.gethostname()[:64]} pid {os.getpid()}".encode(errors="replace").decode()


@dataclass(frozen=True)
class Settings:
    endpoints: list[URL]
    credentials: Credentials
    ttl_ms: int
    outage_timeout: float
    label: str | None
    cluster: str | None
