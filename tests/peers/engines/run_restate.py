"""Restate (a Rust durable-execution server) on one node, with the steps in its TypeScript SDK."""

import asyncio
import os
from pathlib import Path

import aiohttp
from common import free_port, measure, process, until

MODULES = Path(os.environ["PEERS"]) / "restate/node_modules"


async def main():
    fabric, ingress, admin, service = (free_port() for _ in range(4))
    server = process(
        next(MODULES.glob("@restatedev/restate-server-*/bin/restate-server")),
        "--bind-ip=127.0.0.1",
        "--advertised-host=127.0.0.1",
        f"--bind-port={fabric}",
        "--listen-mode=tcp",
        "--default-num-partitions=1",
        RESTATE_DISABLE_TELEMETRY="true",
        DO_NOT_TRACK="1",
        RESTATE_INGRESS__BIND_ADDRESS=f"127.0.0.1:{ingress}",
        RESTATE_ADMIN__BIND_ADDRESS=f"127.0.0.1:{admin}",
    )
    steps = process(
        "node",
        Path(__file__).with_name("restate_steps.cjs"),
        str(service),
        NODE_PATH=str(MODULES),
        RESTATE_LOGGING="ERROR",
    )
    with server, steps:
        async with aiohttp.ClientSession(raise_for_status=True) as http:

            async def post(url, body):
                async with http.post(url, json=body) as reply:
                    await reply.read()

            def prepare(layers, callee):
                return lambda: post(f"http://127.0.0.1:{ingress}/bench/layered", [layers, callee])

            await until(lambda: post(f"http://127.0.0.1:{admin}/deployments", {"uri": f"http://127.0.0.1:{service}"}))
            await until(prepare([1], ""))
            await measure(prepare)


asyncio.run(main())
