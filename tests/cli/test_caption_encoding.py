"""A text encoder that is read from its file at each pass, with many captions in each."""

import shutil

import pytest
from safetensors.torch import load_file, save_file

from tests.support.compare import assert_close, assert_identical
from tests.support.memory import assert_near
from tests.support.programs import draw_pictures, warnings_of
from tests.support.random_files import write_checkpoint
from tests.support.tiny_tasks import class_dataset, draw_class_pictures

CAPTIONS = ["a ball, red, round", "a kite, high up, " + "very " * 40 + "far", "a road, long, grey, wet"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "halftune" / "encoded"


def project_with(model, folder, captions=CAPTIONS, **settings):
    draw_pictures(folder / "data", [(64, 64, caption) for caption in captions])
    return model.project(folder, folder / "data", **{"train__steps": 4} | settings)


@pytest.mark.parametrize("kind", ["z_image", "anima"])
def test_captions_that_are_encoded_ahead_train_as_cached_ones_do(tiny_flow, tmp_path, kind):
    plain = project_with(tiny_flow(kind), tmp_path / "plain")
    wild = project_with(tiny_flow(kind), tmp_path / "wild", ["{a|a}" + caption[1:] for caption in CAPTIONS])
    for project in (plain, wild):
        project.train(train__accumulation=2)
    assert_identical(wild.exported(), plain.exported())


def test_shuffled_captions_resume_exactly_and_stay_out_of_the_cache(tiny_flow, tmp_path, cache):
    whole, parted = (
        project_with(tiny_flow("krea2"), tmp_path / name, dataset__shuffle_tags=True) for name in "ab"
    )
    whole.train("--stop-after", 1)
    entries = set(cache.iterdir())
    shutil.rmtree(whole.output)
    whole.train()
    assert set(cache.iterdir()) == entries
    parted.train("--stop-after", 2)
    shutil.rmtree(cache)
    parted.train("--resume")
    assert_identical(parted.exported(), whole.exported())


def test_two_processes_each_encode_their_own_varied_captions(tiny_flow, tmp_path, cache):
    project = project_with(tiny_flow("z_image"), tmp_path, dataset__shuffle_tags=True, precision__base="fp32")
    priors = class_dataset(draw_class_pictures(tmp_path / "class"), tag_dropout=0.5)
    project.train(output__name="alone", train__accumulation=2, **priors)
    entries = set(cache.iterdir())
    project.train("--processes", 2, **priors)
    assert_close(project.exported(), project.exported("alone"))
    assert set(cache.iterdir()) == entries


def test_a_caption_that_is_cut_is_named(tiny_flow, tmp_path):
    project = project_with(tiny_flow("z_image"), tmp_path, ["a ball", "a very " * 300 + "long road"])
    warnings = warnings_of(project.train("--stop-after", 1))
    assert "reads only 512 tokens" in warnings and "1.png" in warnings and "0.png" not in warnings


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_gpu_holds_one_block_of_the_encoder(tiny_flow, tmp_path, gpu, shuffled):
    """The encoder's feed-forward layers are widened until encoding takes more than a step."""
    model, hidden = tiny_flow("z_image"), 2**16
    shapes = {name: list(tensor.shape) for name, tensor in load_file(model.text_encoder_file).items()}
    for name, shape in shapes.items():
        if ".mlp." in name:
            shape["down_proj" in name] = hidden
    encoder = write_checkpoint(tmp_path / "encoder.safetensors", shapes)
    project = project_with(
        model, tmp_path / "project", model__text_encoder=encoder, dataset__shuffle_tags=shuffled
    )
    forecast = project.check()["memory"]["peak"]
    gpu.plug_in()
    project.train("--stop-after", 2)
    assert_near(forecast, gpu.peak())
    in_a_step = gpu.steps()[1].peak
    gpu.plug_in()
    project.train("--stop-after", 2, model__text_encoder=model.text_encoder_file, output__name="small")
    assert gpu.steps()[1].peak == in_a_step


def test_a_damaged_encoder_is_named(tiny_flow, tmp_path):
    model = tiny_flow("z_image")
    tensors = load_file(model.text_encoder_file)
    tensors["model.layers.0.mlp.up_proj.weight"][0, 0] = float("nan")
    save_file(tensors, tmp_path / "encoder.safetensors")
    project = project_with(model, tmp_path / "project", model__text_encoder=tmp_path / "encoder.safetensors")
    message = project.train(status=2)[-1]["error"]
    assert "encoder.safetensors: the tensor text_encoder.layers.0.mlp.up_proj.weight holds NaN" in message
