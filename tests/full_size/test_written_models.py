"""Whole models of the real sizes, through both layouts."""

import shutil

import pytest
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from safetensors import safe_open
from transformers import CLIPTextConfig

from tests.full_size.real_names import checkpoint_shapes
from tests.support.programs import halftune, metadata_of, shared_data
from tests.support.random_files import write_checkpoint

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("large")]


def shapes_in(path):
    with safe_open(path, "pt") as file:
        return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118


def structure(kind, folder):
    """What diffusers builds from a configuration, with what the shapes do not tell."""
    with torch.device("meta"):
        module = kind.from_config(kind.load_config(folder))
    facts = {
        name: [vars(part).get(key) for key in ("heads", "num_groups", "eps", "upcast_attention")]
        for name, part in module.named_modules()
    }
    shapes = {name: list(tensor.shape) for name, tensor in module.state_dict().items()}
    return shapes, {name: [fact or None for fact in row] for name, row in facts.items()}, module.config


@pytest.mark.parametrize("family, real", [("sd1", "sd15"), ("sd2", "sd21"), ("sdxl", "sdxl-base")])
def test_names_shapes_and_configurations_are_those_of_real_models(tmp_path, family, real):
    shapes, configs = checkpoint_shapes(family), shared_data(f"configs/{real}")
    model = write_checkpoint(tmp_path / "model.safetensors", shapes, hollow=True)
    module = "lora_unet_mid_block_attentions_0_proj_in"
    lora = {f"{module}.lora_down.weight": [4, 1280], f"{module}.lora_up.weight": [1280, 4]}
    adapter = ["--adapter", write_checkpoint(tmp_path / "lora.safetensors", lora)]
    folder, file = tmp_path / "folder", tmp_path / "file.safetensors"
    prediction = "v" if family == "sd2" else "epsilon"
    try:
        halftune("merge", "--model", model, *adapter, "--prediction", prediction, "--out", folder)
        for name, kind in (("unet", UNet2DConditionModel), ("vae", AutoencoderKL)):
            ours, theirs = structure(kind, folder / name), structure(kind, configs / name)
            assert shapes_in(folder / name / "diffusion_pytorch_model.safetensors") == theirs[0]
            assert ours[:2] == theirs[:2]
            assert all(ours[2].get(key) == theirs[2].get(key) for key in ("sample_size", "scaling_factor"))
        for path in configs.glob("text_encoder*"):
            ours, theirs = (CLIPTextConfig.from_pretrained(at) for at in (folder / path.name, path))
            for key in (
                "architectures",
                "hidden_act",
                "hidden_size",
                "num_attention_heads",
                "num_hidden_layers",
            ):
                assert getattr(ours, key) == getattr(theirs, key)

        halftune("merge", "--model", folder, *adapter, "--out", file)
        # The rest is the noise schedule, which every program computes anew.
        weights = {name: shape for name, shape in shapes.items() if "." in name}
        assert shapes_in(file) == weights | ({"v_pred": [0]} if family == "sd2" else {})
        assert "halftune.config" not in metadata_of(file)
    finally:
        shutil.rmtree(tmp_path)
