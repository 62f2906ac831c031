"""No password shows in a message, a log, a repr, a file or the command line of a process that we start."""

import os
import subprocess
import traceback
from contextlib import closing

import psutil
import pytest

from hookbus import AsyncProducer, ConfigError, Event, HookbusError, Producer
from hookbus.bus.address import parse_address
from hookbus.bus.bus import Bus
from hookbus.bus.errors import from_client
from hookbus.worker.settings import WorkerSettings
from tests.servers.load import HOOKS
from tests.support import free_port, wait_until
from tests.support.streams import recorded
from tests.support.topologies import Cluster, Node, SentinelGroup
from tests.support.workers import HOOKBUS

SECRET = "swordfish"  # of no shape that masking would find


@pytest.mark.parametrize(
    "url",
    [
        f"redis+sentinel://user:12/{SECRET}@host",
        f"redis://:12?{SECRET}@host",
        f"redis://:p@ss/{SECRET}@host",
        f"redis://host?password=a&{SECRET}",
        f"unix://:a/{SECRET}@/run/redis.sock",
    ],
)
def test_a_password_that_needed_escaping_is_never_taken_for_a_place(url):
    with pytest.raises(ConfigError, match="%2F") as refusal:
        parse_address(url)
    assert SECRET not in str(refusal.value)


def test_a_plus_in_a_password_stays_a_plus():
    address = parse_address("redis+sentinel://:a+b@host/bus?sentinel_password=c+d%26e")
    assert (address.password, address.sentinel_password) == ("a+b", "c+d&e")


@pytest.mark.parametrize("command", ["status", "worker", "check"])
def test_a_url_in_the_wrong_place_is_not_echoed_with_its_password(cli, command):
    finished = cli(command, f"redis+sentinel://:{SECRET}@127.0.0.1:1/bus?sentinel_password={SECRET}")
    assert finished.returncode != 0 and SECRET not in finished.stdout + finished.stderr


def all_that_is_said_of(url):
    with Bus(url) as bus, closing(Producer(url, timeout=0.5)) as agent:
        said = [bus, bus.address, agent, AsyncProducer(url), WorkerSettings(url=url)]
        said += [agent.publish(Event("call")), *agent.publish_batch([Event("call")])]
        for step in (
            bus.load,
            lambda: agent.emit(Event("call")),
            lambda: (bus.redis.ping(), bus.redis),
            bus.aredis,
        ):
            try:
                said.append(step())
            except HookbusError:
                said.append(traceback.format_exc())
            except Exception as error:
                if (ours := from_client(error, bus.address)) is None:
                    raise
                said += traceback.format_exception(ours)
    return f"{said!r} {bus.address}"


@pytest.mark.servers
@pytest.mark.parametrize(
    "topology",
    [
        lambda folder: Node(folder, password=SECRET),
        lambda folder: SentinelGroup(folder, password=SECRET, sentinel_password=f"{SECRET}-2"),
        lambda folder: Cluster(folder, replicas=0, password=SECRET),
    ],
    ids=["single", "sentinel", "cluster"],
)
def test_no_error_or_repr_holds_it(topology, tmp_path):
    with topology(tmp_path) as server:
        url = server.url if "@" in server.url else server.url.replace("//", f"//:{SECRET}@")
        when_right = all_that_is_said_of(url)
        when_wrong = all_that_is_said_of(url.replace(SECRET, f"{SECRET}-wrong"))
    when_down = all_that_is_said_of(url)
    assert "refused the credentials" in when_wrong and "Cannot reach" in when_down
    assert SECRET not in when_right + when_wrong + when_down


@pytest.mark.servers
def test_a_server_that_repeats_a_command_it_does_not_know_gives_nothing_away(tmp_path):
    with Node(tmp_path, "--rename-command", "HELLO", "", "--rename-command", "AUTH", "") as server:
        assert SECRET not in all_that_is_said_of(f"redis://:{SECRET}@127.0.0.1:{server.port}")
        sentinel_url = f"redis+sentinel://127.0.0.1:{server.port}/bus?sentinel_password={SECRET}"
        assert SECRET not in all_that_is_said_of(sentinel_url)


@pytest.mark.servers
@pytest.mark.long
def test_a_running_bus_shows_it_nowhere_even_in_an_outage(tmp_path, cli):
    with Node(tmp_path / "server", password=SECRET) as server, open(log := tmp_path / "up.log", "w") as out:
        url = f"redis://:{SECRET}@127.0.0.1:{server.port}"
        env = {"HOOKBUS_URL": url, "HOOKBUS_NAMESPACE": "default", "XDG_STATE_HOME": str(tmp_path / "state")}
        command = [*HOOKBUS, "up", HOOKS, "--port", str(free_port()), "--log-level", "debug"]
        up = psutil.Popen(command, env=os.environ | env, stdout=out, stderr=subprocess.STDOUT)
        try:
            wait_until(lambda: "hookbus is up" in log.read_text(), 60)
            finished = [
                cli(*words.split(), env=env) for words in ("publish count", "status", "status --json")
            ]
            assert [each.returncode for each in finished] == [0, 0, 0]
            seen = [child.cmdline() for child in up.children(recursive=True)]
            seen += [path.read_text() for path in (tmp_path / "state").rglob("*.json")]
            assert len(seen) >= 2
            with Bus(url) as bus:
                seen += recorded(bus)
            server.stop()
            wait_until(lambda: "Cannot work on the bus" in log.read_text())
            finished += [
                cli(*words.split(), env=env) for words in ("publish count", "status", "worker --help")
            ]
        finally:
            for process in (*up.children(recursive=True), up):
                process.kill()
            up.wait()
    assert SECRET not in repr([seen, log.read_text(), [(each.stdout, each.stderr) for each in finished]])
