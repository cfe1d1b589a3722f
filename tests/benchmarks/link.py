"""A loopback TLS endpoint that feels far away: each round trip to it takes a given time."""

import asyncio
import contextlib
import ssl
import subprocess
import threading


def make_certificates(folder):
    """The path of a throwaway CA, and a server context for 127.0.0.1 that it signed."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for options in (
        "-subj /CN=benchmark -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem",
        "-subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        " -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return str(folder / "ca.pem"), context


@contextlib.contextmanager
def slow_link(port, round_trip):
    """A port that relays to `port` with delay, but with no limit on bandwidth."""
    loop = asyncio.new_event_loop()

    async def carry(reader, writer, not_before):
        due = not_before

        def later(action, *arguments):
            nonlocal due
            due = max(
                max(loop.time(), not_before) + round_trip / 2, due + 1e-6
            )  # equal times lose their order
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
