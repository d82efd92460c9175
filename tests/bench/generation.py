"""`halftune chat` beside transformers + PEFT, with a LoRA of rank 16 on every linear layer of the blocks."""

import contextlib
import json
import os
import statistics
import subprocess
import sys

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from transformers import AutoConfig, AutoModelForCausalLM

from tests.bench.contenders import KEEP_FREED_MEMORY, available_gib
from tests.bench.text import PROSE
from tests.bench.text_models import TITLES, model_folder
from tests.bench.text_peer import BLOCKS_LAYERS
from tests.support.programs import BIN
from tests.support.random_files import write_checkpoint

TARGET = 2
TURNS, PROMPT_WORDS = 5, 50
QUANTISED = ("int8", "nf4")
# The tokens of a reply, and the GiB that all the programs take together, roughly.
SIZES = {"llama": (96, 3), "qwen": (40, 7), "gemma": (20, 16)}


class Speaker:
    """A program that continues each line of its input, and is idle in between."""

    def __init__(self, name, command, environment):
        self.name, self.replies = name, []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(map(str, command), env=environment, text=True, **pipes)

    def end(self):
        self._process.kill()
        self._process.wait()

    def reply_to(self, prompt):
        print(prompt, file=self._process.stdin, flush=True)
        events = map(json.loads, self._process.stdout)
        reply = next(event for event in events if event["event"] in ("reply", "error"))
        assert reply.get("written_tokens", 0) > 1, reply
        return reply

    @property
    def writing_rates(self):
        """A reply's first token comes of reading its prompt."""
        return [(reply["written_tokens"] - 1) / reply["writing_seconds"] for reply in self.replies]

    @property
    def reading_rates(self):
        return [reply["read_tokens"] / reply["reading_seconds"] for reply in self.replies]


def random_adapter(model, folder):
    config = LoraConfig(r=16, lora_alpha=1, target_modules=BLOCKS_LAYERS)
    with torch.device("meta"):
        adapted = get_peft_model(AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(model)), config)
    config.save_pretrained(folder)
    tensors = get_peft_model_state_dict(adapted, save_embedding_layers=False)
    write_checkpoint(
        folder / "adapter_model.safetensors", {key: list(own.shape) for key, own in tensors.items()}
    )
    return folder


def take_turns(programs):
    """Each gets the same prompts, in turn. Its first reply does not count."""
    words = PROSE.read_text().split()
    first, *prompts = (" ".join(words[turn * 100 :][:PROMPT_WORDS]) for turn in range(1, TURNS + 2))
    with contextlib.ExitStack() as running:
        speakers = []
        for program in programs:
            speakers.append(Speaker(*program))
            running.callback(speakers[-1].end)
            if settings := speakers[-1].reply_to(first).get("settings"):
                print(f"The peer is fastest with: {settings}")
        for prompt in prompts:
            for speaker in speakers:
                speaker.replies.append(speaker.reply_to(prompt))
    return speakers


def measure(name, scratch, compiled=False):
    """Prints the figures, and returns whether they meet the target, for which neither side is quantised."""
    print(f"\n{TITLES[name]}, generating")
    tokens, gib = SIZES[name]
    if available_gib() < gib:
        print(f"Skipped: it needs about {gib} GiB of memory")
        return True
    model = model_folder(name, scratch)
    if model is None:
        return True
    adapter = random_adapter(model, scratch / f"{name}-adapter")
    chat = [BIN / "halftune", "chat", "--model", model, "--adapter", adapter, "--chat", "off", "--json"]
    chat += ["--temperature", 0, "--max-tokens", tokens]
    peer = [sys.executable, "-m", "tests.bench.generation_peer", model, adapter, tokens]
    os.sync()
    ours, theirs = take_turns(
        [
            ("Halftune", chat, os.environ),
            ("transformers + PEFT", peer + ["compiled"] * compiled, os.environ | KEEP_FREED_MEMORY),
        ]
    )
    quantised = take_turns((f"Halftune, {own}", [*chat, "--precision", own], os.environ) for own in QUANTISED)

    print(f"{'Tokens a second':<28}{'prompt':>10}{'reply':>10}   each reply")
    for speaker in (ours, theirs, *quantised):
        reading, writing = map(statistics.median, (speaker.reading_rates, speaker.writing_rates))
        each = " ".join(f"{rate:.1f}" for rate in speaker.writing_rates)
        print(f"{speaker.name:<28}{reading:>10.0f}{writing:>10.1f}   {each}")
    ratio = statistics.median(ours.writing_rates) / statistics.median(theirs.writing_rates)
    print(f"{'Ratio of the first two':<38}{ratio:>10.2f}\n{'Target, at least':<38}{TARGET:>10.2f}")
    return ratio >= TARGET
