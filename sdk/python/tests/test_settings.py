import math

import pytest
from yarl import URL

import picketlock
from picketlock._http import find_proxy
from picketlock._settings import parse_endpoints


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("n1", ["http://n1:7400/"]),
        ("N1:80/picket", ["http://n1/picket/"]),
        ("n1/picket//", ["http://n1:7400/picket/"]),
        ("[::1], [::1]:7401", ["http://[::1]:7400/", "http://[::1]:7401/"]),
        ("\ufeffn1:1,\r\nhttps://n2/ n1:1,\r\n", ["http://n1:1/", "https://n2/"]),
    ],
)
def test_endpoints_are_read_as_people_write_them(text, want):
    assert [str(url) for url in parse_endpoints(text, tls=False)] == want


@pytest.mark.parametrize(
    "options",
    [
        {"endpoints": ""},
        {"endpoints": "n1:port"},
        {"endpoints": "redis://n1"},
        {"endpoints": "http://user:secret@n1"},
        {"api_key": "secret words"},
        {"api_key_file": "no such file"},
        {"ca_file": __file__},
        {"ttl": math.nan},
        {"ttl": "10"},
        {"cluster": "a\nb"},
    ],
)
def test_bad_settings_are_refused_and_no_secret_is_shown(options):
    with pytest.raises(picketlock.InvalidError) as refusal:
        picketlock.Client(**options)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "options",
    [
        {"name": 42},
        {"name": b"a"},
        {"name": "\udc80"},
        {"limit": 0},
        {"limit": 2.5},
        {"ttl": math.inf},
        {"ttl": 5, "reentrant": True},
    ],
)
def test_bad_lock_options_are_refused(options):
    with pytest.raises(picketlock.InvalidError):
        picketlock.Client().lock(**{"name": "a"} | options)


def test_only_https_goes_through_the_proxy(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", ".inside.test")
    assert find_proxy(URL("https://n1.test:7400")) == "http://proxy.test:3128"
    for direct in ("http://n1.test:7400", "https://n1.inside.test:7400", "https://127.0.0.1:7400"):
        assert find_proxy(URL(direct)) is None
