"""Scenario: the daemon's wall clock jumps, through libfaketime. Its monotonic clock stays true."""

import time
from datetime import datetime
from pathlib import Path

from checks import expect, wait_for
from workloads import QUESTION

DAY = 86_400
ECHO = {"only": {"agent": "local://echo"}}


def jumps(box):
    libraries = [path for lib in ("lib*", "lib/*") for path in Path("/usr").glob(f"{lib}/faketime/libfaketimeMT.so.1")]
    expect(libraries, "cannot run here: libfaketime is not installed (Debian's package `faketime`)")
    daemon, setting = box.daemon(), box.folder / "clock"
    daemon.env |= {
        "LD_PRELOAD": libraries[0],
        "FAKETIME_TIMESTAMP_FILE": setting,
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }

    def set_clock(offset):
        draft = setting.with_name("draft")
        draft.write_text(f"{offset:+d}\n")
        draft.replace(setting)

    set_clock(0)
    daemon.start()
    return "; ".join(check(box, daemon, set_clock) for check in (run_order, deadlines, schedules))


def start_of(run):
    return datetime.fromisoformat(run["started_at"].replace("Z", "+00:00")).timestamp()


def restart(daemon):
    daemon.kill()
    daemon.start()


def run_order(box, daemon, set_clock):
    path, started = box.workflow("echo", ECHO), []
    for number, offset in enumerate([0, DAY, -DAY, 400 * DAY, -400 * DAY, 0]):
        set_clock(offset)
        if number % 2 == 0:
            restart(daemon)
        run = daemon.api.start(path, wait=True)
        expect(abs(start_of(run) - time.time() - offset) < 60, "the daemon's clock did not jump")
        started.insert(0, run["run_id"])
        expect([run["run_id"] for run in daemon.api.runs()] == started, f"runs are out of order at {offset:+} s")
        expect(daemon.api.wait("latest")["run_id"] == started[0], f"`latest` is an older run at {offset:+} s")
    return f"{len(started)} runs in order"


def deadlines(box, daemon, set_clock):
    api = daemon.api

    def start(tag, milliseconds):
        nodes = {"call": box.agent(hold=True), "ask": QUESTION}
        path = box.workflow(tag, {name: {**node, "deadline_ms": milliseconds} for name, node in nodes.items()})
        run = api.start(path, tag)["run_id"]
        wait_for("the call", lambda: box.mock.calls_of(tag))
        return run

    began = time.monotonic()
    patient, hasty = start("patient", 600_000), start("hasty", 1000)
    set_clock(-DAY)
    wait_for("a 1 s deadline, with the clock set back", lambda: api.report(hasty)["status"] == "failed", seconds=10)
    elapsed, statuses = time.monotonic() - began, [node["status"] for node in api.report(hasty)["nodes"]]
    expect(statuses == ["timed_out"] * 2 and elapsed >= 1, f"after {elapsed:.1f} s the nodes are {statuses}")

    set_clock(DAY)
    # Another run's timers make the daemon look at the time.
    api.wait(start("waker", 300))
    box.mock.released.set()
    api.answer(patient, "ask", "yes")
    expect(api.wait(patient)["status"] == "completed", f"a jump forwards ended a node: {api.errors(patient)}")
    return f"a 1 s deadline took {elapsed:.1f} s"


def schedules(box, daemon, set_clock):
    def ticks():
        return {run["run_id"]: start_of(run) for run in daemon.api.runs() if run["workflow_name"] == "tick"}

    def next_ticks(known):
        return wait_for("a tick", lambda: [at for run, at in ticks().items() if run not in known], seconds=15)

    offset = DAY
    daemon.api.call("/v1/schedules", {"path": str(box.workflow("tick", ECHO, schedule="* * * * * *"))})
    next_ticks({})
    for restarts in (False, True):
        known, offset = ticks(), offset - 2
        set_clock(offset)
        if restarts:
            restart(daemon)
        expect(int(min(next_ticks(known))) > int(max(known.values())), "a tick fired twice after a jump backwards")

    began, known = time.monotonic(), ticks()
    set_clock(offset + DAY)
    next_ticks(known)
    next_ticks(ticks())
    fired = len(ticks()) - len(known)
    expect(fired <= time.monotonic() - began + 2, f"{fired} ticks were made up after a jump forwards")
    return f"{len(ticks())} ticks over 3 jumps, none twice"
