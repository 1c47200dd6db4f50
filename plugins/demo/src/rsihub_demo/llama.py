"""The child process that serves a GGUF file: `python -m rsihub_demo.llama FILE NAME PORT`.

It prints its address once it answers, and ends when its standard input closes, which the system
does for a parent that dies in any way.
"""

import os
import sys
import threading
from importlib.resources import files
from pathlib import Path

CONTEXT_TOKENS = 8192
DEFAULT_REPLY_TOKENS = 1024


def serve(model: Path, name: str, port: int) -> None:
    # llama.cpp's threads are OpenMP's, so its own `poll` does nothing. By default they spin so
    # long that they take the core from the thread that they wait for. Read when the library loads.
    os.environ.setdefault("GOMP_SPINCOUNT", "300")
    import xllamacpp  # type: ignore[import-untyped]

    settings = xllamacpp.CommonParams()
    settings.model.path = str(model)
    settings.model_alias = {name}
    settings.hostnames = ["127.0.0.1"]
    settings.port = port
    settings.ui = False
    settings.endpoint_slots = False
    settings.cors_origins = "localhost"
    settings.verbosity = 1
    settings.chat_template = (files(__package__) / "chat.jinja").read_text(encoding="utf-8")
    settings.n_ctx = CONTEXT_TOKENS
    settings.n_predict = DEFAULT_REPLY_TOKENS
    # Slots do not share a prefix, and a candidate's trials differ only in their last message.
    settings.n_parallel = 1
    settings.cache_ram_mib = 512
    # Or a prompt that begins like the last one is read again, though that cache has it whole.
    settings.slot_prompt_similarity = 0
    server = xllamacpp.Server(settings)
    print(server.listening_address, flush=True)
    threading.Event().wait()


def _exit_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    serve(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
