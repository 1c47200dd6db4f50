"""The gateway's life: its sockets, its sessions, and the calls that outlast them."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from rsihub.base.clock import Clock
from rsihub.gateway.cap import Cap
from rsihub.gateway.exchange import Meter
from rsihub.gateway.prices import price_known
from rsihub.gateway.provider import Provider
from rsihub.gateway.session import Session
from rsihub.gateway.throttle import Throttle
from rsihub.recipe.model import Model

_BACKLOG = 1024


class Gateway:
    """Listens on loopback while its `async with` block is open. With no models it does nothing."""

    def __init__(
        self,
        models: Mapping[str, Model],
        *,
        meter: Meter,
        concurrency: int,
        slots: asyncio.Semaphore | None = None,
    ) -> None:
        """With `slots`, it shares its limit on calls at once with other gateways."""
        self.port = 0
        self._providers = {name: Provider(name, model) for name, model in models.items()}
        self._meter = meter
        self._slots = slots or asyncio.Semaphore(concurrency)
        self._sessions: dict[str, Session] = {}
        throttles: dict[tuple[str, str], Throttle] = {}
        for provider in self._providers.values():
            # Two tables for one model are under one rate limit.
            endpoint = (provider.model.base_url, provider.model.name)
            provider.throttle = throttles.setdefault(endpoint, Throttle(concurrency))

    async def __aenter__(self) -> Self:
        if not self._providers:
            return self
        from aiohttp import web

        from rsihub.gateway.relay import Relay
        from rsihub.gateway.server import runner

        for provider in self._providers.values():
            price_known(provider.model)  # Loads the price table now, not on an agent's clock.
        self._runner = runner(self._sessions)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=_BACKLOG).start()
        self.port = self._runner.addresses[0][1]
        self._relay = Relay(self._providers.values(), self._meter, self._slots)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        """Let calls in flight finish and be metered, or after an exception record them as cut."""
        if not self._providers:
            return
        for session in list(self._sessions.values()):
            session.close()
        try:
            await self._relay.close(drain=kind is None)
        finally:
            await self._runner.cleanup()

    def session(
        self,
        model: str | Sequence[str],
        *,
        role: str,
        candidate: str,
        clock: Clock,
        timeout_s: float,
        cap: Cap | None = None,
    ) -> Session:
        """`model` names `[models]` tables. `clock` stops for waits that are not the caller's."""
        names = [model] if isinstance(model, str) else model
        return Session(
            [self._providers[name] for name in names],
            role=role,
            candidate=candidate,
            clock=clock,
            timeout_s=timeout_s,
            cap=cap,
            port=self.port,
            tokens=self._sessions,
            start=self._relay.start,
            outlast=self._relay.outlast,
        )

    async def serve_unix(self, path: Path) -> None:
        """Listen on a Unix socket too, for containers with no network."""
        if not self._providers:
            return
        from aiohttp import web

        await web.UnixSite(self._runner, path, backlog=_BACKLOG).start()
        # A container's user is rarely ours. The token and the socket's folder guard it.
        path.chmod(0o666)
