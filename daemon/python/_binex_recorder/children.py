"""The providers' variables, such as OPENAI_BASE_URL, which the daemon has pointed at the recorder.

This process is hooked, and gets them back as they were, since some libraries behave otherwise when one is set. A
program that it starts may be in any language, and gets the recorder's again.
"""

import functools
import json
import os
from collections.abc import Mapping
from typing import Any

from _binex_recorder import link

_replaced: dict[str, dict[str, Any]] = json.loads(os.environ.get("BINEX_REPLACED", "{}"))


def put_variables_back() -> None:
    for name, values in _replaced.items():
        if os.environ.get(name) == values["new"]:
            del os.environ[name]
            if values["old"] is not None:
                os.environ[name] = values["old"]


def hook_subprocess(module: Any) -> None:
    start = module.Popen.__init__

    @functools.wraps(start)
    def start_diverted(process: Any, *args: Any, **kwargs: Any) -> None:
        env = os.environ if kwargs.get("env") is None else kwargs["env"]
        if len(args) <= 1 and _may_divert(env):
            kwargs["env"] = {**env, **{name: values["new"] for name, values in _replaced.items()}}
        start(process, *args, **kwargs)

    module.Popen.__init__ = start_diverted


def _may_divert(env: Mapping[str, str]) -> bool:
    """The recorder knows only the addresses that the run began with."""
    is_recorded = link.mode is None and "BINEX_RECORDER" in env and "BINEX_REPLACED" in env
    return is_recorded and all(env.get(name) == values["old"] for name, values in _replaced.items())
