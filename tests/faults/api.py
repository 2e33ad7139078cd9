"""A client of the daemon's HTTP API, on its Unix socket."""

import http.client
import json
import socket
from contextlib import closing
from urllib.parse import quote

from checks import PATIENCE, Failure

DISCONNECTED = (OSError, http.client.HTTPException)
FINAL = {"completed", "failed", "cancelled", "over_budget"}


class Refused(Failure):
    def __init__(self, request, status, body):
        super().__init__(f"{request} gave {status}: {body[:600]}")
        self.status, self.body = status, body


class Connection(http.client.HTTPConnection):
    def __init__(self, path, timeout):
        super().__init__("localhost")
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(timeout)
        self.sock.connect(str(path))

    def ask(self, route, body=None, headers=None):
        """A GET, or with a body a POST."""
        method = "GET" if body is None else "POST"
        self.request(method, route, None if body is None else json.dumps(body), headers or {})
        response = self.getresponse()
        if response.status != 200:
            raise Refused(f"{method} {route}", response.status, response.read().decode())
        return response


def events_of(response):
    return (json.loads(line[5:]) for line in response if line.startswith(b"data:") and line.endswith(b"\n"))


class Api:
    def __init__(self, path):
        self.path = path

    def connect(self, timeout=PATIENCE):
        return Connection(self.path, timeout)

    def call(self, route, body=None, headers=None, timeout=PATIENCE):
        with closing(self.connect(timeout)) as connection:
            return json.loads(connection.ask(route, body, headers).read())

    def start(self, path, tag="tag", key=None, timeout=PATIENCE, **fields):
        body = {"path": str(path), "vars": {"tag": tag}, **fields}
        return self.call("/v1/runs", body, key and {"Idempotency-Key": key}, timeout)

    def answer(self, run, target, text):
        return self.call(f"/v1/runs/{run}/answers", {"target": target, "text": text})

    def wait(self, run):
        return self.call(f"/v1/runs/{run}/wait")

    def resume(self, run):
        return self.wait(self.call(f"/v1/runs/{run}/resume", {})["run_id"])

    def report(self, run):
        return self.call(f"/v1/runs/{run}/report?with_output=true&with_artifacts=true")

    def download(self, artifact):
        with closing(self.connect()) as connection:
            return connection.ask(f"/v1/artifacts/{quote(artifact)}/content").read()

    def errors(self, run):
        """All that a user is told of why a run went wrong."""
        report = self.call(f"/v1/runs/{run}/report")
        return [text for text in [report["reason"], *(node["error"] for node in report["nodes"])] if text]

    def events(self, run):
        with closing(self.connect()) as connection:
            yield from events_of(connection.ask(f"/v1/runs/{run}/events"))

    def runs(self):
        """Every run, newest first."""
        page = self.call("/v1/runs?all=true&with_children=true&limit=500")
        runs = page["runs"]
        while token := page.get("next_page_token"):
            page = self.call(f"/v1/runs?all=true&with_children=true&limit=500&page_token={token}")
            runs += page["runs"]
        return runs
