"""One binexd in the foreground, as a child process."""

import re
import signal
import subprocess
from pathlib import Path

from api import DISCONNECTED, Api
from checks import expect, wait_for


class Daemon:
    def __init__(self, program, home, stderr):
        self.command, self.home, self.stderr = [program], home, stderr
        # Nothing is inherited, so no key, proxy or exporter of the machine's takes part.
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(stderr.parent), "BINEX_HOME": home, "BINEX_HTTP_PORT": "0"}
        self.api = Api(home / "binexd.sock")
        self.process = None

    def spawn(self, wrapper=(), pass_fds=()):
        with self.stderr.open("w") as stderr:
            files = {"stdin": subprocess.DEVNULL, "stderr": stderr, "pass_fds": pass_fds}
            self.process = subprocess.Popen([*wrapper, *self.command], env=self.env, **files)

    def try_start(self):
        """Whether it came up."""
        self.spawn()
        wait_for("the daemon to start", lambda: not self.is_alive() or self.is_serving())
        return self.is_alive()

    def start(self):
        expect(self.try_start(), f"the daemon did not start: {self.last_words()}")

    def is_alive(self):
        return self.process is not None and self.process.poll() is None

    def expect_alive(self):
        expect(self.is_alive(), f"the daemon exited with {self.process.returncode}: {self.last_words()}")

    def is_serving(self):
        try:
            return self.api.call("/healthz")
        except DISCONNECTED:
            return False

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        self.expect_alive()
        self.process.terminate()
        wait_for("the daemon to stop", lambda: not self.is_alive(), seconds=10)
        expect(self.process.returncode == 0, f"SIGTERM gave {self.process.returncode}: {self.last_words()}")

    def expect_clean_exit(self, reason):
        words = self.last_words()
        expect(self.process.returncode == 1, f"the daemon exited with {self.process.returncode}: {words}")
        expect("panicked" not in self.stderr.read_text(), f"the daemon panicked: {words}")
        expect("Os {" not in words, f"the daemon showed an error's insides: {words}")
        expect(reason in words, f"the daemon stopped without saying `{reason}`: {words}")

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def is_frozen(self):
        """A thread stops only once its system call has returned."""
        try:
            return all("State:\tT" in status.read_text() for status in self.proc("task").glob("*/status"))
        except OSError:
            return False

    def proc(self, name):
        return Path("/proc", str(self.process.pid), name)

    def peak_mb(self):
        return int(re.search(r"VmHWM:\s*(\d+)", self.proc("status").read_text())[1]) >> 10

    def last_words(self):
        return " | ".join(self.stderr.read_text().splitlines()[-2:])
