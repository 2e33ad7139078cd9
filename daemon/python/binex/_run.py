"""`binex.run`: starts a workflow and steers its run, through the `binex` command."""

import json
import os
import shutil
import subprocess
import sys
from typing import Any

from binex._json import dumps


class Error(Exception):
    """Binex has refused a request, or a run that has not completed was asked for its output."""


class Run:
    """A run of the daemon, which goes on whatever becomes of this process."""

    def __init__(self, run_id: str) -> None:
        self.id = run_id
        self._report: dict[str, Any] = {}

    @property
    def status(self) -> str:
        return str(self._read()["status"])

    @property
    def questions(self) -> list[dict[str, Any]]:
        return list(self._read()["questions"])

    @property
    def output(self) -> Any:
        """The workflow's `output`, or else the result of its last node. This waits for the run."""
        if self.wait().status == "completed":
            return self._report.get("result")
        errors = [f"`{node['node_id']}`: {node['error']}" for node in self._report["nodes"] if node["error"]]
        raise Error("; ".join([f"{self.id} is {self.status}", *errors]))

    def wait(self, timeout: float | None = None) -> "Run":
        """Returns when the run has ended or needs a person. Raises `TimeoutError` after that many seconds."""
        if not self._report.get("completed_at"):
            self._report = _command("attach", "--quiet", self.id, timeout=timeout)
        return self

    def answer(self, text: str | bool, node: str = "") -> "Run":
        """`node` is needed if several questions are open. This waits as `wait` does."""
        _command("answer", "--", self.id, node, ("no", "yes")[text] if isinstance(text, bool) else text)
        return self.wait()

    def signal(self, node: str, data: Any = None) -> "Run":
        _command("signal", "--", self.id, node, "@-", stdin=dumps(data))
        return self

    def cancel(self) -> "Run":
        _command("cancel", self.id)
        return self

    def _read(self) -> dict[str, Any]:
        return self._report if self._report.get("completed_at") else _command("status", self.id)

    def __repr__(self) -> str:
        return f"<binex.Run {self.id}>"


def start(path: "str | os.PathLike[str]", /, **variables: Any) -> Run:
    """Starts a run, and returns at once. A file input takes a path, and a table also a list of rows."""
    given = dumps({name: value for name, value in variables.items() if value is not None})
    return Run(_command("run", "--detach", "--vars", "-", "--", os.fspath(path), stdin=given)["run_id"])


def run(path: "str | os.PathLike[str]", /, **variables: Any) -> Run:
    """Starts a run, and returns once it has ended or needs a person."""
    return start(path, **variables).wait()


def program() -> str:
    """The `binex` beside this interpreter, or else the one on the PATH."""
    return (
        shutil.which("binex", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])) or "binex"
    )


def _command(*words: str, stdin: str = "", timeout: float | None = None) -> dict[str, Any]:
    try:
        ended = subprocess.run(
            [program(), "--json", *words], input=stdin.encode(), capture_output=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"the run goes on after {timeout} s") from None
    except FileNotFoundError:
        raise Error("the `binex` command is not on the PATH") from None
    reply: dict[str, Any] = json.loads(ended.stdout or "{}")
    if "run_id" not in reply:
        raise Error(ended.stderr.decode(errors="replace").strip())
    return reply
