"""The diffusers side of the flow benchmarks, in a process of its own: FAMILY STEPS DTYPE [recompute]."""

import sys

import diffusers
import torch
from peft import LoraConfig

from tests.bench.contenders import finish_step
from tests.support.compare import DTYPES

SIDE, TEXT_TOKENS = 256, 512
TRANSFORMERS = {
    "klein_4b": lambda: diffusers.Flux2Transformer2DModel(
        num_layers=5,
        num_single_layers=20,
        num_attention_heads=24,
        joint_attention_dim=7680,
        guidance_embeds=False,
    ),
    # Resizing its mask of zeros would take torchvision, so that is a 17th channel here.
    "anima": lambda: diffusers.CosmosTransformer3DModel(
        in_channels=17,
        num_attention_heads=16,
        rope_scale=(1, 4, 4),
        concat_padding_mask=False,
        extra_pos_embed_type=None,
    ),
}


def klein_prediction(transformer, noisy, sigma):
    tokens = noisy.view(1, -1, transformer.config.in_channels)
    text = torch.randn(1, TEXT_TOKENS, transformer.config.joint_attention_dim, dtype=noisy.dtype)
    ids = {"img_ids": torch.rand(tokens.shape[1], 4), "txt_ids": torch.rand(TEXT_TOKENS, 4)}
    return transformer(tokens, text, sigma, **ids).sample


def anima_prediction(transformer, noisy, sigma):
    latents = noisy.view(1, -1, 1, SIDE // 8, SIDE // 8)
    text = torch.randn(1, TEXT_TOKENS, transformer.config.text_embed_dim, dtype=noisy.dtype)
    return transformer(torch.cat([latents, torch.zeros_like(latents[:, :1])], dim=1), sigma, text).sample


# With the number of an image's latent values.
PREDICTIONS = {"klein_4b": (klein_prediction, SIDE**2 // 2), "anima": (anima_prediction, SIDE**2 // 4)}


def train(family, steps, dtype, recompute=None):
    torch.set_default_dtype(DTYPES[dtype])
    transformer = TRANSFORMERS[family]().requires_grad_(False).train()
    torch.set_default_dtype(torch.float32)
    linears = [name for name, layer in transformer.named_modules() if isinstance(layer, torch.nn.Linear)]
    targets = [name for name in linears if ".attn" in name]
    transformer.add_adapter(LoraConfig(r=16, lora_alpha=16, target_modules=targets))
    if recompute:
        transformer.enable_gradient_checkpointing()
    parameters = [parameter for parameter in transformer.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)
    predict, values = PREDICTIONS[family]
    for _ in range(int(steps)):
        (clean, noise), sigma = torch.randn(2, values), torch.rand(1)
        prediction = predict(transformer, clean.lerp(noise, sigma).to(DTYPES[dtype]), sigma.to(DTYPES[dtype]))
        finish_step(
            torch.nn.functional.mse_loss(prediction.float().flatten(), noise - clean), parameters, optimizer
        )


if __name__ == "__main__":
    train(*sys.argv[1:])
