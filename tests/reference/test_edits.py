"""Edit LoRAs: reference images in training, previews and `sample`, against diffusers."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from tests.simulated.test_memory_planner import assert_forecast_holds
from tests.support.compare import assert_close
from tests.support.programs import events_of, halftune, probe, refusal, warnings_of
from tests.support.tiny_vaes import encode

# The sizes of each image and its reference. The second is wider than its bucket, and the last two references
# have shapes of their own.
PAIRS = [((64, 64), (64, 64)), ((70, 64), (70, 64)), ((64, 64), (96, 64)), ((64, 64), (70, 100))]
CAPTIONS = ["make it red", "add a kite", "make it night", "turn it round"]


def noise_image(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    generator = np.random.default_rng(list(f"{path.parent.name}{path.name}".encode()))
    Image.fromarray(generator.integers(0, 256, (*size[::-1], 3), dtype=np.uint8)).save(path)
    return path


def pixels_of(image):
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 127.5 - 1


def assert_same_image(ours, theirs):
    differences = np.abs(np.asarray(ours, int) - np.asarray(theirs, int))
    assert differences.max() <= 1
    assert differences.mean() < 0.01


@pytest.fixture
def klein(tiny_flow):
    return tiny_flow("klein")


@pytest.fixture
def edit(klein, tmp_path):
    for index, (target, reference) in enumerate(PAIRS):
        noise_image(tmp_path / "after" / f"{index}.png", target).with_suffix(".txt").write_text(
            CAPTIONS[index]
        )
        noise_image(tmp_path / "before" / f"{index}.png", reference)
    own = {"dataset__references": tmp_path / "before", "precision__base": "fp32", "train__buckets": False}
    return klein.project(tmp_path, tmp_path / "after", **own)


def test_sample_draws_what_the_pipeline_draws_from_references(klein, tmp_path):
    files = [noise_image(tmp_path / "a.png", (103, 64)), noise_image(tmp_path / "b.png", (64, 80))]
    images = [Image.open(file) for file in files]
    request = {"prompt": "make it red", "steps": 2, "guidance": 3, "seed": 3}
    theirs = klein.generate(klein.pipeline(), width=96, height=64, image=images, **request)
    inputs = {
        "0": pixels_of(images[0].crop((3, 0, 99, 64))).contiguous(),
        "1": pixels_of(images[1]).contiguous(),
    }
    ours = probe("sample", inputs, model=klein.file, sampler="euler", width=96, height=64, **request)
    assert_close(ours, {"latents": theirs.latents})

    flags = [word for name, value in request.items() for word in (f"--{name}", value)]
    flags += ["--precision", "fp32", "--reference", files[0], "--reference", files[1]]
    halftune("sample", "--model", klein.file, *flags, "--out", tmp_path / "out.png")
    assert_same_image(Image.open(tmp_path / "out.png"), theirs.image)


def test_each_examples_loss_is_that_of_diffusers_with_its_reference(klein, edit):
    """At a learning rate of nearly 0, every step sees the base model."""
    edit.file.write_text(f"train.batch_size = 4\n{edit.file.read_text()}\nflip = true")
    steps = events_of("step", edit.train("--stop-after", 2, train__learning_rate=1e-9))
    draws, pipeline, flips = probe("draws", project=edit.file), klein.pipeline(), set()
    for step in steps:
        losses = []
        for place, (index, _, latent_seed, noise_seed) in enumerate(draws[str(step["step"])].tolist()):
            pair = [Image.open(edit.folder / name / f"{index}.png") for name in ("after", "before")]
            boxes = {(70, 64): (3, 0, 67, 64), (70, 100): (3, 2, 67, 98)}
            pair = [image.crop(boxes.get(image.size)) for image in pair]
            flipped = bool(draws[f"{step['step']}.{place}.more"][2])
            flips.add(flipped)
            if flipped:
                pair = [image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for image in pair]
            mean, variance = encode(klein.vae, pixels_of(pair[0]))
            spread, noise = (
                torch.randn(mean.shape, generator=torch.Generator().manual_seed(seed))
                for seed in (latent_seed, noise_seed)
            )
            clean, timestep = mean + variance.sqrt() * spread, step["examples"][place]["timestep"]
            noisy = clean.lerp(noise, timestep / 1000)
            prediction = klein.predict(pipeline, CAPTIONS[index], noisy, timestep, image=pair[1])
            losses.append(torch.nn.functional.mse_loss(prediction, noise - clean).item())
        assert [example["loss"] for example in step["examples"]] == pytest.approx(losses, rel=1e-5)
    assert flips == {False, True}


def test_a_preview_shows_its_reference_and_what_the_pipeline_makes_of_it(klein, edit):
    own = {"preview__every": 1, "preview__guidance": 1, "preview__seed": 5, "train__steps": 1}
    events = edit.train(preview__prompts=[CAPTIONS[0], CAPTIONS[2]], output__format="diffusers", **own)
    shown = [Image.open(event["path"]) for event in events_of("preview", events) if event["step"] == 1]
    pipeline = klein.pipeline(edit.output / "test.safetensors")
    for offset, index in enumerate((0, 2)):
        reference = Image.open(edit.folder / "before" / f"{index}.png")
        theirs = klein.generate(pipeline, CAPTIONS[index], 64, 64, 2, 1, 5 + offset, image=reference)
        assert_same_image(shown[offset].crop((64, 0, 128, 64)), theirs.image)
    assert_same_image(shown[0].crop((0, 0, 64, 64)), Image.open(edit.folder / "before" / "0.png"))
    assert shown[1].getpixel((30, 3)) == (127, 128, 130)

    mine = noise_image(edit.folder / "mine.png", (80, 48))
    events = edit.train(output__name="mine", preview__references=mine, train__buckets=True, **own)
    shown = Image.open(events_of("preview", events)[0]["path"])
    assert shown.size == (160, 48)
    assert_same_image(shown.crop((0, 0, 80, 48)), Image.open(mine))


@pytest.mark.full
def test_a_resume_is_exact_and_knows_references_by_their_content(edit):
    own = {"train__steps": 4, "dataset__random_crop": True, "dataset__flip": True, "validation__share": 0.25}
    assert events_of("validation", edit.train(output__name="whole", **own))
    edit.train("--stop-after", 2, **own)
    moved = shutil.copytree(edit.folder / "before", edit.folder / "moved")
    for index, (_, size) in enumerate(PAIRS):
        noise_image(edit.folder / "other" / f"{index}.png", size)
    shutil.copytree(edit.output, edit.folder / "copy")
    changed = {"output__dir": edit.folder / "copy", "dataset__references": edit.folder / "other"}
    assert "changed" in warnings_of(edit.train("--resume", **own, **changed))
    assert "changed" not in warnings_of(edit.train("--resume", dataset__references=moved, **own))
    whole, resumed = edit.exported("whole"), edit.exported()
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


def test_check_names_the_pairs(edit):
    (edit.folder / "before" / "1.png").unlink()
    report = edit.check()
    assert [(image["reference"], image["control"]) for image in report["images"]] == [
        (str(edit.folder / "before" / f"{index}.png"), None) for index in (0, 2, 3)
    ]
    assert "holds no reference for 1.png" in json.dumps(report["warnings"])
    assert "one for each image" in halftune(*edit.arguments("check")).stdout
    assert "is not an image" in refusal(*edit.arguments("train", preview__references=edit.data / "0.txt"))


def test_other_families_refuse_references(project):
    for key in ("dataset.references", "preview.references"):
        message = refusal(*project.arguments("train", **{key: project.folder}))
        assert f"{key}: SD 1.x takes no reference images" in message
    flags = ["--prompt", "a", "--reference", project.data / "0.png", "--out", project.folder / "a.png"]
    assert "takes no reference images" in refusal("sample", "--model", project.model, *flags)


@pytest.mark.full
def test_on_a_gpu_pairs_are_read_ahead_and_the_forecast_counts_references(edit, gpu):
    own = {"train__steps": 3, "train__batch_size": 2, "dataset__random_crop": True, "dataset__flip": True}
    on_gpu = events_of("step", edit.train(output__name="gpu", **own))
    on_cpu = events_of("step", edit.train(output__name="cpu", train__device="cpu", **own))
    assert [step["loss"] for step in on_gpu] == pytest.approx([step["loss"] for step in on_cpu], rel=1e-4)

    small = edit.check()["memory"]["training"]
    for index in range(len(PAIRS)):
        noise_image(edit.folder / "before" / f"{index}.png", (256, 384))
    assert assert_forecast_holds(edit, gpu, preview__every=2)["training"] > 1.3 * small
