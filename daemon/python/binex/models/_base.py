"""The part of Pydantic's model interface that handlers use, on the standard library."""

import copy
import dataclasses
import enum
import json
from collections.abc import Collection, Mapping
from datetime import datetime, timezone
from typing import Any, TypeVar

from binex._json import dumps

M = TypeVar("M", bound="Model")


def now() -> datetime:
    return datetime.now(timezone.utc)


@dataclasses.dataclass
class Model:
    @classmethod
    def model_validate(cls: type[M], value: "M | Mapping[str, Any]") -> M:
        if not isinstance(value, Mapping):
            return value
        names = {field.name for field in dataclasses.fields(cls)}
        return cls(**{name: item for name, item in value.items() if name in names})

    def model_dump(
        self, *, mode: str = "python", exclude: Collection[str] = (), exclude_none: bool = False
    ) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(dumps(self)) if mode == "json" else dataclasses.asdict(self)
        return {k: v for k, v in fields.items() if k not in exclude and not (exclude_none and v is None)}

    def model_dump_json(self, *, indent: int | None = None) -> str:
        return json.dumps(self.model_dump(mode="json"), indent=indent, ensure_ascii=False)

    def model_copy(self: M, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> M:
        return dataclasses.replace(copy.deepcopy(self) if deep else self, **(update or {}))


class TextEnum(str, enum.Enum):
    def __str__(self) -> str:
        return str(self.value)
