"""What people upload holds no local path, caption or folder name."""

import json
import shutil

import pytest
from safetensors.torch import load_file

from tests.compatibility.conftest import release  # noqa: F401
from tests.support.compare import assert_identical
from tests.support.programs import Project, draw_pictures, halftune, metadata_of
from tests.support.tiny_language_models import TextProject, edit_json


def assert_holds_none(export, *secrets):
    files = [path for path in [export, *export.rglob("*")] if path.is_file()]
    assert files
    assert [
        (path, word) for path in files for word in secrets if str(word).encode() in path.read_bytes()
    ] == []


@pytest.mark.parametrize("task", ["lora", "embedding", "controlnet", "full"])
def test_an_image_export_holds_no_caption_folder_or_path(tiny, tmp_path, task):
    draw_pictures(tmp_path / "grandmother", [(64, 64, "Mrs Whitcombe, in her kitchen")])
    (tmp_path / "downloads").mkdir()
    model = shutil.copy(tiny("sd1").file, tmp_path / "downloads")
    project = Project(
        tmp_path, model, tmp_path / "grandmother", task=task, dataset__trigger="zork", train__steps=2
    )
    export = project.output / project.train()[-1]["export"]
    assert_holds_none(export, tmp_path, "grandmother", "Whitcombe", "downloads")
    if task != "lora":
        return
    assert metadata_of(export)["modelspec.trigger_phrase"] == "zork"
    for flags in (["export", "--format", "diffusers"], ["export", "--out", tmp_path / "again.safetensors"]):
        assert "Whitcombe" not in str(metadata_of(halftune(*project.arguments(*flags)).stdout.strip()))
    asked = metadata_of(halftune(*project.arguments("export", output__metadata="all")).stdout.strip())
    assert json.loads(asked["ss_tag_frequency"])["grandmother"]["Mrs Whitcombe"] == 1
    assert json.loads(asked["ss_dataset_dirs"])["grandmother"]["img_count"] == 1
    assert str(tmp_path) not in str(asked)


@pytest.mark.parametrize(
    "place, part, name",
    [
        ("downloads/smol", "config.json", "smol"),
        ("downloads/models--org--smol/snapshots/1f2e", "", "org/smol"),
    ],
)
def test_text_exports_name_their_model_without_its_path(tiny_text, tmp_path, place, part, name):
    model = tiny_text("smollm").copy_to(tmp_path / place).folder
    edit_json(model / "config.json", _name_or_path=str(model))
    edit_json(
        model / "tokenizer_config.json", name_or_path=str(model), tokenizer_file="downloads/tokenizer.json"
    )
    project = TextProject(tmp_path, model / part, train__steps=2)
    project.train()
    adapter, merged, gguf = project.output / "test", tmp_path / "merged", tmp_path / "one.gguf"
    assert json.loads((adapter / "adapter_config.json").read_text())["base_model_name_or_path"] == name
    halftune("merge", "--model", model, "--adapter", adapter, "--out", merged)
    halftune(*project.arguments("export", "--format", "gguf", "--out", gguf))
    for export in (adapter, merged, gguf):
        assert_holds_none(export, tmp_path, "downloads", "keeps the lamp")


@pytest.mark.parametrize("version", ["0.1.0"])
@pytest.mark.parametrize("checkpoints", ["kept", "deleted"])
def test_what_an_earlier_release_trained_is_exported_without_them(release, tmp_path, checkpoints):  # noqa: F811
    lora, text = tmp_path / "lora.safetensors", tmp_path / "text"
    for name, out in (("lora", lora), ("text", text)):
        if checkpoints == "deleted":
            shutil.rmtree(release.project(name) / "output" / "checkpoints")
        halftune("export", release.project(name), "--step", 3, "--out", out)
        assert_holds_none(out, "/tmp/", "ss_tag_frequency", "ss_dataset_dirs")
    earlier = release.project("lora") / "output" / "lora-3.safetensors"
    assert "ss_tag_frequency" in metadata_of(earlier)
    assert_identical(load_file(lora), load_file(earlier))
    assert json.loads((text / "adapter_config.json").read_text())["base_model_name_or_path"] == "llama"
