"""From users' values to JSON."""

import dataclasses
import datetime
import decimal
import enum
import json
import math
import pathlib
import uuid
from collections.abc import Callable, Mapping
from typing import Any


def plain(value: object) -> Any:
    """The JSON-like form of a value that `json` does not know."""
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, uuid.UUID | decimal.Decimal | pathlib.PurePath):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("model_dump", "tolist"):  # Pydantic; NumPy and pandas
        if hasattr(value, method):
            return getattr(value, method)()
    remedy = "use binex.artifacts.make_binary_artifact" if isinstance(value, bytes) else "convert it first"
    raise TypeError(f"a {type(value).__name__} cannot be stored as JSON; {remedy}")


def as_amount(value: Any) -> float | None:
    """A cost or a count as a number, or None if it cannot be one."""
    try:
        amount = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return amount if math.isfinite(amount) and amount >= 0 and not isinstance(value, bool) else None


def dumps(value: object, default: Callable[[object], Any] = plain) -> str:
    try:
        return json.dumps(value, default=default, ensure_ascii=False, allow_nan=False)
    except ValueError:
        # JSON has no NaN or infinity. They become null, as they do in Pydantic.
        finite = json.loads(json.dumps(value, default=default), parse_constant=lambda _: None)
        return json.dumps(finite, ensure_ascii=False)
