"""Listening on the loopback of a command's own network namespace, from outside the command."""

import fcntl
import os
import socket
import struct

from . import wire
from .system import check, libc

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_NS_GET_USERNS = 0xB701
_IP_FREEBIND = 15


def may_create() -> bool:
    """Whether `create` works. AppArmor, as on Ubuntu, may leave that to bwrap alone."""
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] == 0
    try:
        create()
        os._exit(0)
    finally:
        os._exit(1)


def create() -> None:
    """Move this process to a new network namespace. It needs no fork."""
    if libc.unshare(_CLONE_NEWNET) < 0:
        _enter_user_namespace()
        check(libc.unshare(_CLONE_NEWNET), "unshare")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def visit(pid: int, ports: list[int]) -> list[int]:
    """Listen in the network namespace of `pid`, from a child, since there is no way back."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            if not (visitor := os.fork()):
                _visit(pid, ports, theirs)
        kind, reason, listeners = wire.receive(ours)
    os.waitpid(visitor, 0)
    if kind != "listening":
        raise OSError(f"cannot enter the network namespace: {reason}")
    return listeners


def _visit(pid: int, ports: list[int], parent: socket.socket) -> None:
    try:
        network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
        check(libc.setns(fcntl.ioctl(network, _NS_GET_USERNS), _CLONE_NEWUSER), "setns")
        check(libc.setns(network, _CLONE_NEWNET), "setns")
        wire.send(parent, "listening", fds=listen(ports))
    except OSError as error:
        wire.send(parent, "failed", str(error))
    finally:
        os._exit(0)


def listen(ports: list[int]) -> list[int]:
    listeners = [socket.socket() for _ in ports]
    for listener, port in zip(listeners, ports, strict=True):
        listener.setsockopt(socket.SOL_IP, _IP_FREEBIND, 1)  # Loopback may not be up yet.
        listener.bind(("127.0.0.1", port))
        listener.listen(1024)
    return [listener.detach() for listener in listeners]


def _enter_user_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    check(libc.unshare(_CLONE_NEWUSER), "unshare")
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "wb", 0) as file:
            file.write(text.encode())
