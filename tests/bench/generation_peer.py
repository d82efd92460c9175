"""The transformers side of the generation benchmark: MODEL ADAPTER TOKENS DTYPE [merged] [static] [compiled].

As `halftune chat --chat off --json` does, it continues each line of stdin, and prints a `reply` event.
"""

import functools
import json
import sys
import time

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.generation.streamers import BaseStreamer


class Clock(BaseStreamer):
    """Gets the prompt, and then each token."""

    def __init__(self):
        self.times = []

    def put(self, value):
        self.times.append(time.perf_counter())

    def end(self):
        pass


def with_compiled_step(model):
    """A prompt is read eagerly, as transformers does where it compiles by itself."""
    eager, compiled = model.forward, torch.compile(model.forward)

    @functools.wraps(eager)
    def forward(input_ids, **inputs):
        return (compiled if input_ids.shape[1] == 1 else eager)(input_ids=input_ids, **inputs)

    model.forward = forward


def answer(folder, adapter, tokens, dtype, *options):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    base = AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))
    # PEFT would otherwise keep the LoRA in fp32, and convert each layer's input for it.
    model = PeftModel.from_pretrained(base, adapter, autocast_adapter_dtype=False)
    if "merged" in options:
        model = model.merge_and_unload()
    if "compiled" in options:
        with_compiled_step(base)
    settings = {"do_sample": False, "min_new_tokens": int(tokens), "max_new_tokens": int(tokens)}
    if "static" in options:
        settings["cache_implementation"] = "static"
    for line in sys.stdin:
        prompt, clock = tokenizer(line.removesuffix("\n"), return_tensors="pt").input_ids, Clock()
        with torch.inference_mode():
            model.generate(input_ids=prompt, streamer=clock, **settings)
        start, first, *_, last = clock.times
        counts = {"read_tokens": prompt.numel(), "written_tokens": len(clock.times) - 1}
        seconds = {"reading_seconds": first - start, "writing_seconds": last - first}
        print(json.dumps({"event": "reply", **counts, **seconds}), flush=True)


if __name__ == "__main__":
    answer(*sys.argv[1:])
