"""What the ControlNet, embedding and DreamBooth tasks start from."""

import pytest
import torch
from diffusers import ControlNetModel
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file

from tests.support.programs import PICTURES, draw_pictures

TOKEN = "<toy>"
EXITS = ("controlnet_down_blocks", "controlnet_mid_block")
CLASS_PICTURES = [(64, 64, "a toy"), (80, 48, "a wooden toy"), (64, 64, "an old toy")]


def slow(*values):
    """A case that only `./run test --full` runs."""
    return pytest.param(*values, marks=pytest.mark.full)


def used_controlnet(unet):
    """As after some training: unlike the UNet, and with exits that let gradients through."""
    torch.manual_seed(3)
    net = ControlNetModel.from_unet(unet, conditioning_embedding_out_channels=(8, 8, 16, 24))
    with torch.no_grad():
        for name, parameter in net.named_parameters():
            hint_weight = name.startswith("controlnet_cond") and parameter.dim() == 4
            # PyTorch's own start all but erases the control on its way through eight layers.
            spread = 1.5 / parameter[0].numel() ** 0.5 if hint_weight else 0.01
            parameter += torch.randn_like(parameter) * (0.1 if name.startswith(EXITS) else spread)
    return net


def save_embedding(path, family, vectors):
    generator = torch.Generator().manual_seed(4)
    widths = {"clip_l": 32, "clip_g": 48} if family == "sdxl" else {"emb_params": 32}
    save_file({key: 0.02 * torch.randn(vectors, widths[key], generator=generator) for key in widths}, path)
    return path


def draw_controls(folder, pictures=PICTURES):
    """Coloured, lopsided and unlike the images, so that any mix-up shows."""
    draw_pictures(folder, pictures)
    for path in folder.glob("*.png"):
        ImageOps.invert(Image.open(path)).rotate(180).save(path)
        path.with_suffix(".txt").unlink()
    return folder


def draw_class_pictures(folder):
    draw_pictures(folder, CLASS_PICTURES)
    for path in folder.glob("*.png"):
        ImageOps.invert(Image.open(path)).save(path)
    return folder


def class_dataset(folder, **more):
    """The settings that add it as a project's second dataset."""
    return {f"dataset__1__{key}": value for key, value in ({"path": folder, "prior": True} | more).items()}


def stored(checkpoint, prefix="trainable/", suffix=""):
    return {
        name.removeprefix(prefix).removesuffix(suffix): tensor
        for name, tensor in load_file(checkpoint).items()
        if name.startswith(prefix) and name.endswith(suffix)
    }
