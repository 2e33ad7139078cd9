"""Scenarios: moments of recovery that random kills meet only now and then."""

from checks import expect, wait_for
from peer import result_of
from workloads import QUESTION


def torn_start(box):
    """sled writes a snapshot at each start. This is what a kill leaves just after that file is created."""
    daemon = box.daemon()
    daemon.start()
    run = daemon.api.start(box.workflow("ask", {"ask": QUESTION}), wait=True)["run_id"]
    daemon.kill()
    (database,) = daemon.home.glob("store/*/index/db")
    database.with_name(f"snap.{database.stat().st_size:016X}.generating").touch()
    daemon.start()
    expect(daemon.api.wait(run)["status"] == "waiting", "the open question was lost")
    return "started beside an unfinished snapshot, 0 lost"


def nested(box):
    """With many runs to recover, a parent can get going before its child is back."""
    parents, kills = (40, 4) if box.short else (200, 10)
    daemon, tags = box.daemon(), [f"parent-{number}" for number in range(parents)]
    box.workflow("child", {"call": box.agent(hold=True)})
    path = box.workflow("parent", {"child": {"agent": "workflow://child.yaml", "inputs": {"tag": "${user.tag}"}}})

    def children_have_called(times):
        wait_for("the children's calls", lambda: len(box.mock.calls) >= times * parents)

    daemon.start()
    runs = {tag: daemon.api.start(path, tag)["run_id"] for tag in tags}
    for kill in range(1, kills + 1):
        children_have_called(kill)
        daemon.kill()
        daemon.start()
    box.mock.released.set()
    failed = [daemon.api.errors(run) for run in runs.values() if daemon.api.wait(run)["status"] != "completed"]
    expect(not failed, f"{len(failed)} of {parents} parents failed, as with {failed[:1]}")
    for tag, run in runs.items():
        expect(daemon.api.report(run)["output"] == {"child": result_of(tag, "call")}, f"{tag} gave the wrong output")
    return f"{parents} parents through {kills} kills, 0 lost"
