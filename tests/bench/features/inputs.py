"""Models and data of shapes that no other benchmark has. Each takes a folder of its own and a scale."""

import dataclasses
import functools
import random

import numpy as np
import torch
import transformers
from PIL import Image

from tests.support.flow_kinds import KLEIN
from tests.support.programs import ROOT
from tests.support.tiny_flow_models import TinyFlowModel
from tests.support.tiny_language_models import CHATML, TextProject, edit_json, write_records
from tests.support.tiny_tokenizers import VOCABULARY_LIMIT, write_tokenizer

WORDS = (ROOT / "LICENSE").read_text().split()
LINEAR_LAYERS = [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]


def new_folder(parent, name):
    folder = parent / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def sentence(seed, words):
    first = random.Random(seed).randrange(len(WORDS) - words)
    return " ".join(WORDS[first : first + words])


def chats(count):
    return [
        {
            "messages": [
                {"role": "user", "content": sentence(n, 8 + n % 9)},
                {"role": "assistant", "content": sentence(-n, 20 + n % 31)},
            ]
        }
        for n in range(count)
    ]


@functools.cache
def language_model(scratch, scale):
    """A Llama in bf16, with about 11 million parameters for each unit of scale."""
    folder = write_tokenizer("smollm", new_folder(scratch, f"llama-{scale}"))
    edit_json(folder / "tokenizer_config.json", chat_template=CHATML)
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY_LIMIT,
        hidden_size=768,
        intermediate_size=1792,
        num_hidden_layers=2 * scale,
        num_attention_heads=8,
        num_key_value_heads=2,
        max_position_embeddings=4096,
        tie_word_embeddings=True,
        eos_token_id=transformers.AutoTokenizer.from_pretrained(folder).eos_token_id,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(folder, max_shard_size="20MB")
    return folder


def parameters_of(scale):
    return f"{11 * scale}M parameters"


def text_project(scratch, name, scale, records, **settings):
    folder = new_folder(scratch, f"{name}-{scale}")
    data = write_records(folder / "data.jsonl", records)
    usual = {
        "adapter__rank": 16,
        "train__recompute": "off",
        "precision__initial_scale": 256,
        "output__dtype": "fp16",
    }
    return TextProject(
        folder, settings.pop("model", None) or language_model(scratch, scale), data, **usual | settings
    )


@functools.cache
def flow_model(scratch, scale):
    """A FLUX.2 klein with about 10 million parameters for each unit of scale."""
    sizes = KLEIN.sizes | {"num_attention_heads": 3, "num_layers": scale, "num_single_layers": 3 * scale}
    return TinyFlowModel(
        "klein", new_folder(scratch, f"klein-{scale}"), dataclasses.replace(KLEIN, sizes=sizes)
    )


def photos(folder, count, size=(1200, 900), captions=True):
    folder.mkdir(parents=True)
    generator = np.random.default_rng(count)
    for index in range(count):
        coarse = Image.fromarray(generator.integers(0, 256, (30, 40, 3), dtype=np.uint8))
        coarse.resize(size, Image.Resampling.BILINEAR).save(folder / f"{index}.jpg")
        if captions:
            (folder / f"{index}.txt").write_text(sentence(index, 12))
    return folder
