"""Describes Python functions as tools for a model."""

import dataclasses
import inspect
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar, overload

from binex.models._base import Model

F = TypeVar("F", bound=Callable[..., Any])

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}


@dataclasses.dataclass
class ToolDefinition(Model):
    name: str
    description: str
    parameters: dict[str, Any]
    callable: Callable[..., Any] | None = None
    is_async: bool = False


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *, description: str | None = None, name: str | None = None, parameter_descriptions: dict[str, str] | None = None
) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **details: Any) -> Any:
    """Gives a function a name and descriptions, and returns the same function."""

    def mark(function: F) -> F:
        vars(function)["_binex_tool"] = details
        return function

    return mark(function) if function else mark


def build_tool_schema(func: Callable[..., Any]) -> dict[str, Any]:
    """The function in OpenAI's tool form."""
    details = getattr(func, "_binex_tool", {})
    name = details.get("name") or func.__name__
    description = details.get("description") or (inspect.getdoc(func) or name).splitlines()[0]
    hints, descriptions = typing.get_type_hints(func), details.get("parameter_descriptions") or {}
    named = [
        parameter
        for parameter in inspect.signature(func).parameters.values()
        if parameter.name not in ("self", "cls")
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    properties = {parameter.name: _schema(hints.get(parameter.name)) for parameter in named}
    for described in properties.keys() & descriptions.keys():
        properties[described]["description"] = descriptions[described]
    required = [parameter.name for parameter in named if parameter.default is parameter.empty]
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def _schema(hint: Any) -> dict[str, Any]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        options = [_schema(option) for option in arguments if option is not type(None)]
        return options[0] if len(options) == 1 else {"anyOf": options}
    if origin is typing.Literal:
        return {**_schema(type(arguments[0])), "enum": list(arguments)}
    if origin is list and arguments:
        return {"type": "array", "items": _schema(arguments[0])}
    return {"type": _JSON_TYPES.get(origin or hint, "string")}
