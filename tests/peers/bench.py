"""What the benchmarks of whole programs share. Their first argument is the folder of a release build."""

import contextlib
import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

OURS = Path(sys.argv[1]).resolve() / "binex"
HERE = Path(__file__).resolve().parent


def call(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout


def binex(*words):
    return json.loads(call(OURS, *words, "--json"))


def stop():
    binex("daemon", "stop")


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def milliseconds(*argv, samples, before=lambda: None):
    return statistics.median((before(), seconds(call, *argv))[1] for _ in range(samples)) * 1000


def daemon_file(name):
    return Path(f"/proc/{binex('daemon', 'start')['pid']}/{name}")


def megabytes(measure="VmRSS"):
    return int(daemon_file("status").read_text().split(f"{measure}:")[1].split()[0]) / 1024


def agent():
    return {"agent": "a2a://" + os.environ["OPENAI_BASE_URL"].removesuffix("/v1")}


def write_workflow(name, nodes, **more):
    Path(name).write_text(json.dumps({"version": 1, "name": name, "nodes": nodes, **more}))
    return os.path.abspath(name)


def chain(count, node):
    return {f"n{n}": node | {"depends_on": [f"n{n - 1}"] * (n > 0)} for n in range(count)}


class Api(http.client.HTTPConnection):
    def __init__(self):
        super().__init__("localhost")
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(os.environ["BINEX_HOME"] + "/binexd.sock")

    def ask(self, method, path, body=None):
        self.request(method, path, None if body is None else json.dumps(body))
        reply = self.getresponse()
        data = reply.read()
        assert reply.status == 200, (path, data)
        return data


def start_runs(path, count=1, at_once=1, status="completed"):
    def start(share):
        with contextlib.closing(Api()) as api:
            for _ in range(share):
                run = json.loads(api.ask("POST", "/v1/runs", {"path": path, "wait": True}))
                assert run["status"] == status, run

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(start, [count // at_once] * at_once))


def microseconds_a_step(count, samples):
    path = write_workflow("chain.json", chain(count, agent()))
    return statistics.median(seconds(start_runs, path) for _ in range(samples)) / count * 1e6


@contextlib.contextmanager
def mcp_server(program):
    """Gives a function that sends a request to the program's MCP server, and the server's process id."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "mcp", "serve"], **pipes) as server:

        def send(method, params=None, **message):
            server.stdin.write(
                json.dumps({"jsonrpc": "2.0", "method": method, "params": params or {}, **message}).encode() + b"\n"
            )
            server.stdin.flush()
            return "id" in message and json.loads(server.stdout.readline())["result"]

        greeting = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "bench", "version": "1"},
        }
        send("initialize", greeting, id=0)
        send("notifications/initialized")
        yield lambda method, params=None: send(method, params, id=1), server.pid


def run_sections(*sections):
    """Runs those that the command line names, or all, each in a new project and home, beside the stub."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    os.environ |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": "none", "BINEX_HTTP_PORT": "0"}
    os.environ |= dict.fromkeys(
        ["LITELLM_LOCAL_MODEL_COST_MAP", "CREWAI_DISABLE_TELEMETRY", "OTEL_SDK_DISABLED"], "true"
    )
    stub = subprocess.Popen([sys.executable, HERE / "stub.py", str(port)], stdout=subprocess.PIPE)
    stub.stdout.readline()
    try:
        for section in (it for it in sections if it.__name__ in sys.argv[2:] or not sys.argv[2:]):
            with tempfile.TemporaryDirectory() as scratch:
                os.chdir(scratch)
                os.environ |= {"BINEX_HOME": f"{scratch}/.home", "PYTHONPATH": scratch}
                Path(".env").write_text(f"OPENAI_API_KEY=none\nOPENAI_BASE_URL={os.environ['OPENAI_BASE_URL']}")
                try:
                    binex("daemon", "start")
                    section()
                finally:
                    stop()
    finally:
        stub.kill()
