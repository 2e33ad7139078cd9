"""Scenarios: a large artifact's file is gone or damaged, while a run still needs it."""

from api import Refused
from checks import Failure, expect
from peer import result_of
from workloads import QUESTION

SIZE = 20 << 10


def missing(box):
    return lose_blob(box, lambda blob: blob.unlink(), "cannot be read")


def damaged(box):
    def change_one_digit(blob):
        # It stays valid JSON of the same length, so only its hash can tell.
        content = bytearray(blob.read_bytes())
        content[SIZE // 2] = ord("1" if content[SIZE // 2] == ord("0") else "0")
        blob.write_bytes(content)

    return lose_blob(box, change_one_digit, "is damaged")


def lose_blob(box, harm, problem):
    daemon = box.daemon()
    daemon.start()
    api = daemon.api
    path = box.workflow("gated", {"first": box.agent(size=SIZE), "ask": QUESTION, "last": box.agent("first", "ask")})
    run = api.start(path, "harmed", wait=True)["run_id"]
    (artifact,) = api.call(f"/v1/runs/{run}/artifacts")["artifacts"]
    daemon.stop()
    (blob,) = (daemon.home / "blobs").iterdir()
    original = blob.read_bytes()
    harm(blob)
    daemon.start()

    def expect_clear(what, message):
        expect(f"{blob} {problem}" in message and "backup" in message, f"{what} is unclear: {message}")

    try:
        api.call(f"/v1/artifacts/{artifact['id']}/content")
    except Refused as refusal:
        expect_clear("the refused download", refusal.body)
    else:
        raise Failure("the artifact was served")
    api.answer(run, "ask", "yes")
    status = api.wait(run)["status"]
    expect(status == "failed", f"the run that needs the blob is {status}")
    expect_clear("the run's error", str(api.errors(run)))
    other = api.start(path, "other", answers={"ask": "yes"}, wait=True)
    expect(other["status"] == "completed", f"another run is {other['status']}")

    blob.write_bytes(original)
    output = api.report(api.resume(run)["run_id"])["output"]
    wanted = result_of("harmed", "last", [result_of("harmed", "first", size=SIZE), "yes"])
    expect(output == {"last": wanted}, f"with the blob restored, a resume gave {output}")
    calls = box.mock.calls_of("harmed")
    expect(calls == ["first", "last"], f"the agent was called for {calls}")
    daemon.stop()
    return "the download and the run name the file; restored and resumed with 0 calls repeated"
