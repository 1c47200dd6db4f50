"""This process's one connection to Ray, which lasts until it exits."""

import atexit
import os
import socket
import threading
from urllib.parse import urlsplit

from rsihub import UsageError
from rsihub_ray.loopback import LoopbackNode, new_token

LOCAL = "local"

_lock = threading.Lock()
_connected: list[str] = []


def check_address(address: str) -> None:
    """Raises UsageError at once, where Ray would try for minutes."""
    if address in (LOCAL, "auto"):
        return
    remedy = "Run RSIHub on a node of the cluster, and give the head's HOST:PORT, often port 6379."
    try:
        parts = urlsplit(f"//{address}")
        if "://" in address or not parts.hostname or not parts.port:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError:
        raise UsageError(f'"{address}" is not the address of a Ray head. {remedy}') from None
    except OSError as error:
        raise UsageError(f"no Ray head answers at {address} ({error}). {remedy}") from None


def connect(address: str) -> None:
    """Blocks. Raises RSIHubError."""
    with _lock:
        if _connected not in ([], [address]):
            raise UsageError(f'this process uses Ray at "{_connected[0]}", not "{address}".')
        if not _connected:
            _connect(address)
            _connected.append(address)


def _connect(address: str) -> None:
    import ray
    from ray._private import ray_constants

    if ray.is_initialized():  # By the program that calls us.
        return
    if address == LOCAL or address.rpartition(":")[0] in ("127.0.0.1", "localhost", "[::1]"):
        ray_constants.ENABLE_RAY_CLUSTER = False  # As `LoopbackNode` does, and for its reason.
    if address == LOCAL:
        os.environ.update(new_token())
        ray._raylet.Config.initialize("")  # Ray read its variables when it was imported.
        node = LoopbackNode({})
        address = node.address
        atexit.register(node.close)
        atexit.register(ray.shutdown)
    ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER = True  # It prints a stack at SIGTERM.
    # Under `uv run`, Ray would send every node the current folder, with its answers and keys.
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    try:
        ray.init(address, logging_level="ERROR", log_to_driver=False)
    except Exception as error:
        remedy = (
            "Give RSIHub the RAY_AUTH_MODE and RAY_AUTH_TOKEN that the cluster was started with."
            if isinstance(error, ray.exceptions.AuthenticationError)
            else "Run RSIHub on a node of the cluster, with its versions of Python and Ray."
        )
        raise UsageError(f"Ray at {address} could not be joined: {error}\n{remedy}") from None
