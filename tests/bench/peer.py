"""The diffusers side of the benchmark, in a process of its own: `write FILE` or `train STEPS`."""

import sys

import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from peft import LoraConfig
from transformers import CLIPTextConfig, CLIPTextModel

from tests.bench.contenders import finish_step
from tests.support.random_files import write_checkpoint
from tools.single_file import single_file_tensors


def sd15_unet():
    return UNet2DConditionModel(cross_attention_dim=768, attention_head_dim=8)


def write(path):
    with torch.device("meta"):
        vae = AutoencoderKL(
            block_out_channels=(128, 256, 512, 512),
            down_block_types=("DownEncoderBlock2D",) * 4,
            up_block_types=("UpDecoderBlock2D",) * 4,
            layers_per_block=2,
        )
        text_encoder = CLIPTextModel(
            CLIPTextConfig(hidden_size=768, intermediate_size=3072, num_attention_heads=12)
        )
        tensors = single_file_tensors("sd1", sd15_unet(), vae, [text_encoder])
    write_checkpoint(path, {name: list(tensor.shape) for name, tensor in tensors.items()})


def train(steps):
    unet = sd15_unet().requires_grad_(False)
    unet.add_adapter(LoraConfig(r=16, lora_alpha=16, target_modules=["to_q", "to_k", "to_v", "to_out.0"]))
    parameters = [parameter for parameter in unet.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)
    latents, context = torch.randn(1, 4, 64, 64), torch.randn(1, 77, 768)
    for _ in range(int(steps)):
        noise = torch.randn_like(latents)
        prediction = unet(latents + noise, torch.randint(1000, (1,)), context).sample
        loss = torch.nn.functional.mse_loss(prediction, noise)
        finish_step(loss, parameters, optimizer)


if __name__ == "__main__":
    {"write": write, "train": train}[sys.argv[1]](sys.argv[2])
