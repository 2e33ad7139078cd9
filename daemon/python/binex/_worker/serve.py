"""Serves the daemon's requests, one at a time, on the main thread."""

import asyncio
import faulthandler
import inspect
import io
import json
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from types import FrameType
from typing import Any

from _binex_recorder import link, places
from _binex_recorder.install import install

from binex._calling import as_result, call_handler, settled
from binex._worker import channel, sources, state
from binex._worker.errors import describe
from binex.models import Artifact, TaskNode
from binex.tools import build_tool_schema


class Stopped(BaseException):
    """The node was cancelled, or ran out of time."""


class Worker:
    def __init__(self) -> None:
        # One loop for life, since users' clients stay bound to the loop that first used them.
        self.loop = asyncio.new_event_loop()
        self.running: asyncio.Future[Any] | None = None
        self.task: TaskNode | None = None

    def tidy(self) -> None:
        """Undoes what the last call may have done to the loop, the streams and the signal handler."""
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        if self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        signal.signal(signal.SIGTERM, self.stop)

    def stop(self, _signal: int, _frame: FrameType | None) -> None:
        """Lets `finally` blocks and a plugin's `cancel` run. The daemon kills this process a moment later."""
        if not self.running:
            raise Stopped("the node was stopped here")
        self.loop.call_soon_threadsafe(self.running.cancel)

    def finish(self, value: Any) -> Any:
        if not inspect.isawaitable(value):
            return value
        self.running = asyncio.ensure_future(value, loop=self.loop)
        try:
            return self.loop.run_until_complete(self.running)
        finally:
            self.running = None

    def reset(self) -> bool:
        """Forgets what earlier calls have left, and returns whether it could."""
        self.task = None
        if leftovers := asyncio.all_tasks(self.loop):
            for leftover in leftovers:
                leftover.cancel()
            _, unstopped = self.finish(asyncio.wait(leftovers, timeout=1))
            if unstopped:
                return False
        return state.reset()

    def plugins(self) -> list[dict[str, str]]:
        from importlib.metadata import entry_points

        return [
            {"prefix": e.name, "path": f"{e.module}:{e.attr}", "package": e.dist.name, "version": e.dist.version}
            for e in entry_points(group="binex.plugins")
            if e.dist
        ]

    def load(self, target: dict[str, Any]) -> None:
        found = state.load(target["path"]) if target["uri"] is None else sources.load(target["path"])
        if target["uri"] is None and not callable(found) and not hasattr(found, "execute"):
            raise TypeError(f"{target['path']} is a {type(found).__name__}, not a function")
        if target["uri"] is not None and not hasattr(found, "create_adapter"):
            raise TypeError(f"{target['path']} is not a plugin: it has no create_adapter method")
        # The bundled plugins import the user's object here, so that a missing one is found before any call.
        if hasattr(found, "binex_preload"):
            found.binex_preload(target["uri"])

    def describe_tool(self, path: str) -> Any:
        return build_tool_schema(sources.load(path))["function"]

    def call_tool(self, path: str, arguments: dict[str, Any]) -> str:
        self.task = None
        with state.noting_variables():
            result = self.finish(sources.load(path)(**arguments))
        return json.dumps(result, ensure_ascii=False, default=str) if isinstance(result, dict | list) else str(result)

    def health(self, target: dict[str, Any], config: dict[str, Any]) -> str:
        async def ask(adapter: Any) -> Any:
            return await settled(adapter.health()) if hasattr(adapter, "health") else "alive"

        return "alive" if target["uri"] is None else str(self.finish(with_adapter(target, config, ask)))

    def call(self, target: dict[str, Any], task: Any, artifacts: list[Any], trace_id: str) -> list[dict[str, Any]]:
        task, artifacts = TaskNode(**task), [Artifact(**artifact) for artifact in artifacts]
        self.task = task

        def report_cost(cost: dict[str, Any]) -> None:
            if self.task is not task:  # Work left running would otherwise charge a later node.
                raise RuntimeError("report_cost was called after its node had ended")
            channel.report_cost(cost)

        async def execute(adapter: Any) -> Any:
            try:
                return await settled(adapter.execute(task, artifacts, trace_id))
            except (asyncio.CancelledError, Stopped):
                if hasattr(adapter, "cancel"):
                    await settled(adapter.cancel(task.id))
                raise

        with state.noting_variables():
            if target["uri"] is not None:
                returned = with_adapter(target, dict(task.config), execute)
            elif callable(handler := sources.load(target["path"])):
                returned = call_handler(handler, task, artifacts, report_cost)
            else:
                returned = execute(handler)
            result = as_result(self.finish(returned), task)
        if result.cost:
            channel.report_cost(result.cost.model_dump())
        return [
            {"type": str(a.type), "content": a.content, "partial": a.status == "partial", "metadata": a.metadata}
            for a in result.artifacts
        ]


async def with_adapter(target: dict[str, Any], config: dict[str, Any], use: Callable[[Any], Awaitable[Any]]) -> Any:
    """Each node gets an adapter of its own, so that its settings are its own."""
    adapter = await settled(sources.load(target["path"])().create_adapter(target["uri"], config))
    try:
        return await use(adapter)
    finally:
        if hasattr(adapter, "close"):
            await settled(adapter.close())


def main() -> None:
    requests = channel.open_channel()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    faulthandler.enable()
    project, worker, pid = os.getcwd(), Worker(), os.getpid()
    umask = int(os.environ["BINEX_UMASK"], 8)
    sources.watch(project, sys.argv[1:])
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    install()
    for envelope in requests:
        ((operation, arguments),) = envelope["request"].items()
        link.set_recorded(envelope["is_recorded"])
        worker.tidy()
        os.umask(umask)
        try:
            os.chdir(project)
            with places.within(places.Place()):
                reply = channel.encode("returned", getattr(worker, operation)(**arguments))
        except BaseException as error:
            reply = channel.encode("raised", describe(error))
        if os.getpid() != pid:  # User code forked, and this is the copy.
            os._exit(0)
        if files := sources.take_unreported():
            channel.send(channel.encode("sources", files))
        channel.send(reply)
