import pytest
import torch
from diffusers import StableDiffusionPipeline

from tests.full_size.real_names import checkpoint_shapes, kohya_lora_shapes
from tests.reference import peer
from tests.support.compare import assert_close
from tests.support.programs import Project, events_of, probe, shared_data
from tests.support.random_files import write_checkpoint
from tests.support.tiny_models import make_tokenizer

# One at a time: each takes over 10 GB.
pytestmark = [pytest.mark.full, pytest.mark.xdist_group("large")]


@pytest.fixture
def model_file(tmp_path, family):
    path = write_checkpoint(tmp_path / "model.safetensors", checkpoint_shapes(family))
    yield path
    path.unlink()


@pytest.mark.parametrize("family", ["sd1", "sdxl"])
def test_trains_on_photos_and_exports_the_keys_of_real_loras(model_file, tmp_path, family):
    photos = shared_data("images/dreambooth/dog")
    project = Project(
        tmp_path / "dog",
        model_file,
        photos,
        train__resolution=512,
        train__steps=2,
        adapter__text_encoder=True,
    )
    events = project.train(dataset__trigger="sks dog", output__dtype="fp16")
    assert events_of("warning", events) == []
    print(events_of("step", events))
    assert all(0 < step["loss"] < 10 and not step["skipped"] for step in events_of("step", events))

    exported = project.exported()
    assert {name: list(tensor.shape) for name, tensor in exported.items()} == kohya_lora_shapes(
        family, rank=4
    )
    untrained = [name for name, tensor in exported.items() if not tensor.any()]
    assert all(name.startswith("lora_te1_text_model_encoder_layers_11_") for name in untrained)


@pytest.mark.parametrize("family", ["sd1"])
def test_standard_constants_and_winograd_agree_with_diffusers(model_file, tmp_path):
    pipeline = StableDiffusionPipeline.from_single_file(
        str(model_file),
        config=str(shared_data("configs/sd15")),
        tokenizer=make_tokenizer(tmp_path, "<|endoftext|>"),
        safety_checker=None,
        feature_extractor=None,
        local_files_only=True,
    ).to(torch.float32)
    for part in (pipeline.unet, pipeline.text_encoder):
        part.requires_grad_(False)
    adapter = peer.add_lora(pipeline, tmp_path)
    inputs = peer.example_inputs(batch=1) | {
        name: torch.randn(1, 4, 30, 34) for name in ("latents", "target")
    }
    ours = probe("forward", inputs, model=model_file, adapter=adapter, prompts=peer.PROMPTS[:1], loss_scale=1)
    assert_close(ours, peer.forward_and_backward(pipeline, inputs, peer.PROMPTS[:1], loss_scale=1))
