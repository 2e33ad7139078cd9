"""Failing with a message, and waiting for a condition."""

import time

PATIENCE = 30


class Failure(Exception):
    pass


def expect(condition, message):
    if not condition:
        raise Failure(message)


def wait_for(what, condition, seconds=PATIENCE):
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        expect(time.monotonic() < deadline, f"waited {seconds} s for {what}")
        time.sleep(0.003)
    return value
