"""Scenarios: kill -9, a lost index and power cuts, under mixed load."""

import itertools
import os
import shutil
import time

from checks import expect, wait_for
from disk import Disk
from load import Load

# None cuts at a random moment, amid writes.
CUT_AFTER = ["run", "answer", "large result", "megabyte result", "node", None]


def kills(box):
    daemon, count = box.daemon(), 25 if box.short else 500
    startup = timed(daemon.start)
    load, slowest = Load(box, daemon), startup
    for kill in range(1, count + 1):
        if kill % 5 == 0:
            # This one lands while the store is being opened, or runs recovered.
            daemon.spawn()
            time.sleep(box.random.uniform(0, startup))
        else:
            if not daemon.is_alive():
                startup = timed(daemon.start)
                slowest = max(slowest, startup)
            reach_random_moment(box, load)
        daemon.expect_alive()
        daemon.kill()
    daemon.start()
    figures = load.finish()
    expect(load.repeats, "no kill met a call in flight")
    return f"{count} kills, {figures}, slowest start {slowest:.2f} s"


def lost_index(box):
    daemon, rounds = box.daemon(), 2 if box.short else 15
    daemon.start()
    load, index = Load(box, daemon, excuses=["stopping"]), daemon.home / "store/data/index"
    harms = [
        lambda: shutil.rmtree(index),
        lambda: os.truncate(index / "db", box.random.randrange((index / "db").stat().st_size + 1)),
        lambda: (index / "db").write_bytes(box.random.randbytes(100_000)),
    ]
    for harm in harms * rounds:
        # The index is saved at a stop, and not at a kill.
        reach_random_moment(box, load)
        daemon.stop()
        daemon.start()
        reach_random_moment(box, load)
        daemon.kill()
        harm()
        daemon.start()
    return f"{len(harms) * rounds} indexes deleted, cut short or overwritten, {load.finish()}"


def power_cut(box):
    disk, cuts = Disk(box, 96 if box.short else 512), len(CUT_AFTER) * (1 if box.short else 6)
    daemon = box.daemon("disk/home")
    daemon.start()
    load = Load(box, daemon)
    for acknowledgement in itertools.islice(itertools.cycle(CUT_AFTER), cuts):
        reach_random_moment(box, load)
        if acknowledgement:
            load.right_after(acknowledgement, daemon.freeze)
        else:
            daemon.freeze()
        wait_for("the daemon to freeze", daemon.is_frozen)
        disk.cut_power(daemon.kill)
        daemon.start()
    return f"{cuts} cuts, {load.finish()}"


def reach_random_moment(box, load):
    load.advance(box.random.randint(1, 20 if box.short else 50))
    time.sleep(box.random.uniform(0, 0.01))


def timed(action):
    started = time.monotonic()
    action()
    return time.monotonic() - started
