"""The memory of full-size models: forecast from hollow files, and measured on the CPU."""

import os
import re

import pytest
import torch
import transformers

from tests.full_size.real_names import checkpoint_shapes
from tests.support.memory import GIB, assert_near, resident_peak
from tests.support.programs import Project, draw_pictures, events_of, refusal
from tests.support.random_files import write_checkpoint
from tests.support.tiny_language_models import STORY, TextProject, write_records
from tests.support.tiny_tokenizers import write_tokenizer

ATTENTION = {"adapter__rank": 16, "adapter__targets": "attention"}


def picture_project(folder, family, side, hollow):
    model = write_checkpoint(folder / "model.safetensors", checkpoint_shapes(family), hollow)
    draw_pictures(folder / "data", [(side, side, "a ball")])
    return Project(
        folder / "project",
        model,
        folder / "data",
        train__resolution=side,
        model__prediction="epsilon",
        **ATTENTION,
    )


def text_project(folder, model):
    story = write_records(folder / "story.jsonl", [{"text": STORY * 100}])
    return TextProject(folder / "project", model, story, adapter__rank=16, train__sequence_length=512)


@pytest.fixture
def sdxl(tmp_path, gpu):
    gpu.plug_in(capacity=24 * GIB)
    return picture_project(tmp_path, "sdxl", 1024, hollow=True)


def test_sdxl_fits_its_targets(sdxl):
    fast = sdxl.check(preview__every=100)["memory"]
    assert (fast["recomputed"], fast["offloaded"]) == (0, 0)
    partial = sdxl.check(train__memory_limit_gib=8)["memory"]
    assert 0 < partial["recomputed"] < partial["blocks"] / 2 and 7.5 * GIB < partial["peak"] <= 8 * GIB

    report = sdxl.check(train__memory_limit_gib=6.25, train__offload="off", preview__every=100)
    assert max(report["memory"][phase] for phase in ("training", "preview", "caching")) <= 6.25 * GIB
    report = sdxl.check(train__memory_limit_gib=3.5, precision__base="nf4", preview__every=100)
    assert max(report["memory"][phase] for phase in ("training", "preview", "caching")) <= 3.5 * GIB
    assert report["warnings"] == []


def test_sdxl_is_refused_with_what_would_fit(sdxl):
    message = refusal(*sdxl.arguments("check", train__memory_limit_gib=4, train__offload="off"))
    assert 'train.offload = "auto"' in message and 'precision.base = "int8"' in message
    assert "train.resolution" not in message


def hollow_llama(tmp_path, **sizes):
    config = transformers.LlamaConfig(architectures=["LlamaForCausalLM"], **sizes)
    with torch.device("meta"):
        tensors = transformers.LlamaForCausalLM(config).state_dict()
    (tmp_path / "model").mkdir()
    folder = write_tokenizer("llama2", tmp_path / "model")
    config.save_pretrained(folder)
    shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
    write_checkpoint(folder / "model.safetensors", shapes, hollow=True)
    return text_project(tmp_path, folder)


def test_blocks_are_not_offloaded_into_memory_that_the_computer_lacks(tmp_path, gpu):
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    # Each layer is 0.38 GiB in fp16, and the GPU holds 8.
    project = hollow_llama(tmp_path, num_hidden_layers=int((host_bytes / GIB + 10) / 0.37))
    message = refusal(*project.arguments("check", adapter__rank=1))
    assert "offloaded blocks would take" in message
    assert re.search('precision.base = "(int8|nf4)"', message)


def test_a_7b_model_in_nf4_fits_6_gib(tmp_path, gpu):
    report = hollow_llama(tmp_path).check(
        precision__base="nf4", train__memory_limit_gib=6, train__offload="off", preview__every=100
    )
    assert report["model"]["parameters"] > 6.7e9 and report["warnings"] == []
    assert 3.5 * GIB < report["memory"]["peak"] <= 6 * GIB


@pytest.mark.full
@pytest.mark.xdist_group("large")
@pytest.mark.parametrize(
    ("model", "gib", "savers"),
    [
        ("sdxl", 6.25, {"train__offload": "off"}),
        ("sdxl", 3.5, {"precision__base": "nf4", "train__offload": "on", "train__recompute": "on"}),
        ("llama", 6, {"precision__base": "nf4", "train__offload": "off"}),
    ],
    ids=["sdxl", "sdxl with every saver", "7b"],
)
def test_a_real_step_keeps_to_its_target(tmp_path, gpu, monkeypatch, model, gib, savers):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    gpu.plug_in(capacity=gib * GIB)
    project = (
        hollow_llama(tmp_path) if model == "llama" else picture_project(tmp_path, model, 1024, hollow=True)
    )
    events = project.train("--stop-after", 1, **savers)
    (started,) = events_of("started", events)
    print(f"{gpu.peak() / GIB:.2f} GiB. {started['memory_plan']}")
    assert len(events_of("step", events)) == 1 and not any(period.refusals for period in gpu.periods())
    assert gpu.peak() <= gib * GIB
    assert_near(started["forecast_bytes"], gpu.peak())


@pytest.mark.full
@pytest.mark.xdist_group("large")
def test_the_resident_peak_of_sd15(cold_starts, tmp_path):
    project = picture_project(tmp_path, "sd1", 512, hollow=False)
    previews = {"preview__every": 100, "preview__steps": 1, "output__name": "seen"}
    try:
        assert_near(project.check()["memory"]["peak"], resident_peak(project))
        assert_near(project.check(**previews)["memory"]["peak"], resident_peak(project, **previews))
    finally:
        (tmp_path / "model.safetensors").unlink()


@pytest.mark.full
def test_the_resident_peak_of_smollm(cold_starts, tmp_path, smollm):
    project = text_project(tmp_path, smollm)
    assert_near(project.check()["memory"]["peak"], resident_peak(project))
