"""Narrow random VAEs of the flow-matching families, with the real latent channels, strides and statistics."""

import re

import diffusers
import torch
from safetensors.torch import save_file

from tools.single_file import vae_tensors

KINDS = ("kl_shifted", "kl_patched", "wan", "wan_rgba")
KL = {
    "block_out_channels": (32, 32, 64, 64),
    "down_block_types": ("DownEncoderBlock2D",) * 4,
    "up_block_types": ("UpDecoderBlock2D",) * 4,
    "layers_per_block": 1,
}
SHIFTED = {
    "scaling_factor": 0.3611,
    "shift_factor": 0.1159,
    "use_quant_conv": False,
    "use_post_quant_conv": False,
}
MODELS = {
    "kl_shifted": ("AutoencoderKL", KL | SHIFTED | {"latent_channels": 16}),
    "kl_patched": ("AutoencoderKLFlux2", KL),
    "wan": ("AutoencoderKLQwenImage", {"base_dim": 8, "num_res_blocks": 1}),
    "wan_rgba": ("AutoencoderKLQwenImage21", {"base_dim": 4, "decoder_base_dim": 6, "num_res_blocks": 1}),
}
WAN_PARTS = {
    r"^quant_conv": "conv1",
    r"^post_quant_conv": "conv2",
    r"\.norm1\.": ".residual.0.",
    r"(\d)\.conv1\.": r"\1.residual.2.",
    r"\.norm2\.": ".residual.3.",
    r"(\d)\.conv2\.": r"\1.residual.6.",
    r"conv_shortcut": "shortcut",
    r"conv_in": "conv1",
    r"norm_out": "head.0",
    r"conv_out": "head.2",
    r"mid_block\.resnets\.0": "middle.0",
    r"mid_block\.attentions\.0": "middle.1",
    r"mid_block\.resnets\.1": "middle.2",
}


def tiny_vae(kind, **changes):
    name, options = MODELS[kind]
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(KINDS.index(kind))
        vae = getattr(diffusers, name)(**options | changes).eval().requires_grad_(False)
        for path, tensor in vae.named_parameters():
            if "norm" in path:
                tensor.add_(0.2 * torch.randn_like(tensor))
        if kind == "kl_patched":
            vae.bn.running_mean.normal_(std=0.2)
            vae.bn.running_var.uniform_(0.5, 3)
    return vae


def _wan_name(name, resnets, nested):
    for pattern, wan in WAN_PARTS.items():
        name = re.sub(pattern, wan, name)

    def place(match):
        way, level, index = match[1], int(match[2]), match[3]
        count = resnets + (way == "up")
        index = int(index or count)
        return f"{way}samples." + (
            f"{level}.{way}samples.{index}" if nested else f"{level * (count + 1) + index}"
        )

    name = re.sub(r"(down|up)_blocks\.(\d+)\.(?:resnets\.(\d+)|\w+sampler(?:s\.0)?)", place, name)
    return name.replace("down_blocks", "downsamples")


def native_tensors(vae):
    """Under the names of its makers' own code: LDM's or Wan's."""
    if "z_dim" not in vae.config:
        halves = {"quant_conv": "encoder.", "post_quant_conv": "decoder."}
        return {halves.get(name.split(".")[0], "") + name: one for name, one in vae_tensors(vae).items()}
    nested = vae.config.get("is_residual", False)
    return {
        _wan_name(name, vae.config.num_res_blocks, nested): tensor[:, :, None]
        if tensor.ndim == 4 and re.search(r"conv\w*\.weight", name)
        else tensor
        for name, tensor in vae.state_dict().items()
    }


def save_vae_file(vae, path):
    """As ComfyUI's single file, which for FLUX.2 has diffusers' names."""
    tensors = vae.state_dict() if hasattr(vae, "bn") else native_tensors(vae)
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path)
    return path


def _statistics(vae):
    config = vae.config
    if hasattr(vae, "bn"):
        mean, deviation = vae.bn.running_mean, (vae.bn.running_var + config.batch_norm_eps).sqrt()
    elif "z_dim" in config:
        mean, deviation = torch.tensor(config.latents_mean), torch.tensor(config.latents_std)
    else:
        mean, deviation = torch.tensor(config.shift_factor), torch.tensor(1 / config.scaling_factor)
    return mean.view(-1, 1, 1), deviation.view(-1, 1, 1)


@torch.no_grad()
def encode(vae, pixels):
    """The mean and variance of the latents that a denoiser sees, for RGB pixels in [-1, 1]."""
    if vae.config.get("in_channels") == 4:
        pixels = torch.cat([pixels, torch.ones_like(pixels[:, :1])], dim=1)
    posterior = vae.encode(pixels[:, :, None] if "z_dim" in vae.config else pixels).latent_dist
    moments = [one[:, :, 0] if one.ndim == 5 else one for one in (posterior.mean, posterior.var)]
    if hasattr(vae, "bn"):
        moments = [diffusers.Flux2KleinPipeline._patchify_latents(one) for one in moments]
    mean, deviation = _statistics(vae)
    return (moments[0] - mean) / deviation, moments[1] / deviation**2


@torch.no_grad()
def decode(vae, latents):
    mean, deviation = _statistics(vae)
    latents = latents * deviation + mean
    if hasattr(vae, "bn"):
        latents = diffusers.Flux2KleinPipeline._unpatchify_latents(latents)
    if "z_dim" in vae.config:
        return vae.decode(latents[:, :, None]).sample[:, :3, 0]
    return vae.decode(latents).sample
