"""A loopback TLS endpoint that feels far away: each round trip to it takes a given time."""

import asyncio
import contextlib
import threading


@contextlib.contextmanager
def slow_link(port, round_trip):
    """A port that relays to `port` with delay, but with no limit on bandwidth."""
    loop = asyncio.new_event_loop()

    async def carry(reader, writer, not_before):
        due = not_before

        def later(action, *arguments):
            nonlocal due
            # Equal times would lose their order.
            due = max(max(loop.time(), not_before) + round_trip / 2, due + 1e-6)
            loop.call_at(due, action, *arguments)

        with contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                later(lambda data: writer.is_closing() or writer.write(data), data)
        later(writer.close)

    async def connect(reader, writer):
        handshaken = loop.time() + round_trip  # on loopback, TCP's own handshake was free
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(reader, far_writer, handshaken), carry(far_reader, writer, 0))

    server = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0, limit=1 << 20))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield server.sockets[0].getsockname()[1]
    loop.call_soon_threadsafe(server.close)
