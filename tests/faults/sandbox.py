"""What a scenario owns: a temporary folder with a project, a mock server and a daemon."""

import json
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from binexd import Daemon
from checks import expect
from peer import Mock


class Sandbox(ExitStack):
    def __init__(self, bin_dir, short, random, keep):
        super().__init__()
        self.program, self.short, self.random = bin_dir / "binexd", short, random
        expect(self.program.exists(), f"there is no {self.program}")
        self.folder = Path(tempfile.mkdtemp(prefix="binex-faults-"))
        self.push(lambda failure, *_: None if failure and keep else shutil.rmtree(self.folder))
        self.mock = self.enter_context(Mock())
        self.project = self.folder / "project"
        (self.project / ".git").mkdir(parents=True)
        (self.project / ".env").write_text(f"OPENAI_BASE_URL={self.mock.url}/v1\nOPENAI_API_KEY=sk-mock-12345678\n")

    def daemon(self, home="home"):
        """Not started yet, so that its command and environment can be changed."""
        daemon = Daemon(self.program, self.folder / home, self.folder / "stderr")
        self.callback(daemon.kill)
        return daemon

    def workflow(self, name, nodes, **settings):
        path = self.project / f"{name}.yaml"
        path.write_text(json.dumps({"name": name, "nodes": nodes, **settings}))
        return path

    def agent(self, *depends_on, **inputs):
        """A node that calls the mock agent."""
        inputs = {"tag": "${user.tag}", **inputs}
        return {"agent": f"a2a://{self.mock.url}", "depends_on": depends_on, "inputs": inputs}
