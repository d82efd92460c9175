"""The VAE: 64x64 pictures to 16x16 latents and back."""

from pathlib import Path
from random import Random

import torch
from diffusers import AutoencoderKL
from torch import Tensor
from torch.nn import functional

from tools.demo.canvas import SIDE
from tools.demo.pictures import draw, draw_clutter, random_content, to_pixels
from tools.demo.training import Stage, train

DOWNSCALE = 4
LATENT_SCALE = 1.5
LOG_VARIANCE = -9.0
CROP_SIDE = 32

# Crops are cheap, so both halves learn on them. The decoder then sharpens on whole pictures.
AUTOENCODER_STAGE = Stage("autoencoder", steps=3000, learning_rate=5e-3, average_decay=0.98)
DECODER_STAGE = Stage("decoder", steps=3500, learning_rate=3e-3, average_decay=0.98)


def random_pixels(random: Random, count: int, clutter_share: float) -> Tensor:
    return to_pixels(
        [
            draw_clutter(random)
            if random.random() < clutter_share
            else draw(random_content(random), random, anywhere=True)
            for _ in range(count)
        ]
    )


def random_crop(picture: Tensor, random: Random) -> Tensor:
    top, left = (random.randrange(0, SIDE - CROP_SIDE + 1, DOWNSCALE) for _ in range(2))
    return picture[:, top : top + CROP_SIDE, left : left + CROP_SIDE]


def reconstruction_loss(vae: AutoencoderKL, latents: Tensor, pixels: Tensor) -> Tensor:
    # The noise teaches the decoder to forgive the denoiser's small errors.
    error: Tensor = vae.decode(latents + 0.015 * torch.randn_like(latents)).sample - pixels
    edge_error = error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
    return error.abs().mean() + 4 * error.square().mean() + 0.5 * edge_error


def new_autoencoder() -> AutoencoderKL:
    torch.manual_seed(0)
    return AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        block_out_channels=(16, 24, 48),
        layers_per_block=1,
        latent_channels=4,
        norm_num_groups=4,
        sample_size=SIDE,
        scaling_factor=LATENT_SCALE,
    ).to(memory_format=torch.channels_last)


def trained_autoencoder(work: Path) -> AutoencoderKL:
    vae = new_autoencoder()

    def batch_loss(random: Random) -> Tensor:
        pictures = random_pixels(random, count=4, clutter_share=0.35)
        pixels = torch.stack([random_crop(picture, random) for picture in pictures])
        posterior = vae.encode(pixels).latent_dist
        # Left free, so small a model drops colour. Three channels therefore stay near a thumbnail.
        thumbnail_loss = functional.mse_loss(posterior.mean[:, :3], functional.avg_pool2d(pixels, DOWNSCALE))
        prior_loss: Tensor = (
            posterior.mean[:, 3].square().mean() + (posterior.logvar - LOG_VARIANCE).square().mean()
        )
        return reconstruction_loss(vae, posterior.mean, pixels) + 0.5 * thumbnail_loss + 0.005 * prior_loss

    train(AUTOENCODER_STAGE, vae, batch_loss, work)
    return vae.requires_grad_(False)


def sharpen_decoder(vae: AutoencoderKL, work: Path) -> None:
    """Leaves the encoder alone, so the denoiser can be trained before, after or at the same time."""

    def batch_loss(random: Random) -> Tensor:
        pixels = random_pixels(random, count=2, clutter_share=0.6)
        return reconstruction_loss(vae, vae.encode(pixels).latent_dist.mean, pixels)

    train(DECODER_STAGE, vae.decoder.requires_grad_(True), batch_loss, work)
    vae.requires_grad_(False)
