"""timm's side of test_captioners.py: MODEL PIXELS LOGITS. The pixels are squares of RGB bytes."""

import sys

import timm
import torch
from safetensors.torch import load_file, save_file


def write_logits(folder, pixels, logits):
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    mean, deviation = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    inputs = {name: (image / 255 - mean) / deviation for name, image in load_file(pixels).items()}
    with torch.no_grad():
        save_file(
            {name: model(rgb.permute(2, 0, 1)[None, [2, 1, 0]]) for name, rgb in inputs.items()}, logits
        )


if __name__ == "__main__":
    write_logits(*sys.argv[1:])
