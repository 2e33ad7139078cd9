"""Scenario: the four laws, on many more generated workflows than `cargo test` tries."""

import os
import subprocess
from pathlib import Path

from checks import expect

REPOSITORY = Path(__file__).resolve().parents[2]
LAWS = 4


def long_form(box):
    """It needs cargo, since the fake agent and the crash at a chosen commit exist only in test builds."""
    first, cases = box.random.randrange(1 << 32), 100 if box.short else 2000
    command = ["cargo", "test", "--locked", "--package", "binex-daemon", "--lib", "laws::"]
    env = os.environ | {"LAWS_SEED": str(first), "LAWS_CASES": str(cases)}
    done = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True)
    failures = [line for line in done.stdout.splitlines() if "LAWS_SEED" in line]
    expect(done.returncode == 0, "\n".join(failures) or done.stderr)
    expect(done.stdout.count("... ok") >= LAWS, f"not every law was tried: {done.stdout}")
    return f"{LAWS} laws on {cases} workflows from seed {first}, 0 broken"
