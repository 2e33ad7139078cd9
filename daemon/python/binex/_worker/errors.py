"""Describes an exception to the daemon."""

import asyncio
import importlib
import os
import re
import sys
import traceback
from typing import Any

import _binex_recorder

import binex
from binex._worker import sources

_PACKAGES = (binex, _binex_recorder, asyncio, importlib)
_MACHINERY = (*(os.path.dirname(str(package.__file__)) + os.sep for package in _PACKAGES), "<frozen ")
# AutoGen's teams pass on only the text of a member's exception.
_STATUS_IN_TEXT = re.compile(r"\w+Error: Error code: (\d{3}) ")
_KINDS_BY_CLASS = {"APITimeoutError": "timeout", "APIConnectionError": "connection"}


class Unusable(Exception):
    """The node cannot work as it is set up, so trying it again is of no use."""


class Waiting(BaseException):
    """A graph waits for a person. The node is called again with the answer."""

    def __init__(self, name: str, kind: str, text: str, context: dict[str, Any]) -> None:
        self.interrupt = {"name": name, "kind": kind, "text": text, "context": context}


def describe(error: BaseException) -> dict[str, Any]:
    if isinstance(error, Waiting):
        return {"summary": "the graph waits for a person", "traceback": "", "interrupt": error.interrupt}
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, Unusable):
        return {"summary": str(error), "traceback": "", "kind": "config"}
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_MACHINERY)]
    text = "".join(report.format()) if report.stack or isinstance(error, SyntaxError) else ""
    if refusal := _refusal_behind(error):
        # The fault is not in the code, so its traceback goes to the log only.
        print(text, end="", file=sys.__stderr__)
        return {"summary": summary.partition("\nTraceback")[0], "traceback": ""} | refusal
    missing_module = error.name if isinstance(error, ModuleNotFoundError) else None
    return {"summary": summary, "traceback": text, "missing_module": missing_module}


def _refusal_behind(outermost: BaseException) -> dict[str, Any] | None:
    """The HTTP status or the failed connection that an exception stands for, however a library has wrapped it."""
    waiting, seen = [outermost], set()
    while waiting:
        error = waiting.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        if status := _http_status(error):
            return {"http_status": status}
        for ancestor in type(error).__mro__:
            if kind := _KINDS_BY_CLASS.get(ancestor.__name__):
                return {"kind": kind}
        # What users' code raises while it handles an error is a fault of its own, unless it says `from`.
        cause = error.__cause__ or (error.__context__ if _is_raised_by_library(error) else None)
        members = _attribute(error, "exceptions")
        for inner in (*(members if isinstance(members, tuple) else ()), cause):
            if isinstance(inner, BaseException):
                waiting.append(inner)
    return None


def _http_status(error: BaseException) -> int | None:
    response = _attribute(error, "response")
    candidates = [_attribute(error, "status_code"), _attribute(response, "status_code")]
    if isinstance(response, dict):  # botocore
        candidates.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    if type(error).__module__.startswith(("urllib.", "aiohttp.", "google.")):
        candidates += [_attribute(error, "status"), _attribute(error, "code")]
    if type(error) is RuntimeError and (found := _STATUS_IN_TEXT.match(str(error))):
        candidates.append(int(found[1]))
    return next((int(status) for status in candidates if isinstance(status, int) and 400 <= status < 600), None)


def _attribute(value: object, name: str) -> Any:
    """A property may raise anything."""
    try:
        return getattr(value, name, None)
    except Exception:
        return None


def _is_raised_by_library(error: BaseException) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and sources.is_installed(frames[-1].f_code.co_filename)
