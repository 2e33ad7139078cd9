"""`binex.observe`: records the calls of a block of a script that Binex has not started.

The block is a run of `binex record`, which this module starts with the script's own command line. That command runs
nothing, and only holds the run open until the block ends. When the run is replayed, the daemon starts the script, and
names the one block that it wants recorded.
"""

import contextlib
import itertools
import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from _binex_recorder import link, places
from _binex_recorder.install import install

_numbers = itertools.count(1)
_first_folder = os.getcwd()


@dataclass
class Observation:
    run_id: str | None = None
    """None if the block is part of a run already, or cannot be recorded."""


@contextlib.contextmanager
def observe(run_name: str) -> Iterator[Observation]:
    """Records each call to a model within the block, as a run of this name. A fault in that is logged, not raised."""
    number = next(_numbers)
    if not link.url:
        with _new_run(run_name, number) as block, _recording(block):
            if block.url:
                with contextlib.suppress(link.RecorderError):
                    link.send(block.url, "enter_block")
            yield Observation(block.run_id)
    elif os.environ.get("BINEX_BLOCK") == str(number):
        is_offline = link.send(link.url, "enter_block").is_offline
        with _recording(places.Block(link.url)):
            yield Observation()
        if is_offline:
            # The baseline holds none of the calls that may follow.
            raise SystemExit
    else:
        yield Observation()


@contextlib.contextmanager
def _recording(block: places.Block) -> Iterator[None]:
    install()
    link.open_blocks.append(block)
    try:
        with places.within(places.Place(block=block)):
            yield
    finally:
        link.open_blocks.remove(block)


@contextlib.contextmanager
def _new_run(name: str, number: int) -> Iterator[places.Block]:
    import logging
    import subprocess
    import traceback

    from binex._run import program

    command = [program(), "record", f"--observe={number}", f"--name={name}", "--", *_own_command()]
    try:
        # In a session of its own, it outlasts a Ctrl-C for long enough to store that.
        pipe = subprocess.PIPE
        helper = subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=_first_folder, start_new_session=True)
        block = places.Block(**json.loads(helper.stdout.readline() if helper.stdout else ""))
    except (OSError, ValueError) as error:
        logging.getLogger("binex").warning("%r is not recorded, since `binex record` did not start: %s", name, error)
        block = places.Block(None)
    failure = None
    try:
        yield block
    except BaseException as error:
        if not (isinstance(error, SystemExit) and not error.code):
            failure = traceback.format_exc()
        raise
    finally:
        if block.run_id:
            helper.communicate(json.dumps(failure).encode() + b"\n")
            if not block.url or helper.returncode:
                # If the daemon was lost, the run would wait to be resumed, and that would run the script once more.
                subprocess.run([program(), "cancel", block.run_id], capture_output=True, cwd=_first_folder)


def _own_command() -> list[str]:
    """Empty in a notebook or at a prompt, where running the interpreter again would not come to this block."""
    is_session = hasattr(sys, "ps1") or "ipykernel" in sys.modules or sys.argv[0] in ("", "-")
    is_session = is_session or hasattr(sys.modules["builtins"], "__IPYTHON__")
    return [] if is_session else [sys.executable, *sys.orig_argv[1:]]
