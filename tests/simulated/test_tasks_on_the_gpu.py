"""Every task takes a GPU's path, on the simulated GPU, and comes to the CPU's result."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from tests.support.compare import FP32_TOLERANCE, relative_error
from tests.support.programs import Project, events_of, halftune, wait_for, warnings_of
from tests.support.tiny_language_models import CHATS, TextProject
from tests.support.tiny_tasks import TOKEN, class_dataset, draw_class_pictures, draw_controls, slow

# So long a run inspects only every twentieth step.
LONG_RUN = {"train__steps": 3000}
COMMON = {
    "train__steps": 4,
    "train__schedule": "constant",
    "precision__initial_scale": 256,
    "validation__share": 0.2,
    "preview__every": 4,
}
TEXT_MODELS = ("smollm", "qwen3", "mistral")

# A model, and settings. A function stands for the folder that it draws.
CASES = {
    "lora": (
        "sd1",
        {"adapter__targets": "all", "adapter__dropout": 0.2, "train__batch_size": 2, "train__loss": "huber"},
    ),
    "lora with its text encoder": (
        "sd1",
        {"adapter__text_encoder": True, "train__optimizer": "prodigy", "train__learning_rate": 1},
    ),
    "sdxl lora with regularization images and masks": (
        "sdxl",
        {"dataset__masks": draw_controls, "dataset__flip": True, "train__ema_decay": 0.9}
        | class_dataset(draw_class_pictures),
    ),
    "sdxl lora with its text encoders": (
        "sdxl",
        {"adapter__text_encoder": True, "train__optimizer": "adafactor", "train__recompute": "on"},
    ),
    "controlnet": (
        "sd1",
        {"task": "controlnet", "dataset__controls": draw_controls, "train__accumulation": 2},
    ),
    "controlnet on edges": ("sdxl", {"task": "controlnet", "dataset__flip": True}),
    "embedding": ("sdxl", {"task": "embedding", "dataset__trigger": TOKEN}),
    "full": ("sd1", {"task": "full", "train__optimizer": "adamw8bit", "train__learning_rate": 1e-4}),
    "text": ("smollm", {"train__accumulation": 2, "train__ema_decay": 0.9}),
    "packed text": ("qwen3", {"train__pack": True, "train__batch_size": 2, "adapter__dropout": 0.2}),
    "text with a sliding window": ("mistral", {"train__recompute": "on", "model__chat_template": "chatml"}),
}
SLOW_CASES = ("controlnet on edges", "text with a sliding window")
ALL_CASES = [slow(name) if name in SLOW_CASES else name for name in CASES]


@pytest.fixture
def case(tiny, tiny_text, tmp_path):
    """case(name) is a project, and the settings to train it with."""

    def make(name):
        kind, own = CASES[name]
        settings = {key: value(tmp_path / key) if callable(value) else value for key, value in own.items()}
        if kind in TEXT_MODELS:
            return TextProject(tmp_path / "text", tiny_text(kind).folder), COMMON | settings
        return Project(tmp_path / "project", tiny(kind).file), COMMON | {
            "validation__timesteps": 1
        } | settings

    return make


def figures(events, kind, field):
    return torch.tensor([event[field] for event in events_of(kind, events)])


def joined(tensors):
    return torch.cat([tensors[name].flatten() for name in sorted(tensors)])


def exported(events):
    path = Path(events[-1]["export"])
    return joined(load_file(next(path.glob("*.safetensors")) if path.is_dir() else path))


def assert_same_picture(one, other):
    first, second = (np.asarray(Image.open(path), dtype=int) for path in (one, other))
    assert first.std() > 0 and np.abs(first - second).max() <= 1


@pytest.mark.parametrize("name", ALL_CASES)
def test_a_run_that_is_stopped_and_resumed_on_the_gpu_agrees_with_the_cpu(case, gpu, name):
    project, settings = case(name)
    settings["precision__base"] = "fp32"
    on_gpu = project.train("--stop-after", 2, **settings) + project.train("--resume", **settings)
    on_cpu = project.train(train__device="cpu", output__name="cpu", **settings)

    assert {event["device"] for event in events_of("started", on_gpu)} == {"simulated:0"}
    assert on_gpu[-1]["status"] == "completed" and len(gpu.steps()) == 4
    for kind, field in [("step", "loss"), ("step", "gradient_norm"), ("step", "learning_rate")]:
        assert relative_error(figures(on_gpu, kind, field), figures(on_cpu, kind, field)) < FP32_TOLERANCE
    assert relative_error(*(figures(run, "validation", "loss") for run in (on_gpu, on_cpu))) < FP32_TOLERANCE
    assert relative_error(exported(on_gpu), exported(on_cpu)) < FP32_TOLERANCE
    previews = list(zip(events_of("preview", on_gpu), events_of("preview", on_cpu), strict=True))
    assert len(previews) == 2
    for ours, theirs in previews:
        if isinstance(project, TextProject):
            assert ours["text"] == theirs["text"]
        else:
            assert_same_picture(ours["path"], theirs["path"])


@pytest.mark.parametrize("name", ALL_CASES)
def test_a_steady_step_never_waits_and_a_preview_leaves_nothing_on_the_gpu(case, gpu, name):
    project, settings = case(name)
    settings |= LONG_RUN | {"preview__every": 6, "validation__share": 0, "precision__base": "bf16"}
    # Each shape holds inputs of its own, so there must be only one.
    if isinstance(project, TextProject):
        settings["train__batch_size"] = len(CHATS)
    else:
        settings |= {"train__buckets": False, "dataset__exclude": ["4.png"]}
    events = project.train("--stop-after", 12, **settings)
    assert not any(event["skipped"] for event in events_of("step", events))
    # Each period queues the step after its own.
    before, previewed, after = (gpu.steps()[index] for index in (4, 6, 10))
    assert before.waits == after.waits == [] and before.replays == after.replays > 0
    assert len(previewed.waits) > 1 and previewed.peak > previewed.live
    assert before.live == after.live


def test_an_inspection_times_the_phases_without_waiting_for_them(project, gpu):
    settings = {"train__buckets": False, "dataset__exclude": ["4.png"], "precision__base": "bf16"}
    events = project.train(train__steps=6, **settings)
    assert [step.waits for step in gpu.steps()[1:5]] == [[]] * 4
    seconds = events_of("inspection", events)[3]["seconds"]
    assert all(seconds[phase] > 0 for phase in ("forward", "backward", "update"))


@pytest.mark.parametrize("optimizer", ["adamw8bit", "adafactor", "prodigy"])
@pytest.mark.parametrize(("fast", "waits"), [("auto", []), ("off", ["copy to the host"])])
def test_clipping_averaging_and_each_optimizer_add_no_wait(project, gpu, optimizer, fast, waits):
    settings = {"train__ema_decay": 0.9, "train__clip_norm": 1e-3, "adapter__rank": 64} | LONG_RUN
    settings |= {"train__buckets": False, "dataset__exclude": ["4.png"], "precision__base": "bf16"}
    settings["train__learning_rate"] = 1 if optimizer == "prodigy" else 1e-3
    project.train("--stop-after", 5, train__optimizer=optimizer, train__fast=fast, **settings)
    assert [step.waits for step in gpu.steps()[2:4]] == [waits] * 2


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("sdxl lora with its text encoders", "fp16"),
        ("packed text", "bf16"),
        ("text with a sliding window", "fp16"),
    ],
)
def test_half_precision_errs_at_most_twice_as_much_as_on_the_cpu(case, gpu, name, precision):
    project, settings = case(name)
    settings |= {"train__optimizer": "adamw", "preview__every": 0, "validation__share": 0}

    def gradient(device, base):
        run = f"{device}-{base}"
        project.train(
            "--stop-after", 1, train__device=device, precision__base=base, output__name=run, **settings
        )
        moments = project.stored(1, "optimizer/", run)
        return joined({name: moments[name] for name in moments if name.endswith(".mean")})

    exact = gradient("cpu", "fp32")
    on_gpu, on_cpu = (relative_error(gradient(device, precision), exact) for device in ("cuda", "cpu"))
    assert len(gpu.steps()) == 1
    assert FP32_TOLERANCE < on_gpu <= 2 * on_cpu


def test_a_random_crop_adds_no_wait(project, gpu):
    settings = {"dataset__random_crop": True, "train__buckets": False, "precision__base": "fp32"} | LONG_RUN
    on_gpu = project.train("--stop-after", 7, **settings)
    assert [step.waits for step in gpu.steps()[3:6]] == [[]] * 3
    on_cpu = project.train("--stop-after", 7, train__device="cpu", output__name="cpu", **settings)
    assert relative_error(*(figures(run, "step", "loss") for run in (on_gpu, on_cpu))) < FP32_TOLERANCE


def test_reading_ahead_hides_no_lost_control(project, gpu, tmp_path):
    controls = draw_controls(tmp_path / "controls")
    settings = {"task": "controlnet", "dataset__controls": controls} | LONG_RUN
    with project.start(**settings) as process:
        wait_for(process, "step", 1)
        (controls / "2.png").unlink()
        warnings = (
            event["message"] for event in map(json.loads, process.stdout) if event["event"] == "warning"
        )
        assert any("2.png" in warning and "Another image stands in" in warning for warning in warnings)
        process.terminate()
        process.communicate()
    assert process.returncode == 0


def test_a_run_of_the_cpu_goes_on_on_the_gpu(project, gpu):
    settings = {"train__steps": 3, "train__optimizer": "prodigy", "train__learning_rate": 1}
    project.train("--stop-after", 2, train__device="cpu", **settings)
    events = project.train("--resume", **settings)
    assert "was on cpu and continues on simulated:0" in warnings_of(events)
    assert events[-1]["status"] == "completed"


@pytest.mark.parametrize(
    "name", ["lora with its text encoder", slow("controlnet"), slow("embedding"), "text"]
)
def test_sample_agrees_with_the_cpu(case, gpu, tmp_path, name):
    project, settings = case(name)
    settings |= {"train__steps": 2, "preview__every": 0, "validation__share": 0}
    result = project.train(**settings)[-1]["export"]
    halftune(*project.arguments("export", "--step", 2, **settings))
    flags = {
        "controlnet": ["--controlnet", result, "--control", project.data / "0.png"],
        "embedding": ["--embedding", result, "--token", TOKEN],
    }.get(name, ["--adapter", result])
    flags += ["--max-tokens", 6] if name == "text" else ["--steps", 2, "--width", 64, "--height", 64]
    outputs = [tmp_path / f"{device}.{'txt' if name == 'text' else 'png'}" for device in ("cuda", "cpu")]
    gpu.plug_in()
    for out in outputs:
        halftune(
            *("sample", "--model", project.model, "--prompt", f"a {TOKEN}", "--precision", "fp32"),
            *("--device", out.stem, "--out", out, *flags),
        )
    assert gpu.peak() > 0
    if name == "text":
        assert outputs[0].read_text() == outputs[1].read_text() != ""
    else:
        assert_same_picture(*outputs)
