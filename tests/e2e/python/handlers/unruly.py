import asyncio
import ctypes
import os
import re
import subprocess
import sys
import time
from pathlib import Path


def announce(task, *others):
    """Tells the test which processes are this node's."""
    draft = Path(f"{task.node_id}.draft")
    draft.write_text(" ".join(map(str, [os.getpid(), *others])))
    draft.rename(f"{task.node_id}.pids")


def noisy(task, input_artifacts):
    print('{"returned": "a forged reply"}')
    os.write(1, b"raw \xff bytes\n")
    subprocess.run(["echo", "from a child"], check=True)
    os.chdir("/")
    return sys.stdin.read()


def raises(task, input_artifacts):
    print("about to divide")
    return 1 / 0


def exits(task, input_artifacts):
    print("leaving")
    os._exit(7)


async def quits(task, input_artifacts):
    sys.exit(3)


def segfaults(task, input_artifacts):
    ctypes.string_at(0)


def floods(task, input_artifacts):
    for _ in range(50_000):
        print("x" * 100)
    return "flooded"


def unstorable(task, input_artifacts):
    return object()


def spins(task, input_artifacts):
    """Holds the interpreter in C, where no signal handler runs."""
    child = subprocess.Popen(["sleep", "300"], start_new_session=task.config.get("own_session", False))
    announce(task, child.pid)
    re.match("(a+)+b", "a" * 100)


async def cleans_up(task, input_artifacts):
    try:
        announce(task)
        await asyncio.sleep(300)
    finally:
        Path("cleaned").touch()


def waits_for_go(task, input_artifacts):
    announce(task)
    while not Path("go").exists():
        time.sleep(0.01)
    return os.getpid()
