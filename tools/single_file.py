"""Writes diffusers and transformers modules of any size as a single-file (LDM layout) checkpoint."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from safetensors.torch import save_file
from torch import Tensor
from transformers import CLIPTextModel, CLIPTextModelWithProjection

TextEncoder: TypeAlias = CLIPTextModel | CLIPTextModelWithProjection
Tensors = dict[str, Tensor]

UNET_RESNET_PARTS = {
    "norm1": "in_layers.0",
    "conv1": "in_layers.2",
    "time_emb_proj": "emb_layers.1",
    "norm2": "out_layers.0",
    "conv2": "out_layers.3",
    "conv_shortcut": "skip_connection",
}
VAE_ATTENTION_PARTS = {"group_norm": "norm", "to_q": "q", "to_k": "k", "to_v": "v", "to_out.0": "proj_out"}
OPEN_CLIP_BLOCK_PARTS = {
    "layer_norm1": "ln_1",
    "layer_norm2": "ln_2",
    "mlp.fc1": "mlp.c_fc",
    "mlp.fc2": "mlp.c_proj",
    "self_attn.out_proj": "attn.out_proj",
}


def _prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _renamed(tensors: Tensors, modules: Mapping[str, str]) -> Tensors:
    """Replaces the longest leading module path that `modules` lists; other names stay."""

    def rename(name: str) -> str:
        parts = name.split(".")
        for length in range(len(parts), 0, -1):
            if (path := ".".join(parts[:length])) in modules:
                return ".".join([modules[path], *parts[length:]])
        return name

    return {rename(name): tensor for name, tensor in tensors.items()}


def _unet_tensors(unet: UNet2DConditionModel) -> Tensors:
    modules = {
        "time_embedding.linear_1": "time_embed.0",
        "time_embedding.linear_2": "time_embed.2",
        "add_embedding.linear_1": "label_emb.0.0",
        "add_embedding.linear_2": "label_emb.0.2",
        "conv_in": "input_blocks.0.0",
        "mid_block.attentions.0": "middle_block.1",
        "conv_norm_out": "out.0",
        "conv_out": "out.2",
    }
    resnets = {"mid_block.resnets.0": "middle_block.0", "mid_block.resnets.1": "middle_block.2"}

    index = 1
    for level, block in enumerate(unet.down_blocks):
        for layer in range(len(block.resnets)):
            resnets[f"down_blocks.{level}.resnets.{layer}"] = f"input_blocks.{index}.0"
            modules[f"down_blocks.{level}.attentions.{layer}"] = f"input_blocks.{index}.1"
            index += 1
        modules[f"down_blocks.{level}.downsamplers.0.conv"] = f"input_blocks.{index}.0.op"
        index += 1

    index = 0
    for level, block in enumerate(unet.up_blocks):
        for layer in range(len(block.resnets)):
            resnets[f"up_blocks.{level}.resnets.{layer}"] = f"output_blocks.{index}.0"
            modules[f"up_blocks.{level}.attentions.{layer}"] = f"output_blocks.{index}.1"
            index += 1
        slot = 2 if hasattr(block, "attentions") else 1
        modules[f"up_blocks.{level}.upsamplers.0"] = f"output_blocks.{index - 1}.{slot}"

    for old, new in resnets.items():
        modules |= {f"{old}.{part}": f"{new}.{ldm_part}" for part, ldm_part in UNET_RESNET_PARTS.items()}
    return _renamed(unet.state_dict(), modules)


def vae_tensors(vae: AutoencoderKL) -> Tensors:
    modules: dict[str, str] = {}
    for half in ("encoder", "decoder"):
        modules[f"{half}.conv_norm_out"] = f"{half}.norm_out"
        for layer in range(2):
            modules[f"{half}.mid_block.resnets.{layer}"] = f"{half}.mid.block_{layer + 1}"
        for part, ldm_part in VAE_ATTENTION_PARTS.items():
            modules[f"{half}.mid_block.attentions.0.{part}"] = f"{half}.mid.attn_1.{ldm_part}"
    levels = len(vae.encoder.down_blocks)
    for level in range(levels):
        modules[f"encoder.down_blocks.{level}.resnets"] = f"encoder.down.{level}.block"
        modules[f"encoder.down_blocks.{level}.downsamplers.0"] = f"encoder.down.{level}.downsample"
        modules[f"decoder.up_blocks.{level}.resnets"] = f"decoder.up.{levels - 1 - level}.block"
        modules[f"decoder.up_blocks.{level}.upsamplers.0"] = f"decoder.up.{levels - 1 - level}.upsample"
    # The only matrices are the attention's, which LDM stores as 1x1 convolutions.
    return {
        name.replace("conv_shortcut", "nin_shortcut"): tensor[:, :, None, None]
        if tensor.ndim == 2
        else tensor
        for name, tensor in _renamed(vae.state_dict(), modules).items()
    }


def text_model(encoder: TextEncoder) -> CLIPTextModel:
    """The encoder without its projection."""
    return encoder.text_model if isinstance(encoder, CLIPTextModelWithProjection) else encoder


def _clip_tensors(encoder: TextEncoder) -> Tensors:
    return _prefixed("text_model.", text_model(encoder).state_dict())


def _open_clip_tensors(encoder: TextEncoder) -> Tensors:
    source: Tensors = text_model(encoder).state_dict()
    modules = {
        "embeddings.position_embedding.weight": "positional_embedding",
        "embeddings.token_embedding": "token_embedding",
        "final_layer_norm": "ln_final",
    }
    for block in range(encoder.config.num_hidden_layers):
        old, new = f"encoder.layers.{block}", f"transformer.resblocks.{block}"
        modules |= {f"{old}.{part}": f"{new}.{renamed}" for part, renamed in OPEN_CLIP_BLOCK_PARTS.items()}
        for kind in ("weight", "bias"):
            projections = [source.pop(f"{old}.self_attn.{role}_proj.{kind}") for role in "qkv"]
            source[f"{new}.attn.in_proj_{kind}"] = torch.cat(projections)
    tensors = _renamed(source, modules)

    # Real files hold both, even where nothing reads them.
    like = tensors["ln_final.weight"]
    tensors["logit_scale"] = like.new_tensor(100.0).log()
    if isinstance(encoder, CLIPTextModelWithProjection):
        tensors["text_projection"] = encoder.text_projection.weight.detach().T
    else:
        tensors["text_projection"] = torch.ones_like(like).diag()
    return tensors


def _with_last_block_repeated(tensors: Tensors, blocks: int) -> Tensors:
    last = f"transformer.resblocks.{blocks - 1}."
    block = {name.removeprefix(last): tensor for name, tensor in tensors.items() if name.startswith(last)}
    return tensors | _prefixed(f"transformer.resblocks.{blocks}.", block)


def _text_encoder_tensors(family: str, encoders: Sequence[TextEncoder]) -> Tensors:
    match family, encoders:
        case "sd1", [encoder]:
            return _prefixed("cond_stage_model.transformer.", _clip_tensors(encoder))
        case "sd2", [encoder]:
            # diffusers drops the last block, which SD2 never runs; single files keep it.
            tensors = _with_last_block_repeated(_open_clip_tensors(encoder), encoder.config.num_hidden_layers)
            return _prefixed("cond_stage_model.model.", tensors)
        case "sdxl", [first, second]:
            return {
                **_prefixed("conditioner.embedders.0.transformer.", _clip_tensors(first)),
                **_prefixed("conditioner.embedders.1.model.", _open_clip_tensors(second)),
            }
    raise ValueError(f"no single-file layout for family {family!r} with {len(encoders)} text encoder(s)")


def single_file_tensors(
    family: str, unet: UNet2DConditionModel, vae: AutoencoderKL, text_encoders: Sequence[TextEncoder]
) -> Tensors:
    """`family` is "sd1", "sd2" or "sdxl". The tensors may share memory with the modules."""
    return {
        **_prefixed("model.diffusion_model.", _unet_tensors(unet)),
        **_prefixed("first_stage_model.", vae_tensors(vae)),
        **_text_encoder_tensors(family, text_encoders),
    }


def halftune_config(
    family: str, unet: UNet2DConditionModel, vae: AutoencoderKL, text_encoders: Sequence[TextEncoder]
) -> str:
    """The `halftune.config` metadata entry: what the shapes of the weights do not tell."""

    def describe(encoder: TextEncoder) -> dict[str, Any]:
        entry = {"heads": encoder.config.num_attention_heads, "activation": encoder.config.hidden_act}
        return entry | {"blocks": encoder.config.num_hidden_layers} if family == "sd2" else entry

    # Despite its name, `attention_head_dim` is the number of heads.
    heads = unet.config.attention_head_dim
    config = {
        "family": family,
        "unet": {
            "heads": [heads] * len(unet.down_blocks) if isinstance(heads, int) else list(heads),
            "groups": unet.config.norm_num_groups,
        },
        "vae": {"groups": vae.config.norm_num_groups, "latent_scale": vae.config.scaling_factor},
        "text_encoders": [describe(encoder) for encoder in text_encoders],
    }
    return json.dumps(config, separators=(",", ":"))


def save_single_file(
    path: str | Path,
    family: str,
    unet: UNet2DConditionModel,
    vae: AutoencoderKL,
    text_encoders: Sequence[TextEncoder],
    dtype: torch.dtype,
    extra_tensors: Mapping[str, Tensor] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """`extra_tensors` keep their own dtype. They and `metadata` replace entries of the same name."""
    tensors = {
        name: tensor.to(dtype, copy=True, memory_format=torch.contiguous_format)
        for name, tensor in single_file_tensors(family, unet, vae, text_encoders).items()
    }
    tensors |= extra_tensors or {}
    config = halftune_config(family, unet, vae, text_encoders)
    save_file(tensors, path, {"halftune.config": config, **(metadata or {})})
