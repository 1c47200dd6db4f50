"""The worker's side: it runs one operator call at a time, and relays its requests."""

import base64
import itertools
import json
import logging
import os
import queue
import threading
import traceback
from contextlib import suppress
from typing import Any, BinaryIO, get_args

import attrs

from rsihub.archive.artifacts import StateChange
from rsihub.base import codec
from rsihub.recipe.hooks import hooks_for
from rsihub.recipe.local import unpack
from rsihub.search.workers.protocol import (
    END_OF_CALL,
    HEADER,
    MAX_MESSAGE_BYTES,
    MEANINGFUL,
    Ask,
    BadResult,
    Done,
    describe,
    frame,
)
from rsihub.slots import dispatch
from rsihub.slots.contexts import Briefing
from rsihub.slots.views import Candidate, Rollout, StoredRollout, Trial


class _Line:
    """The pipes to the core, shared by all threads."""

    def __init__(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._sending = threading.Lock()
        self._numbers = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[dict[str, Any]]] = {}
        self.orders: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        while header := self._incoming.read(HEADER.size):
            message = json.loads(self._incoming.read(*HEADER.unpack(header)))
            inbox = self._waiting.pop(message["answer"]) if "answer" in message else self.orders
            inbox.put(message)
        os._exit(0)

    def send(self, **message: object) -> None:
        data = frame(**message)
        if len(data) > MAX_MESSAGE_BYTES:
            raise BadResult(f"it sent more than the limit of {MAX_MESSAGE_BYTES:,} bytes at once")
        with self._sending:
            self._outgoing.write(data)
            self._outgoing.flush()

    def ask(self, request: str, arguments: dict[str, object]) -> Any:
        number = next(self._numbers)
        inbox = self._waiting[number] = queue.SimpleQueue()
        self.send(ask=Ask(number=number, request=request, arguments=arguments))
        reply = inbox.get()
        if raised := reply.get("raised"):
            raise MEANINGFUL[raised["kind"]](raised["message"])
        return reply["value"]


class _Link:
    """One call's `Link`."""

    def __init__(self, line: _Line, latest_trials: dict[str, Trial]) -> None:
        self._line = line
        self.latest_trials = latest_trials
        self._state: dict[str, Any] | None = None
        self._saved: dict[str, str] = {}

    def ask(self, answer: Any, request: str, /, **arguments: object) -> Any:
        return codec.converter.structure(self._line.ask(request, arguments), answer)

    def state(self) -> dict[str, Any]:
        if self._state is None:
            self._state = self.ask(dict[str, Any], "state")
            self._saved = {key: codec.dumps(value) for key, value in self._state.items()}
        return self._state

    def state_change(self) -> StateChange | None:
        state, saved = self._state or {}, self._saved
        texts = {key: codec.dumps(value) for key, value in state.items()}
        if sum(map(len, texts.values())) > MAX_MESSAGE_BYTES:
            raise BadResult(f"its state is over the limit of {MAX_MESSAGE_BYTES:,} bytes")
        changed = {key: state[key] for key, text in texts.items() if text != saved.get(key)}
        removed = tuple(sorted(saved.keys() - state.keys()))
        return StateChange(set=changed, removed=removed) if changed or removed else None


def _call(
    hooks: dispatch.Hooks, order: dict[str, Any], link: _Link, known: dict[str, Candidate]
) -> Any:
    briefing = codec.converter.structure(order["briefing"], Briefing)
    ctx = dispatch.context(order["hook"], link, briefing, known)
    result_type = dispatch.signature(order["hook"])[1]
    result = hooks.call(order["binding"], order["hook"], ctx)
    if not isinstance(result, result_type):
        name = (*get_args(result_type), result_type)[0].__name__
        raise BadResult(f"it returned {result!r:.100}, not a rsihub.{name}")
    if isinstance(result, Rollout):
        trials = tuple(trial.id for trial in result.trials)
        return StoredRollout(trials=trials, lost=result.lost, data=result.data)
    return result


def serve(line: _Line) -> None:
    order = line.orders.get()
    hooks = hooks_for(unpack(base64.b64decode(order["operators"])))
    known: dict[str, Candidate] = {}
    link = _Link(line, {})
    line.send(done=Done())
    while True:
        order = line.orders.get()
        for candidate in codec.converter.structure(order["candidates"], list[Candidate]):
            known[candidate.id] = candidate
        link, result, raised = _Link(line, link.latest_trials), None, None
        try:
            result = _call(hooks, order, link, known)
        except (Exception, SystemExit) as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            raised = describe(error, f"{os.path.basename(last.filename)}:{last.lineno}")
        with suppress(OSError):
            os.write(2, END_OF_CALL)
        try:
            keeps_state = raised is None or raised.kind in ("Skip", "Stop")
            state = link.state_change() if keeps_state else None
            # Not through the codec, which would coerce a field of the wrong type.
            fields = attrs.asdict(result) if result else None
            line.send(done=Done(result=fields, raised=raised, state=state))
        except (BadResult, TypeError, ValueError, RecursionError) as error:
            problem = BadResult(f"its result or state cannot be stored: {error}")
            line.send(done=Done(raised=describe(problem)))


def main() -> None:
    # What an operator prints or reads must not touch the line.
    pipes = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
    serve(_Line(*pipes))
