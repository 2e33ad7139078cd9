"""Clients that keep a daemon busy across its restarts, and hold it to all that it has acknowledged."""

import itertools
import threading
import time
from collections import Counter
from dataclasses import dataclass

import workloads
from api import DISCONNECTED, FINAL, Refused
from checks import PATIENCE, Failure, expect, wait_for

CLIENTS = 6


@dataclass
class Job:
    kind: str
    tag: str
    run: str | None = None
    is_answered: bool = False
    completed_at: str | None = None
    has_failed: bool = False


class Load:
    def __init__(self, box, daemon, excuses=()):
        """An error must hold one of `excuses`. Then a request is tried again, and a run is resumed at the end."""
        self.box, self.daemon, self.api, self.excuses = box, daemon, daemon.api, excuses
        self.paths = workloads.write_all(box)
        kinds = box.random.sample(sorted(self.paths), len(self.paths))
        self.upcoming, self.numbers = itertools.cycle(kinds), itertools.count()
        self.jobs, self.failures, self.acknowledged, self.triggers = [], [], [], {}
        self.is_ending = self.is_abandoned = False
        self.clients = [threading.Thread(target=self.client, daemon=True) for _ in range(CLIENTS)]
        box.callback(setattr, self, "is_abandoned", True)
        for client in self.clients:
            client.start()

    def wait_for(self, what, condition):
        wait_for(what, lambda: self.failures or condition())
        if self.failures:
            raise self.failures[0]

    def advance(self, acknowledgements):
        goal = len(self.acknowledged) + acknowledgements
        self.wait_for("progress", lambda: self.daemon.expect_alive() or len(self.acknowledged) >= goal)

    def right_after(self, acknowledgement, action):
        """The client that gets it acts at once, before a late sync could catch up."""
        done = threading.Event()
        self.triggers[acknowledgement] = lambda: (action(), done.set())
        self.wait_for(f"the next {acknowledgement}", done.is_set)

    def finish(self):
        """Lets the runs end, checks every one again, and returns the figures."""
        self.wait_for("a run of each kind", lambda: len(self.jobs) >= len(self.paths))
        self.is_ending = True
        self.wait_for("every run to end", lambda: not any(client.is_alive() for client in self.clients))
        self.failed = [job for job in self.jobs if job.has_failed]
        for job in self.failed:
            resumed = self.api.resume(job.run)
            job.run, job.completed_at = resumed["run_id"], resumed["completed_at"]
        for job in self.jobs:
            self.check_result(job)
        runs = self.api.runs()
        started = len(self.jobs) + sum(job.kind == "nested" for job in self.jobs)
        statuses = Counter(run["status"] for run in runs)
        wanted = Counter(completed=started, failed=len(self.failed))
        expect(statuses == wanted, f"{started} runs were started, and the store has {dict(statuses)}")
        mock = self.box.mock
        again = mock.called_after_finishing()
        expect(not again, f"{len(again)} finished nodes were called again, such as {again[:3]}")
        self.repeats = len(mock.calls) - len({step for step, _ in mock.calls})
        answers = self.acknowledged.count("answer")
        return f"{started} runs, {answers} answers, {len(mock.calls)} calls ({self.repeats} repeated in flight), 0 lost"

    def client(self):
        try:
            while not (self.is_ending or self.is_abandoned):
                kind = next(self.upcoming)
                job = Job(kind, f"{kind}-{next(self.numbers)}")
                self.jobs.append(job)
                while not (job.completed_at or self.is_abandoned):
                    self.try_job(job)
        except Exception as error:
            self.failures.append(error)

    def try_job(self, job):
        try:
            self.follow(job)
        except TimeoutError:
            raise Failure(f"{job.tag} was silent for {PATIENCE} s") from None
        except DISCONNECTED:
            time.sleep(0.005)
        except Refused as refusal:
            if not self.is_excused(refusal.body):
                raise
            time.sleep(0.005)

    def is_excused(self, error):
        return any(excuse in error for excuse in self.excuses)

    def follow(self, job):
        run = self.api.start(self.paths[job.kind], job.tag, key=job.tag)["run_id"]
        expect(job.run in (None, run), f"{job.tag} was acknowledged as {job.run}, and its key now gives {run}")
        if not job.run:
            job.run = run
            self.acknowledge("run")
        for event in self.api.events(run):
            if (node := event.get("node")) and node["status"] == "completed":
                self.box.mock.finishes.append(((job.tag, node["node_id"], node["iteration"]), time.monotonic()))
                self.acknowledge("node")
            elif question := event.get("question"):
                expect(not job.is_answered, f"{job.tag} asks again for an answer that was acknowledged")
                self.api.answer(run, question["id"], workloads.answer_for(job.tag))
                job.is_answered = True
                self.acknowledge("answer")
            elif (state := event.get("run")) and state["status"] in {*FINAL, "interrupted"}:
                if state["status"] != "completed":
                    errors = str(self.api.errors(run))
                    expect(self.is_excused(errors), f"{job.tag} is {state['status']}: {errors}")
                    job.has_failed = True
                job.completed_at = state["completed_at"]
                self.acknowledge(f"{job.kind} result")
                return

    def acknowledge(self, what):
        if trigger := self.triggers.pop(what, None):
            trigger()
        self.acknowledged.append(what)

    def check_result(self, job):
        report = self.api.report(job.run)
        # A result that was lost and made again would have a later time.
        expect(report["completed_at"] == job.completed_at, f"the acknowledged end of {job.tag} was lost")
        output, wanted = list(report["output"].values()), [workloads.output_of(job.kind, job.tag)]
        expect(output == wanted, f"{job.tag} gave {output!s:.300}, not {wanted!s:.300}")
