"""A graph's values as JSON, by way of LangGraph's own serializer.

That gives MessagePack, whose texts have their lengths before them. As JSON, a secret in a text can be sealed, and a
message is stored once however many checkpoints hold it.
"""

import math
from typing import Any

import ormsgpack

_OPTIONS = ormsgpack.OPT_NON_STR_KEYS


def write_value(value: Any, serde: Any) -> list[Any]:
    kind, data = serde.dumps_typed(value)
    return [kind, _as_json(_unpack(data)) if kind == "msgpack" else data.decode("latin-1")]


def read_value(written: list[Any], serde: Any) -> Any:
    kind, data = written
    return serde.loads_typed((kind, _pack(data) if kind == "msgpack" else data.encode("latin-1")))


class _Extension:
    def __init__(self, code: int, data: bytes) -> None:
        self.code, self.value = code, _unpack(data)


def _unpack(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_Extension, option=_OPTIONS)


def _pack(written: Any) -> bytes:
    return ormsgpack.packb(_from_json(written), option=_OPTIONS)


def _as_json(value: Any) -> Any:
    """What JSON lacks becomes an object with the key `$`, as does an object that has that key itself."""
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) and key != "$" for key in value):
            return {key: _as_json(item) for key, item in value.items()}
        return {"$": "pairs", "is": _as_json(list(value.items()))}
    if isinstance(value, _Extension):
        return {"$": value.code, "is": _as_json(value.value)}
    if isinstance(value, bytes):
        return {"$": "bytes", "is": value.decode("latin-1")}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "is": repr(value)}
    return value


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    match value:
        case {"$": "pairs", "is": pairs}:
            return {tuple(key) if isinstance(key, list) else key: item for key, item in _from_json(pairs)}
        case {"$": "bytes", "is": text}:
            return text.encode("latin-1")
        case {"$": "float", "is": text}:
            return float(text)
        case {"$": code, "is": inner}:
            return ormsgpack.Ext(code, _pack(inner))
    return {key: _from_json(item) for key, item in value.items()}
