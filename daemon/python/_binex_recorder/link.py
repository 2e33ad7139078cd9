"""Where the recorder is, whether this code is recorded, and the messages about steps and graphs."""

import json
import os
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from _binex_recorder import places

url = os.environ.get("BINEX_RECORDER")
mode = os.environ.get("BINEX_RECORD")
"""None if all calls are recorded. Otherwise `off`, or `block` if only one block of `binex.observe` is."""

open_blocks: list[places.Block] = []

_connections = threading.local()


class RecorderError(Exception):
    """The recorder has refused to go on, or is not there."""


class Answer(NamedTuple):
    found: list[Any]
    is_offline: bool


def set_recorded(is_recorded: bool) -> None:
    """For a worker, whose nodes may differ in this. The programs that it starts follow it."""
    global mode
    if is_recorded:
        mode = None
        os.environ.pop("BINEX_RECORD", None)
    else:
        mode = os.environ["BINEX_RECORD"] = "off"


def current_block() -> places.Block | None:
    """A thread that was started before a block may well be working for it."""
    own = places.current().block
    return own if own in open_blocks else next(reversed(open_blocks), None)


def address_for_calls() -> str | None:
    if url and mode is None:
        return url
    block = current_block()
    return block.url if block else None


def address_for_steps() -> str | None:
    return url if mode == "off" else address_for_calls()


def hints() -> dict[str, str]:
    place = places.current()
    graph_lane, graph_tasks = places.in_graph()
    return {
        "binex-lane": (graph_lane + place.lane)[:1000],
        "binex-tasks": " ".join([*place.steps, *graph_tasks]),
        "binex-clock": time.strftime("%Y-%m-%dT%H:%M"),
    }


def send(address: str, kind: str, **fields: Any) -> Answer:
    body = json.dumps({kind: fields}, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    # Half a surrogate pair comes out as its JSON escape.
    status, answer = post(f"{address}/progress", hints(), body.encode(errors="backslashreplace"))
    if status != 200:
        raise RecorderError(json.loads(answer)["error"]["message"])
    return Answer(**json.loads(answer))


def post(address: str, headers: Mapping[str, str], body: bytes) -> tuple[int, bytes]:
    import http.client

    host, _, path = address.removeprefix("http://").partition("/")
    # A process that was forked must not share its parent's connection.
    if getattr(_connections, "key", None) != (host, os.getpid()):
        _connections.key, _connections.open = (host, os.getpid()), http.client.HTTPConnection(host, timeout=None)
    connection = _connections.open
    try:
        connection.request("POST", f"/{path}", body, dict(headers))
        response = connection.getresponse()
        return response.status, response.read()
    except (OSError, http.client.HTTPException) as error:
        connection.close()
        raise RecorderError(f"Binex: the daemon cannot be reached: {error}") from None
    except BaseException:
        connection.close()
        raise


def has_lost_observer(address: str) -> bool:
    """A script that only observes itself must not fail with the daemon. Its block then goes on unrecorded."""
    block = current_block()
    if not block or not block.run_id:
        return False
    try:
        post(address, {}, b"")
    except RecorderError as error:
        import logging

        logging.getLogger("binex").warning("%s; the rest of %s is not recorded", error, block.run_id)
        block.url = None
    return block.url is None
