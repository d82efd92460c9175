"""What `check` forecasts and chooses, against what the run then takes on the simulated GPU or the CPU."""

import json
import re

import pytest
import torch

from tests.support.memory import GIB, assert_near, resident_peak
from tests.support.programs import Project, draw_pictures, events_of, halftune, refusal, warnings_of
from tests.support.tiny_language_models import STORY, TextProject, write_records
from tests.support.tiny_tasks import class_dataset, draw_class_pictures, slow

SHORT = {"train__steps": 2, "precision__initial_scale": 1}


@pytest.fixture
def pictures(tiny, tmp_path, monkeypatch):
    """Large enough that activations outweigh the small model. The cache is empty."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def make(family="sd1"):
        draw_pictures(tmp_path / "data", [(64, 64, "a ball"), (64, 64, "a kite")])
        return Project(
            tmp_path / "project", tiny(family).file, tmp_path / "data", train__resolution=256, **SHORT
        )

    return make


@pytest.fixture
def texts(tiny_text, tmp_path):
    def make(kind="smollm"):
        stories = write_records(tmp_path / "stories.jsonl", [{"text": STORY * count} for count in (9, 7, 4)])
        return TextProject(tmp_path / "project", tiny_text(kind).folder, stories, **SHORT)

    return make


def assert_forecast_holds(project, gpu, **settings):
    memory = project.check(**settings)["memory"]
    gpu.plug_in()
    events = project.train("--stop-after", 3, **settings | {"train__steps": 4})
    started = events_of("started", events)[0]
    assert (started["forecast_bytes"], started["memory_plan"]) == (memory["peak"], memory["plan"])
    assert not events_of("memory_plan", events)
    assert_near(memory["peak"], gpu.peak())
    # Nothing but a step is queued between the ends of the first and the second.
    assert_near(memory["training"], gpu.steps()[1].peak)
    return memory


@pytest.mark.parametrize(
    "family, settings",
    [
        ("sd1", {}),
        ("sdxl", {"adapter__text_encoder": True, "train__batch_size": 2, "precision__base": "bf16"}),
        ("sd1", {"task": "controlnet", "train__optimizer": "adamw8bit"}),
        ("sd1", {"task": "embedding", "dataset__trigger": "sks", "precision__base": "fp32"}),
        ("sd1", {"task": "full", "train__ema_decay": 0.9, "train__accumulation": 2}),
        ("sdxl", {"precision__base": "nf4", "train__recompute": "on", "train__offload": "on"}),
        slow("sd1", {"adapter__targets": "all", "train__optimizer": "prodigy", "train__learning_rate": 1}),
        slow("sd1", {"adapter__targets": "attention", "train__recompute": "on", "precision__base": "int8"}),
        slow("sdxl", {"precision__base": "int8", "precision__matmul": "8bit", "train__offload": "on"}),
        slow("sd1", {"dataset__shuffle_tags": True, "train__offload": "on"}),
        slow("sdxl", {"task": "controlnet", "train__recompute": "on"}),
        slow("sdxl", {"task": "embedding", "dataset__trigger": "sks", "train__recompute": "on"}),
        slow("sd2", {"task": "full", "adapter__text_encoder": True, "train__optimizer": "adafactor"}),
        slow("sd1", {"task": "full", "train__recompute": "on", "train__optimizer": "adamw8bit"}),
    ],
    ids=str,
)
def test_forecast_of_images(pictures, gpu, family, settings):
    assert_forecast_holds(pictures(family), gpu, **settings)


@pytest.mark.full
def test_forecast_of_prior_preservation_with_random_crops(pictures, gpu, tmp_path):
    classes = class_dataset(draw_class_pictures(tmp_path / "classes"), random_crop=True)
    assert_forecast_holds(pictures(), gpu, **classes)


@pytest.mark.parametrize(
    "kind, settings",
    [
        ("smollm", {"train__batch_size": 3}),
        ("qwen3", {"train__batch_size": 3, "precision__base": "nf4", "train__recompute": "on"}),
        ("smollm", {"train__batch_size": 3, "precision__base": "int8", "precision__matmul": "8bit"}),
        slow("qwen3", {"precision__base": "fp8", "precision__matmul": "8bit", "train__offload": "on"}),
        slow("qwen3", {"precision__base": "int8", "precision__matmul": "8bit", "train__fast": "off"}),
        slow("llama3", {"train__pack": True, "precision__base": "fp32", "train__offload": "on"}),
        slow(
            "mistral", {"train__accumulation": 3, "precision__base": "fp32", "adapter__targets": "attention"}
        ),
    ],
    ids=str,
)
def test_forecast_of_texts(texts, gpu, kind, settings):
    assert_forecast_holds(texts(kind), gpu, **settings)


@pytest.mark.full
def test_forecast_of_a_preview_that_is_the_peak(pictures, gpu):
    large = {"preview__every": 10, "preview__width": 512, "preview__height": 512, "preview__steps": 1}
    memory = assert_forecast_holds(pictures(), gpu, train__resolution=64, **large)
    assert memory["peak"] == memory["preview"] > 2 * memory["training"]


@pytest.mark.full
def test_forecast_of_caching_that_is_the_peak(pictures, gpu):
    light_steps = {"train__recompute": "on", "adapter__targets": "attention"}
    memory = assert_forecast_holds(pictures(), gpu, train__resolution=512, **light_steps)
    assert memory["peak"] == memory["caching"] > 1.3 * memory["training"]


@pytest.mark.parametrize(
    "settings",
    [
        {"task": "controlnet", "precision__base": "fp32", "train__batch_size": 2},
        slow({"train__resolution": 384, "train__batch_size": 2}),
        slow({"train__resolution": 384, "task": "full", "train__recompute": "on"}),
    ],
    ids=str,
)
def test_forecast_of_resident_memory(cold_starts, pictures, settings):
    project = pictures()
    assert_near(project.check(**settings)["memory"]["peak"], resident_peak(project, **settings))


@pytest.mark.full
def test_forecast_of_each_of_several_processes(cold_starts, pictures):
    project = pictures()
    settings = {"task": "full", "train__optimizer": "prodigy", "train__learning_rate": 1}
    check = halftune(*project.arguments("check", "--json", "--processes", 2, **settings))
    peak = json.loads(check.stdout)["memory"]["peak"]
    assert peak < project.check(**settings)["memory"]["peak"]
    assert_near(peak, resident_peak(project, "--processes", 2, **settings))


def limit_between(project, share, **thrifty):
    """In GiB: that share of the way down from the fastest plan to the one that the settings force."""
    most, least = (project.check(**settings)["memory"]["training"] for settings in ({}, thrifty))
    return (most - share * (most - least)) / GIB


def test_a_limit_recomputes_only_as_much_as_it_must(pictures, gpu):
    project = pictures()
    limit = limit_between(project, 0.4, train__recompute="on")
    memory = assert_forecast_holds(project, gpu, train__memory_limit_gib=limit)
    assert 0 < memory["recomputed"] < memory["blocks"] / 4 and memory["offloaded"] == 0
    assert f"{memory['recomputed']} of {memory['blocks']} blocks are recomputed" in memory["plan"]
    assert 0.9 * limit * GIB < gpu.peak() <= limit * GIB


def test_a_small_gpu_offloads_once_recompute_is_not_enough(texts, gpu):
    project = texts()
    short = {"train__sequence_length": 32, "precision__base": "fp32"}
    recomputed = project.check(train__recompute="on", **short)["memory"]["training"]
    gpu.plug_in(capacity=0.98 * recomputed)
    memory = project.check(**short)["memory"]
    assert memory["recomputed"] > 0 and memory["offloaded"] > 0 and memory["limit"] == int(0.98 * recomputed)
    events = project.train(**short)
    assert not events_of("memory_plan", events)
    assert_near(memory["peak"], gpu.peak())


def test_partial_recompute_changes_no_bit(pictures):
    project = pictures()
    project.file.write_text("adapter.text_encoder=true\n" + project.file.read_text())
    limit = limit_between(project, 0.1, train__recompute="on")
    memory = project.check(train__memory_limit_gib=limit)["memory"]
    assert 0 < memory["recomputed"] < memory["blocks"]
    project.train(train__memory_limit_gib=limit, output__name="partial")
    project.train(output__name="none")
    partial, none = project.exported("partial"), project.exported("none")
    assert all(torch.equal(partial[name], tensor) for name, tensor in none.items())


def suggestions(message):
    """The settings of each way that a refusal names."""
    ways = message.split("It would fit with")[1].rstrip(".\n").split(";")
    pairs = (re.findall(r"(\w+)\.(\w+) = (\S+)", way) for way in ways)
    return [{f"{table}__{key}": json.loads(value) for table, key, value in way} for way in pairs]


def test_what_cannot_fit_is_refused_with_remedies_that_work(pictures, gpu, tmp_path):
    project = pictures()
    heavy = {"train__batch_size": 2, "train__recompute": "off"}
    heavy["train__memory_limit_gib"] = 0.7 * project.check(**heavy)["memory"]["peak"] / GIB
    check = halftune(*project.arguments("check", "--json", **heavy), status=2)
    assert not json.loads(check.stdout)["memory"]["fits"]
    assert check.stderr in refusal(*project.arguments("train", **heavy))
    assert not list((tmp_path / "cache").glob("**/encoded/*"))

    ways = suggestions(check.stderr)
    assert [list(way) for way in ways] == [
        ["train__recompute"],
        ["train__batch_size", "train__accumulation"],
        ["train__resolution"],
        ["train__memory_limit_gib"],
    ]
    assert all(project.check(**heavy | way)["memory"]["fits"] for way in ways)


def test_a_refusal_comes_before_regularization_images_are_drawn(project, tmp_path):
    classes = class_dataset(tmp_path / "classes", generate=1, trigger="a toy")
    assert "does not fit" in refusal(*project.arguments("train", train__memory_limit_gib=0.01, **classes))
    assert not list(tmp_path.glob("classes/*"))


def test_a_preview_is_made_to_fit_or_left_out(pictures, gpu):
    project = pictures()
    large = {"train__resolution": 64, "preview__every": 10, "preview__steps": 1}
    large |= {"preview__width": 384, "preview__height": 384}
    usual = project.check(**large)["memory"]
    memory = assert_forecast_holds(project, gpu, train__memory_limit_gib=0.8 * usual["peak"] / GIB, **large)
    assert memory["recomputed"] == 0 and "smaller tiles" in memory["plan"]
    assert list(project.output.glob("**/*.png"))

    large |= {"preview__width": 2048, "preview__height": 2048}
    events = project.train(train__memory_limit_gib=usual["peak"] / GIB, output__name="blind", **large)
    assert "A preview would take" in warnings_of(events) and not events_of("preview", events)
    assert events[-1]["status"] == "completed"


def test_a_resume_keeps_its_plan_until_the_limit_changes(texts, gpu):
    project = texts()
    limit = limit_between(project, 0.3, train__recompute="on")

    def recomputes(step, **settings):
        events = project.train("--resume", "--stop-after", step, train__steps=9, **settings)
        return events_of("started", events)[0]["recompute"]

    gpu.plug_in(capacity=limit * GIB)
    assert recomputes(1)
    gpu.plug_in()
    assert recomputes(2)
    assert not recomputes(3, train__memory_limit_gib=1)
    assert recomputes(4, train__memory_limit_gib=limit)


def test_a_resume_makes_room_for_previews_that_have_grown(pictures, gpu):
    project = pictures()
    large = {"preview__every": 2, "preview__steps": 1, "preview__width": 384, "preview__height": 384}
    small = {"train__resolution": 64}
    small["train__memory_limit_gib"] = 0.7 * project.check(**small, **large)["memory"]["peak"] / GIB
    project.train("--stop-after", 1, **small)
    events = project.train("--resume", **small, **large)
    assert events_of("preview", events) and "A preview would take" not in warnings_of(events)


def test_processes_on_the_cpu_leave_the_first_room_for_its_previews(project):
    settings = {"preview__every": 2, "preview__width": 2048, "preview__height": 2048}
    alone = project.check(**settings)["memory"]
    processes = min(alone["limit"] // alone["preview"] + 1, 64)
    check = halftune(*project.arguments("check", "--json", "--processes", processes, **settings))
    memory = json.loads(check.stdout)["memory"]
    assert memory["limit"] > alone["limit"] / processes and memory["peak"] == memory["preview"]


def test_offloading_a_model_that_trains_whole_gets_a_warning(project, gpu):
    gpu.plug_in()
    report = project.check(task="full", train__offload="on")
    assert report["memory"]["offloaded"] == 0
    assert any("no effect on blocks that train" in warning for warning in report["warnings"])
    assert "train.offload" not in " ".join(project.check(train__offload="on")["warnings"])


def test_offloading_on_the_cpu_gets_a_warning(project):
    report = project.check(train__offload="on")
    assert report["memory"]["offloaded"] == 0
    assert any("no effect on the CPU" in warning for warning in report["warnings"])


def test_the_plan_counts_only_on_free_memory(pictures, gpu):
    project = pictures()
    plain = project.check()["memory"]
    free = plain["training"] * 3 // 4
    gpu.plug_in(capacity=8 * GIB, taken=8 * GIB - free)
    shared = project.check()["memory"]
    assert (plain["recomputed"], shared["limit"]) == (0, free) and shared["recomputed"] > 0
    assert "other programs are using" in shared["plan"]
    assert events_of("memory_plan", project.train()) == []

    gpu.plug_in(capacity=8 * GIB, taken=8 * GIB - (1 << 20))
    message = refusal(*project.arguments("train", output__name="other"))
    assert "close them" in message and "memory_limit_gib" not in message


def test_init_does_not_quantise_for_a_program_that_may_soon_end(texts, gpu, tmp_path):
    project = texts()
    gpu.plug_in(capacity=8 * GIB, taken=8 * GIB - (1 << 20))
    said = halftune("init", tmp_path / "new", "--model", project.model, "--data", project.data).stdout
    assert "precision.base is fp16, which fits in 8" in said
