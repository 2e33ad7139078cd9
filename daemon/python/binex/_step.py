"""`@binex.step`: a function whose result is kept with its run, so that it is not called again after a restart."""

import functools
import inspect
import io
import json
import math
import os
import pathlib
import pickle
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from _binex_recorder import link, places

from binex._identity import captured_by, identity_of
from binex._json import dumps

F = TypeVar("F", bound=Callable[..., Any])


@overload
def step(function: F, /) -> F: ...
@overload
def step() -> Callable[[F], F]: ...
def step(function: Any = None, /) -> Any:
    """Keeps the result of each call that returns. It is known again by the function's name and its arguments.

    Outside a run, the function is simply called.
    """
    return _as_step(function) if function else _as_step


def _as_step(function: F) -> F:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__qualname__} is a generator, whose result cannot be kept; return a list")
    name, signature = f"{function.__module__}.{function.__qualname__}", inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not (address := link.address_for_steps()):
            return function(*args, **kwargs)
        kept = Step(address, name, captured_by(function) | signature.bind(*args, **kwargs).arguments)
        if kept.found:
            return _read(kept.found[0])
        with places.within(kept.place):
            result = function(*args, **kwargs)
        kept.keep(_write(result, name))
        return result

    @functools.wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if not (address := link.address_for_steps()):
            return await function(*args, **kwargs)
        kept = Step(address, name, captured_by(function) | signature.bind(*args, **kwargs).arguments)
        if kept.found:
            return _read(kept.found[0])
        with places.within(kept.place):
            result = await function(*args, **kwargs)
        kept.keep(_write(result, name))
        return result

    return cast(F, call_async if inspect.iscoroutinefunction(function) else call)


class Step:
    """One call of a step. `found` holds its result, if it has finished before."""

    def __init__(self, address: str, name: str, arguments: dict[str, Any]) -> None:
        self.address, self.name, self.id = address, name, os.urandom(8).hex()
        self.arguments = {"arguments": json.loads(dumps(identity_of(arguments)))}
        here = places.current()
        self.place = places.Place(here.lane, (*here.steps, self.id), here.block)
        self.found, self.is_offline = self._send("find_step")

    def keep(self, result: Any) -> None:
        self._send("keep_step", result=result, task=self.id)

    def _send(self, kind: str, **fields: Any) -> link.Answer:
        try:
            return link.send(self.address, kind, name=self.name, arguments=self.arguments, **fields)
        except link.RecorderError:
            if link.has_lost_observer(self.address):
                return link.Answer([], is_offline=False)
            raise


def _is_json(value: Any, depth: int = 100) -> bool:
    """Whether it would come back from JSON just as it is."""
    if type(value) is dict:
        return depth > 0 and all(type(key) is str and _is_json(item, depth - 1) for key, item in value.items())
    if type(value) is list:
        return depth > 0 and all(_is_json(item, depth - 1) for item in value)
    return value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))


class _Pickler(pickle.Pickler):
    """Keeps texts and paths beside the pickle, where a secret in them can be found and a folder replaced."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=0)
        self.texts: dict[str, int] = {}

    def persistent_id(self, value: Any) -> str | None:
        return str(self.texts.setdefault(value, len(self.texts))) if type(value) is str else None

    def reducer_override(self, value: Any) -> Any:
        return (type(value), (str(value),)) if isinstance(value, pathlib.PurePath) else NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, kept: dict[str, Any]) -> None:
        super().__init__(io.BytesIO(kept["pickle"].encode("latin-1")))
        self.texts = kept["texts"]

    def persistent_load(self, position: str) -> Any:
        return self.texts[int(position)]


def _write(result: Any, name: str) -> dict[str, Any]:
    if _is_json(result):
        return {"value": result}
    pickler = _Pickler(written := io.BytesIO())
    try:
        pickler.dump(result)
    except Exception as error:
        raise TypeError(f"the step {name} has run, but its result cannot be kept: {error}; return plain data") from None
    return {"pickle": written.getvalue().decode("latin-1"), "texts": list(pickler.texts)}


def _read(kept: dict[str, Any]) -> Any:
    return kept["value"] if "value" in kept else _Unpickler(kept).load()
