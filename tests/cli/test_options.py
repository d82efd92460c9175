"""The options whose effect is not a formula: see tests/reference/test_options.py for the others."""

import collections
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file

from tests.support.compare import assert_close, assert_identical
from tests.support.programs import events_of, halftune, metadata_of, refusal, warnings_of

VARIED = {
    "dataset__shuffle_tags": True,
    "dataset__tag_dropout": 0.3,
    "dataset__caption_dropout": 0.2,
    "dataset__flip": True,
    "dataset__random_crop": True,
    "train__buckets": False,
    "train__noise_offset": 0.1,
    "adapter__dropout": 0.2,
    "adapter__targets": "all",
}


@pytest.mark.parametrize("optimizer", ["adamw8bit", "adafactor", "prodigy"])
def test_each_optimizer_resumes_bit_for_bit(project, optimizer):
    settings = {"train__optimizer": optimizer, "adapter__rank": 64, "train__steps": 6}
    if optimizer == "prodigy":
        settings["train__learning_rate"] = 1
    project.train(output__name="straight", **settings)
    project.train("--stop-after", 3, **settings)
    project.train("--resume", **settings)
    assert_identical(project.exported(), project.exported("straight"))
    assert optimizer in metadata_of(project.output / "test.safetensors")["ss_optimizer"].lower()


def test_what_varies_does_not_depend_on_how_a_batch_is_split(project):
    project.train(train__batch_size=4, precision__base="fp32", output__name="whole", **VARIED)
    project.train(train__accumulation=4, precision__base="fp32", **VARIED)
    assert_close(project.exported(), project.exported("whole"))


def test_what_varies_at_each_step_is_not_cached(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    project.train(train__steps=15, **VARIED)
    # The three square images have one crop, each way round.
    assert len(list((tmp_path / "cache").rglob("encoded/*.safetensors"))) == 6


def test_a_folder_trains_at_two_sizes_with_its_own_repeats(project):
    with project.file.open("a") as file:
        file.write('\n[[dataset]]\npath = "pictures"\nresolution = 32\nrepeats = 3\n')
    report = project.check()
    assert report["steps_per_epoch"] == 20
    sizes = [
        (image["bucket"], image["repeats"]) for image in report["images"] if image["path"].endswith("0.png")
    ]
    assert sizes == [([64, 64], 1), ([32, 32], 3)]
    (losses,) = events_of("source_losses", project.train(train__epochs=2))
    assert [source["looks"] for source in losses["sources"]] == [8] * 5


def test_convolutions_have_their_own_rank_and_alpha(project):
    project.train(adapter__targets="all", adapter__alpha=2, adapter__conv_rank=6, adapter__conv_alpha=1.5)
    stored, exported = load_file(project.checkpoint(9)), project.exported()
    for layer, rank, scale in [("conv1", 6, 1.5 / 6), ("time_emb_proj", 4, 2 / 4)]:
        name, up = (
            f"lora_unet_mid_block_resnets_0_{layer}",
            stored[f"trainable/unet.mid_block.resnets.0.{layer}.up"],
        )
        assert up.shape[1] == rank
        assert_close(
            {name: exported[f"{name}.lora_up.weight"] * exported[f"{name}.alpha"] / rank}, {name: up * scale}
        )
    metadata = metadata_of(project.output / "test.safetensors")
    assert metadata["ss_network_dim"] == "4"
    assert json.loads(metadata["ss_network_args"]) == {"conv_dim": "6", "conv_alpha": "1.5"}


@pytest.mark.parametrize(
    "settings, words",
    [
        ({"train__optimizer": "prodigy"}, "Set it to 1"),
        (
            {"train__optimizer": "prodigy", "train__learning_rate": 1, "train__lora_plus": 4},
            "one rate for all",
        ),
        ({"train__min_timestep": 500, "train__max_timestep": 500}, "leaves no timestep"),
        ({"model__clip_skip": 4}, "has 3 blocks"),
        ({"dataset__masks": "absent"}, "absent"),
    ],
)
def test_settings_that_cannot_train_are_refused_before_the_run(project, settings, words):
    assert words in refusal(*project.arguments("check", **settings))


def test_clip_skip_is_refused_for_sdxl(project, tiny):
    assert "not for SDXL" in refusal(
        *project.arguments("check", model__clip_skip=2, model__path=tiny("sdxl").file)
    )


def test_a_setting_with_no_effect_is_named(project):
    warnings = project.check(train__cycles=3, adapter__conv_rank=2, train__learning_rate=1)["warnings"]
    assert [warning.split()[0] for warning in warnings if warning.startswith(("train.", "adapter."))] == [
        "train.cycles",
        "adapter.conv_rank",
        "train.learning_rate",
    ]


def test_check_tells_the_disk_space(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    settings = {"checkpoint__every": 1, "preview__every": 3, "adapter__rank": 32, "dataset__flip": True}
    need = project.check(**settings)["disk"]
    project.train(**settings)
    for name, folder in [("output", project.output), ("cache", tmp_path / "cache" / "halftune" / "encoded")]:
        used = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        assert used <= need[name] <= 3 * used
    warnings = project.check(train__steps=10**9, output__name="endless", **settings)["warnings"]
    assert any("Set checkpoint.keep" in warning for warning in warnings)


def test_validation_holds_images_out_and_changes_nothing(project):
    shutil.copy(project.data / "0.png", project.data / "copy of 0.png")
    for share in (0.2, 0.5):
        held = collections.defaultdict(set)
        for image in project.check(validation__share=share)["images"]:
            held[Path(image["path"]).name[-5]].add(image["held_out"])
        assert all(len(sides) == 1 for sides in held.values()), "a copy goes where its original goes"
    names = [
        Path(image["path"]).name
        for image in project.check(validation__share=0.2)["images"]
        if image["held_out"]
    ]
    project.train(dataset__exclude=names, output__name="without")
    events = project.train(validation__share=0.2, validation__every=2)
    assert [event["step"] for event in events_of("validation", events)] == [0, 2, 4, 6, 8, 9]
    assert_identical(project.exported(), project.exported("without"))


def test_pruning_spares_every_export_and_the_best_step(project, tmp_path):
    settings = {
        "validation__share": 0.4,
        "checkpoint__every": 2,
        "checkpoint__keep": 2,
        "train__schedule": "constant",
    }
    events = project.train(train__steps=6, **settings)
    # At this rate no later step is better.
    events += project.train(
        "--resume", "--stop-after", 14, train__steps=99, train__learning_rate=1e-12, **settings
    )
    validations = events_of("validation", events)
    best = min(validations[1:], key=lambda event: event["loss"])["step"]
    assert validations[-1]["best_step"] == best < 12
    assert sorted((project.output / "checkpoints").iterdir()) == [
        project.checkpoint(step) for step in (best, 12, 14)
    ]
    assert all((project.output / f"test-{step}.safetensors").exists() for step in range(2, 15, 2))

    pruned = 10 if best != 10 else 8
    halftune("export", project.file, "--step", pruned, "--out", tmp_path / "copy.safetensors")
    assert_identical(load_file(tmp_path / "copy.safetensors"), project.exported(f"test-{pruned}"))
    assert "was deleted" in refusal("export", project.file, "--step", pruned, "--format", "diffusers")


def test_a_new_best_step_is_saved_between_checkpoints(project):
    events = project.train(validation__share=0.2, validation__every=1, checkpoint__every=0)
    bests = {event["best_step"] for event in events_of("validation", events)} - {0}
    assert {event["step"] for event in events_of("checkpoint", events)} == bests | {9}
    run = json.loads(halftune("runs", "list", "--json").stdout)["runs"][0]["id"]
    stored = json.loads(halftune("runs", "show", run, "--json").stdout)
    assert (stored["best_step"], len(stored["validation"])) == (max(bests), 10)


def test_other_held_out_images_start_the_search_anew(project):
    settings = {"validation__share": 0.2, "validation__every": 1}
    project.train("--stop-after", 3, **settings)
    assert "starts anew" not in warnings_of(
        project.train("--resume", "--stop-after", 3, dataset__repeats=2, **settings)
    )
    (held,) = [image["path"] for image in project.check(**settings)["images"] if image["held_out"]]
    Path(held).unlink()
    assert "starts anew" in warnings_of(project.train("--resume", **settings))


def test_an_image_of_noise_stands_out_by_its_loss(demo_project):
    noise = np.random.default_rng(0).integers(0, 2, (16, 16, 3), dtype=np.uint8) * 255
    Image.fromarray(noise).resize((64, 64), Image.Resampling.NEAREST).save(demo_project.data / "noise.png")
    (losses,) = events_of("source_losses", demo_project.train(train__steps=30, train__batch_size=4))
    assert [Path(source["path"]).name for source in losses["sources"] if source["stands_out"]] == [
        "noise.png"
    ]


def test_an_adapter_that_learned_nothing_is_no_success(project):
    (project.folder / "masks").mkdir()
    for picture in project.data.glob("*.png"):
        Image.new("L", Image.open(picture).size).save(project.folder / "masks" / picture.name)
    project.train(train__steps=1, output__name="first")
    for name, words, settings in [
        ("black", "all black", {"dataset__masks": "masks", "adapter__init_from": "output/first.safetensors"}),
        ("warming", "warm-up", {"train__warmup_steps": 5}),
        ("faint", "all zeros in fp16", {"train__learning_rate": 1e-12, "output__dtype": "fp16"}),
    ]:
        assert words in project.train(train__steps=1, output__name=name, status=1, **settings)[-1]["error"]
        assert not (project.output / f"{name}.safetensors").exists()


def test_a_continued_lora_overrules_the_settings_that_would_shape_a_new_one(project):
    project.train(train__steps=1, adapter__text_encoder=True, output__name="first")
    start = {"adapter__init_from": project.output / "first.safetensors"}
    other = start | {"adapter__rank": 8, "adapter__alpha": 2}
    report = project.check(**other)
    for warnings in (" ".join(report["warnings"]), warnings_of(project.train("--stop-after", 0, **other))):
        assert "adapter.rank has no effect" in warnings and "adapter.alpha has no effect" in warnings
    for heeded in (start, other | {"adapter__targets": "all"}):
        assert "has no effect" not in " ".join(project.check(**heeded)["warnings"])

    # Its text encoder trains on, so it stays loaded and no caption is cached.
    stated = project.check(adapter__text_encoder=True, **other)
    assert report["disk"]["cache"] == stated["disk"]["cache"]
    assert report["memory"]["training"] == stated["memory"]["training"]
