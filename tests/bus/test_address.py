import pytest

from hookbus import ConfigError
from hookbus.bus.address import parse_address
from hookbus.bus.bus import Bus


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("redis://localhost", {"nodes": (("localhost", 6379),), "db": 0, "password": None}),
        (
            "redis://agent:p%40ss@[::1]:7000/2",
            {"nodes": (("::1", 7000),), "db": 2, "username": "agent", "password": "p@ss"},
        ),
        ("unix:///run/my%20redis.sock?db=1", {"kind": "unix", "path": "/run/my redis.sock", "db": 1}),
        ("redis+sentinel://a,b:1/main/3", {"nodes": (("a", 26379), ("b", 1)), "path": "main", "db": 3}),
        ("rediss+cluster://a:1?shards=4&replicas=1", {"kind": "cluster", "shards": 4, "replicas": 1}),
    ],
)
def test_urls_are_taken_apart(url, parts):
    address = parse_address(url)
    assert {name: getattr(address, name) for name in parts} == parts


@pytest.mark.parametrize(
    ("url", "remedy"),
    [
        ("user:hunter2@localhost", "must start with"),
        ("redis://:hunter2@host:port", "port must be"),
        ("redis://:hunter2/x@host", "%2F"),
        ("redis://host?hunter2=1", "does not know"),
        ("redis://:hunter2@host?ssl_ca_certs=ca.pem", "rediss"),
        ("redis+sentinel://:hunter2@host", "SERVICE"),
        ("https://hunter2@host", "Redis URL"),
    ],
)
def test_a_bad_url_gets_its_remedy_and_keeps_its_password(url, remedy):
    with pytest.raises(ConfigError, match=remedy) as refusal:
        parse_address(url)
    assert "hunter2" not in str(refusal.value)


def test_a_namespace_cannot_break_out_of_its_keys():
    with pytest.raises(ConfigError, match="namespace"):
        Bus("redis://localhost", "a}:b")


def test_clients_cannot_disagree_on_the_shard_count(bus):
    url = f"{bus.url}{'&' if '?' in bus.url else '?'}shards={len(bus.shards) + 1}"
    with Bus(url, bus.namespace) as other, pytest.raises(ConfigError, match="that is fixed"):
        other.load()


@pytest.mark.fakeredis
def test_a_bus_of_a_later_format_is_refused(bus):
    bus.call(bus.keys, "HSET", bus.keys.record, "v", 2, "shards", 1)
    with pytest.raises(ConfigError, match="Upgrade hookbus"):
        bus.load()
