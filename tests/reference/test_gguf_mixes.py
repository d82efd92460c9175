"""Our quantised GGUF files, against what llama-quantize makes of our unquantised ones."""

import subprocess
from pathlib import Path

import pytest
import torch

from tests.support.gguf_models import resized, tensors_of
from tests.support.llama_cpp import server_program
from tests.support.programs import halftune

pytestmark = pytest.mark.full

WIDE = {"hidden_size": 256, "intermediate_size": 256}
LAYERS = ["linear_attention"] * 3 + ["full_attention"]


@pytest.mark.parametrize(
    ("kind", "source", "sizes"),
    [
        ("llama3", "bf16", WIDE | {"num_hidden_layers": 18, "head_dim": 64}),
        ("llama3", "fp16", {"num_hidden_layers": 80, "hidden_size": 256, "intermediate_size": 32}),
        # Rows of no whole 256, and of no whole 32.
        ("smollm", "fp16", {"num_hidden_layers": 9, "hidden_size": 96, "intermediate_size": 80}),
        ("qwen3_5", "bf16", WIDE | {"num_hidden_layers": 12, "layer_types": 3 * LAYERS}),
        ("gemma3", "bf16", WIDE),
        ("gemma4", "fp16", WIDE | {"hidden_size_per_layer_input": 128}),
        ("gemma4_unified", "bf16", WIDE),
        ("ministral3", "bf16", WIDE),
    ],
)
def test_each_tensor_has_the_type_and_the_bytes_that_llama_quantize_gives(
    portable, tmp_path, kind, source, sizes
):
    quantize = Path(server_program()).with_name("llama-quantize")
    dtype = torch.float16 if source == "fp16" else torch.bfloat16
    merge = ["merge", "--model", resized(portable(kind), tmp_path / "model", dtype, **sizes).folder]
    halftune(*merge, "--out", tmp_path / "whole.gguf", "--dtype", source)
    # llama-quantize gives up on Q8_0 for rows of no whole 32.
    for mix in ["Q4_K_M", "Q5_K_M", "Q6_K"] + ["Q8_0"] * (sizes["intermediate_size"] % 32 == 0):
        paths = [tmp_path / f"{whose}-{mix}.gguf" for whose in ("ours", "theirs")]
        halftune(*merge, "--out", paths[0], "--dtype", mix)
        command = [quantize, tmp_path / "whole.gguf", paths[1], mix, "1"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
        assert done.returncode == 0, done.stderr[-2000:]
        ours, theirs = map(tensors_of, paths)
        assert {name: one.tensor_type.name for name, one in ours.items()} == {
            name: one.tensor_type.name for name, one in theirs.items()
        }
        assert [name for name in ours if ours[name].data.tobytes() != theirs[name].data.tobytes()] == []
