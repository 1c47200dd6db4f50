"""The driver's side of one process's network: relayed ports and an allow-list proxy."""

import asyncio
import socket
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import SplitResult, urlsplit

_LOOPBACK = ("127.0.0.1", "localhost")
_HOP_HEADERS = ("connection:", "proxy-", "host:")
_MOST_CONNECTIONS = 256

_Handler = Callable[[StreamReader, StreamWriter], Awaitable[None]]


class Network:
    """`ports` is what the process must be able to connect to, and `env` tells it of the proxy."""

    def __init__(self, ports: Sequence[int], hosts: Sequence[str]) -> None:
        self._loop = asyncio.get_running_loop()
        self._listeners: list[socket.socket] = []
        self._connections: set[asyncio.Task[None]] = set()
        self._rules = [(_host(url), url.port) for url in (urlsplit(f"//{it}") for it in hosts)]
        self.ports = {*ports, *(port for name, port in self._rules if port and name in _LOOPBACK)}
        self.env: dict[str, str] = {}
        if any(name not in _LOOPBACK or not port for name, port in self._rules):
            self._open_proxy()

    def relay(self, fd: int) -> None:
        """Join whoever connects to the listening socket `fd` to the same port of the host."""
        listener = socket.socket(fileno=fd)
        self._serve(listener, partial(_splice, "127.0.0.1", listener.getsockname()[1]))

    def close(self) -> None:
        while self._listeners:
            with self._listeners.pop() as listener:
                self._loop.remove_reader(listener.fileno())
        for connection in self._connections:
            connection.cancel()

    def _open_proxy(self) -> None:
        granted = [(name, port) for name in _LOOPBACK for port in self.ports]
        direct = list(_LOOPBACK)
        if any(name in _LOOPBACK and not port for name, port in self._rules):
            direct = [f"{name}:{port}" for name, port in granted]
        self._rules += granted
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._serve(listener, self._proxy)
        self.ports.add(port := listener.getsockname()[1])
        address = f"http://127.0.0.1:{port}"
        env = {"http_proxy": address, "https_proxy": address, "no_proxy": ",".join(direct)}
        self.env = env | {name.upper(): value for name, value in env.items()}
        self.env["NODE_USE_ENV_PROXY"] = "1"

    def _serve(self, listener: socket.socket, handler: _Handler) -> None:
        listener.setblocking(False)
        self._listeners.append(listener)
        self._loop.add_reader(listener.fileno(), self._accept, listener, handler)

    def _accept(self, listener: socket.socket, handler: _Handler) -> None:
        with suppress(OSError):
            client = listener.accept()[0]
            if len(self._connections) >= _MOST_CONNECTIONS:
                return client.close()  # One process must not use up the driver's files.
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            task = self._loop.create_task(_converse(client, handler))
            self._connections.add(task)
            task.add_done_callback(self._connections.discard)
            task.add_done_callback(lambda _: self._loop.call_soon(client.close))
        return None

    def _allows(self, host: str, port: int) -> bool:
        return any(
            (host.endswith(name[1:]) if name.startswith("*.") else host == name)
            and allowed in (None, port)
            for name, allowed in self._rules
        )

    async def _proxy(self, reader: StreamReader, writer: StreamWriter) -> None:
        try:
            head = (await reader.readuntil(b"\r\n\r\n"))[:-4].decode("latin-1")
            request, *headers = head.split("\r\n")
            method, target, version = request.split()
            url = urlsplit(f"//{target}" if method == "CONNECT" else target)
            host, port = _host(url), url.port or 80
        except (ValueError, asyncio.LimitOverrunError):
            return _refuse(writer, "400 Bad Request", "This is not a request for a proxy.")
        if not self._allows(host, port):
            reason = f"The sandbox refused {host}:{port}. Add it to `network` in the recipe."
            return _refuse(writer, "403 Forbidden", reason)
        to_client, to_server = b"HTTP/1.1 200 OK\r\n\r\n", b""
        if method != "CONNECT":
            path = (url.path or "/") + (f"?{url.query}" if url.query else "")
            kept = [header for header in headers if not header.lower().startswith(_HOP_HEADERS)]
            # One request for each connection, since the next may be meant for another host.
            lines = [f"{method} {path} {version}", f"Host: {url.netloc}", "Connection: close"]
            to_client, to_server = b"", "\r\n".join([*lines, *kept, "\r\n"]).encode("latin-1")
        try:
            return await _splice(host, port, reader, writer, to_client, to_server)
        except (OSError, ValueError) as error:
            return _refuse(writer, "502 Bad Gateway", f"Cannot reach {host}:{port}: {error}")


def _host(url: SplitResult) -> str:
    return (url.hostname or "").rstrip(".")


def _refuse(writer: StreamWriter, status: str, reason: str) -> None:
    body = reason.encode()
    head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    writer.write(head.encode() + body)


async def _converse(client: socket.socket, handler: _Handler) -> None:
    reader, writer = await asyncio.open_connection(sock=client)
    try:
        with suppress(OSError, EOFError):
            await handler(reader, writer)
    finally:
        writer.transport.abort()


async def _splice(
    host: str,
    port: int,
    reader: StreamReader,
    writer: StreamWriter,
    to_client: bytes = b"",
    to_server: bytes = b"",
) -> None:
    """Copy both ways until both have ended. Raises only if the server cannot be reached."""
    server_reader, server_writer = await asyncio.open_connection(host, port)
    try:
        writer.write(to_client)
        server_writer.write(to_server)
        await asyncio.gather(_copy(reader, server_writer), _copy(server_reader, writer))
    finally:
        server_writer.transport.abort()


async def _copy(reader: StreamReader, writer: StreamWriter) -> None:
    writer.transport.set_write_buffer_limits(0)  # So that a later abort loses nothing.
    with suppress(OSError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()
    with suppress(OSError):
        writer.write_eof()
