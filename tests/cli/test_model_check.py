"""`halftune gpu-check --model`."""

import os
import shutil

import torch
from safetensors.torch import load_file, save_file

from tests.support.programs import ROOT, halftune, refusal


def verdicts(report):
    return [line.split()[0] for line in report.splitlines() if line.startswith(("ok ", "FAIL ", "skip "))]


def test_on_a_cpu_it_samples_and_trains_and_names_nothing_private(tmp_path):
    (tmp_path / "home of alice").mkdir()
    model = shutil.copy(
        ROOT / "resources/demo/base.safetensors", tmp_path / "home of alice/secret.safetensors"
    )
    report = halftune("gpu-check", "--model", model, "--out", tmp_path / "samples").stdout
    print(report)
    assert verdicts(report) == ["ok", "ok", "skip"] and "No GPU was checked" in report
    assert [word for word in ("alice", "secret", "/") if word in report] == []
    assert sorted(os.listdir(tmp_path / "samples")) == ["fast-0.png", "fast-24.png"]


def test_a_companion_that_is_only_found_is_not_named_either(tiny_flow, tmp_path):
    model, models = tiny_flow("klein"), tmp_path / "O'Brien, Ann (2)" / "models"
    files = {"diffusion_models": model.file, "text_encoders": model.text_encoder_file, "vae": model.vae_file}
    for folder, file in files.items():
        (models / folder).mkdir(parents=True)
        shutil.copy(file, models / folder / "secret.safetensors")
    transformer = models / "diffusion_models" / "secret.safetensors"
    report = halftune("gpu-check", "--model", transformer, "--variant", "base").stdout
    assert "is taken for the text encoder" in report
    assert [word for word in ("Brien", "Ann", "secret") if word in report] == []


def test_on_a_gpu_it_compares_the_fast_path_with_the_plain_one(tiny_text, gpu):
    report = halftune("gpu-check", "--model", tiny_text("llama3").folder).stdout
    print(report)
    assert verdicts(report) == ["ok"] * 3 and "warning" not in report and report.endswith("Passed.\n")


def test_a_damaged_model_fails_with_a_report_that_names_no_path(tiny_text, tmp_path):
    model = shutil.copytree(tiny_text("llama3").folder, tmp_path / "alice" / "model")
    weights = load_file(model / "model.safetensors")
    weights["model.layers.0.mlp.up_proj.weight"][0] = torch.nan
    weights["stray.weight"] = torch.zeros(1)
    save_file(weights, model / "model.safetensors", {"format": "pt"})
    report = halftune("gpu-check", "--model", model, status=1).stdout
    print(report)
    assert verdicts(report) == ["FAIL", "FAIL", "skip"] and "holds NaN" in report
    assert "stray" in report and "alice" not in report
    assert "absent" in refusal("gpu-check", "--model", tmp_path / "absent")
