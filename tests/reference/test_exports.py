import pytest
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file

from tests.full_size.real_names import kohya_lora_shapes
from tests.reference import peer
from tests.support.compare import assert_close, relative_error
from tests.support.programs import Project, halftune, probe
from tests.support.tiny_models import ATTENDING_DOWN, ATTENDING_UP, DOWN, FAMILIES, UP


def assert_diffusers_gives_our_output(model, project, step):
    inputs = peer.example_inputs()
    ours = probe(
        "forward", inputs, model=model.file, checkpoint=project.checkpoint(step), prompts=peer.PROMPTS
    )
    bare = peer.forward_and_backward(model.pipeline(), inputs, peer.PROMPTS)
    assert relative_error(ours["prediction"], bare["prediction"]) > 0.01

    for file_format in ("kohya", "diffusers"):
        path = halftune(*project.arguments("export", "--format", file_format)).stdout.strip()
        pipeline = model.pipeline()
        pipeline.load_lora_weights(path)
        parts = peer.trained_parts(pipeline).values()
        loaded = [layer for part in parts for layer in part.modules() if isinstance(layer, LoraLayer)]
        assert len(loaded) == sum("lora_down" in key or "lora_A" in key for key in load_file(path))
        assert_close(ours, peer.forward_and_backward(pipeline, inputs, peer.PROMPTS))
        # And it comes back in whole.
        assert_close(probe("forward", inputs, model=model.file, adapter=path, prompts=peer.PROMPTS), ours)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_module_of_rank_4_and_alpha_8_loads_in_diffusers(tiny, tmp_path, family):
    project = Project(
        tmp_path, tiny(family).file, adapter__alpha=8, adapter__targets="all", adapter__text_encoder=True
    )
    project.train(train__steps=3, train__learning_rate=5e-3)
    assert_diffusers_gives_our_output(tiny(family), project, 3)


def test_mixed_ranks_and_alphas_keep_their_strength(tiny, tmp_path):
    project = Project(tmp_path, tiny("sdxl").file, train__steps=3, train__learning_rate=5e-3)
    project.train(adapter__targets=["to_q"], adapter__rank=2, adapter__alpha=7, output__name="first")
    project.train(adapter__init_from=project.output / "first.safetensors", adapter__alpha=1)
    ranks = {tensor.shape[0] for name, tensor in project.exported().items() if "lora_down" in name}
    assert ranks == {2, 4}
    assert_diffusers_gives_our_output(tiny("sdxl"), project, 3)


def test_a_peft_folder_keeps_its_alpha(tiny, tmp_path):
    pipeline, inputs = tiny("sd1").pipeline(), peer.example_inputs()
    config = LoraConfig(r=4, lora_alpha=12, target_modules=["to_q", "to_out.0"], init_lora_weights=False)
    get_peft_model(pipeline.unet, config).save_pretrained(tmp_path)
    ours = probe("forward", inputs, model=tiny("sd1").file, adapter=tmp_path, prompts=peer.PROMPTS)
    assert_close(ours, peer.forward_and_backward(pipeline, inputs, peer.PROMPTS))


@pytest.mark.parametrize("family", ["sd1", "sdxl"])
def test_a_model_with_the_real_blocks_exports_the_names_of_real_loras(tiny, tmp_path, family):
    """Only narrower. tests/full_size compares the shapes too."""
    expected = kohya_lora_shapes(family, 4).keys()
    pipeline = tiny(family).pipeline()
    real = {"transformer_layers_per_block": (1, 2, 10)}
    if family == "sd1":
        real = {
            "block_out_channels": (32, 32, 32, 32),
            "down_block_types": (ATTENDING_DOWN,) * 3 + (DOWN,),
            "up_block_types": (UP,) + (ATTENDING_UP,) * 3,
        }
    pipeline.unet = type(pipeline.unet)(
        **{key: value for key, value in pipeline.unet.config.items() if key[0] != "_"} | real
    )
    for name, blocks in (("text_encoder", 12), ("text_encoder_2", 32)):
        if encoder := getattr(pipeline, name, None):
            encoder.config.num_hidden_layers = blocks
            setattr(pipeline, name, type(encoder)(encoder.config))
    pipeline.save_pretrained(tmp_path / "model")
    project = Project(tmp_path, tmp_path / "model", adapter__text_encoder=True)
    project.train(train__steps=1, precision__base="fp32")
    assert project.exported().keys() == expected
