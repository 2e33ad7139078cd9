"""The worker's link to the daemon: a line of JSON each way, on a descriptor that user code does not know."""

import fcntl
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

from binex._json import as_amount, dumps

_lock = threading.Lock()
_replies: BinaryIO | None = None


def open_channel() -> Iterator[dict[str, Any]]:
    """The daemon passes the channel as stdin and a lifeline as stdout. User code gets /dev/null and the log there."""
    global _replies
    channel, lifeline = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _die_with(lifeline)
    _replies = os.fdopen(channel, "wb")
    return map(json.loads, os.fdopen(channel, "rb", closefd=False))


def _die_with(lifeline: int) -> None:
    """Ends this process group when the daemon's end closes, however the daemon ended."""
    if sys.platform == "linux":
        # The kernel sends the signal, so this works even while C code holds the interpreter.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    else:

        def watch() -> None:
            os.read(lifeline, 1)
            os.killpg(0, signal.SIGKILL)

        threading.Thread(target=watch, daemon=True).start()


def encode(kind: str, body: object) -> bytes:
    # Half a surrogate pair comes out as its JSON escape.
    return dumps({kind: body}).encode(errors="backslashreplace") + b"\n"


def send(frame: bytes) -> None:
    if _replies:
        with _lock:
            _replies.write(frame)
            _replies.flush()


def report_cost(cost: dict[str, Any]) -> None:
    # A field that JSON cannot hold must not keep the call from being counted.
    send(dumps({"cost": cost}, default=str).encode(errors="backslashreplace") + b"\n")


def report_usage(model: object, prompt: object, completion: object, read: object = 0, written: object = 0) -> None:
    """One model call, for the daemon to price. `read` and `written` are the cached part of `prompt`."""
    counts = {"input": prompt, "output": completion, "cache_read": read or 0, "cache_write": written or 0}
    amounts = {name: as_amount(count) for name, count in counts.items()}
    tokens = {name: int(amount) for name, amount in amounts.items() if amount is not None}
    send(
        encode(
            "usage",
            {"model": str(model) if model else None, "tokens": tokens if tokens.keys() == counts.keys() else None},
        )
    )
