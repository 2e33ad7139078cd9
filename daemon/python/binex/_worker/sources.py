"""Imports users' code, and tells the daemon which files it came from, so that an edit retires this worker."""

import functools
import importlib
import os
import site
import sys
import sysconfig
import time
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

_INSTALLED = tuple(os.path.join(path, "") for path in (*site.getsitepackages(), site.getusersitepackages()))
_STANDARD = os.path.join(sysconfig.get_path("stdlib"), "")
_SDK = os.path.join(sys.path[0], "")

own_packages: set[str] = set()
"""The top-level names of the modules that are the user's own."""

_unreported: set[str] = set()
_import_seconds = 0.0
_project = ""
_is_importing = False


def is_installed(path: str) -> bool:
    return path.startswith(_INSTALLED)


def is_own(path: str) -> bool:
    return not path.startswith((*_INSTALLED, _STANDARD, _SDK))


def watch(project: str, folders: list[str]) -> None:
    global _project
    _project = os.path.join(project, "")
    sys.path[1:1] = folders
    # Installing or removing a package changes its folder.
    _unreported.update(path for path in _INSTALLED if os.path.isdir(path))
    cached_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        path = os.fspath(loader.path)
        if is_own(path) or is_installed(path):
            _unreported.add(os.path.abspath(path))
        if not is_own(path):
            return cached_code(loader, name)
        own_packages.add(name.partition(".")[0])
        # A .pyc is trusted by size and whole seconds, which misses a quick edit.
        return _compiled(loader.get_data(path), path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    sys.addaudithook(_note_data_files)


@functools.cache
def _compiled(source: bytes, path: str) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)


def _note_data_files(event: str, arguments: tuple[Any, ...]) -> None:
    """A file that a module reads while it is imported, such as a crew's agents.yaml, is part of its source."""
    if _is_importing and event == "open" and isinstance(arguments[0], str | os.PathLike):
        path = os.path.abspath(os.fsdecode(arguments[0]))
        is_read = not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_read and path.startswith(_project) and not path.startswith(_INSTALLED) and not path.endswith(".pyc"):
            _unreported.add(path)


def take_unreported() -> list[str]:
    return [_unreported.pop() for _ in range(len(_unreported))]


def take_import_seconds() -> float:
    global _import_seconds
    seconds, _import_seconds = _import_seconds, 0.0
    return seconds


def load(path: str) -> Any:
    """The object at `package.module.name`, or at an entry point's `package.module:name`."""
    global _is_importing, _import_seconds
    module, _, names = path.partition(":") if ":" in path else path.rpartition(".")
    if module not in sys.modules:
        importlib.invalidate_caches()
    was_importing, _is_importing, started = _is_importing, True, time.monotonic()
    try:
        found = importlib.import_module(module)
        for name in names.split("."):
            found = getattr(found, name)
    finally:
        _is_importing = was_importing
        _import_seconds += time.monotonic() - started
    return found
