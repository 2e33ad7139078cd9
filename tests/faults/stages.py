"""Scenarios: a kill or a power cut after each sync, rename and deletion of a migration or a clean-up.

The daemon runs under strace, which reports each such call and delays the next. Stopping strace holds it there.
"""

import itertools
import os
import shutil
import signal
import tarfile
import threading
from contextlib import suppress
from pathlib import Path

from api import DISCONNECTED, FINAL
from checks import expect, wait_for
from disk import Disk, command

FORMAT_1 = Path(__file__).resolve().parent.parent / "stores/format-1.tar.gz"
CALLS = "fsync,fdatasync,rename,renameat,renameat2,unlink,unlinkat"
BATCHES = 3


class Stepper:
    """Starts the daemon, and counts its calls."""

    def __init__(self, box, daemon, hold_at=None):
        expect(shutil.which("strace"), "cannot run here: `strace` is not installed")
        self.count, self.hold_at, self.is_held = 0, hold_at, False
        reading, writing = os.pipe()
        strace = ["strace", "-f", "-qq", "-z", "--seccomp-bpf", "-o", f"/dev/fd/{writing}", "-e", "signal=none"]
        strace += ["-e", f"trace={CALLS}", "-e", f"inject={CALLS}:delay_enter=2000"]
        daemon.spawn(strace, pass_fds=[writing])
        os.close(writing)
        self.strace = daemon.process
        threading.Thread(target=self.follow, args=[reading], daemon=True).start()
        box.callback(self.kill)

    def follow(self, pipe):
        with open(pipe) as lines:
            for _ in lines:
                self.count += 1
                if self.count == self.hold_at:
                    self.strace.send_signal(signal.SIGSTOP)
                    self.is_held = True

    def kill(self):
        if self.strace.poll() is not None:
            return
        self.hold_at = None
        for child in Path(f"/proc/{self.strace.pid}/task/{self.strace.pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
        self.strace.send_signal(signal.SIGCONT)
        self.strace.wait()


def migration_kills(box):
    return cut_migration(box, None)


def migration_cuts(box):
    return cut_migration(box, Disk(box, 64))


def clean_up_kills(box):
    return cut_clean_up(box, None)


def clean_up_cuts(box):
    return cut_clean_up(box, Disk(box, 64))


def cut_migration(box, disk):
    daemon, original = box.daemon("disk/home"), box.folder / "original"
    with tarfile.open(FORMAT_1) as archive:
        archive.extractall(original, filter="data")
    put_back(original, daemon)
    daemon.start()
    wanted = stored_in(daemon)
    daemon.kill()
    for cuts, stage in enumerate(stages(box)):
        put_back(original, daemon)
        stepper = Stepper(box, daemon, hold_at=stage)
        wait_for("the stage", lambda stepper=stepper: stepper.is_held or is_listening(daemon))
        has_finished = not stepper.is_held
        cut(stepper, disk)
        daemon.start()
        expect(stored_in(daemon) == wanted, f"a cut after call {stage} of the migration changed the runs")
        generations = list(daemon.home.glob("store/data*"))
        expect(len(generations) == 1, f"a cut after call {stage} left {generations}")
        daemon.kill()
        if has_finished:
            expect(cuts > 3, f"the migration made only {stage} calls")
            return f"{cuts} cuts in {stage} calls, {len(wanted)} runs the same after each"


def cut_clean_up(box, disk):
    daemon, original = box.daemon("disk/home"), box.folder / "original"
    daemon.home.parent.mkdir(exist_ok=True)
    daemon.start()
    before = fill(box, daemon)
    daemon.stop()
    shutil.copytree(daemon.home, original)
    kept = dict(list(before.items())[:2])
    request = {"what": "runs", "keep": len(kept), "all": True}
    for cuts, stage in enumerate(stages(box)):
        put_back(original, daemon)
        stepper = Stepper(box, daemon)
        wait_for("the daemon to start", daemon.is_serving)
        stepper.hold_at = stepper.count + stage
        cleaner = threading.Thread(target=ask_quietly, args=[daemon, "/v1/clean", request])
        cleaner.start()
        wait_for("the stage", lambda stepper=stepper, cleaner=cleaner: stepper.is_held or not cleaner.is_alive())
        has_finished = not cleaner.is_alive()
        cut(stepper, disk)
        cleaner.join()
        if cuts % 2:
            shutil.rmtree(daemon.home / "store/data/index")
        daemon.start()
        allowed = [kept] if has_finished else [kept, before]
        expect(stored_in(daemon) in allowed, f"a cut after call {stage} of the clean-up left some runs in part")
        daemon.api.call("/v1/clean", request)
        daemon.api.call("/v1/clean", {"what": "blobs"})
        expect(stored_in(daemon) == kept, f"after a cut after call {stage}, the next clean-up lost something")
        log = b"".join(path.read_bytes() for path in daemon.home.glob("store/data/segments/*"))
        expect(b"only in run 0" not in log, f"after a cut after call {stage}, a removed run's text stays on disk")
        expect(len(list((daemon.home / "blobs").iterdir())) == len(kept), f"blobs stay after a cut after call {stage}")
        daemon.kill()
        if has_finished:
            expect(cuts > 3, f"the clean-up made only {stage} calls")
            return f"{cuts} cuts in {stage} calls, the runs removed all or none, 0 lost"


def fill(box, daemon):
    """Runs in several segments. Each has a blob, and a long output that is mostly that of the oldest."""
    shared = box.random.randbytes(10_000).hex()
    for number in range(BATCHES * 2):
        nodes = {"text": box.agent(give=f"only in run {number} {shared}"), "file": box.agent(file=f"file {number}")}
        daemon.api.start(box.workflow("both", nodes), f"run-{number}", wait=True)
        if number % 2:
            # A clean-up seals the open segment.
            daemon.api.call("/v1/clean", {"what": "blobs"})
    return stored_in(daemon)


def stages(box):
    return itertools.count(box.random.randint(1, 5), 5) if box.short else itertools.count(1)


def put_back(original, daemon):
    shutil.rmtree(daemon.home, ignore_errors=True)
    shutil.copytree(original, daemon.home)
    command("sync", "--file-system", daemon.home)


def is_listening(daemon):
    with suppress(*DISCONNECTED):
        return daemon.api.call("/healthz", timeout=0.01)


def ask_quietly(daemon, route, body):
    with suppress(*DISCONNECTED):
        daemon.api.call(route, body)


def cut(stepper, disk):
    if disk is None:
        return stepper.kill()
    stepper.strace.send_signal(signal.SIGSTOP)
    disk.cut_power(stepper.kill)


def stored_in(daemon):
    """Each run's artifacts, and its report if it has ended. Newest first."""
    stored = {}
    for run in daemon.api.runs():
        route = f"/v1/runs/{run['run_id']}"
        artifacts = daemon.api.call(f"{route}/artifacts")["artifacts"]
        contents = [daemon.api.download(artifact["id"]) for artifact in artifacts]
        stored[run["run_id"]] = contents, daemon.api.report(run["run_id"]) if run["status"] in FINAL else None
    return stored
