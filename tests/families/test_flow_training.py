"""Training a flow-matching family: what it learns, what guards it, and the trainer's other features on it."""

import pytest
import torch
from PIL import Image

from tests.support.compare import assert_identical, relative_error
from tests.support.flow_kinds import BASE_KINDS
from tests.support.programs import draw_pictures, events_of, halftune, refusal
from tests.support.tiny_tasks import class_dataset, slow

BARE = {"model__training_adapter": "none"}


def kinds(*quick):
    return pytest.mark.parametrize("kind", [kind if kind in quick else slow(kind) for kind in BASE_KINDS])


def project_on(model, folder, captions=("a ball",), **settings):
    draw_pictures(folder / "data", [(64, 64, caption) for caption in captions])
    return model.project(folder, folder / "data", **settings)


def losses(events):
    return torch.tensor([event["loss"] for event in events if event["event"] in ("step", "validation")])


@kinds("qwen_image")
def test_in_diffusers_a_trained_lora_moves_towards_the_true_velocity(tiny_flow, kind, tmp_path):
    """A random model gains by merely growing quieter. So the direction is checked too, and the time: trained
    only at high noise, it must fit better there than when it is told the mirrored timestep."""
    model = tiny_flow(kind)
    settings = {"train__min_timestep": 940, "train__max_timestep": 960, "output__format": "diffusers"}
    project = project_on(model, tmp_path, precision__base="fp32", adapter__targets="all", **settings)
    project.train(train__steps=30, train__learning_rate=3e-3, adapter__rank=16)
    pixels = torch.tensor(list(Image.open(project.data / "0.png").tobytes())).view(1, 64, 64, 3)
    clean = model.latents_of(pixels.permute(0, 3, 1, 2) / 127.5 - 1)
    noise = torch.randn(clean.shape, generator=torch.Generator().manual_seed(99))
    velocity, trained = (noise - clean).flatten(), model.pipeline(project.output / "test.safetensors")
    with torch.no_grad():
        before, after, mirrored = (
            model.predict(pipeline, "a ball", clean.lerp(noise, 0.95), timestep).flatten()
            for pipeline, timestep in ((model.pipeline(), 950), (trained, 950), (trained, 50))
        )
    errors = [(prediction - velocity).square().mean().item() for prediction in (before, after, mirrored)]
    cosines = [torch.cosine_similarity(prediction, velocity, 0).item() for prediction in (before, after)]
    print(f"{kind}: errors {errors}, cosines {cosines}")
    assert errors[1] < 0.7 * errors[0] and errors[1] < 0.97 * errors[2]
    assert cosines[1] > max(cosines[0], 0) + 0.08


@kinds("qwen_image")
def test_two_processes_train_as_one_with_every_feature_on(tiny_flow, kind, tmp_path):
    model = tiny_flow(kind)
    (masks := tmp_path / "masks").mkdir()
    for index in range(3):
        mask = Image.new("L", (64, 64))
        mask.paste(255, (0, 0, 32, 64))
        mask.save(masks / f"{index}.png")
    settings = {"precision__base": "fp32", "train__steps": 2, "train__ema_decay": 0.5, "preview__steps": 1}
    settings |= {"validation__share": 0.34, "validation__timesteps": 1, "train__learning_rate": 5e-3}
    project = project_on(model, tmp_path, ("a ball", "a red kite", "a box"), **settings)
    features = class_dataset(tmp_path / "class", generate=2, trigger="a toy") | {"dataset__masks": masks}

    alone = project.train(output__name="alone", train__accumulation=2, **features)
    assert len(list((tmp_path / "class").glob("*.png"))) == 2
    assert [len(step["examples"]) for step in events_of("step", alone)] == [4, 4]
    assert events_of("validation", alone)
    assert relative_error(losses(project.train("--processes", 2, **features)), losses(alone)) < 1e-4

    del features["dataset__masks"]
    unmasked = project.train(output__name="unmasked", train__accumulation=2, **features)
    assert relative_error(losses(unmasked), losses(alone)) > 1e-3
    live = tmp_path / "live.safetensors"
    halftune(*project.arguments("export", "--out", live, output__ema=False))
    assert live.read_bytes()[-4096:] != (project.output / "test.safetensors").read_bytes()[-4096:]


@kinds()
def test_a_training_adapter_acts_as_if_it_were_merged(tiny_flow, kind, tmp_path, gpu):
    """On a GPU, where q, k and v share a product."""
    model = tiny_flow(kind)
    project = project_on(model, tmp_path, precision__base="fp32", train__steps=2)
    bare = project.train(adapter__targets="all", train__learning_rate=5e-3, output__name="helper")
    helper, merged = project.output / "helper.safetensors", tmp_path / "merged.safetensors"
    halftune("merge", "--model", model.file, "--adapter", helper, "--dtype", "fp32", "--out", merged)
    companions = {"model__text_encoder": model.text_encoder_file, "model__vae": model.vae_file}
    expected = losses(project.train(model__path=merged, output__name="merged", **companions))
    assert relative_error(losses(bare)[:1], expected[:1]) > 1e-2
    assert relative_error(losses(project.train(model__training_adapter=helper)), expected) < 1e-4

    packed = {"model__training_adapter": helper, "precision__base": "int8", "train__recompute": "on"}
    for offload in ("on", "off"):
        events = project.train(train__offload=offload, output__name=offload, **packed)
        assert relative_error(losses(events)[:1], expected[:1]) < 1e-2
    assert_identical(project.exported("on"), project.exported("off"))


@pytest.mark.parametrize(
    ("kind", "variant", "remedies"),
    [
        slow("klein", "distilled", ["FLUX.2-klein-base-4B"]),
        ("z_image", "distilled", ["ostris/zimage_turbo_training_adapter", "Tongyi-MAI/Z-Image,"]),
        ("qwen_image", "base", ["Qwen-Image-2.1-training-assistant"]),
        slow("krea2", "distilled", ["ostris/krea2_turbo_training_adapter", "Krea-2-Raw"]),
        slow("flux3-distilled", "distilled", ["flux-3-image-klein-base"]),
    ],
)
def test_a_model_that_training_would_ruin_is_not_trained_bare_by_accident(
    tiny_flow, kind, variant, remedies, tmp_path
):
    project = tiny_flow(kind).project(tmp_path, model__variant=variant, train__steps=1)
    stated = [line for line in project.file.read_text().splitlines() if "training_adapter" not in line]
    project.file.write_text("\n".join(stated))
    message = refusal(*project.arguments("train"))
    assert all(remedy in message for remedy in [*remedies, 'model.training_adapter = "none"'])
    if not kind.startswith("flux3"):
        project.file.write_text("\n".join(line for line in stated if "model.variant" not in line))
        assert "Set model.variant" in refusal(*project.arguments("train", **BARE))
    assert not project.output.exists()
    project.train(model__variant=variant, **BARE)
