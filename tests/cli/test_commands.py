import hashlib
import json
import shlex
import shutil
import struct

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from tests.support.compare import assert_identical
from tests.support.programs import PICTURES, Project, draw_pictures, events_of, halftune, metadata_of, refusal


def test_init_writes_a_project_that_trains(tiny, tmp_path):
    draw_pictures(tmp_path / "photos")
    arguments = ["init", "dog", "--model", tiny("sdxl").folder, "--data", "photos", "--trigger", "sks dog"]
    assert "--goal" in halftune(*arguments, "--goal", "pet", cwd=tmp_path, status=2).stderr
    halftune(*arguments, "--goal", "style", cwd=tmp_path)
    text = (tmp_path / "dog" / "project.toml").read_text()
    assert "resolution = 64" in text and "rank = 32" in text and "../photos" in text

    report = json.loads(halftune("check", tmp_path / "dog", "--json").stdout)
    assert (report["model"]["family"], report["warnings"]) == ("sdxl", [])
    assert [(*image["bucket"], image["caption"]) for image in report["images"]] == [
        (width, height, f"sks dog, {caption}") for width, height, caption in PICTURES
    ]
    log = halftune("train", "--set", "train.steps=2", tmp_path / "dog", "--set", "preview.steps=1").stdout
    assert all(
        word in log for word in ("2/2 loss", "scale 65536", "s/step", "RAM", "left", "dog.safetensors")
    )
    assert "already exists" in halftune(*arguments, cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("trian dog", "trian is not a command. Choose one of init, "),
        ("runs 3", "See halftune runs --help"),
        ("train", "PROJECT is required\nSee halftune train --help"),
        ("train dog --learning-rate 1", "--set train.learning_rate=VALUE"),
        ("train dog --format gguf", "--set output.format=VALUE"),
        ("init dog --modle m --data photos", "--modle is not an option of init"),
        ("init dog --model m --data my photos", '"photos" was not expected. Put quotes'),
        ("sample --model https://models.invalid/a/b --prompt dog", "is a web address"),
    ],
)
def test_a_slip_on_the_command_line_gets_advice(arguments, advice):
    message = refusal(*arguments.split())
    assert message.startswith("error: ") and advice in message


def test_the_next_command_can_be_pasted_into_a_shell(tiny, tmp_path):
    draw_pictures(tmp_path / "photos")
    model = tiny("sd1").folder
    log = halftune("init", "Jo's dog", "--model", model, "--data", "photos", cwd=tmp_path).stdout
    assert shlex.split(log.splitlines()[-1]) == ["Next:", "halftune", "train", "Jo's dog/project.toml"]
    sample = ["sample", "--model", model, "--prompt", "dog", "--adapter", tmp_path / "Jo's dog"]
    assert "Name the LoRA's .safetensors file" in refusal(*sample)


def test_json_events_and_the_files_of_a_run(project):
    events = project.train(
        train__steps=5, checkpoint__every=2, preview__every=4, preview__prompts=["a", "b"], preview__width=40
    )
    steps = events_of("step", events)
    assert [step["step"] for step in steps] == [1, 2, 3, 4, 5]
    assert all(step["loss"] > 0 and step["seconds"] > 0 and step["skipped"] is False for step in steps)
    assert [event["step"] for event in events_of("preview", events)] == [0, 0, 4, 4, 5, 5]
    assert {Image.open(event["path"]).size for event in events_of("preview", events)} == {(40, 64)}
    assert events[-1] == {
        "event": "finished",
        "status": "completed",
        "step": 5,
        "export": str(project.output / "test.safetensors"),
    }
    assert {path.stem for path in project.output.glob("*.safetensors")} == {
        "test",
        "test-2",
        "test-4",
        "test-5",
    }


def test_a_preview_is_what_sample_draws_with_that_step(project, tiny):
    events = project.train(train__steps=2, preview__every=2, preview__prompts=["a kite"])
    flags = ["--prompt", "a kite", "--steps", 2, "--width", 64, "--height", 64]
    halftune(
        "sample", "--model", tiny("sd1").file, "--adapter", events[-1]["export"], *flags, cwd=project.folder
    )
    first, last = (Image.open(event["path"]).tobytes() for event in events_of("preview", events))
    assert first != last == Image.open(project.folder / "sample.png").tobytes()


def test_previews_inside_the_dataset_are_not_trained_on(project):
    project.train(train__steps=1, preview__every=1, output__dir=project.data / "output")
    assert len(project.check()["images"]) == len(PICTURES)


def test_early_diffusers_folders_are_512_px_whatever_they_say(tiny, tmp_path):
    config = shutil.copytree(tiny("sd1").folder, tmp_path / "old") / "unet" / "config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"sample_size": 32, "_diffusers_version": "0.6.0"})
    )
    assert json.loads(halftune("inspect", tmp_path / "old", "--json").stdout)["model"]["resolution"] == 512


def test_bundled_embeddings_are_left_out_with_a_warning(project):
    project.train(train__steps=1)
    save_file(
        project.exported() | {"bundle_emb.dog.clip_l": torch.ones(1, 32)},
        project.folder / "bundle.safetensors",
    )
    report = project.check(adapter__init_from="bundle.safetensors", output__name="next")
    assert ["bundled embeddings" in warning for warning in report["warnings"]] == [True]


def test_excluded_images_are_left_out(project):
    report = project.check(dataset__exclude=["0.png", "gone.png"])
    names = [image["path"].rsplit("/", 1)[1] for image in report["images"]]
    assert names == [f"{number}.png" for number in range(1, len(PICTURES))]
    assert ["gone.png" in warning for warning in report["warnings"]] == [True]


def test_epochs(project):
    assert project.train(train__epochs=2, train__batch_size=2)[-1]["step"] == 6


def test_export_metadata(tiny, tmp_path):
    project = Project(
        tmp_path, tiny("sdxl-ztsnr").file, train__steps=2, adapter__alpha=2, output__dtype="fp16"
    )
    project.train(dataset__trigger="sks", output__metadata="all")
    content = (project.output / "test.safetensors").read_bytes()
    header_size = struct.unpack("<Q", content[:8])[0]
    assert str(tmp_path.parent).encode() not in content
    assert {tensor.dtype for tensor in project.exported().values()} == {torch.float16}

    metadata = metadata_of(project.output / "test.safetensors")
    expected = {
        "sshs_model_hash": hashlib.sha256(content[8 + header_size :]).hexdigest(),
        "ss_base_model_version": "sdxl_base_v1-0",
        "ss_network_dim": "4",
        "ss_network_alpha": "2",
        "ss_output_name": "test",
        "ss_steps": "2",
        "ss_zero_terminal_snr": "True",
        "modelspec.architecture": "stable-diffusion-xl-v1-base/lora",
        "modelspec.prediction_type": "v",
        "modelspec.trigger_phrase": "sks",
    }
    assert {key: metadata[key] for key in expected} == expected
    assert json.loads(metadata["ss_tag_frequency"])["pictures"]["sks"] == 5
    assert json.loads(metadata["ss_dataset_dirs"])["pictures"]["img_count"] == 5
    assert sum(bucket["count"] for bucket in json.loads(metadata["ss_bucket_info"])["buckets"].values()) == 5

    facts = json.loads(halftune("inspect", project.output / "test.safetensors", "--json").stdout)
    assert (facts["kind"], facts["lora"]["ranks"], facts["lora"]["alphas"]) == ("a LoRA adapter", [4], [2])
    assert "sdxl" in halftune("inspect", tiny("sdxl").file).stdout


def test_export_needs_only_the_checkpoint(project):
    assert "Train first" in refusal(*project.arguments("export"))
    project.train(train__steps=4, checkpoint__every=2)
    expected = project.exported("test-2")
    (project.output / "test-2.safetensors").unlink()
    shutil.rmtree(project.data)
    halftune(*project.arguments("export", "--step", 2, model__path="gone.safetensors"))
    assert_identical(project.exported("test-2"), expected)
    assert "Choose one of 2, 4" in refusal(*project.arguments("export", "--step", 3))
    halftune(*project.arguments("export", "--step", 2, "--format", "diffusers"))
    assert_identical(project.exported("test-2"), expected)


@pytest.mark.parametrize(
    "settings, words",
    [
        ({"model__path": "absent.safetensors"}, "absent.safetensors"),
        ({"dataset__path": "absent"}, "absent"),
        ({"train__learning_rat": 1}, "learning_rate"),
        ({"train__device": "cuda"}, "cannot be used"),
        ({"precision__overrides__vae__decodr": "fp32"}, 'no module "vae.decodr"'),
        ({"adapter__init_from": "pictures/0.png"}, "not a safetensors file"),
        ({"output__dir": "pictures/0.png/output"}, "is a file"),
        ({"model__zero_terminal_snr": "on"}, "needs v-prediction"),
    ],
)
def test_bad_settings_exit_with_2_and_leave_nothing(project, settings, words):
    assert words in refusal(*project.arguments("check", **settings))
    finished = project.train(status=2, **settings)[-1]
    assert finished["status"] == "failed" and words in finished["error"]
    assert list(project.output.glob("*")) == []


def test_bad_arguments_exit_with_2(project, tiny):
    sample = ["sample", "--model", tiny("sd1").file, "--prompt", "a"]
    assert "--width" in refusal(*sample, "--width", 30)
    assert ".png" in refusal(*sample, "--out", tiny("sd1").file)
    assert "--fast" in refusal(*project.arguments("train", "--fast"))


def test_wrong_files_are_named_for_what_they_are(project, tiny, tmp_path):
    project.train(train__steps=1)
    lora = project.output / "test.safetensors"
    assert "is a LoRA adapter" in refusal(*project.arguments("check", model__path=lora))
    assert "not a LoRA" in refusal(*project.arguments("check", adapter__init_from=tiny("sd1").file))
    assert "does not fit this SDXL" in refusal(
        *project.arguments("check", adapter__init_from=lora, model__path=tiny("sdxl").file)
    )

    wrong = tmp_path / "wrong.safetensors"
    wrong.write_bytes(tiny("sd1").file.read_bytes()[:-100])
    assert "is truncated" in refusal(*project.arguments("check", model__path=wrong))
    tensors = load_file(tiny("sd1").file)
    del tensors["model.diffusion_model.out.2.bias"]
    save_file(tensors, tmp_path / "holed.safetensors", metadata_of(tiny("sd1").file))
    assert "conv_out.bias is missing" in refusal(
        *project.arguments("check", model__path=tmp_path / "holed.safetensors")
    )
