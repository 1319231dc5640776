"""Idle engines that serve one metrics page: python pages.py FILE COUNT.

Prints their addresses as JSON. `/scrapes` on any of them lists how often each has been scraped.
"""

import asyncio
import json
import sys
from functools import partial
from pathlib import Path

MODELS = b'{"object":"list","data":[{"id":"sim","object":"model"}]}'


def response(body: bytes, content_type: bytes = b"application/json") -> bytes:
    head = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n"
    return head % (content_type, len(body)) + body


async def serve(page: bytes, count: int) -> None:
    metrics = response(page, b"text/plain; version=0.0.4; charset=utf-8")
    scrapes = [0] * count

    def answer(index: int, path: bytes) -> bytes:
        if path == b"/metrics":
            scrapes[index] += 1
            return metrics
        return response(json.dumps(scrapes).encode() if path == b"/scrapes" else MODELS)

    async def converse(index: int, ins: asyncio.StreamReader, out: asyncio.StreamWriter) -> None:
        try:
            while True:
                request = await ins.readuntil(b"\r\n\r\n")
                out.write(answer(index, request.split()[1]))
                await out.drain()
        except (asyncio.IncompleteReadError, ConnectionError):
            out.close()

    servers = [
        await asyncio.start_server(partial(converse, index), "127.0.0.1") for index in range(count)
    ]
    ports = [server.sockets[0].getsockname()[1] for server in servers]
    print(json.dumps([f"127.0.0.1:{port}" for port in ports]), flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1]).read_bytes(), int(sys.argv[2])))
