"""`@binex.step`: a function whose result is kept with its run, so that it is not called again after a restart."""

import functools
import hashlib
import inspect
import json
import math
import os
import pickle
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from _binex_recorder import link, places

from binex._json import dumps, plain
from binex.models import Artifact, TaskNode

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
        kept = Step(address, name, signature.bind(*args, **kwargs).arguments)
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
        kept = Step(address, name, signature.bind(*args, **kwargs).arguments)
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
        self.arguments = {"arguments": json.loads(dumps(_with_text_keys(arguments), default=_identity_of))}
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


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key if isinstance(key, str) else repr(key): _with_text_keys(item) for key, item in value.items()}
    return [_with_text_keys(item) for item in value] if isinstance(value, list | tuple) else value


def _identity_of(value: object) -> Any:
    """What an argument is known by. That must be the same in a later attempt, and in another process."""
    if isinstance(value, TaskNode):
        return {"node": value.node_id, "inputs": value.inputs, "system_prompt": value.system_prompt}
    if isinstance(value, Artifact):
        return value.content
    if isinstance(value, bytes | bytearray):
        return hashlib.sha256(value).hexdigest()
    if hasattr(value, "to_json") and hasattr(value, "columns"):  # A data frame's `repr` leaves rows out.
        return hashlib.sha256(str(value.to_json()).encode()).hexdigest()
    try:
        return _with_text_keys(plain(value))
    except TypeError:
        pass
    if " at 0x" not in repr(value):
        return repr(value)
    # Such as a client, or `self`. What it holds besides plain data would differ between processes.
    fields = getattr(value, "__dict__", {})
    data = {name: field for name, field in fields.items() if not name.startswith("_") and _is_json(field)}
    return {getattr(value, "__qualname__", type(value).__qualname__): data}


def _is_json(value: Any, depth: int = 100) -> bool:
    """Whether it would come back from JSON just as it is."""
    if type(value) is dict:
        return depth > 0 and all(type(key) is str and _is_json(item, depth - 1) for key, item in value.items())
    if type(value) is list:
        return depth > 0 and all(_is_json(item, depth - 1) for item in value)
    return value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))


def _write(result: Any, name: str) -> dict[str, Any]:
    if _is_json(result):
        return {"value": result}
    try:
        # This protocol is text, in which a secret can be found and a folder replaced.
        return {"pickle": pickle.dumps(result, protocol=0).decode("latin-1")}
    except Exception as error:
        raise TypeError(f"the step {name} has run, but its result cannot be kept: {error}; return plain data") from None


def _read(kept: dict[str, Any]) -> Any:
    return kept["value"] if "value" in kept else pickle.loads(kept["pickle"].encode("latin-1"))
