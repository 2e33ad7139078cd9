"""Forgets what calls have left in this process, so that none of it reaches another run.

No copy or reset method covers every object, so users' modules are dropped and imported again. Libraries stay loaded,
and they are what makes a worker slow to start.
"""

import contextlib
import gc
import os
import sys
import threading
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from types import ModuleType
from typing import Any

from binex._worker import sources

KEEP = "BINEX_KEEP_LOADED"
"""A module that sets this to True is not imported again."""

_SLOW_IMPORT_SECONDS = 0.2

_original_variables: dict[str, str | None] = {}
_named_packages: set[str] = set()
_used: dict[str, object] = {}
_used_before_reset: dict[str, object] = {}


def load(path: str) -> Any:
    """The object that a node or a tool names. Its package counts as the user's, even if it is installed."""
    found = sources.load(path)
    _named_packages.add(path.replace(":", ".").partition(".")[0])
    return found


def load_unused(path: str) -> Any:
    """The same for an object with state. If importing did not make a new one, the daemon tries a new worker."""
    found = load(path)
    if _used_before_reset.pop(path, None) is found and not _is_kept(found):
        raise RuntimeError(f"{path} still has the state of an earlier call")
    _used[path] = found
    return found


@contextlib.contextmanager
def noting_variables() -> Iterator[None]:
    """Remembers the environment variables that a call changes."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name, _ in before.items() ^ dict(os.environ).items():
            _original_variables.setdefault(name, before.get(name))


def reset() -> bool:
    """Returns False if only a new process would be rid of the state."""
    modules = {name: module for name, module in _users_modules().items() if vars(module).get(KEEP) is not True}
    files = {str(vars(module).get("__file__")) for module in modules.values()}
    if any(file.endswith(tuple(EXTENSION_SUFFIXES)) for file in files) or _has_thread_in(files):
        return False
    for name in modules:
        del sys.modules[name]
        # A package that stays would go on handing out the old module.
        package, _, last = name.rpartition(".")
        if package not in modules and getattr(sys.modules.get(package), last, None) is modules[name]:
            delattr(sys.modules[package], last)
    _unregister(set(modules))
    sys.path[:] = dict.fromkeys(sys.path)
    while _original_variables:
        name, value = _original_variables.popitem()
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    _used_before_reset.update(_used)
    _used.clear()
    # What was slow to make may be large, and should be freed before it is made again.
    if sources.take_import_seconds() > _SLOW_IMPORT_SECONDS:
        modules.clear()
        gc.collect()
    return True


def _users_modules() -> dict[str, ModuleType]:
    packages = sources.own_packages | _named_packages
    found = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in packages and isinstance(module, ModuleType):
            file = vars(module).get("__file__")
            is_named = name.partition(".")[0] in _named_packages
            if file and (sources.is_own(file) or (is_named and sources.is_installed(file))):
                found[name] = module
    return found


def _is_kept(value: object) -> bool:
    kept = (vars(module) for module in _users_modules().values() if vars(module).get(KEEP) is True)
    return any(held is value for names in kept for held in names.values())


def _has_thread_in(files: set[str]) -> bool:
    for thread, innermost in sys._current_frames().items():
        frame: Any = innermost
        while frame and thread != threading.get_ident():
            if frame.f_code.co_filename in files:
                return True
            frame = frame.f_back
    return False


def _unregister(dropped: set[str]) -> None:
    """Modules add log handlers and listeners as they are imported, and would otherwise have each twice."""
    if logging := sys.modules.get("logging"):
        for logger in (logging.root, *logging.root.manager.loggerDict.values()):
            if isinstance(logger, logging.Logger) and logger.name.partition(".")[0] not in sys.modules:
                logger.handlers.clear()
    if crewai := sys.modules.get("binex._frameworks.crewai"):
        crewai.unregister_listeners(dropped)
