"""The VAEs of the flow-matching families, against diffusers."""

import gzip
import json

import diffusers
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from tests.support.compare import assert_close
from tests.support.programs import halftune, probe, refusal, shared_data
from tests.support.random_files import write_checkpoint
from tests.support.tiny_vaes import KINDS, decode, encode, native_tensors, save_vae_file, tiny_vae

GIB = 2**30
REAL = {
    "flux1-vae": "flux1-vae",
    "flux2-vae": "flux2-vae",
    "flux2-ae": "flux2-vae",
    "qwen-image-vae": "qwen-image-vae",
    "qwen-image-2.1-vae": "qwen-image-2.1-vae",
}


def example(vae, batch=2, height=64, width=96):
    """Inputs for the probe, and diffusers' answers."""
    generator = torch.Generator().manual_seed(0)
    pixels = torch.rand(batch, 3, height, width, generator=generator) * 2 - 1
    mean, variance = encode(vae, pixels)
    latents = torch.randn(mean.shape, generator=generator)
    return {"pixels": pixels, "latents": latents}, {
        "mean": mean,
        "variance": variance,
        "decoded": decode(vae, latents),
    }


def failure(path):
    with pytest.raises(AssertionError) as caught:
        probe("vae", path=path, side=64)
    return str(caught.value)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [*((kind, {}) for kind in KINDS), ("kl_patched", {"decoder_block_out_channels": (32, 32, 32, 96)})],
)
def test_moments_and_decoding_from_a_folder_and_from_files_in_both_dialects(kind, changes, tmp_path):
    vae = tiny_vae(kind, **changes)
    vae.save_pretrained(tmp_path / "vae")
    save_file(native_tensors(vae), tmp_path / "native.safetensors")
    inputs, expected = example(vae)
    for name in ("vae", "vae/diffusion_pytorch_model.safetensors", "native.safetensors"):
        assert_close(probe("vae", inputs, path=tmp_path / name), expected)
        facts = probe("vae", path=tmp_path / name, side=64)
        assert facts["unused"] == facts["warnings"] == 0
    small = probe("vae", inputs, path=tmp_path, small=True)
    assert all(small[name].shape == expected[name].shape and small[name].isfinite().all() for name in small)


@pytest.mark.parametrize("kind", ["wan", "wan_rgba"])
def test_a_tall_image_is_decoded_in_bands_without_seams(kind, tmp_path):
    vae = tiny_vae(kind, num_res_blocks=2)
    inputs, expected = example(vae, batch=1, height=1184, width=32)
    decoded = probe("vae", inputs, path=save_vae_file(vae, tmp_path / "vae.safetensors"))["decoded"]
    assert (decoded - expected["decoded"]).abs().max() < 1e-4


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("kl_shifted", {"norm_num_groups": 4, "scaling_factor": 1.5, "shift_factor": -0.3}),
        ("wan", {"latents_mean": [0.5] * 16, "latents_std": [2.0] * 16}),
        ("wan_rgba", {"temperal_downsample": [True, False, True, False]}),
    ],
)
def test_a_folders_own_configuration_is_followed(kind, changes, tmp_path):
    vae = tiny_vae(kind, **changes)
    vae.save_pretrained(tmp_path)
    inputs, expected = example(vae, batch=1)
    assert_close(probe("vae", inputs, path=tmp_path), expected)


@pytest.mark.parametrize("name", REAL)
def test_a_real_list_opens_whole_and_a_megapixel_fits_a_small_gpu(name, tmp_path):
    with gzip.open(shared_data(f"flow/tensors/{name}.txt.gz"), "rt") as lines:
        shapes = {row[0]: json.loads(row[1]) for row in (line.split("\t") for line in lines)}
    config = json.loads(shared_data(f"flow/configs/{REAL[name]}.json").read_text())
    with torch.device("meta"):
        vae = getattr(diffusers, config["_class_name"]).from_config(config)
    written = vae.state_dict() if name == "flux2-vae" else native_tensors(vae)
    assert {key: list(tensor.shape) for key, tensor in written.items()} == shapes

    (tmp_path / "config.json").write_text(json.dumps(config))
    path = write_checkpoint(tmp_path / "diffusion_pytorch_model.safetensors", shapes, hollow=True)
    for place in (path, tmp_path):
        facts = probe("vae", path=place, side=1024, tile=512 if "flux" in name else 1024)
        print({key: round(facts[key].item() / GIB, 2) for key in ("encoding", "decoding")})
        assert facts["unused"] == facts["warnings"] == 0
        assert max(facts["encoding"], facts["decoding"]) < 3 * GIB


def test_lookalikes_and_damaged_files_are_refused(tmp_path):
    wan, shifted, patched = tiny_vae("wan"), tiny_vae("kl_shifted"), tiny_vae("kl_patched")
    assert "VAE of Wan" in failure(save_vae_file(wan, tmp_path / "Wan2_1_VAE_bf16.safetensors"))
    assert "VAE of SD3" in failure(save_vae_file(shifted, tmp_path / "sd3.5_vae.safetensors"))
    assert probe("vae", path=save_vae_file(wan, tmp_path / "swan.safetensors"), side=64)["unused"] == 0
    diffusers.AutoencoderKLWan(base_dim=8).save_pretrained(tmp_path / "video")
    assert "Wan's video VAE" in failure(tmp_path / "video")
    tiny_vae("wan", z_dim=48).save_pretrained(tmp_path / "wide")
    assert "48 latent channels" in failure(tmp_path / "wide")
    patched.bn.running_var[3] = -1
    assert "damaged" in failure(save_vae_file(patched, tmp_path / "damaged.safetensors"))


def test_stable_diffusion_refuses_a_flow_models_vae(project, tmp_path):
    path = save_vae_file(tiny_vae("wan"), tmp_path / "vae.safetensors")
    assert "for a flow-matching model" in refusal(*project.arguments("train", model__vae=path))


@pytest.mark.full
@pytest.mark.parametrize(("kind", "side"), [("anima", 640), ("qwen_image", 1280)])
def test_a_large_sample_is_not_decoded_in_tiles(tiny_flow, kind, side, tmp_path):
    """A tile lacks what attention brings from the rest of the image, which shifts its colours."""
    model = tiny_flow(kind)
    request = {"prompt": "a fox", "width": side, "height": side, "steps": 2, "guidance": 1, "seed": 3}
    theirs = model.generate(model.pipeline(), **request).image
    flags = [word for name, value in request.items() for word in (f"--{name}", value)]
    halftune("sample", "--model", model.file, *flags, "--precision", "fp32", "--out", tmp_path / "a.png")
    assert np.abs(np.asarray(Image.open(tmp_path / "a.png"), int) - np.asarray(theirs, int)).max() <= 1
