"""Tensors in the quantised forms that people download, with the weights that those stand for."""

import functools
import json

import gguf
import numpy as np
import torch

FP8 = torch.float8_e4m3fn
# Where a K-quant's block has its fp16 factors, and a size for them that gives weights of about 0.05.
K_FACTORS = {
    "Q2_K": ((80, 82), 4e-3),
    "Q3_K": ((108,), 1e-3),
    "Q4_K": ((0, 2), 2e-4),
    "Q5_K": ((0, 2), 1e-4),
    "Q6_K": ((208,), 4e-5),
}
GGUF_TYPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", *K_FACTORS]


def as_bytes(value):
    return torch.tensor(list(json.dumps(value).encode()), dtype=torch.uint8)


def quantised(tensors, form, group=16):
    """Of the matrices: what a safetensors file of that form holds, and the weights that it stands for."""
    stored, meant = {}, {}
    four = (torch.ones(4, 4) - 2 * torch.eye(4).flip(0)) / 2
    rotation = functools.reduce(torch.kron, [four] * (group.bit_length() // 2))
    for name, weight in tensors.items():
        layer = name.removesuffix(".weight")
        if weight.dim() != 2 or layer == name or "embed" in name:
            continue
        if form == "convrot":
            if weight.shape[1] % group:
                continue
            rotated = (weight.view(-1, group) @ rotation).view_as(weight)
            scale = rotated.abs().amax(1, keepdim=True) / 127
            stored[name] = (rotated / scale).round().to(torch.int8)
            meant[name] = ((stored[name] * scale).view(-1, group) @ rotation).view_as(weight)
            stated = {"format": "int8_tensorwise", "convrot": True, "convrot_groupsize": group}
        else:
            scale = weight.abs().max() / 448
            stored[name] = (weight / scale).to(FP8)
            meant[name] = stored[name].float() * scale
            stated = {"format": "float8_e4m3fn"}
        if form == "old":
            stored |= {f"{layer}.scale_weight": scale.view(1), f"{layer}.scale_input": torch.ones(1)}
        else:
            stored |= {f"{layer}.weight_scale": scale, f"{layer}.comfy_quant": as_bytes(stated)}
            stored[f"{layer}.input_scale"] = torch.tensor(0.5)
    return stored, meant


def gguf_blocks(values, kind):
    """The gguf package makes no K-quants, so those have random codes."""
    if kind.name not in K_FACTORS:
        return gguf.quantize(values, kind)
    draws = np.random.default_rng(values.size)
    blocks = draws.integers(256, size=(values.size // 256, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
    places, size = K_FACTORS[kind.name]
    for place in places:
        factors = draws.uniform(-size, size, (len(blocks), 1)).astype(np.float16)
        blocks[:, place : place + 2] = factors.view(np.uint8)
    return blocks.reshape(*values.shape[:-1], -1)


def write_gguf(path, tensors, type_of, alignment=None, architecture="flux", theta=None):
    """As ComfyUI-GGUF and llama-quantize write them. Returns the weights that the file stands for."""
    writer, meant = gguf.GGUFWriter(path, architecture), {}
    if theta:
        writer.add_rope_freq_base(theta)
    if alignment:
        writer.add_custom_alignment(alignment)
    for name, tensor in tensors.items():
        kind, values = gguf.GGMLQuantizationType[type_of(name)], tensor.float().numpy()
        block = gguf.GGML_QUANT_SIZES[kind][0]
        if values.shape[-1] % block:
            writer.add_array(f"comfy.gguf.orig_shape.{name}", values.shape)
            values = values.reshape(-1, block)
        while values.ndim > 1 and len(values) == 1:
            values = values[0]
        blocks = gguf_blocks(values, kind)
        writer.add_tensor(name, blocks, raw_dtype=kind)
        meant[name] = torch.tensor(gguf.dequantize(blocks, kind)).view_as(tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return meant
