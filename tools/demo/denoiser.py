"""The UNet. It predicts v, which at this size gets the colours right far sooner than epsilon does."""

from pathlib import Path
from random import Random

import torch
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
from torch import Tensor
from torch.nn import functional
from transformers import CLIPTextModel, CLIPTokenizer

from tools.demo.autoencoder import DOWNSCALE, LATENT_SCALE
from tools.demo.canvas import SIDE
from tools.demo.captions import caption
from tools.demo.pictures import Content, draw, random_content, to_pixels
from tools.demo.text_encoder import WIDTH, token_ids
from tools.demo.training import Stage, train

PICTURES = 2500
BATCH_SIZE = 12

STAGE = Stage("denoiser", steps=2600, learning_rate=5e-3, average_decay=0.98)


def encoded_pictures(vae: AutoencoderKL, work: Path) -> list[tuple[Content, Tensor]]:
    random = Random("pictures")
    contents = [random_content(random) for _ in range(PICTURES)]
    cache = work / "latents.pt"
    if not cache.exists():
        means = [vae.encode(to_pixels([draw(content, random)])).latent_dist.mean for content in contents]
        torch.save(torch.cat(means) * LATENT_SCALE, cache)
    return list(zip(contents, torch.load(cache), strict=True))


def new_denoiser() -> UNet2DConditionModel:
    torch.manual_seed(0)
    unet = UNet2DConditionModel(
        sample_size=SIDE // DOWNSCALE,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(32, 48, 64),
        layers_per_block=1,
        attention_head_dim=2,
        cross_attention_dim=WIDTH,
        norm_num_groups=8,
    )
    # As in the original, every residual branch starts silent.
    for name, parameter in unet.named_parameters():
        if name.split(".")[-2] in ("conv2", "proj_out", "conv_out"):
            torch.nn.init.zeros_(parameter)
    return unet.to(memory_format=torch.channels_last)


def trained_denoiser(
    vae: AutoencoderKL, tokenizer: CLIPTokenizer, text_encoder: CLIPTextModel, work: Path
) -> UNet2DConditionModel:
    examples = encoded_pictures(vae, work)
    unet = new_denoiser()
    schedule = DDPMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear")

    def batch_loss(random: Random) -> Tensor:
        batch = random.sample(examples, BATCH_SIZE)
        ids = token_ids(tokenizer, [caption(content, random) for content, _ in batch])
        latents = torch.stack([latent for _, latent in batch])
        # One timestep from each equal share of the schedule steadies the gradient.
        shares = (torch.arange(BATCH_SIZE) + torch.rand(BATCH_SIZE)) / BATCH_SIZE
        timesteps = (shares * (len(schedule) - 1)).round().long()
        noise = torch.randn_like(latents)
        noisy = schedule.add_noise(latents, noise, timesteps).contiguous(memory_format=torch.channels_last)
        prediction = unet(noisy, timesteps, text_encoder(ids).last_hidden_state).sample
        return functional.mse_loss(prediction, schedule.get_velocity(latents, noise, timesteps))

    train(STAGE, unet, batch_loss, work)
    return unet.requires_grad_(False)
