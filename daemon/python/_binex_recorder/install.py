"""Hooks each module of interest once it has been imported. Nothing is imported for the sake of it."""

import functools
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from _binex_recorder import children, clients, places

_waiting: dict[str, Callable[[Any], None]] = {
    "aiohttp": clients.hook_aiohttp,
    "asyncio.base_events": places.hook_tasks,
    "concurrent.futures.thread": places.hook_thread_pools,
    "httpx": clients.hook_httpx,
    "httpx2": clients.hook_httpx,
    "ssl": clients.hook_ssl,
    "subprocess": children.hook_subprocess,
    "threading": places.hook_threads,
    "urllib.request": clients.hook_urllib,
    "urllib3": clients.hook_urllib3,
}


@functools.cache
def install() -> None:
    children.put_variables_back()
    for name in _waiting.keys() & sys.modules.keys():
        _hook(name, sys.modules[name])
    sys.meta_path.insert(0, _Finder())


def _hook(name: str, module: ModuleType) -> None:
    try:
        _waiting.pop(name, lambda _: None)(module)
    except AttributeError as error:
        print(f"Binex: calls through this version of {name} are not recorded: {error}", file=sys.stderr)


class _Finder:
    def __init__(self) -> None:
        self.looking_for: set[str] = set()

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        if name not in _waiting or name in self.looking_for:
            return None
        self.looking_for.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.looking_for.discard(name)
        if spec and spec.loader:
            loader: Any = _Loader(spec.loader)
            spec.loader = loader
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__spec__.loader = module.__loader__ = self.loader
        self.loader.exec_module(module)
        _hook(name, module)
