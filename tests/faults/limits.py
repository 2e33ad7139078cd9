"""Scenario: each limit just under and far over, each on a new daemon, with caps on time and peak memory."""

import json
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from api import DISCONNECTED, Refused
from checks import Failure, expect
from peer import PIECE

MIB = 1 << 20
DEFAULTS = {"file_mb": 16, "nodes": 100_000, "artifact_mb": 100}
LOWERED = {"file_mb": 1, "nodes": 2000, "artifact_mb": 2}
# What a first run may add to an idle daemon, whatever its size.
WARM_UP_MB = 50


@dataclass
class Case:
    name: str
    write: Callable[[], Path]
    # How far the peak memory may grow.
    max_mb: int
    # Words that the refusal must hold. Without them the run must complete.
    refusal: str = ""
    stream: bool = False
    # The length of the text that it must give.
    length: int = 0


def under_and_over(box):
    return try_cases(box, file_cases, node_cases, reply_cases)


def whole_replies(box):
    return try_cases(box, whole_reply_cases)


def try_cases(box, *kinds):
    limits, figures, failures = LOWERED if box.short else DEFAULTS, [], []
    for case in [case for kind in kinds for case in kind(box, limits)]:
        daemon = box.daemon()
        daemon.home.mkdir()
        if box.short:
            (daemon.home / "config.yaml").write_text(json.dumps({"limits": limits}))
        daemon.start()
        seconds = (4 if box.short else 20) * (1 if case.refusal else 6)
        try:
            figures.append(f"{case.name} {try_case(case, daemon, seconds)}")
        except (Failure, *DISCONNECTED) as failure:
            failures.append(f"{case.name}: {failure}")
        daemon.kill()
        shutil.rmtree(daemon.home)
    expect(not failures, f"{'; '.join(failures)}. The rest passed: {', '.join(figures)}")
    return ", ".join(figures)


def try_case(case, daemon, max_seconds):
    api, path, max_mb = daemon.api, case.write(), daemon.peak_mb() + WARM_UP_MB + case.max_mb
    began = time.monotonic()
    try:
        run = api.start(path, wait=True, stream=case.stream, timeout=max_seconds)
    except Refused as refusal:
        run, told = None, words_of(json.loads(refusal.body))
    except TimeoutError:
        raise Failure(f"no reply in {max_seconds} s, at {daemon.peak_mb()} MB") from None
    seconds = time.monotonic() - began
    daemon.expect_alive()
    peak = daemon.peak_mb()
    if run:
        told = "" if run["status"] == "completed" else f"{run['status']}: {api.errors(run['run_id'])}"
    expect(case.refusal in told if case.refusal else not told, f"{told or 'it completed':.160} ({peak} MB)")
    expect(peak <= max_mb, f"peak memory {peak} MB is over the cap of {max_mb} MB")
    if case.length:
        (text,) = api.call(f"/v1/runs/{run['run_id']}/report?with_output=true")["output"].values()
        expect(len(text) == case.length, f"{len(text)} of {case.length} characters were kept")
    return f"{seconds:.1f} s {peak} MB"


def words_of(error):
    findings = [f"{found['message']} ({found['hint']})" for found in error.get("diagnostics", [])]
    return " ".join(findings) or f"{error['error']} ({error.get('hint')})"


def file_cases(box, limits):
    megabytes = limits["file_mb"]
    # Aliases may expand a file to a few times its limit, and a tree is larger than its text.
    max_mb = 20 * megabytes

    def write(extra, suffix="yaml", size=0):
        path = box.project / f"limit.{suffix}"
        start = '{"name": "limit", "nodes": {"only": {"agent": "local://echo"}}, "x-deep": '
        in_yaml = "name: limit\nnodes: {only: {agent: local://echo}}\n"
        path.write_text(f"{start}{extra}}}" if suffix == "json" else f"{in_yaml}{extra}\n")
        if size:
            os.truncate(path, size)
        return path

    def brackets(depth):
        return "[" * depth + "]" * depth

    def aliases(levels, seed="lol"):
        lines = [f"x-{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 10)}]" for level in range(1, levels + 1)]
        return "\n".join([f"x-0: &a0 {seed}", *lines])

    deep, too_deep, too_much = megabytes * MIB // 4, "128", "aliases"
    return [
        Case("file under", lambda: write(f"description: {'x' * (megabytes * MIB - 100)}"), max_mb),
        Case("file over", lambda: write("", size=1024 * MIB), 2 * megabytes, "limits.file_mb"),
        Case("nesting under", lambda: write(f"x-deep: {brackets(126)}"), 0),
        Case("nesting over", lambda: write(f"x-deep: {brackets(deep)}"), max_mb, too_deep),
        Case("block nesting over", lambda: write(f"x-deep:\n{'- ' * deep}x"), max_mb, too_deep),
        Case("JSON nesting under", lambda: write(brackets(126), "json"), 0),
        Case("JSON nesting over", lambda: write(brackets(deep), "json"), max_mb, too_deep),
        Case("aliases under", lambda: write(aliases(3)), max_mb),
        Case("alias bomb", lambda: write(aliases(12)), max_mb, too_much),
        Case("alias bomb of text", lambda: write(aliases(4, "x" * (MIB // 2))), max_mb, too_much),
    ]


def node_cases(box, limits):
    most, echo = limits["nodes"], {"agent": "local://echo"}
    max_mb = most // 100

    def listed(count):
        return box.workflow("limit", {f"n{number}": echo for number in range(count)})

    def fanned(count):
        visit = {**echo, "foreach": "plan", "max_items": count}
        return box.workflow("limit", {"plan": box.agent(give=list(range(count))), "visit": visit})

    return [
        Case("nodes under", lambda: listed(most), max_mb),
        Case("nodes over", lambda: listed(4 * most), max_mb, "limits.nodes"),
        Case("foreach over", lambda: fanned(4 * most), max_mb, "limits.nodes"),
    ]


def model(box, size, shape="pieces"):
    node = {"agent": "llm://openai/gpt-4o-mini", "system_prompt": f"flood {size} {shape}", "inputs": {"go": "on"}}
    return lambda: box.workflow("limit", {"only": node})


def far_over(megabytes):
    return max(10 * megabytes, 80) * MIB


def reply_cases(box, limits):
    megabytes = limits["artifact_mb"]
    under, over = megabytes * MIB - PIECE, far_over(megabytes)

    def agent(size):
        return lambda: box.workflow("limit", {"only": box.agent(flood=size)})

    return [
        Case("agent under", agent(under), 8 * megabytes, length=under),
        Case("agent over", agent(over), 3 * megabytes, "limits.artifact_mb"),
        Case("model under", model(box, under), 8 * megabytes, length=under),
        Case("streamed model under", model(box, under), 8 * megabytes, stream=True, length=under),
        Case("streamed model over", model(box, over), 3 * megabytes, "limits.artifact_mb", stream=True),
    ]


def whole_reply_cases(box, limits):
    """These come in one piece, and must be refused before that piece ends."""
    over, max_mb = far_over(limits["artifact_mb"]), 3 * limits["artifact_mb"]
    return [
        Case("model over", model(box, over), max_mb, "limits.artifact_mb"),
        Case("one streamed event over", model(box, over, "whole"), max_mb, "limits.artifact_mb", stream=True),
    ]
