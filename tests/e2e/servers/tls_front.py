"""Puts OpenSSL's TLS before a port, once for each certificate. Usage: tls_front.py PORT NAME...

It writes the address for each name to NAME.url, and then prints the last.
"""

import asyncio
import ssl
import sys
from pathlib import Path


async def copy(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()


async def relay(from_client, to_client):
    from_server, to_server = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client), return_exceptions=True)


async def main():
    servers = []
    for name in sys.argv[2:]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(f"{name}.pem", f"{name}.key")
        context.set_alpn_protocols(["http/1.1"])
        servers.append(await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context))
        url = f"https://localhost:{servers[-1].sockets[0].getsockname()[1]}"
        Path(f"{name}.url").write_text(url)
    print(url, flush=True)
    await asyncio.Event().wait()


asyncio.run(main())
