"""The transformers side of the generation benchmark: MODEL ADAPTER TOKENS [compiled].

As `halftune chat --chat off --json` does, it continues each line of stdin, and prints a `reply` event. It
merges the LoRA, and tries its dtypes and other settings on the first line.
"""

import functools
import json
import sys
import time

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.generation.streamers import BaseStreamer

from tests.bench.contenders import available_gib

TRIAL_TOKENS = 5


class Clock(BaseStreamer):
    """Gets the prompt, and then each token."""

    def __init__(self):
        self.times = []

    def put(self, value):
        self.times.append(time.perf_counter())

    def end(self):
        pass


def use_step(model, eager, step, onednn):
    """A prompt is read eagerly, as transformers does where it compiles by itself, and always with oneDNN."""

    @functools.wraps(eager)
    def forward(input_ids, **inputs):
        is_step = input_ids.shape[1] == 1
        torch.backends.mkldnn.enabled = onednn or not is_step
        return (step if is_step else eager)(input_ids=input_ids, **inputs)

    model.forward = forward


def reply(model, prompt, tokens, cache):
    clock = Clock()
    lengths = {"min_new_tokens": tokens, "max_new_tokens": tokens}
    with torch.inference_mode():
        model.generate(input_ids=prompt, streamer=clock, do_sample=False, **lengths, **cache)
    start, first, *_, last = clock.times
    counts = {"read_tokens": prompt.numel(), "written_tokens": len(clock.times) - 1}
    return {"event": "reply", **counts, "reading_seconds": first - start, "writing_seconds": last - first}


def fastest_settings(model, prompt, tokens, compiled):
    """Leaves the model set to them. For one token, PyTorch's own product often beats oneDNN's."""
    eager = model.forward
    # Of one length, so that it is compiled once.
    static = {"cache_implementation": "static", "max_cache_len": 2 * prompt.numel() + tokens}
    choices = {
        "bf16, oneDNN": (torch.bfloat16, eager, True, {}),
        "bf16, no oneDNN": (torch.bfloat16, eager, False, {}),
        "bf16, no oneDNN, a static cache": (torch.bfloat16, eager, False, static),
    }
    if compiled:
        choices["bf16, a static cache, torch.compile"] = (torch.bfloat16, torch.compile(eager), False, static)
    if 4 * model.num_parameters() / 2**30 < 0.8 * available_gib():
        choices["fp32, oneDNN"] = (torch.float32, eager, True, {})
        choices["fp32, no oneDNN"] = (torch.float32, eager, False, {})

    def take(name):
        dtype, *step, cache = choices[name]
        for parameter in model.parameters():
            parameter.data = parameter.data.to(dtype)
        use_step(model, eager, *step)
        return cache

    def seconds_with(name):
        cache = take(name)
        return min(reply(model, prompt[:, :8], TRIAL_TOKENS, cache)["writing_seconds"] for _ in range(2))

    name = min(choices, key=seconds_with)
    return name, take(name)


def answer(folder, adapter, tokens, compiled=False):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    base = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    model = PeftModel.from_pretrained(base, adapter, autocast_adapter_dtype=False).merge_and_unload()
    name = None
    for line in sys.stdin:
        prompt = tokenizer(line.removesuffix("\n"), return_tensors="pt").input_ids
        if name is None:
            name, cache = fastest_settings(model, prompt, int(tokens), compiled)
        print(json.dumps(reply(model, prompt, int(tokens), cache) | {"settings": name}), flush=True)


if __name__ == "__main__":
    answer(*sys.argv[1:])
