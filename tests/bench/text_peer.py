"""The other side of the text benchmarks, in its own process: MODEL DTYPE STEPS (TOKENS | PAIRS.jsonl)."""

import contextlib
import json
import sys
from pathlib import Path
from unittest import mock

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.bench.contenders import finish_step

BLOCKS_LAYERS = r".*\.layers\..*(_proj(_\w+)?|per_layer_input_gate|per_layer_projection)"


def next_token_loss(model, tokens):
    ids = torch.randint(model.config.vocab_size, (1, tokens))
    return lambda: model(ids, labels=ids, use_cache=False).loss


def preference_loss(model, folder, pairs):
    """TRL's, on all the pairs at once. Its reference's scores are computed beforehand, as ours are."""
    from datasets import Dataset  # noqa: PLC0415
    from trl import DPOConfig, DPOTrainer  # noqa: PLC0415

    records = [json.loads(line) for line in pairs.read_text().splitlines()]
    own = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "precompute_ref_log_probs": True}
    # To name its cache it would hash two fp32 copies of each weight, and Gemma's largest would not fit.
    unhashed = mock.patch("trl.trainer.dpo_trainer.hash_module", lambda module: "")
    with contextlib.redirect_stdout(sys.stderr), unhashed:
        trainer = DPOTrainer(
            model,
            args=DPOConfig(pairs.parent / "trl", report_to=[], **own),
            train_dataset=Dataset.from_list(records),
            processing_class=AutoTokenizer.from_pretrained(folder),
        )
    batch = trainer.data_collator(list(trainer.train_dataset))
    return lambda: trainer.compute_loss(model, batch)


def widen(model):
    """But for Gemma's table of per-layer embeddings, which is only looked up, and stays in its file."""
    for name, module in model.named_modules():
        if name.endswith("embed_tokens_per_layer"):
            module.register_forward_hook(lambda module, inputs, rows: rows.float())
        else:
            for tensor in [*module.parameters(recurse=False), *module.buffers(recurse=False)]:
                tensor.data = tensor.data.float() if tensor.is_floating_point() else tensor.data


def train(folder, dtype, steps, work):
    base = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16, attn_implementation="sdpa")
    if dtype == "float32":
        widen(base)
    # It is fastest and smallest with the LoRA in the model's type, although ours is fp32.
    adapter = LoraConfig(r=16, lora_alpha=16, target_modules=BLOCKS_LAYERS)
    model = get_peft_model(base, adapter, autocast_adapter_dtype=False)
    loss = next_token_loss(model, int(work)) if work.isdigit() else preference_loss(model, folder, Path(work))
    parameters = [parameter for parameter in model.train().parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=1e-6, fused=True)
    for _ in range(int(steps)):
        finish_step(loss(), parameters, optimizer)


if __name__ == "__main__":
    train(*sys.argv[1:])
