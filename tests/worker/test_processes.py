import os
import signal

import psutil
import pytest

from hookbus import Event
from hookbus.bus import dead_letters
from hookbus.bus.fleet import live_workers
from hookbus.bus.keys import GROUP
from tests.support import wait_until
from tests.support.processes import have_ended
from tests.support.streams import SCRIPTED, recorded, unfinished

OTHER = SCRIPTED.replace(":hooks", ":other")

# As on a busy machine, the main thread falls behind the threads that it starts.
CRASHES_WHILE_STARTING = """
import os, threading, time
from hookbus import HookManager

def start_and_linger(thread, start=threading.Thread.start):
    start(thread)
    if threading.current_thread() is threading.main_thread():
        time.sleep(0.2)

threading.Thread.start = start_and_linger
hooks = HookManager()
hooks.on("crash", name="crash")(lambda event: os._exit(9))
"""

EXITS_ONCE = """
import os
from hookbus import HookManager

hooks = HookManager()

@hooks.on("leave")
def leave(event):
    if not os.path.exists(event.get("mark")):
        open(event.get("mark"), "w").close()
        os._exit(0)
    event.stop("second time")
"""


def test_a_killed_process_is_restarted_and_its_callers_still_get_verdicts(
    bus, producer, start_worker, gate, aside
):
    worker = start_worker(SCRIPTED, "--lease", 600)
    verdicts = aside(producer.publish_batch, [Event("call", {"gate": gate.path}) for _ in range(10)])
    os.kill(killed := gate.wait_for(10)[0], signal.SIGKILL)
    gate.open()
    assert [(each.status, each.retries) for each in verdicts.result()] == [("allowed", 0)] * 10
    assert len(recorded(bus)) == 10
    assert set(worker.pids()) - {killed}


def test_a_worker_killed_in_mid_run_loses_nothing_and_doubles_nothing(bus, producer, start_worker, gate):
    first = start_worker(SCRIPTED, "--lease", 1)
    ids = [producer.emit(Event("call", {"gate": gate.path} if n % 10 == 0 else {})) for n in range(300)]
    gate.wait_for(30)
    first.kill()
    gate.open()
    start_worker(SCRIPTED, "--lease", 1)
    wait_until(lambda: unfinished(bus) == 0)
    assert sorted((result.id, result.status) for result in recorded(bus)) == sorted(
        (id, "allowed") for id in ids
    )


def test_a_lease_is_renewed_while_a_handler_runs(bus, producer, start_worker, gate):
    start_worker(SCRIPTED, "--lease", 1.5, "--processes", 2)
    event_id = producer.emit(Event("call", {"gate": gate.path}))
    gate.wait_for()
    began, shard = bus.now(), bus.shard_for(producer.source, event_id)
    wait_until(lambda: bus.now() - began > 3.5)
    [(*_, deliveries)] = bus.call(shard, "XPENDING", shard.emitted, GROUP, "-", "+", 9)
    assert (deliveries, len(gate.entered())) == (1, 1)


def test_a_worker_that_wakes_after_a_takeover_writes_nothing(bus, producer, start_worker, gate):
    paused = start_worker(SCRIPTED, "--lease", 600)
    event_id = producer.emit(Event("call", {"gate": gate.path}))
    gate.wait_for()
    os.killpg(paused.process.pid, signal.SIGSTOP)
    gate.open()
    start_worker(SCRIPTED, "--lease", 0.5)
    assert producer.result(event_id, wait=30).status == "allowed"
    os.killpg(paused.process.pid, signal.SIGCONT)
    assert paused.terminate() == 0
    assert len(recorded(bus)) == 1


def test_an_event_that_crashes_its_process_is_dead_lettered_alone(bus, producer, start_worker, tmp_path):
    ids = [
        producer.emit(Event("call", {"crash": n == 4, "log": str(tmp_path / f"runs-{n}")})) for n in range(10)
    ]
    start_worker(SCRIPTED)
    wait_until(lambda: unfinished(bus) == 0, 90)
    assert {result.id: result.status for result in recorded(bus)} == dict.fromkeys(ids, "allowed") | {
        ids[4]: "failed"
    }
    assert [letter.result.id for letter in dead_letters.dead_letters(bus)] == [ids[4]]
    assert len((tmp_path / "runs-4").read_text().split()) == 3


def test_a_crash_on_the_very_first_event_is_no_failure_to_start(producer, start_worker, tmp_path):
    (tmp_path / "crashing.py").write_text(CRASHES_WHILE_STARTING)
    event_id = producer.emit(Event("crash"))
    start_worker(tmp_path / "crashing.py:hooks")
    assert producer.result(event_id, wait=60).status == "failed"
    assert producer.publish(Event("call")).status == "allowed"


def test_sigterm_finishes_what_is_in_hand_and_takes_no_more(bus, producer, start_worker, gate, aside):
    worker = start_worker(SCRIPTED)
    verdict = aside(producer.publish, Event("call", {"gate": gate.path}))
    gate.wait_for()
    worker.process.terminate()
    wait_until(lambda: [each.state for each in live_workers(bus)] == ["stopping"])
    gate.open()
    assert (verdict.result().status, worker.process.wait(60), live_workers(bus)) == ("allowed", 0, [])


@pytest.mark.long
def test_when_no_replacement_can_be_started_the_other_processes_serve_on(producer, start_worker):
    worker = start_worker(SCRIPTED, "--processes", 2)
    supervisor, (killed, other) = psutil.Process(worker.process.pid), worker.pids()
    usual = supervisor.rlimit(psutil.RLIMIT_NOFILE)
    supervisor.rlimit(psutil.RLIMIT_NOFILE, (3, usual[1]))
    os.kill(killed, signal.SIGKILL)
    wait_until(lambda: "cannot start" in worker.log_path.read_text())
    assert producer.publish(Event("call")).status == "allowed"
    supervisor.rlimit(psutil.RLIMIT_NOFILE, usual)
    wait_until(lambda: len(worker.pids()) == 2)
    assert other in worker.pids()


def test_processes_do_not_outlive_a_killed_supervisor(start_worker):
    worker = start_worker(SCRIPTED)
    [pid] = worker.pids()
    processes = [psutil.Process(pid)]
    worker.process.kill()
    wait_until(lambda: have_ended(processes))


def test_a_process_that_gathers_stuck_threads_is_replaced(producer, start_worker, gate):
    worker = start_worker(SCRIPTED)
    [first] = map(psutil.Process, worker.pids())
    verdicts = producer.publish_batch([Event("brief.block", {"hang": gate.path}) for _ in range(8)])
    assert {each.blocked_by for each in verdicts} == {"brief-block"}
    wait_until(lambda: have_ended([first]))
    assert producer.publish(Event("call")).status == "allowed"


def test_a_process_that_stops_renewing_is_replaced(producer, start_worker):
    worker = start_worker(SCRIPTED, "--lease", 1)
    [first] = map(psutil.Process, worker.pids())
    assert producer.publish(Event("call", {"spin": True}), timeout=1).status == "expired"
    wait_until(lambda: have_ended([first]))
    assert producer.publish(Event("call")).status == "allowed"


def test_other_hooks_are_refused_unless_they_replace(producer, start_worker, cli):
    first = start_worker(SCRIPTED)
    refused = cli("worker", OTHER)
    assert (refused.returncode, "--replace" in refused.stderr) == (2, True)
    assert producer.publish(Event("call", {"stop": "no"})).blocked
    start_worker(OTHER, "--replace")
    assert first.process.wait(60) == 0
    assert not producer.publish(Event("call", {"stop": "no"})).blocked


def test_a_handler_that_exits_with_status_0_has_crashed(producer, start_worker, tmp_path):
    (tmp_path / "leaving.py").write_text(EXITS_ONCE)
    worker = start_worker(tmp_path / "leaving.py:hooks", "--lease", 600)
    assert producer.publish(Event("leave", {"mark": str(tmp_path / "left")})).reason == "second time"
    assert [line["status"] for line in worker.log() if line["message"] == "A worker process died"] == [0]


def test_hooks_that_do_not_load_get_a_clear_error(cli, tmp_path):
    (tmp_path / "broken.py").write_text("hooks = 7")
    refused = cli("worker", "broken.py:hooks")
    assert (refused.returncode, "HookManager" in refused.stderr, "Traceback" in refused.stderr) == (
        2,
        True,
        False,
    )
