"""Hollow files with the real names and shapes: recognising them reads no weights."""

import shutil

import pytest

from tests.full_size.real_names import checkpoint_shapes, toolkit
from tests.support.programs import Project, refusal, shared_data
from tests.support.random_files import write_checkpoint


@pytest.fixture
def project_of(tmp_path):
    def make(shapes):
        model = write_checkpoint(tmp_path / "model.safetensors", shapes, hollow=True)
        return Project(tmp_path / "project", model)

    return make


@pytest.mark.parametrize(
    "family, text_modules, default, every", [("sd1", 72, 192, 278), ("sdxl", 264, 722, 788)]
)
def test_no_name_is_missing_or_unused(project_of, family, text_modules, default, every):
    project = project_of(checkpoint_shapes(family))
    report = project.check(adapter__text_encoder=True)
    assert (report["model"]["family"], report["model"]["prediction"], report["warnings"]) == (
        family,
        "epsilon",
        [],
    )
    assert report["adapter"]["modules"] == default + text_modules
    assert project.check(adapter__targets="all")["adapter"]["modules"] == every


@pytest.mark.parametrize("clip", ["CLIP-v2-SD", "CLIP-v2-WD"])
def test_sd2_is_a_guess_until_a_yaml_file_says(project_of, tmp_path, clip):
    project = project_of(checkpoint_shapes("sd2", clip=clip))
    report = project.check(adapter__text_encoder=True)
    assert (report["model"]["family"], report["adapter"]["modules"]) == ("sd2", 192 + 138)
    assert ["is a guess" in warning for warning in report["warnings"]] == [True]
    for name, prediction, resolution in [("v2-inference-v", "v", 768), ("v2-inference", "epsilon", 512)]:
        shutil.copy(shared_data(f"configs/ldm_yaml/{name}.yaml"), tmp_path / "model.yaml")
        report = project.check()
        assert (report["model"]["prediction"], report["model"]["resolution"], report["warnings"]) == (
            prediction,
            resolution,
            [],
        )


def test_novelai_names_and_an_ema_copy(project_of):
    shapes = {name.replace("text_model.", ""): shape for name, shape in checkpoint_shapes("sd1").items()}
    shapes |= toolkit("UNET-v1-EMA", "model_ema.diffusion_model") | {"model_ema.decay": [], "betas": [1000]}
    assert project_of(shapes).check()["warnings"] == []


def test_markers_and_strays(project_of):
    strays = {"odd.lora_down.weight": [2], "cond_stage_model.transformer.embeddings.position_ids": [1, 77]}
    report = project_of(checkpoint_shapes("sdxl") | {"v_pred": [0], "ztsnr": [0]} | strays).check()
    assert (report["model"]["prediction"], report["model"]["zero_terminal_snr"]) == ("v", True)
    assert ["unused: odd.lora_down.weight" in warning for warning in report["warnings"]] == [True]


@pytest.mark.parametrize(
    "shapes, words",
    [
        (lambda: checkpoint_shapes("sdxl", unet="UNET-XL-Refiner"), "the SDXL refiner"),
        (lambda: checkpoint_shapes("sd1", unet="UNET-v1-Inpainting"), "an inpainting model"),
        (lambda: checkpoint_shapes("sd2", unet="UNET-v2-Inpainting"), "an inpainting model"),
        (lambda: checkpoint_shapes("sdxl") | {"edm_mean": [4], "edm_std": [4]}, "Playground"),
        (lambda: {"model.diffusion_model.double_blocks.0.img_attn.qkv.weight": [9216, 3072]}, "a FLUX model"),
        (lambda: toolkit("ControlNet-v1-SD", "control_model."), "a ControlNet"),
        (lambda: toolkit("VAE-v1-SD"), "a VAE"),
        (
            lambda: {name: shape for name, shape in checkpoint_shapes("sd1").items() if "first" not in name},
            "model.vae",
        ),
    ],
)
def test_refused_files(project_of, shapes, words):
    assert words in refusal(*project_of(shapes()).arguments("check"))


@pytest.mark.parametrize(
    "name, words",
    [("sd15-inpaint", "inpainting"), ("sdxl-inpaint", "inpainting"), ("sdxl-refiner", "refiner")],
)
def test_refused_folders(name, words):
    assert words in refusal("inspect", shared_data(f"configs/refuse/{name}"))
