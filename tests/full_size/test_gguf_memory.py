"""Whole GGUF files of full-size models are written in little memory."""

import json
import subprocess
import sys

import pytest
from safetensors import safe_open

from tests.support.gguf_models import resized
from tests.support.programs import BIN
from tests.support.random_files import write_hollow

pytestmark = pytest.mark.full

SIZES = {
    # 9B
    "qwen3_5": {
        "vocab_size": 248_320,
        "hidden_size": 4096,
        "intermediate_size": 12_288,
        "num_hidden_layers": 32,
        "layer_types": 8 * (3 * ["linear_attention"] + ["full_attention"]),
        "num_attention_heads": 16,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e7, "mrope_section": [11, 11, 10]},
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 32,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
    },
    # E2B, whose per-layer table has 2.3 billion values
    "gemma4": {
        "vocab_size": 262_144,
        "vocab_size_per_layer_input": 262_144,
        "hidden_size": 1536,
        "hidden_size_per_layer_input": 256,
        "intermediate_size": 6144,
        "num_hidden_layers": 35,
        "layer_types": 7 * (4 * ["sliding_attention"] + ["full_attention"]),
        "num_kv_shared_layers": 20,
        "num_attention_heads": 8,
        "num_key_value_heads": 1,
        "head_dim": 256,
        "global_head_dim": 512,
    },
}


def write_hollow_lora(model, folder, rank=16):
    """Of the blocks' projections, and of the head if the model has its own."""
    with safe_open(model.folder / "model.safetensors", "pt") as file:
        shapes = {name.removesuffix(".weight"): file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    targets = [*model.projections, "lm_head"]
    entries = [
        (f"base_model.model.{name}.lora_{half}.weight", sides, "F32")
        for name, shape in shapes.items()
        if name.split(".")[-1] in targets
        for half, sides in (("A", [rank, shape[1]]), ("B", [shape[0], rank]))
    ]
    folder.mkdir()
    write_hollow(folder / "adapter_model.safetensors", entries)
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": targets}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(("kind", "gigabytes"), [("qwen3_5", 5.5), ("gemma4", 3.3)])
def test_a_merge_takes_under_a_gibibyte(tiny_text, tmp_path, kind, gigabytes):
    model = resized(tiny_text(kind), tmp_path / "model", hollow=True, **SIZES[kind])
    adapter, out = write_hollow_lora(model, tmp_path / "adapter"), tmp_path / "merged.gguf"
    # A child's peak starts at its parent's size, so a small process starts it.
    script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    command = [BIN / "halftune", "merge", "--model", model.folder, "--adapter", adapter, "--out", out]
    peak = 1024 * int(
        subprocess.check_output([sys.executable, "-c", script, *command], timeout=3600).split()[-1]
    )
    size = out.stat().st_size
    out.unlink()
    print(f"{kind}: {size / 1e9:.2f} GB were written in {peak / 2**30:.2f} GiB")
    assert size > gigabytes * 1e9 and peak < 2**30
