"""Server-sent events, put back together into the reply that they spell out."""

from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any, NamedTuple

from rsihub.base.records import Data
from rsihub.gateway.untrusted import count, parse_object, string, table, tables


class Events:
    """Cuts bytes, however they arrive, into whole events."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._event = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        *ends, rest = chunk.split(b"\n")
        events = []
        for end in ends:
            self._line += end + b"\n"
            self._event += self._line
            if len(self._line) <= 2 and self._line.isspace():
                events.append(bytes(self._event))
                self._event.clear()
            self._line.clear()
        self._line += rest
        return events

    def flush(self) -> list[bytes]:
        """Some servers omit the last blank line."""
        return self.feed(b"\n\n")[:1] if self._line or self._event else []


class Stream(ABC):
    def __init__(self) -> None:
        self.begun = False
        """The model has written something."""
        self.ending = False
        """A caller could take what has come so far for the whole reply."""
        self.ended = False
        self.error: Data | None = None
        """The body of an error event."""

    def read(self, event: bytes) -> Data | None:
        """Return the event's data, or None if it only keeps the line open. Raises ValueError."""
        lines = event.removeprefix(b"\xef\xbb\xbf").splitlines()
        payload = b"\n".join(line[5:] for line in lines if line.startswith(b"data:")).strip()
        if payload == b"[DONE]":
            self.ended = True
        if not payload or self.ended:
            return None
        data = parse_object(payload)
        if data.get("type") in ("ping", "keepalive"):
            return None
        if data.get("error") or data.get("type") == "error" or b"event: error" in lines:
            self.error = data
        else:
            self._add(data)
        return data

    @property
    def complete(self) -> bool:
        return self.ending and self.error is None

    @abstractmethod
    def _add(self, data: Data) -> None: ...

    @abstractmethod
    def whole(self) -> Data:
        """The reply so far, as the API sends it unstreamed, with its usage if that is final."""


class _ToolCall(NamedTuple):
    id: str
    name: str
    arguments: list[str]


class ChatStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._parts: defaultdict[str, list[str]] = defaultdict(list)
        self._pieces: list[Data] = []
        self._tools: list[_ToolCall] = []
        self._latest: dict[int, _ToolCall] = {}
        self._finished: dict[int, object] = {}
        self._usage: object = None
        self._tier: object = None

    @property
    def complete(self) -> bool:
        finished = self.ended or all(self._finished.values())
        return bool(self._finished) and finished and self.error is None

    def _add(self, data: Data) -> None:
        self._usage = data.get("usage") or self._usage
        self._tier = data.get("service_tier") or self._tier
        for choice in tables(data.get("choices")):
            index, finish = count(choice.get("index")), choice.get("finish_reason")
            self._finished[index] = finish or self._finished.get(index)
            self.ending |= bool(finish)
            delta = table(choice.get("delta"))
            self.begun |= any(value for field, value in delta.items() if field != "role")
            if index == 0:
                self._add_delta(delta)

    def _add_delta(self, delta: Data) -> None:
        if isinstance(delta.get("content"), list | dict):  # Mistral's, while it reasons.
            self._pieces += tables(delta["content"]) or [table(delta["content"])]
        elif text := string(delta.get("content")):
            self._pieces.append({"type": "text", "text": text})
        for field in ("refusal", "reasoning_content", "reasoning"):
            if part := string(delta.get(field)):
                self._parts[field].append(part)
        for call in tables(delta.get("tool_calls")):
            function, index = table(call.get("function")), count(call.get("index"))
            call_id, name = string(call.get("id")), string(function.get("name"))
            opened = self._latest.get(index)
            # Ollama has given all of a reply's calls one index, or none.
            if opened is None or (name and call_id and call_id != opened.id):
                self._latest[index] = opened = _ToolCall(call_id, name, [])
                self._tools.append(opened)
            opened.arguments.append(string(function.get("arguments")))

    def whole(self) -> Data:
        message: dict[str, Any] = {field: "".join(parts) for field, parts in self._parts.items()}
        message["content"] = self._pieces
        message["tool_calls"] = [
            {"id": call_id, "function": {"name": name, "arguments": "".join(parts)}}
            for call_id, name, parts in self._tools
        ]
        choice = {"message": message, "finish_reason": self._finished.get(0)}
        usage = self._usage if self.complete else None
        return {"choices": [choice], "usage": usage, "service_tier": self._tier}


class ResponsesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[object] = []
        self._response: Data = {}

    def _add(self, data: Data) -> None:
        kind = data.get("type")
        self.begun |= bool(data.get("delta"))
        if kind == "response.output_item.done":
            self._items.append(data.get("item"))
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            status = string(kind).removeprefix("response.")
            self._response = {"status": status, **table(data.get("response"))}
            self.ending = self.ended = True
            if self._response.get("error"):
                self.error = self._response

    def whole(self) -> Data:
        return {**self._response, "output": self._response.get("output") or self._items}


class MessagesStream(Stream):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, tuple[Data, defaultdict[str, list[str]]]] = {}
        self._usage: dict[str, Any] = {}
        self._stop_reason: object = None

    def _add(self, data: Data) -> None:
        kind, index = data.get("type"), count(data.get("index"))
        if kind == "message_start":
            self._usage = dict(table(table(data.get("message")).get("usage")))
        elif kind == "content_block_start":
            self._blocks[index] = (table(data.get("content_block")), defaultdict(list))
        elif kind == "content_block_delta" and index in self._blocks:
            delta = table(data.get("delta"))
            for source, field in (("text",) * 2, ("thinking",) * 2, ("partial_json", "input")):
                if part := string(delta.get(source)):
                    self._blocks[index][1][field].append(part)
                    self.begun = True
        elif kind == "message_delta":
            self._usage |= {k: v for k, v in table(data.get("usage")).items() if v is not None}
            self._stop_reason = table(data.get("delta")).get("stop_reason") or self._stop_reason
            self.ending = True
        elif kind == "message_stop":
            self.ending = self.ended = True

    @property
    def complete(self) -> bool:
        return self.ended and super().complete

    def whole(self) -> Data:
        content = [
            {**block, **{field: "".join(parts) for field, parts in deltas.items()}}
            for block, deltas in self._blocks.values()
        ]
        usage = self._usage if self.ending else None
        return {"content": content, "stop_reason": self._stop_reason, "usage": usage}
