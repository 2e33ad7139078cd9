"""From where in a program a call comes.

Equal requests that are made side by side must each get their own reply when they are played back. So each task and
thread has a lane, which says how it descends from the main thread: `.2.1` is the first child of the second.
"""

import contextlib
import contextvars
import functools
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any


class Block:
    """A block of `binex.observe`, and the address at which it is recorded."""

    def __init__(self, url: str | None, run_id: str | None = None) -> None:
        self.url = url
        self.run_id = run_id


class Place:
    def __init__(self, lane: str = "", steps: tuple[str, ...] = (), block: Block | None = None) -> None:
        self.lane = lane
        self.steps = steps
        self.block = block
        self._children = itertools.count(1)

    def child(self) -> "Place":
        return Place(f"{self.lane}.{next(self._children)}", self.steps, self.block)

    def aside(self) -> "Place":
        """For a library's own tasks and threads, whose number depends on timing and must not shift the lanes."""
        return Place(self.lane, self.steps, self.block)


def _outside_a_graph() -> tuple[str, list[str]]:
    return "", []


in_graph: Callable[[], tuple[str, list[str]]] = _outside_a_graph
"""Gives the lane and the ids of the graph's tasks that are running here. The LangGraph plugin sets it."""

_main = Place()
_in_context: contextvars.ContextVar[tuple[int, Place] | None] = contextvars.ContextVar("binex_place", default=None)
_in_pool = threading.local()


def current() -> Place:
    thread, place = _in_context.get() or (None, None)
    if place and thread == threading.get_ident():
        return place
    # Some pools run all their jobs in copies of one context, in which the jobs would share a lane.
    return getattr(_in_pool, "place", None) or place or getattr(threading.current_thread(), "_binex_place", _main)


@contextlib.contextmanager
def within(place: Place) -> Iterator[None]:
    before = _in_context.get()
    _in_context.set((threading.get_ident(), place))
    try:
        yield
    finally:
        _in_context.set(before)


def hook_threads(module: Any) -> None:
    start = module.Thread.start

    @functools.wraps(start)
    def start_in_lane(thread: Any) -> None:
        thread._binex_place = current().child()
        start(thread)

    module.Thread.start = start_in_lane


def hook_thread_pools(module: Any) -> None:
    submit = module.ThreadPoolExecutor.submit

    @functools.wraps(submit)
    def submit_in_lane(pool: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        place = current().child()

        def run() -> Any:
            _in_pool.place = place
            return job(*args, **kwargs)

        with within(place.aside()):
            return submit(pool, run)

    module.ThreadPoolExecutor.submit = submit_in_lane


def hook_tasks(module: Any) -> None:
    create_task = module.BaseEventLoop.create_task

    @functools.wraps(create_task)
    def create_task_in_lane(*args: Any, **kwargs: Any) -> Any:
        with within(current().child()):
            return create_task(*args, **kwargs)

    module.BaseEventLoop.create_task = create_task_in_lane
