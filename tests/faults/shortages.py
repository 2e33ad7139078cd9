"""Scenarios: a full disk, and too few file descriptors."""

import time
from contextlib import ExitStack, closing

from api import Refused
from checks import expect, wait_for
from disk import Disk
from load import Load
from peer import result_of
from workloads import QUESTION

NO_SPACE = "No space left on device"
NO_DESCRIPTORS = "Too many open files"
DESCRIPTORS = 64
WIDTH = 150
SECONDS_UNTIL_ASLEEP = 0.5
# The save may be the write that meets the full disk.
SECONDS_UNTIL_INDEX_IS_SAVED = 3


def full_disk(box):
    disk = Disk(box, 64 if box.short else 256)
    daemon = box.daemon("disk/home")
    daemon.start()
    load = Load(box, daemon, excuses=[NO_SPACE, "stopping"])
    # With nothing spare the store's own write fails first, and with more, a large artifact's.
    spares = [0, 512 << 10] + [box.random.randrange(2 << 20) for _ in range(0 if box.short else 10)]
    stops = 0
    for spare in spares:
        load.advance(30)
        disk.fill(spare)
        if not stops_on_full_disk(load, daemon):
            disk.ballast.unlink()
            continue
        # A service manager starts it again while the disk is still full.
        disk.fill(0)
        daemon.spawn()
        has_stopped_again = stops_on_full_disk(load, daemon)
        stops += 1 + has_stopped_again
        disk.ballast.unlink()
        if has_stopped_again:
            daemon.start()
    figures = f"{len(spares)} fills, {stops} clean stops, {load.finish()}"
    # The documented promise is that runs carry on once there is space.
    expect(not load.failed, f"{len(load.failed)} runs failed for lack of space and had to be resumed; {figures}")
    return figures


def stops_on_full_disk(load, daemon):
    """Either it stops, or every run waits to store an output. It must say why in both cases."""

    def is_waiting():
        if NO_SPACE not in daemon.last_words():
            return False
        before, _ = len(load.acknowledged), time.sleep(SECONDS_UNTIL_INDEX_IS_SAVED)
        return len(load.acknowledged) == before

    load.wait_for("the daemon to meet the full disk", lambda: not daemon.is_alive() or is_waiting())
    if daemon.is_alive():
        return False
    daemon.expect_clean_exit(NO_SPACE)
    return True


def descriptors(box):
    daemon = box.daemon()
    daemon.command = ["sh", "-c", f'ulimit -n {DESCRIPTORS} && exec "$0"', *daemon.command]
    daemon.start()
    return f"limit {DESCRIPTORS}; {wide_fan_out(box, daemon)}; {crowd_of_clients(box, daemon)}"


def is_exhausted(daemon):
    return len(list(daemon.proc("fd").iterdir())) >= DESCRIPTORS


def wide_fan_out(box, daemon):
    api, leaves = daemon.api, [f"leaf{number}" for number in range(WIDTH)]
    nodes = {**{leaf: box.agent(hold=True) for leaf in leaves}, "last": box.agent(*leaves)}
    path = box.workflow("wide", nodes, concurrency=WIDTH)
    # This connection stays open, since closing it would give a descriptor back.
    with closing(api.connect()) as connection:
        connection.ask("/v1/runs", {"path": str(path), "vars": {"tag": "wide"}}).read()
        wait_for("the descriptors to run out", lambda: is_exhausted(daemon))
        box.mock.released.set()
    run, resumes = api.wait("latest"), 0
    failed = run["failed_nodes"]
    while run["status"] != "completed":
        errors = api.errors(run["run_id"])
        expect(errors and all(NO_DESCRIPTORS in error for error in errors), f"unclear errors: {set(errors)}")
        expect(resumes < 10, "resuming does not finish the fan-out")
        run, resumes = api.resume(run["run_id"]), resumes + 1
    wanted = result_of("wide", "last", [result_of("wide", leaf) for leaf in leaves])
    expect(api.report(run["run_id"])["output"] == {"last": wanted}, "the fan-out gave the wrong output")
    expect(len(box.mock.calls_of("wide")) == WIDTH + 1, "a finished node was called again")
    return f"{failed} of {WIDTH} calls failed with the reason, done after {resumes} resumes"


def crowd_of_clients(box, daemon):
    """Idle connections take every descriptor, and then a run is woken and has a long answer to store."""
    api, text = daemon.api, "long " * 4000
    path = box.workflow("ask", {"ask": QUESTION})
    run = api.start(path, wait=True)["run_id"]
    time.sleep(SECONDS_UNTIL_ASLEEP)
    told = ""
    with ExitStack() as crowd:
        first, *_ = [crowd.enter_context(closing(api.connect())) for _ in range(DESCRIPTORS + 40)]
        wait_for("the descriptors to run out", lambda: is_exhausted(daemon))
        try:
            first.ask(f"/v1/runs/{run}/answers", {"target": "ask", "text": text}).read()
        except Refused as refusal:
            told = refusal.body
    wait_for("the daemon to serve again", lambda: daemon.expect_alive() or daemon.is_serving())
    if told:
        expect(NO_DESCRIPTORS in told and "disk space" not in told, f"unclear message: {told}")
        api.answer(run, "ask", text)
    status = api.wait(run)["status"]
    expect(status == "completed", f"an acknowledged answer was lost, and the run is {status}")
    expect(api.report(run)["output"] == {"ask": text}, "the answer was changed")
    return f"{DESCRIPTORS + 40} clients: the answer was {'refused with the reason' if told else 'stored'}"
