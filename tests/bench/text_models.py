"""The language models of the benchmarks: the real SmolLM2, and two of real sizes with random bf16 weights."""

import shutil
import sys

import torch
import transformers

from tests.support.programs import ROOT
from tests.support.random_files import write_checkpoint
from tests.support.real_model import SMOLLM, smollm_folder

TITLES = {"llama": "SmolLM2-135M", "qwen": "Qwen 3.5 0.8B", "gemma": "Gemma 4 E2B"}
CONFIGS = {
    "qwen": {
        "model_type": "qwen3_5_text",
        "vocab_size": 248320,
        "hidden_size": 1024,
        "intermediate_size": 3584,
        "num_hidden_layers": 24,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "head_dim": 256,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 16,
    },
    "gemma": {
        "model_type": "gemma4_text",
        "vocab_size": 262144,
        "hidden_size": 1536,
        "intermediate_size": 6144,
        "num_hidden_layers": 35,
        "layer_types": (4 * ["sliding_attention"] + ["full_attention"]) * 7,
        "num_attention_heads": 8,
        "num_key_value_heads": 1,
        "sliding_window": 512,
        "num_kv_shared_layers": 20,
        "use_double_wide_mlp": True,
        "final_logit_softcapping": 30.0,
    },
}


def model_folder(name, scratch):
    """None, after saying why, if it cannot be had. The random ones have Qwen 2's tokenizer."""
    if name == "llama":
        folder = smollm_folder()
        if folder is None:
            print(f"Skipped: {SMOLLM} is not in the Hugging Face cache, and cannot be downloaded")
        return folder
    folder = scratch / f"random-{name}"
    if folder.exists():
        return folder
    print("Writing a random model", file=sys.stderr)
    shutil.copytree(ROOT / "build" / "share" / "halftune-resources" / "qwen-tokenizer", folder)
    config = transformers.AutoConfig.for_model(**CONFIGS[name], tie_word_embeddings=True, dtype="bfloat16")
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    config.architectures = [type(model).__name__]
    config.save_pretrained(folder)
    shapes = {
        key: list(tensor.shape) for key, tensor in model.state_dict().items() if key != "lm_head.weight"
    }
    write_checkpoint(folder / "model.safetensors", shapes, dtype="BF16")
    return folder
