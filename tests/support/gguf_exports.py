"""Small models as llama.cpp can hold them, and their GGUF files."""

import importlib.util
import shutil
from pathlib import Path
from unittest import mock

import gguf
from transformers import AutoTokenizer

from tests.support.programs import ROOT, halftune
from tests.support.tiny_language_models import KINDS, TinyLanguageModel


def portable_model(kind, folder, **changes):
    decoder = kind.removesuffix("_multimodal")
    # llama.cpp shares keys only as the real Gemma 4 does, from a sliding and a full layer.
    if decoder == "gemma4":
        changes["layer_types"] = ["sliding_attention", "sliding_attention", "full_attention"] * 2
    with mock.patch.dict(KINDS[decoder][2], changes):
        return TinyLanguageModel(kind, folder)


# Kinds of small model, and the names under which TRL keeps their families' real templates.
PUBLISHED_TEMPLATES = [
    ("llama3", "llama3_1"),
    ("qwen3_5", "qwen3_5_think"),
    ("qwen3_5", "qwen3_8"),
    ("gemma3", "gemma3"),
    ("gemma4_unified", "gemma4_v5"),
    ("gemma4_unified", "gemma4_v10"),
    ("ministral3", "mistral_medium_3_5"),
]


def template_file(name):
    """One of ours, or else of TRL's."""
    own = ROOT / "tests" / "reference" / "chat_templates" / f"{name}.jinja"
    return (
        own
        if own.exists()
        else Path(importlib.util.find_spec("trl").origin).with_name("chat_templates") / own.name
    )


def with_template(model, template, folder):
    twin = model.copy_to(folder)
    shutil.copyfile(template_file(template), folder / "chat_template.jinja")
    twin.tokenizer = AutoTokenizer.from_pretrained(folder)
    return twin


def merged_gguf(folder, adapter, out, *flags, dtype="fp16"):
    halftune("merge", "--model", folder, "--adapter", adapter, "--out", out, "--dtype", dtype, *flags)
    return out


def metadata_in(path):
    return {key: field.contents() for key, field in gguf.GGUFReader(path).fields.items()}
