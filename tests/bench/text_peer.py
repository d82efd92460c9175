"""The transformers side of the text benchmark, in a process of its own: MODEL TOKENS STEPS."""

import sys

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from tests.bench.contenders import finish_step


def train(folder, tokens, steps):
    base = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="sdpa")
    model = get_peft_model(base, LoraConfig(r=16, lora_alpha=16, target_modules="all-linear")).train()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)
    for _ in range(int(steps)):
        ids = torch.randint(base.config.vocab_size, (1, int(tokens)))
        loss = model(ids, labels=ids, use_cache=False).loss
        finish_step(loss, parameters, optimizer)


if __name__ == "__main__":
    train(*sys.argv[1:])
