"""ControlNets, embeddings, whole models and regularization images, in `halftune train`, against diffusers."""

import shutil

import numpy as np
import pytest
import torch
from diffusers import (
    ControlNetModel,
    DiffusionPipeline,
    StableDiffusionControlNetPipeline,
    StableDiffusionXLControlNetPipeline,
)
from PIL import Image
from safetensors.torch import load_file

from tests.reference import peer
from tests.reference.task_peer import (
    ADDED,
    Example,
    Script,
    as_batch,
    canny,
    drawn_class_examples,
    drawn_examples,
    pipeline_for_new_words,
    read_pixels,
    text_parts,
)
from tests.reference.test_samplers import REQUEST, reference_sample
from tests.support.compare import DTYPES, FP32_TOLERANCE, assert_close, assert_identical, relative_error
from tests.support.programs import Project, draw_pictures, events_of, halftune, probe
from tests.support.tiny_tasks import (
    EXITS,
    TOKEN,
    draw_class_pictures,
    draw_controls,
    slow,
    stored,
    used_controlnet,
)

STEPS, RATE, GAMMA = 3, 3e-4, 5
PLAIN = {
    "train__steps": STEPS,
    "train__batch_size": 2,
    "train__learning_rate": RATE,
    "train__schedule": "constant",
    "train__clip_norm": 0,
    "precision__base": "fp32",
    "checkpoint__every": 1,
}
PREVIEW = {
    "preview__every": STEPS,
    "preview__prompts": [REQUEST["prompt"]],
    "preview__negative_prompt": REQUEST["negative"],
    "preview__sampler": "euler",
    **{f"preview__{key}": REQUEST[key] for key in ("width", "height", "steps", "guidance", "seed")},
}


def adam_means(project, step):
    return stored(project.checkpoint(step), "optimizer/", ".mean")


def without_key_biases(tensors):
    """Softmax ignores a bias that all keys share, so its gradient is only rounding noise."""
    return {name: tensor for name, tensor in tensors.items() if not name.endswith("k_proj.bias")}


def assert_trains_alike(project, script, loss_at, steps=STEPS, **settings):
    start = script.values()
    events = project.train(train__steps=steps, **settings)
    # After one update, Adam's mean is a tenth of the gradient.
    gradients = {name: 10 * mean for name, mean in adam_means(project, 1).items()}
    expected, losses = script.train(loss_at, steps, RATE, gradients)
    assert_close(
        {"loss": torch.tensor([step["loss"] for step in events_of("step", events)])}, {"loss": losses}
    )

    assert gradients.keys() == start.keys()
    reached = {name: gradient for name, gradient in expected.items() if gradient.any()}
    assert [name for name in gradients if name not in reached and gradients[name].any()] == []
    assert_close(without_key_biases({name: gradients[name] for name in reached}), without_key_biases(reached))

    values = script.values()
    assert_close(stored(project.checkpoint(steps)), values)
    assert max(relative_error(start[name], values[name]) for name in values) > 50 * FP32_TOLERANCE
    return events


def assert_same_picture(ours, expected):
    assert np.abs(np.asarray(ours, int) - np.asarray(expected, int)).max() <= 1


def last_preview(events):
    return read_pixels(events_of("preview", events)[-1]["path"])


def sampled(model, out, *flags, **request):
    words = [word for name, value in (REQUEST | request).items() for word in (f"--{name}", value)]
    words += ["--sampler", "euler", "--precision", "fp32", "--out", out]
    halftune("sample", "--model", model, *words, *flags)
    return read_pixels(out)


def controlnet_project(model, folder, script, data=None, **settings):
    script.tune_controlnet(used_controlnet(script.pipeline.unet))
    script.controlnet.save_pretrained(folder / "start")
    own = {"task": "controlnet", "adapter__init_from": folder / "start"}
    return Project(folder, model.file, data, **PLAIN | own | settings)


def with_controls(project, draws, step, folder=None):
    examples = drawn_examples(project, draws, step)
    for example, (picture, *_) in zip(examples, draws[str(step)].tolist(), strict=True):
        example.control = read_pixels(folder / f"{picture}.png") if folder else canny(example.pixels, 40, 90)
    return examples


@pytest.mark.parametrize("family", ["sd1", slow("sd2"), slow("sdxl")])
def test_a_new_controlnet_is_the_one_that_diffusers_makes_from_the_unet(tiny, tmp_path, family):
    project = Project(tmp_path, tiny(family).file, task="controlnet", **PLAIN)
    # The warm-up's first update has a rate of zero.
    project.train("--stop-after", 1, train__warmup_steps=2)
    ours = stored(project.checkpoint(1), "trainable/controlnet.")
    expected = ControlNetModel.from_unet(tiny(family).pipeline().unet).state_dict()
    assert {name: ours[name].shape for name in ours} == {name: expected[name].shape for name in expected}

    random = [name for name in ours if name.startswith("controlnet_cond") and expected[name].any()]
    assert len(random) == 14
    for name in random:
        bound = ours[name.replace("bias", "weight")][0].numel() ** -0.5
        assert bound / 2 < ours[name].abs().max() <= bound >= expected[name].abs().max(), name
    assert_identical(*({name: net[name] for name in net if name not in random} for net in (ours, expected)))
    reached = [name for name, mean in adam_means(project, 1).items() if mean.any()]
    assert reached == [f"controlnet.{name}" for name in ours if name.startswith(EXITS)]


@pytest.mark.parametrize(
    "family, recompute, controls",
    [
        ("sd1", "off", "folder"),
        slow("sd2", "off", "canny"),
        ("sdxl", "on", "canny"),
        slow("sdxl", "off", "folder"),
    ],
)
def test_a_controlnet_trains_as_in_diffusers(tiny, tmp_path, family, recompute, controls):
    folder = draw_controls(tmp_path / "controls") if controls == "folder" else None
    source = (
        {"dataset__controls": folder}
        if folder
        else {"controlnet__canny_low": 40, "controlnet__canny_high": 90}
    )
    script = Script(tiny(family), gamma=GAMMA)
    project = controlnet_project(
        tiny(family), tmp_path, script, train__min_snr_gamma=GAMMA, train__recompute=recompute, **source
    )
    draws = probe("draws", project=project.file)
    assert all(example.control.any() for example in with_controls(project, draws, 1, folder))
    assert_trains_alike(
        project, script, lambda step: script.loss(with_controls(project, draws, step, folder))
    )


@pytest.mark.parametrize("family", ["sd1", slow("sd2"), slow("sdxl")])
def test_diffusers_draws_our_images_with_an_exported_controlnet(tiny, tmp_path, family):
    model = tiny(family)
    script = Script(model)
    control = draw_controls(tmp_path / "control", [(REQUEST["width"], REQUEST["height"], "")]) / "0.png"
    project = controlnet_project(model, tmp_path, script, preview__controls=control, **PREVIEW)
    events = project.train(checkpoint__every=0)
    export = events[-1]["export"]
    script.controlnet = ControlNetModel.from_pretrained(export)
    assert_identical(
        script.controlnet.state_dict(), stored(project.checkpoint(STEPS), "trainable/controlnet.")
    )

    inputs = peer.example_inputs() | {"controls": torch.rand(2, 3, 80, 104)}
    ours = probe("forward", inputs, model=model.file, controlnet=export, prompts=["a fox"] * 2)
    with torch.no_grad():
        expected = script.predict(
            inputs["latents"], inputs["timesteps"], "a fox", inputs["size_ids"], inputs["controls"]
        )
    assert_close({"prediction": ours["prediction"]}, {"prediction": expected})

    kind = StableDiffusionXLControlNetPipeline if family == "sdxl" else StableDiffusionControlNetPipeline
    pipeline = kind(**script.pipeline.components, controlnet=script.controlnet)

    def drawn(pixels, strength):
        options = {"image": as_batch(pixels), "controlnet_conditioning_scale": strength}
        return reference_sample(model, pipeline, "euler", "pil", **options)[0]

    pixels = read_pixels(control)
    assert_same_picture(last_preview(events), np.concatenate([pixels, drawn(pixels, 1.0)], 1))
    flags = ["--controlnet", export, "--control", control, "--control-strength", 0.6]
    if family == "sd2":
        # Its smooth colours have no edges at the usual thresholds.
        pixels = pixels // 128 * 255
        Image.fromarray(pixels).save(control)
        flags, pixels = [*flags, "--canny"], canny(pixels)
    picture = sampled(model.file, tmp_path / "fox.png", *flags)
    assert_same_picture(picture, drawn(pixels, 0.6))
    assert np.abs(picture - np.asarray(drawn(0 * pixels, 0.6), int)).max() > 4, "the control should matter"


@pytest.mark.parametrize("varied", [slow(False), True])
def test_a_pair_of_515_by_389_gets_one_crop_one_flip_and_its_own_size_ids(tiny, tmp_path, varied):
    draw_pictures(tmp_path / "pictures", [(515, 389, "a hill")])
    (tmp_path / "controls").mkdir()
    original = Image.open(tmp_path / "pictures" / "0.png")
    Image.fromarray(np.roll(original, 1, 2)).save(tmp_path / "controls" / "0.png")
    script = Script(tiny("sdxl"))
    project = controlnet_project(
        tiny("sdxl"),
        tmp_path,
        script,
        tmp_path / "pictures",
        dataset__controls=tmp_path / "controls",
        dataset__flip=varied,
        dataset__random_crop=varied,
        train__buckets=not varied,
        train__batch_size=1,
        train__accumulation=1,
        train__steps=4,
    )
    draws = probe("draws", project=project.file, pixels=True)
    framings = set()

    def example(step):
        *_, flipped, left, top = draws[f"{step}.0.more"].tolist()
        pixels, flipped = draws[f"{step}.0.pixels"].numpy(), varied and flipped
        height, width, _ = pixels.shape
        assert height % 8 == width % 8 == 0
        scale = max(width / 515, height / 389)
        scaled = original.resize((round(515 * scale), round(389 * scale)), Image.Resampling.LANCZOS)
        if not varied:
            left, top = (scaled.width - width) // 2, (scaled.height - height) // 2
        # Pillow resamples a little differently, so it only confirms the place.
        assert np.abs(np.asarray(scaled, int)[top : top + height, left : left + width] - pixels).mean() < 2
        framings.add((left, flipped))
        if flipped:
            pixels, left = pixels[:, ::-1], scaled.width - width - left
        luck = draws[str(step)][0, 1:].tolist()
        return Example(pixels, "a hill", *luck, np.roll(pixels, 1, 2), [389, 515, top, left, height, width])

    assert_trains_alike(project, script, lambda step: script.loss([example(step)]), steps=4)
    assert [len(set(choices)) > 1 for choices in zip(*framings, strict=True)] == [varied, varied]


@pytest.mark.parametrize(
    "family, vectors, recompute", [slow("sd1", 1, "off"), slow("sd2", 2, "on"), ("sdxl", 3, "on")]
)
def test_an_embedding_trains_as_in_diffusers_which_loads_it(tiny, tmp_path, family, vectors, recompute):
    model = tiny(family)
    script = Script(model, pipeline_for_new_words(model))
    script.tune_new_word("dog", vectors)
    prompt = f"a {TOKEN} beside a fox"
    project = Project(
        tmp_path,
        model.file,
        task="embedding",
        dataset__trigger=TOKEN,
        embedding__start_word="dog",
        embedding__vectors=vectors,
        train__recompute=recompute,
        **PLAIN | PREVIEW | {"preview__prompts": [prompt]},
    )
    draws = probe("draws", project=project.file)
    events = assert_trains_alike(
        project, script, lambda step: script.loss(drawn_examples(project, draws, step))
    )

    export, pipeline = events[-1]["export"], pipeline_for_new_words(model)
    if family == "sdxl":
        for key, (_, tokenizer, encoder) in zip(("clip_l", "clip_g"), text_parts(pipeline), strict=True):
            pipeline.load_textual_inversion(load_file(export)[key], TOKEN, tokenizer, encoder)
    else:
        pipeline.load_textual_inversion(export, TOKEN)
    for name, _, encoder in text_parts(pipeline):
        trained = stored(project.checkpoint(STEPS))[f"{name}.{ADDED}"]
        assert torch.equal(encoder.get_input_embeddings().weight[-vectors:], trained)

    with torch.no_grad():
        states = pipeline.encode_prompt(
            prompt, device="cpu", num_images_per_prompt=1, do_classifier_free_guidance=False
        )
    expected = {"context": states[0]} | ({"pooled": states[2]} if family == "sdxl" else {})
    inputs = peer.example_inputs(batch=1)
    ours = probe("forward", inputs, model=model.file, embedding=export, token=TOKEN, prompts=[prompt])
    assert_close({name: ours[name] for name in expected}, expected)

    picture = reference_sample(model, pipeline, "euler", "pil", prompt=prompt)[0]
    assert_same_picture(last_preview(events), picture)
    assert_same_picture(
        sampled(model.file, tmp_path / "fox.png", "--embedding", export, prompt=prompt), picture
    )


@pytest.mark.parametrize(
    "family, text_encoders, recompute",
    [slow("sd1", False, "off"), ("sd1", True, "on"), slow("sd2", True, "off"), slow("sdxl", True, "on")],
)
def test_a_whole_model_trains_as_in_diffusers_which_loads_it(
    tiny, tmp_path, family, text_encoders, recompute
):
    model = tiny(family)
    script = Script(model, gamma=GAMMA)
    script.tune_model(text_encoders)
    project = Project(
        tmp_path,
        model.file if text_encoders else model.folder,
        task="full",
        adapter__text_encoder=text_encoders,
        train__recompute=recompute,
        train__min_snr_gamma=GAMMA,
        output__format="diffusers",
        **PLAIN | PREVIEW,
    )
    draws = probe("draws", project=project.file)
    events = assert_trains_alike(
        project, script, lambda step: script.loss(drawn_examples(project, draws, step))
    )

    pipeline = DiffusionPipeline.from_pretrained(events[-1]["export"])
    loaded = Script(model, pipeline)
    loaded.tune_model(text_encoders)
    assert_identical(loaded.values(), stored(project.checkpoint(STEPS)))
    assert pipeline.scheduler.config.prediction_type == model.scheduler().config.prediction_type
    assert_same_picture(last_preview(events), reference_sample(model, pipeline, "euler", "pil")[0])


@pytest.mark.parametrize("task, family", [slow("lora", "sdxl"), ("full", "sd1")])
def test_prior_preservation_adds_the_weighted_mean_of_the_regularization_images(tiny, tmp_path, task, family):
    script, weight = Script(tiny(family)), 0.4
    settings = PLAIN | {"task": task, "train__accumulation": 2, "train__prior_weight": weight}
    if task == "lora":
        settings["adapter__init_from"] = peer.add_lora(script.pipeline, tmp_path)
        script.parameters = peer.lora_parameters(script.pipeline)
    else:
        script.tune_model(text_encoders=False)
    project = Project(tmp_path, tiny(family).file, **settings)
    folder = draw_class_pictures(tmp_path / "class")
    with project.file.open("a") as file:
        file.write('\n[[dataset]]\npath = "class"\nprior = true\n')
    draws = probe("draws", project=project.file)

    def loss_at(step):
        own, others = drawn_examples(project, draws, step), drawn_class_examples(folder, draws, step)
        assert len(own) == len(others)
        assert not {example.noise_seed for example in own} & {example.noise_seed for example in others}
        return script.loss(own) + weight * script.loss(others)

    assert_trains_alike(project, script, loss_at, steps=2)
    order = torch.cat([draws[f"{step}.class"][:, 0] for step in (1, 2)]).tolist()
    assert sorted(order[:3]) == [0, 1, 2]


@pytest.mark.parametrize(
    "task, family",
    [("controlnet", "sdxl"), slow("controlnet", "sd1"), slow("full", "sd1"), slow("full", "sdxl")],
)
def test_half_precision_gradients_are_as_good_as_under_autocast(tiny, tmp_path, task, family):
    model, steps, scale = tiny(family), range(1, 6), 1024
    controls = draw_controls(tmp_path / "controls")
    # Adam's mean is then the last gradient, and no weight moves, so each step is a fresh draw.
    still = {"train__beta1": 0, "train__learning_rate": 1e-30, "train__batch_size": 1, "train__steps": 6}
    still["precision__initial_scale"] = scale
    if task == "controlnet":
        project = controlnet_project(model, tmp_path, Script(model), dataset__controls=controls, **still)
    else:
        project = Project(tmp_path, model.file, task=task, adapter__text_encoder=True, **PLAIN | still)
    draws = probe("draws", project=project.file)

    def joined(by_step, names):
        return {name: torch.stack([gradients[name] for gradients in by_step]) for name in names}

    def reference(precision):
        script = Script(model)
        if task == "controlnet":
            script.tune_controlnet(used_controlnet(script.pipeline.unet))
        else:
            script.tune_model(text_encoders=True)
        script.use_half_precision(DTYPES[precision])
        losses = (script.loss(with_controls(project, draws, step, controls)) for step in steps)
        by_step = [script.gradients(loss, scale) for loss in losses]
        return joined(by_step, without_key_biases(by_step[0]))

    exact = reference("fp32")
    for precision in ("fp16", "bf16"):
        events = project.train("--stop-after", steps[-1], precision__base=precision)
        assert not any(step["skipped"] for step in events_of("step", events))
        ours = joined([adam_means(project, step) for step in steps], exact)
        assert_close(ours, exact, reference(precision))
        assert max(relative_error(ours[name], exact[name]) for name in exact) > FP32_TOLERANCE
        shutil.rmtree(project.output)
