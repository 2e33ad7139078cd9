"""Scenarios: a large output is gone or damaged on disk, while a run still needs it."""

from api import Refused
from checks import Failure, expect
from workloads import QUESTION

TEXT = "".join(f"line {number}. " for number in range(2000))


def missing(box):
    return lose_output(box, {"file": TEXT}, "blobs/*", lambda blob: blob.unlink(), "cannot be read")


def damaged(box):
    return lose_output(box, {"file": TEXT}, "blobs/*", change_one_digit, "is damaged")


def damaged_segment(box):
    return lose_output(box, {"size": 20 << 10}, "store/data/segments/*", change_one_digit_of_padding, "is damaged")


def change_one_digit(blob):
    blob.write_bytes(blob.read_bytes().replace(b"line 1000", b"line 1001"))


def change_one_digit_of_padding(segment):
    # It stays valid JSON of the same length, so only a checksum can tell.
    content = bytearray(segment.read_bytes())
    at = content.index(b'"padding"') + 1000
    content[at] = ord("1" if content[at] == ord("0") else "0")
    segment.write_bytes(content)


def lose_output(box, inputs, pattern, harm, problem):
    daemon = box.daemon()
    daemon.start()
    api = daemon.api
    path = box.workflow("gated", {"first": box.agent(**inputs), "ask": QUESTION, "last": box.agent("first", "ask")})
    run = api.start(path, "harmed", wait=True)["run_id"]
    (artifact,) = api.call(f"/v1/runs/{run}/artifacts")["artifacts"]
    daemon.stop()
    (file,) = daemon.home.glob(pattern)
    original = file.read_bytes().rstrip(b"\0")
    harm(file)
    daemon.start()

    def expect_clear(what, message):
        expect(f"{file} {problem}" in message and "backup" in message, f"{what} is unclear: {message}")

    try:
        api.download(artifact["id"])
    except Refused as refusal:
        expect_clear("the refused download", refusal.body)
    else:
        raise Failure("the artifact was served")
    api.answer(run, "ask", "yes")
    status = api.wait(run)["status"]
    expect(status == "failed", f"the run that needs the output is {status}")
    expect_clear("the run's error", str(api.errors(run)))
    plain = box.workflow("plain", {"first": box.agent(size=20 << 10), "last": box.agent("first")})
    other = api.start(plain, "other", wait=True)
    expect(other["status"] == "completed", f"another run is {other['status']}")

    # A segment has grown meanwhile.
    file.write_bytes(original + (file.read_bytes()[len(original) :] if file.exists() else b""))
    output = api.report(api.resume(run)["run_id"])["output"]
    calls = box.mock.calls_of("harmed")
    expect(calls == ["first", "last"], f"the agent was called for {calls}")
    wanted = api.report(api.start(path, "harmed", answers={"ask": "yes"}, wait=True)["run_id"])["output"]
    expect(output and output == wanted, f"with the file restored, a resume gave {output}")
    daemon.stop()
    return "the download and the run name the file; restored and resumed with 0 calls repeated"
