"""Redraws the demo's pictures and retrains its base model. It takes about an hour of one core.

It needs the Python environment of `./run test`, and a folder with CLIP's vocab.json and merges.txt:

    .deps/venv/bin/python -m tools.demo --vocabulary FOLDER --work SCRATCH
    .deps/venv/bin/python -m tools.demo.examples    # the other tasks' images
"""

import argparse
from pathlib import Path
from random import Random

import torch

from tools.demo.autoencoder import sharpen_decoder, trained_autoencoder
from tools.demo.canvas import SIDE
from tools.demo.denoiser import trained_denoiser
from tools.demo.pictures import DEMO_FOLDER, write_subject_pictures
from tools.demo.text_encoder import load_tokenizer, trained_text_encoder
from tools.single_file import save_single_file

METADATA = {
    "modelspec.title": "Halftune demo base",
    "modelspec.prediction_type": "v",
    "modelspec.resolution": f"{SIDE}x{SIDE}",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.demo", description=__doc__)
    parser.add_argument(
        "--vocabulary", type=Path, required=True, help="folder of CLIP's vocab.json and merges.txt"
    )
    parser.add_argument(
        "--work", type=Path, required=True, help="folder for checkpoints; a second run resumes"
    )
    parser.add_argument("--out", type=Path, default=DEMO_FOLDER, help="default: the repository's demo folder")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    arguments.work.mkdir(parents=True, exist_ok=True)
    torch.set_flush_denormal(True)

    tokenizer = load_tokenizer(arguments.vocabulary)
    write_subject_pictures(arguments.out / "pictures", Random(0))
    text_encoder = trained_text_encoder(tokenizer, arguments.work)
    vae = trained_autoencoder(arguments.work)
    unet = trained_denoiser(vae, tokenizer, text_encoder, arguments.work)
    sharpen_decoder(vae, arguments.work)

    path = arguments.out / "base.safetensors"
    save_single_file(path, "sd1", unet, vae, [text_encoder], torch.float16, metadata=METADATA)
    print(f"wrote {path} ({path.stat().st_size:,} bytes)")


if __name__ == "__main__":
    main()
