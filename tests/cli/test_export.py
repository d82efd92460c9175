import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.support.compare import assert_identical
from tests.support.programs import ROOT, Project, halftune, metadata_of, refusal

MODEL = ROOT / "resources" / "demo" / "base.safetensors"
FORMS = {
    "lora": {"task": "lora"},
    "controlnet": {"task": "controlnet"},
    "embedding": {"task": "embedding", "dataset__trigger": "zork ball"},
    "file": {"task": "full", "adapter__text_encoder": True},
    "folder": {"task": "full", "output__format": "diffusers"},
}


def trained(tmp_path, form, **settings):
    project = Project(
        tmp_path / "project", MODEL, train__steps=3, checkpoint__every=2, **FORMS[form] | settings
    )
    project.train()
    return project


def export(project, *flags, **settings):
    return project.folder / halftune(*project.arguments("export", *flags, **settings)).stdout.strip()


def tensors_in(path):
    files = sorted(path.rglob("*.safetensors")) if path.is_dir() else [path]
    assert files
    return {
        (index, name): value for index, file in enumerate(files) for name, value in load_file(file).items()
    }


def differ(first, second):
    return any(not torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize(
    "form",
    [
        name if name in ("controlnet", "embedding") else pytest.param(name, marks=pytest.mark.full)
        for name in FORMS
    ],
)
def test_a_step_is_exported_as_the_run_did_with_its_checkpoint_or_without(tmp_path, form):
    project = trained(tmp_path, form, train__ema_decay=0.9)
    ending = "" if form in ("controlnet", "folder") else ".safetensors"
    own, out = project.output / f"test-2{ending}", tmp_path / f"out{ending}"
    average = tensors_in(own)
    shutil.rmtree(project.data)
    no_model = {} if FORMS[form]["task"] == "full" else {"model__path": "gone"}

    assert differ(tensors_in(export(project, "--out", out, **no_model)), average)
    assert_identical(tensors_in(out), tensors_in(project.output / f"test{ending}"))
    assert_identical(tensors_in(export(project, "--step", 2, "--out", out)), average)

    live = export(project, output__ema=False)
    assert live.name == f"test-live-3{ending}"
    assert differ(tensors_in(live), tensors_in(project.output / f"test-3{ending}"))
    half = export(project, "--step", 2, output__dtype="bf16")
    assert half.name == f"test-bf16-2{ending}"
    narrowed = {name: value for name, value in tensors_in(half).items() if value.dtype == torch.bfloat16}
    assert narrowed
    assert_identical(narrowed, {name: average[name].bfloat16() for name in narrowed})

    project.checkpoint(2).unlink()
    assert export(project, "--step", 2, model__path="gone") == own
    export(project, "--out", out)
    assert_identical(tensors_in(export(project, "--step", 2, "--out", out)), average)
    assert "format and dtype" in refusal(*project.arguments("export", "--step", 2, output__dtype="fp16"))
    assert "output.ema" in refusal(*project.arguments("export", "--step", 2, output__ema=False))
    for file in [own] if ending else own.rglob("*.*"):
        assert bytes(tmp_path) not in file.read_bytes() and bytes(ROOT) not in file.read_bytes()


def test_the_average_and_the_live_weights_are_those_of_the_checkpoint(tmp_path):
    project = trained(tmp_path, "embedding", train__ema_decay=0.9, output__ema=False)
    saved, name = load_file(project.checkpoint(3)), "text_encoder.added_tokens.weight"
    assert export(project).name == "test-3.safetensors"
    assert export(project, output__ema=True).name == "test-ema-3.safetensors"
    assert_identical(project.exported("test-3"), {"emb_params": saved[f"trainable/{name}"]})
    assert_identical(project.exported("test-ema-3"), {"emb_params": saved[f"ema/{name}"]})


def test_a_whole_model_needs_the_runs_base_and_spares_other_files(tmp_path):
    project = trained(tmp_path, "file")
    other = load_file(MODEL)
    other["model.diffusion_model.out.2.bias"] += 1
    save_file(other, tmp_path / "other.safetensors", metadata_of(MODEL))
    for settings in ({"model__path": tmp_path / "other.safetensors"}, {"model__prediction": "epsilon"}):
        assert "not the model that this run tuned" in refusal(*project.arguments("export", **settings))
    assert "single_file or diffusers" in refusal(*project.arguments("export", "--format", "kohya"))
    as_folder = project.arguments("export", "--format", "diffusers", "--out")
    assert "--format single_file" in refusal(*as_folder, tmp_path / "a.safetensors")

    folder = export(project, "--format", "diffusers", model__path=shutil.copy(MODEL, tmp_path))
    assert folder == project.output / "test-3"
    weights = folder / "unet" / "diffusion_pytorch_model.safetensors"
    assert "inputs" in refusal(*project.arguments("export", "--out", weights, model__path=folder))
    (folder / "vae" / "notes.txt").write_text("mine")
    assert "vae/notes.txt" in refusal(*as_folder, folder)
    assert (folder / "vae" / "notes.txt").exists() and weights.exists()


def test_a_controlnet_is_a_folder_and_says_what_it_is(tmp_path):
    project = trained(tmp_path, "controlnet")
    folder = project.output / "test"
    assert "must be a folder" in refusal(*project.arguments("export", "--out", tmp_path / "a.safetensors"))
    assert "inputs" in refusal(*project.arguments("export", "--out", folder, adapter__init_from=folder))
    for path in (folder, folder / "diffusion_pytorch_model.safetensors"):
        assert json.loads(halftune("inspect", path, "--json").stdout)["kind"] == "a ControlNet"
        sample = ["sample", "--prompt", "a", "--out", tmp_path / "a.png", "--model"]
        assert "is a ControlNet" in refusal(*sample, path)
        assert "is a ControlNet, not a LoRA" in refusal(*sample, MODEL, "--adapter", path)


def test_a_lora_with_names_of_both_formats_passes_for_neither(tmp_path):
    project = trained(tmp_path, "lora")
    project.checkpoint(2).unlink()
    mixed = project.exported("test-2") | {"unet.conv_in.lora_A.weight": torch.zeros(1, 4)}
    save_file(mixed, project.output / "test-2.safetensors")
    for name in ("kohya", "diffusers"):
        assert "not as it was exported" in refusal(
            *project.arguments("export", "--step", 2, "--format", name)
        )
