"""SmolLM3-3B (Apache-2.0), served from this process. The first use downloads 6 GB."""

import os
from pathlib import Path

import huggingface_hub.constants

from rsihub_demo.convert import convert

NAME = "SmolLM3-3B"
_REVISION = "fcdab600285a1a9288ed2b08a38e2499bb9cca79"
_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json"] + [
    f"model-0000{part}-of-00002.safetensors" for part in (1, 2)
]
# The model's own header, without which it ignores the system prompt, and no reasoning. Its own
# template also holds today's date, which would change the answers from day to day.
_TEMPLATE = r"""
{{- '<|im_start|>system\n## Metadata\n\nReasoning Mode: /no_think\n\n' -}}
{{- '## Custom Instructions\n\n' -}}
{%- for message in messages -%}
    {%- if message.role == 'system' -%}
        {{- message.content.strip() + '\n\n' -}}
    {%- else -%}
        {{- '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' -}}
    {%- endif -%}
{%- endfor -%}
{{- '<|im_start|>assistant\n<think>\n\n</think>\n' -}}
"""


def model_file():
    folder = Path(huggingface_hub.constants.HF_ASSETS_CACHE, "rsihub", _REVISION)
    if not (path := folder / f"{NAME}-Q4_0.gguf").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            file = huggingface_hub.hf_hub_download(
                f"HuggingFaceTB/{NAME}", name, revision=_REVISION
            )
        convert(Path(file).parent, partial := path.with_suffix(".partial"), "Q4_0")
        partial.replace(path)
    return path


def serve(threads):
    """It answers for as long as the result is kept."""
    os.environ.setdefault("GOMP_SPINCOUNT", "300")
    import xllamacpp

    settings = xllamacpp.CommonParams()
    settings.model.path = str(model_file())
    settings.model_alias = {NAME}
    settings.hostnames, settings.port = ["127.0.0.1"], 0
    settings.ui, settings.verbosity = False, 1
    settings.chat_template = _TEMPLATE
    settings.n_ctx, settings.n_parallel, settings.cache_ram_mib = 8192, 1, 1024
    settings.slot_prompt_similarity = 0  # As for the demo: always look among the cached prompts.
    settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = threads
    return xllamacpp.Server(settings)
