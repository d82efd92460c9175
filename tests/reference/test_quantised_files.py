"""Quantised files against the gguf package, and against ComfyUI's formulas."""

import json

import gguf
import pytest
import torch
from safetensors.torch import save_file

from tests.support.compare import assert_close, assert_identical
from tests.support.programs import halftune, probe, refusal
from tests.support.quantised_files import GGUF_TYPES, quantised, write_gguf


def with_rest(tensors):
    return tensors | {f"{name}.rest": tensor[1:].bfloat16() for name, tensor in tensors.items()}


@pytest.mark.parametrize("alignment", [None, 256])
def test_every_gguf_type_has_the_values_that_the_gguf_package_gives(tmp_path, alignment):
    shapes = {"large": (300, 768), "reshaped": (3, 16, 4, 4)}
    tensors = {f"{kind}.{name}": torch.randn(shape) for kind in GGUF_TYPES for name, shape in shapes.items()}
    meant = write_gguf(tmp_path / "any name", tensors, lambda name: name.split(".")[0], alignment)
    assert_identical(probe("file", None, "llama-probe", path=tmp_path / "any name"), with_rest(meant))


@pytest.mark.parametrize(("form", "group"), [("new", 4), ("convrot", 4), ("convrot", 256)])
def test_formats_may_be_stated_in_the_metadata_without_the_tensors_prefix(tmp_path, form, group):
    stored, meant = quantised({"net.blocks.0.mlp.weight": torch.randn(300, 768)}, form, group)
    stated = json.loads(bytes(stored.pop("net.blocks.0.mlp.comfy_quant")))
    metadata = {"_quantization_metadata": json.dumps({"layers": {"blocks.0.mlp": stated}})}
    save_file(stored, tmp_path / "model", metadata)
    assert_close(probe("file", None, "llama-probe", path=tmp_path / "model"), with_rest(meant))


def test_other_gguf_types_and_cut_files_are_refused_by_name(tmp_path):
    path = tmp_path / "model.gguf"
    write_gguf(path, {"blocks.0.weight": torch.randn(2, 256)}, lambda _: "TQ2_0")
    assert "blocks.0.weight is of GGUF's type TQ2_0" in refusal("inspect", path)
    write_gguf(path, {"blocks.0.weight": torch.randn(16, 256)}, lambda _: "Q8_0")
    size = path.stat().st_size
    path.write_bytes(path.read_bytes()[:-1])
    assert f"{path}: is truncated: it has {size - 1} bytes and needs at least {size}" in refusal(
        "inspect", path
    )


def test_scalar_gguf_metadata_is_read(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "qwen3")
    writer.add_token_list(["a", "b"])
    writer.add_block_count(36)
    writer.add_rope_freq_base(1_234_567)
    writer.add_add_bos_token(False)
    writer.add_int8("small", -3)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert json.loads(halftune("inspect", tmp_path / "model.gguf", "--json").stdout)["metadata"] == {
        "general.architecture": "qwen3",
        "qwen3.block_count": "36",
        "qwen3.rope.freq_base": "1234567",
        "tokenizer.ggml.add_bos_token": "false",
        "small": "-3",
    }
