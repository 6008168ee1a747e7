"""A TCP proxy between two loopback ports, which a test can kill:  python relay.py FROM TO"""

import asyncio
import sys
from contextlib import suppress


async def copy_stream(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
    writer.close()


async def handle_connection(reader, writer):
    with suppress(OSError):
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", sys.argv[2])
        await asyncio.gather(copy_stream(reader, upstream_writer), copy_stream(upstream_reader, writer))
    writer.close()


async def main():
    await (await asyncio.start_server(handle_connection, "127.0.0.1", sys.argv[1])).serve_forever()


asyncio.run(main())
