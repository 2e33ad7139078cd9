"""Events from inside a node. Each is a line of JSON on stderr, which the daemon stores with the node."""

import contextlib
import functools
import inspect
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from binex._json import dumps

F = TypeVar("F", bound=Callable[..., Any])


def _emit(kind: str, fields: dict[str, Any]) -> None:
    own = {"_binex_trace": True, "type": kind, "ts": time.time()}
    # The real stream, since a handler may have redirected `sys.stderr`.
    print(dumps(own | fields | own, default=str) + "\n", end="", file=sys.__stderr__, flush=True)


@contextlib.contextmanager
def _span(name: str) -> Iterator[None]:
    _emit("task_start", {"name": name})
    started, outcome = time.monotonic(), {"status": "ok"}
    try:
        yield
    except BaseException as error:
        outcome = {"status": "error", "error": str(error)}
        raise
    finally:
        _emit("task_end", {"name": name, "duration_s": round(time.monotonic() - started, 6), **outcome})


class _Trace:
    def task(self, name: str) -> Callable[[F], F]:
        """Marks the start and end of each call of a function, async or not."""

        def decorate(function: F) -> F:
            if not inspect.iscoroutinefunction(function):
                return _span(name)(function)

            @functools.wraps(function)
            async def traced(*args: Any, **kwargs: Any) -> Any:
                with _span(name):
                    return await function(*args, **kwargs)

            return cast(F, traced)

        return decorate

    def log(self, message: str, **fields: Any) -> None:
        _emit("log", {"message": message, **fields})

    def checkpoint(self, data: Any, label: str = "checkpoint") -> None:
        _emit("checkpoint", {"label": label, "data": data})

    def progress(self, fraction: float, message: str = "") -> None:
        """Also resets the node's heartbeat."""
        _emit("progress", {"fraction": min(max(float(fraction), 0.0), 1.0), "message": message})


trace = _Trace()
