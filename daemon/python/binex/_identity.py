"""What a step's argument is known by. That must be the same in a later attempt, and in another process.

It is stored, and goes into baselines. So an object's attributes that are named like a secret are no part of it, and
an argument of such a name is known by a stand-in.
"""

import dis
import hashlib
import inspect
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from binex._json import plain
from binex.models import Artifact, TaskNode

_SECRET_NAME = re.compile(
    r"(^|_)((api|access|secret|private|master)_?keys?|auth|authorization|cookies?|credentials?|dsn|pwd)$"
    r"|(passwd|password|passphrase|secret)s?$|(?<!page_)(?<!next_)token$"
)
_MAX_DEPTH = 100
_SHORTEST_SECRET = 8


def identity_of(value: Any, within: tuple[int, ...] = (), is_attribute: bool = False) -> Any:
    """`within` has the ids of the values that hold this one, so that a circle ends."""
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in within or len(within) > _MAX_DEPTH:
        return type(value).__qualname__
    within = (*within, id(value))
    if isinstance(value, Mapping):
        items = ((key if isinstance(key, str) else repr(key), item) for key, item in value.items())
        kept = {key: item for key, item in items if not (is_attribute and _is_secret_name(key))}
        return {key: identity_of(_unless_secret(key, item), within, is_attribute) for key, item in kept.items()}
    if isinstance(value, list | tuple):
        return [identity_of(item, within, is_attribute) for item in value]
    return identity_of(_data_of(value), within, is_attribute=True)


def captured_by(function: Any) -> dict[str, Any]:
    """The plain values that a nested function has from the one around it, without those that it assigns itself."""
    if not inspect.isfunction(function) or not function.__closure__:
        return {}
    assigned = {step.argval for step in dis.get_instructions(function) if step.opname == "STORE_DEREF"}
    captured = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__, strict=True):
        if name not in assigned and isinstance(value := _content_of(cell), str | int | float):
            captured[name] = value
    return captured


def _content_of(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return None


def _unless_secret(name: str, value: Any) -> Any:
    """A variable's name stands for its value, which differs between machines."""
    if not isinstance(value, str) or not _is_secret_name(name):
        return value
    for variable, held in sorted(os.environ.items()):
        if len(held) >= _SHORTEST_SECRET and held == value.removeprefix("Bearer "):
            return f"${variable}"
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()


def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()))


def _data_of(value: Any) -> Any:
    if isinstance(value, TaskNode):
        return {"node": value.node_id, "inputs": value.inputs, "system_prompt": value.system_prompt}
    if isinstance(value, Artifact):
        return value.content
    if isinstance(value, bytes | bytearray):
        return hashlib.sha256(value).hexdigest()
    if hasattr(value, "__qualname__"):  # A class or a function
        captured = captured_by(value)
        return {value.__qualname__: captured} if captured else value.__qualname__
    if hasattr(value, "to_json") and hasattr(value, "columns"):  # A data frame's `repr` leaves rows out.
        return hashlib.sha256(str(value.to_json()).encode()).hexdigest()
    try:
        return plain(value)
    except TypeError:
        pass
    kind, attributes = type(value).__qualname__, _attributes_of(value)
    if not _is_of_a_library(type(value)) and attributes:
        return {kind: attributes}
    if not (shown := repr(value)).startswith("<") and " at 0x" not in shown:
        return shown
    # Such as a client. What it holds besides plain values would differ between processes.
    return {kind: {name: it for name, it in attributes.items() if isinstance(it, str | int | float)}}


def _attributes_of(value: Any) -> dict[str, Any]:
    """The public ones, those behind a property, and texts. Other private ones count only if there is nothing else."""
    slots = [getattr(kind, "__slots__", ()) for kind in type(value).__mro__]
    names = [name for it in slots for name in ([it] if isinstance(it, str) else it) if not name.startswith("__")]
    every = {name: getattr(value, name, None) for name in names} | getattr(value, "__dict__", {})
    public = {name: it for name, it in every.items() if name[:1] != "_" or hasattr(type(value), name.lstrip("_"))}
    if _is_of_a_library(type(value)):
        return public
    return public | {name: it for name, it in every.items() if isinstance(it, str)} if public else every


def _is_of_a_library(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    is_standard = kind.__module__.partition(".")[0] in sys.stdlib_module_names
    return is_standard or "site-packages" in file or "dist-packages" in file
