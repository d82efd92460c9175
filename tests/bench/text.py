"""A language model's step beside transformers + PEFT, or TRL: rank 16 on every linear layer of the blocks."""

import itertools
import os
import sys

import torch

from tests.bench.contenders import KEEP_FREED_MEMORY, Contender, available_gib, take_turns
from tests.bench.text_models import TITLES, model_folder
from tests.support.programs import BIN, ROOT
from tests.support.tiny_language_models import TextProject, write_records

TOKENS = 1024  # the default of train.sequence_length
SPEED_TARGET, MEMORY_TARGET = 1.3, 0.4
# The steps that count, the model's GiB in bf16, and roughly the peer's GiB in bf16 for 1,024 tokens' work.
SIZES = {"llama": (9, 0.3, 2.4), "qwen": (3, 1.5, 13), "gemma": (3, 4.3, 12)}
PROSE = ROOT / "LICENSE"


def full_chunks(folder, model, settings):
    """Every token but a chunk's first is trained, as in the peer."""
    chunks = TextProject(folder, model, PROSE, **settings).check()["texts"]
    data = write_records(folder / "chunks.jsonl", ({"text": chunk["text"]} for chunk in chunks[:-1]))
    project = TextProject(folder, model, data, dataset__end_of_text=False, **settings)
    tokens = settings["train__sequence_length"]
    assert {text["tokens"] for text in project.check()["texts"]} == {tokens}
    return project, tokens, tokens


def one_pair(folder, model, settings):
    """Its replies are equally long, so the peer has hardly any padding."""
    words = PROSE.read_text().split()
    prompt = settings["train__sequence_length"] * 100 // TOKENS
    ends = [50, 50 + prompt, 50 + 4 * prompt, 50 + 7 * prompt]
    parts = [" " + " ".join(words[first:end]) for first, end in itertools.pairwise(ends)]
    data = write_records(
        folder / "pair.jsonl", [dict(zip(("prompt", "chosen", "rejected"), parts, strict=True))]
    )
    project = TextProject(folder, model, data, task="dpo", dataset__chat="off", **settings)
    return project, data, sum(text["tokens"] for text in project.check()["texts"])


def measure(name, scratch, preference=False):
    """Prints the figures, and returns whether they meet their targets.

    The peer is fastest in bf16 on a CPU that multiplies that, and in fp32 on any other.
    """
    print(f"\n{TITLES[name]}{', DPO' if preference else ''}")
    bf16 = torch.cpu._is_avx512_bf16_supported()
    own, other, dtype = ("bf16", "bf16", "bfloat16") if bf16 else ("fp16", "fp32", "float32")
    steps, weights, work = SIZES[name]
    # The peer keeps its fastest settings, and both take fewer tokens where it would not fit.
    gib_at = {
        length: (weights + work * length / TOKENS) * (1 if bf16 else 2)
        for length in (TOKENS, TOKENS // 2, TOKENS // 4)
    }
    length = max((length for length, gib in gib_at.items() if gib < 0.9 * available_gib()), default=None)
    if length is None:
        print(f"Skipped: it needs about {min(gib_at.values()) / 0.9:.0f} GiB of memory")
        return True
    model = model_folder(name, scratch)
    if model is None:
        return True
    settings = {
        "adapter__rank": 16,
        "precision__base": own,
        "train__sequence_length": length,
        "train__recompute": "off",
        "train__learning_rate": 1e-6,
        "train__steps": steps + 2,
        # So that no step is skipped. A pair's loss sums over its tokens, and has larger gradients.
        "precision__initial_scale": 1 if preference else 256,
        "validation__share": 0,
    }
    make = one_pair if preference else full_chunks
    project, given, tokens = make(scratch / f"{name}-{make.__name__}", model, settings)
    peer = [sys.executable, "-m", "tests.bench.text_peer", model, dtype, str(steps + 1), str(given)]
    contenders = [
        Contender(f"Halftune, {own}", [BIN / "halftune", *project.arguments("train", "--json")], os.environ),
        Contender(
            f"{'TRL' if preference else 'transformers'} + PEFT, {other}", peer, os.environ | KEEP_FREED_MEMORY
        ),
    ]
    time_ratio, memory_ratio = take_turns(
        contenders, steps, available_gib() >= 1.4 * gib_at[length] + weights
    )
    print(f"{'Target, at most':<28}{1 / SPEED_TARGET:>10.2f}{MEMORY_TARGET:>10.2f}")
    ours, theirs = (tokens / contender.median_seconds for contender in contenders)
    print(
        f"Tokens a second, at {tokens} a step: {ours:.0f} against {theirs:.0f}, or {1 / time_ratio:.2f} times"
    )
    return 1 / time_ratio >= SPEED_TARGET and memory_ratio <= MEMORY_TARGET
