"""Scenario: watchers that never read must hold up neither the run, nor other watchers, nor a stop."""

import time
from contextlib import closing

from api import events_of
from checks import expect
from workloads import QUESTION

WATCHERS = 8
MAX_MB_EACH = 20


def stalled(box):
    daemon, width = box.daemon(), 1000 if box.short else 10_000
    daemon.start()
    api = daemon.api
    # Long names make the events far more than a socket's buffers hold.
    leaves = {f"{'leaf' * 45}{number}": {"agent": "local://echo", "depends_on": ["ask"]} for number in range(width)}
    path = box.workflow("wide", {"ask": QUESTION, **leaves})

    def run_with(watchers):
        run = api.start(path, wait=True)["run_id"]
        streams = [box.enter_context(closing(api.connect())).ask(f"/v1/runs/{run}/events") for _ in range(watchers)]
        began = time.monotonic()
        api.answer(run, "ask", "go")
        expect(api.wait(run)["status"] == "completed", f"the run failed: {api.errors(run)}")
        return run, streams, time.monotonic() - began

    def expect_all(events, who):
        ended = [it["node"]["node_id"] for it in events if it.get("node") and it["node"]["status"] == "completed"]
        expect(sorted(ended) == sorted(["ask", *leaves]), f"{who} saw {len(ended)} of {width + 1} nodes complete")

    _, _, alone = run_with(0)
    before = daemon.peak_mb()
    run, streams, watched = run_with(WATCHERS)
    expect_all(api.events(run), "a new watcher")
    expect_all(events_of(streams[0]), "a watcher that woke up")
    growth = daemon.peak_mb() - before
    expect(watched < 3 * alone + 3, f"the run took {watched:.1f} s, and {alone:.1f} s without watchers")
    expect(growth < WATCHERS * MAX_MB_EACH, f"{WATCHERS} watchers cost {growth} MB")
    daemon.stop()
    return f"{width} nodes in {watched:.1f} s with {WATCHERS} watchers ({alone:.1f} s with none), +{growth} MB"
