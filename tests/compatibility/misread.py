"""Inputs that release 0.1.0 read otherwise, and the checkpoints that it made of them.

To record a new one: python -m tests.compatibility.misread PROGRAM, where PROGRAM is that release's.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

from tests.compatibility.release import RELEASES, STOPPED_AT, STORED_PLACE
from tests.reference.test_model_files import UNET, rewritten
from tests.support.programs import Project
from tests.support.quantised_files import FP8, quantised
from tests.support.tiny_language_models import TextProject

RELEASE = RELEASES / "0.1.0"
CHECKPOINTS = Path(__file__).parent / "misread"
SD1, LLAMA = RELEASE / "models" / "sd1.safetensors", RELEASE / "models" / "llama"
SMALL = {"adapter__rank": 1, "adapter__targets": ["*.0.*attn*q*"], "train__steps": 4}


def kohya_root(folder):
    places = ["img/2_sks ball/a", "reg/1_ball/b", "model/sample/c", "masks/a"]
    for index, place in enumerate(places):
        (folder / "data" / place).parent.mkdir(parents=True)
        shutil.copy(RELEASE / "pictures" / f"{index}.png", folder / "data" / f"{place}.png")
    (folder / "data" / "captions.csv").write_text("file_name,text\nimg/2_sks ball/a.png,a red ball\n")
    return Project(folder, shutil.copy(SD1, folder), folder / "data", **SMALL)


def hub_folder(folder):
    (folder / "data").mkdir(parents=True)
    (folder / "data" / "README.md").write_text("---\nlicense: mit\n---\n# Chats\n\nOf a lighthouse.\n")
    records = (RELEASE / "chats.jsonl").read_text().splitlines(keepends=True)
    (folder / "data" / "train.jsonl").write_text("".join(records[:4]))
    (folder / "data" / "test.jsonl").write_text("".join(records[4:]))
    return TextProject(folder, shutil.copytree(LLAMA, folder / "model"), folder / "data", **SMALL)


def scaled_checkpoint(folder):
    folder.mkdir(parents=True)
    unet = {name: tensor.float() for name, tensor in load_file(SD1).items() if name.startswith(UNET)}
    stored = quantised(unet, "old")[0] | {UNET + "scaled_fp8": torch.zeros(2).to(FP8)}
    model = rewritten(SD1, folder / "scaled.safetensors", stored)
    data = shutil.copytree(RELEASE / "pictures", folder / "data")
    return Project(folder, model, data, precision__base="fp32", **SMALL)


def scaled_folder(folder):
    model = shutil.copytree(LLAMA, folder / "model")
    weights = {name: tensor.float() for name, tensor in load_file(LLAMA / "model.safetensors").items()}
    rewritten(LLAMA / "model.safetensors", model / "model.safetensors", quantised(weights, "new")[0])
    data = shutil.copy(RELEASE / "chats.jsonl", folder)
    return TextProject(folder, model, data, precision__base="fp32", **SMALL)


def begun(make, folder):
    """The project, as that release left it."""
    project = make(folder)
    project.checkpoint(STOPPED_AT).parent.mkdir(parents=True)
    shutil.copy(CHECKPOINTS / f"{make.__name__}.checkpoint", project.checkpoint(STOPPED_AT))
    return project


def record(program):
    os.environ |= {"XDG_CACHE_HOME": str(STORED_PLACE), "XDG_DATA_HOME": str(STORED_PLACE)}
    for make in (kohya_root, hub_folder, scaled_checkpoint, scaled_folder):
        target = CHECKPOINTS / f"{make.__name__}.checkpoint"
        if not target.exists():
            project = make(STORED_PLACE / make.__name__)
            subprocess.run([program, *project.arguments("train", "--stop-after", STOPPED_AT)], check=True)
            shutil.copy(project.checkpoint(STOPPED_AT), target)


if __name__ == "__main__":
    STORED_PLACE.mkdir()
    try:
        record(sys.argv[1])
    finally:
        shutil.rmtree(STORED_PLACE)
