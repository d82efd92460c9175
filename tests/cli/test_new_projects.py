"""`init` and `check` for each task."""

import json

import pytest
from safetensors.torch import load_file

from tests.support.programs import PICTURES, ROOT, draw_pictures, halftune, refusal
from tests.support.tiny_language_models import STORY


def init(tiny, folder, *flags):
    draw_pictures(folder / "photos")
    halftune("init", "dog", "--model", tiny("sd1").folder, "--data", "photos", *flags, cwd=folder)
    return json.loads(halftune("check", folder / "dog", "--json").stdout), halftune(
        "check", folder / "dog"
    ).stdout


def test_a_controlnet_is_told_with_its_controls(tiny, tmp_path):
    draw_pictures(tmp_path / "depth")
    report, text = init(tiny, tmp_path, "--task", "controlnet", "--controls", "depth")
    assert (report["task"], report["warnings"]) == ("controlnet", [])
    assert [image["control"] for image in report["images"]] == [
        image["path"].replace("/photos/", "/depth/") for image in report["images"]
    ]
    assert f"Controls   {len(PICTURES)} from files" in text and "LoRA" not in text
    assert (
        "Canny edges (100 to 200)" in halftune("check", tmp_path / "dog", "--set", "dataset.controls=").stdout
    )


def test_an_embedding_is_told_with_its_word(tiny, tmp_path):
    report, text = init(tiny, tmp_path, "--task", "embedding", "--trigger", "sks dog")
    assert (report["task"], report["warnings"]) == ("embedding", [])
    assert 'Embedding  the word "sks"' in text


def test_a_whole_model_is_told_with_the_regularization_images_to_come(tiny, tmp_path):
    report, text = init(tiny, tmp_path, "--task", "full", "--trigger", "sks dog", "--class-prompt", "a dog")
    assert (report["task"], report["class_pictures_to_draw"]) == ("full", 24)
    assert [(image["prior"], image["control"]) for image in report["images"]] == [(False, None)] * len(
        PICTURES
    )
    assert "Trains     the UNet: " in text and "Reg images 24 to generate" in text and "LoRA" not in text


def test_regularization_images_that_are_there_are_used_as_they_are(tiny, tmp_path):
    draw_pictures(tmp_path / "dogs")
    report, text = init(tiny, tmp_path, "--class-prompt", "a dog", "--class-pictures", "dogs")
    assert (report["class_pictures_to_draw"], report["warnings"]) == (0, [])
    assert sum(image["prior"] for image in report["images"]) == len(PICTURES)
    assert f"Images     {len(PICTURES)}\n" in text and f"Reg images {len(PICTURES)}\n" in text


def test_flags_of_another_task_are_refused_and_nothing_is_written(tiny, tmp_path):
    draw_pictures(tmp_path / "photos")
    arguments = ["init", tmp_path / "dog", "--model", tiny("sd1").folder, "--data", tmp_path / "photos"]
    assert "--task controlnet" in refusal(*arguments, "--controls", tmp_path / "photos")
    assert "lora and full" in refusal(*arguments, "--task", "embedding", "--class-prompt", "a dog")
    assert "missing" in refusal(*arguments, "--class-pictures", tmp_path / "missing")
    assert not (tmp_path / "dog").exists()


@pytest.mark.parametrize("own, alpha", [([], 1), (["--set", "adapter.alpha=6"], 6)])
def test_another_rank_keeps_the_scale_unless_alpha_is_set(tiny, tmp_path, own, alpha):
    init(tiny, tmp_path, "--goal", "style")
    brief = ["--set", "train.steps=1", "--set", "train.warmup_steps=0", "--set", "preview.every=0"]
    halftune("train", tmp_path / "dog", *brief, "--set", "adapter.rank=2", *own)
    tensors = load_file(tmp_path / "dog" / "output" / "dog.safetensors")
    assert {tensor.item() for name, tensor in tensors.items() if name.endswith(".alpha")} == {alpha}


def test_a_language_model_keeps_its_scale_and_its_base_is_stated(tiny_text, tmp_path):
    (tmp_path / "story.txt").write_text(STORY)
    flags = ["--model", tiny_text("smollm").folder, "--data", tmp_path / "story.txt"]
    assert "precision.base is fp16, which fits" in halftune("init", tmp_path / "tale", *flags).stdout
    brief = ["--set", "train.steps=1", "--set", "train.warmup_steps=0", "--set", "preview.every=0"]
    halftune("train", tmp_path / "tale", *brief, "--set", "adapter.rank=2")
    config = json.loads((tmp_path / "tale" / "output" / "tale" / "adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"]) == (2, 4)


def test_int8_is_chosen_where_it_fits_and_fp16_does_not(smollm, gpu, tmp_path):
    gpu.plug_in(capacity=325 << 20)
    data = ROOT / "resources" / "text-demo" / "galley.jsonl"
    printed = halftune("init", tmp_path / "cook", "--model", smollm, "--data", data).stdout
    assert "precision.base is int8, which fits" in printed
    assert '\nbase = "int8"' in (tmp_path / "cook" / "project.toml").read_text()
