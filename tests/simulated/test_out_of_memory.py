"""The GPU holds less than it says, so the plan is wrong: steps, previews and encoding must cope."""

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file

from tests.support.compare import assert_close, assert_identical
from tests.support.programs import Project, draw_pictures, events_of, halftune, warnings_of
from tests.support.tiny_language_models import STORY, TextProject
from tests.support.tiny_tasks import class_dataset

BRIEF = {"train__steps": 3, "train__threads": 1}


def changes_in(events):
    return [(event["activity"], event["memory_plan"]) for event in events_of("memory_plan", events)]


def losses_of(events):
    return [event["loss"] for event in events_of("step", events)]


def picture_of(event):
    return np.asarray(Image.open(event["path"]), dtype=float)


@pytest.fixture
def project_of(tiny, tiny_text, tmp_path):
    def make(kind, side=64, **settings):
        settings = BRIEF | settings
        if kind == "text":
            return TextProject(tmp_path / kind, tiny_text("smollm").folder, **settings)
        draw_pictures(tmp_path / "pictures", [(side, side, "a ball"), (side, side, "a kite")])
        settings["train__resolution"] = side
        return Project(tmp_path / kind, tiny(kind).file, tmp_path / "pictures", **settings)

    return make


@pytest.mark.parametrize("kind", ["sdxl", "text"])
def test_a_step_that_runs_out_gives_the_same_bits_and_a_resume_keeps_its_plan(gpu, project_of, kind):
    project = project_of(kind, **({} if kind == "text" else {"adapter__text_encoder": True}))
    roomy = project.train(output__name="roomy")
    level = gpu.steps()[-1].live
    cap = min(step.live + step.peak for step in gpu.steps()[1:]) // 2

    gpu.plug_in(cap=cap, cap_after=1)
    first = project.train("--stop-after", 2)
    assert changes_in(first)[0][0] == "step 2"
    assert gpu.steps()[1].live <= level
    gpu.plug_in()
    rest = project.train("--resume")
    assert not events_of("started", first)[0]["recompute"]
    assert events_of("started", rest)[0]["recompute"]

    assert losses_of(first + rest) == losses_of(roomy)
    assert_identical(project.exported(), project.exported("roomy"))


def test_a_run_that_no_plan_fits_is_saved_and_its_remedy_works(gpu, project_of):
    project = project_of("sd1", train__recompute="off", train__offload="off", train__batch_size=2)
    project.train(output__name="roomy")
    step = gpu.steps()[1]
    cap = (step.live + 3 * step.peak) // 4

    gpu.plug_in(cap=cap, cap_after=1)
    error = project.train(status=1)[-1]["error"]
    assert error.startswith("Out of GPU memory.")
    assert 'train.recompute = "auto"' in error and "train.batch_size" in error and "Step 1 is saved" in error
    gpu.plug_in(cap=cap)
    project.train("--resume", train__recompute="auto", train__offload="auto")
    assert_identical(project.exported(), project.exported("roomy"))


def test_a_model_that_does_not_load_is_offloaded(gpu, project_of):
    project = project_of("sd1", side=32, adapter__rank=1, precision__base="fp32")
    project.train(output__name="roomy")
    gpu.plug_in(cap=gpu.steps()[0].live * 0.9)
    events = project.train()
    assert "Out of memory in loading the model" in warnings_of(events)
    assert_identical(project.exported(), project.exported("roomy"))


def test_regularization_images_and_samples_offload_a_model_that_does_not_load(
    gpu, project_of, tiny, tmp_path
):
    project = project_of("sd1", side=32, adapter__rank=1, precision__base="fp32")
    project.train(output__name="roomy")
    cap = gpu.steps()[0].live * 0.9
    gpu.plug_in(cap=cap)
    project.train(**class_dataset(tmp_path / "classes", generate=1, trigger="a toy"))
    assert len(list(tmp_path.glob("classes/*.png"))) == 1

    flags = ["--prompt", "a toy", "--precision", "fp32", "--steps", 1, "--width", 32, "--height", 32]
    pictures = []
    for limit in (cap, None):
        gpu.plug_in(cap=limit)
        halftune("sample", "--model", tiny("sd1").file, *flags, "--out", tmp_path / f"{limit}.png")
        pictures.append((tmp_path / f"{limit}.png").read_bytes())
        assert any(period.refusals for period in gpu.periods()) == (limit is not None)
    assert pictures[0] == pictures[1]


def test_a_preview_goes_down_its_ladder_once_and_is_at_last_skipped(gpu, demo_project):
    def train(name, *flags):
        preview = {
            "every": 1,
            "width": 224,
            "height": 224,
            "steps": 2,
            "prompts": ["a red house in a meadow"],
        }
        settings = {f"preview__{key}": value for key, value in preview.items()} | BRIEF | {"train__steps": 2}
        return demo_project.train(*flags, output__name=name, **settings)

    roomy = train("roomy")
    level, peak = gpu.steps()[0].live, gpu.peak()

    gpu.plug_in(cap=level + 0.26 * (peak - level))
    thrifty = train("thrifty", "--stop-after", 1)
    [(activity, words)] = changes_in(thrifty)
    assert activity == "the preview of step 0" and "one at a time" in words and "tiles of 24" in words
    drawing = [event["done"] for event in events_of("progress", thrifty) if event["activity"] == "drawing"]
    assert drawing == [1, 2, 1, 2]
    thrifty += train("thrifty", "--resume")
    assert sum(period.refusals for period in gpu.periods()[1:]) == 0
    assert gpu.steps()[0].live == level
    for own, whole in zip(events_of("preview", thrifty), events_of("preview", roomy), strict=True):
        assert np.abs(picture_of(own) - picture_of(whole)).mean() < 16

    gpu.plug_in(cap=level + 0.1 * (peak - level))
    skipped = train("test")
    assert "The preview of step 2 was skipped. Out of GPU memory. Lower preview.width" in warnings_of(skipped)
    assert gpu.steps()[1].live == gpu.steps()[0].live <= level
    assert_identical(demo_project.exported(), demo_project.exported("roomy"))


def test_a_long_prompt_is_read_in_pieces(gpu, project_of):
    preview = {"preview__every": 1, "preview__prompts": [STORY * 4], "preview__temperature": 0}
    project = project_of("text", train__steps=1, precision__base="fp32", train__fast="off", **preview)
    roomy = project.train(output__name="roomy")
    gpu.plug_in(cap=gpu.periods()[-1].peak - 1, cap_after=1)
    tight = project.train()
    assert gpu.periods()[-1].refusals > 0, gpu.periods()
    texts = [[event["text"] for event in events_of("preview", events)] for events in (roomy, tight)]
    assert len(texts[0]) == 2 and texts[1] == texts[0]


def test_an_image_that_the_gpu_cannot_encode_is_encoded_on_the_cpu(gpu, project_of, monkeypatch, tmp_path):
    def latents_in(cache):
        entries = {path.stem: load_file(path) for path in (tmp_path / cache).rglob("*.safetensors")}
        return {
            key + name: entry[name] for key, entry in entries.items() for name in entry if "mean" in entry
        }

    light_steps = {"train__recompute": "on", "adapter__targets": "attention"}
    project = project_of("sd1", side=384, train__steps=2, **light_steps)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "one"))
    project.train(output__name="roomy")
    assert gpu.steps()[1].peak < gpu.peak(), "encoding must take more than a step"
    cap = (gpu.steps()[1].peak + gpu.peak()) // 2

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    gpu.plug_in(cap=cap)
    assert warnings_of(project.train()).count("The CPU encodes") == 1
    assert len(latents_in("one")) == 4
    assert_close(latents_in("other"), latents_in("one"))


def test_a_gpu_that_would_spill_is_held_to_its_free_memory(project_of, gpu):
    project = project_of("sd1", side=256)
    free = project.check()["memory"]["training"] * 3 // 4
    gpu.plug_in(capacity=8 << 30, taken=(8 << 30) - free, spills=True)
    assert changes_in(project.train(train__memory_limit_gib=8)) != []
    assert gpu.peak() <= free
