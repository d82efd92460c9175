"""ControlNets and embeddings as other programs write them."""

import copy
import json
import shutil

import pytest
import torch
from diffusers import ControlNetModel
from diffusers.loaders.single_file_utils import convert_controlnet_checkpoint
from safetensors.torch import save_file

from tests.full_size.real_names import checkpoint_shapes, toolkit
from tests.reference import peer
from tests.support.compare import assert_close, assert_identical, relative_error
from tests.support.programs import Project, halftune, probe, refusal, shared_data
from tests.support.random_files import write_checkpoint
from tests.support.tiny_models import ATTENDING_DOWN, DOWN
from tools.single_file import single_file_tensors

SHAPES = {
    "whole": {},
    "mid": {"down_block_types": (DOWN, DOWN, ATTENDING_DOWN), "transformer_layers_per_block": (0, 0, 1)},
    # Its middle keeps a transformer's norm and projections.
    "small": {"down_block_types": (DOWN,) * 3, "transformer_layers_per_block": (0, 0, 0)},
    "bare": {"down_block_types": (DOWN,) * 3, "mid_block_type": "UNetMidBlock2D"},
}


def facts_of(path):
    return json.loads(halftune("inspect", path, "--json").stdout)


def make_controlnet(pipeline, **options):
    torch.manual_seed(3)
    usual = ControlNetModel.from_unet(pipeline.unet, conditioning_embedding_out_channels=(4, 8, 8, 12)).config
    controlnet = ControlNetModel(**{key: value for key, value in usual.items() if key[0] != "_"} | options)
    for parameter in controlnet.requires_grad_(False).parameters():
        parameter.add_(0.05 * torch.randn_like(parameter))
    return controlnet


def in_ldm_names(controlnet, pipeline):
    encoders = [pipeline.text_encoder, pipeline.text_encoder_2]
    file = single_file_tensors("sdxl", pipeline.unet, pipeline.vae, encoders)
    by_address = {
        value.data_ptr(): name.removeprefix("model.diffusion_model.") for name, value in file.items()
    }
    names = {name: by_address[value.data_ptr()] for name, value in pipeline.unet.state_dict().items()}
    hint = ["conv_in", *(f"blocks.{index}" for index in range(6)), "conv_out"]
    layers = {
        f"controlnet_cond_embedding.{name}": f"input_hint_block.{2 * at}" for at, name in enumerate(hint)
    }
    layers |= {f"controlnet_down_blocks.{index}": f"zero_convs.{index}.0" for index in range(9)}
    layers["controlnet_mid_block"] = "middle_block_out.0"
    names |= {f"{old}.{kind}": f"{new}.{kind}" for old, new in layers.items() for kind in ("weight", "bias")}
    return {names[name]: value for name, value in controlnet.state_dict().items()}


def steered(pipeline, controlnet, inputs):
    text = peer.encode(pipeline, peer.PROMPTS)
    given = (inputs["latents"], inputs["timesteps"], text["context"])
    added = {"added_cond_kwargs": {"text_embeds": text["pooled"], "time_ids": inputs["size_ids"]}}
    skips, middle = controlnet(*given, inputs["controls"], **added, return_dict=False)
    residuals = {"down_block_additional_residuals": skips, "mid_block_additional_residual": middle}
    return {"prediction": pipeline.unet(*given, **added, **residuals).sample}


@pytest.mark.parametrize(
    "shape", ["whole", "small", *(pytest.param(name, marks=pytest.mark.full) for name in ("mid", "bare"))]
)
def test_sdxl_controlnets_of_any_depth_are_read_in_any_names_and_exported_again(tiny, tmp_path, shape):
    model, pipeline = tiny("sdxl"), tiny("sdxl").pipeline()
    controlnet = make_controlnet(pipeline, **SHAPES[shape])
    inputs = peer.example_inputs() | {"controls": torch.rand(2, 3, 80, 104)}
    expected = steered(pipeline, controlnet, inputs)
    bare = peer.forward_and_backward(pipeline, inputs, peer.PROMPTS)
    assert relative_error(bare["prediction"], expected["prediction"]) > 0.01

    folder, ldm = tmp_path / "folder", in_ldm_names(controlnet, pipeline)
    controlnet.save_pretrained(folder)
    save_file(ldm, tmp_path / "ldm.safetensors")
    paths = [folder, tmp_path / "ldm.safetensors"]
    if shape == "whole":
        torch.save({f"control_model.{name}": value for name, value in ldm.items()}, tmp_path / "ldm.pth")
        # diffusers' converter leaves out SDXL's size embedding.
        theirs = convert_controlnet_checkpoint(ldm, controlnet.config)
        own = controlnet.state_dict()
        assert_identical(theirs, {name: own[name] for name in own if not name.startswith("add_embedding")})
        alone = shutil.copy(folder / "diffusion_pytorch_model.safetensors", tmp_path / "alone.safetensors")
        paths += [tmp_path / "ldm.pth", alone]
    for path in paths:
        ours = probe("forward", inputs, model=model.file, controlnet=path, prompts=peer.PROMPTS)
        assert_close({"prediction": ours["prediction"]}, expected)

    project = Project(tmp_path / "project", model.file, task="controlnet", adapter__init_from=paths[1])
    project.train(train__steps=1, train__learning_rate=1e-9)
    again, problems = ControlNetModel.from_pretrained(project.output / "test", output_loading_info=True)
    assert not any(problems.values())
    assert_close(steered(pipeline, again, inputs), expected)


def test_a_controlnet_that_cannot_be_run_is_refused_by_name(tiny, tmp_path):
    def message(path, family="sd1"):
        project = Project(tmp_path, tiny(family).file, tmp_path / "pictures", task="controlnet")
        return refusal(*project.arguments("check", adapter__init_from=path))

    Project(tmp_path, tiny("sd1").file)
    pipeline, folder = tiny("sd1").pipeline(), tmp_path / "folder"
    for options, words in [
        ({"global_pool_conditions": True}, "global pooling"),
        ({"controlnet_conditioning_channel_order": "bgr"}, '"bgr" is not supported'),
        ({"conditioning_channels": 4}, "4 channels"),
        ({"attention_head_dim": 4}, "heads or groups"),
        ({"cross_attention_dim": 1024}, "for SD 2.x"),
        ({"conditioning_embedding_out_channels": (4, 8)}, "another size"),
    ]:
        make_controlnet(pipeline, **options).save_pretrained(folder)
        assert words in message(folder)
    assert "does not fit this SDXL" in message(folder, "sdxl")
    assert "is not a ControlNet" in message(tiny("sd1").folder)
    assert "is a Stable Diffusion checkpoint" in message(tiny("sd1").file)

    plain = make_controlnet(pipeline).state_dict()
    save_file(plain, tmp_path / "control_v11e_sd15_shuffle.safetensors")
    assert "global pooling" in message(tmp_path / "control_v11e_sd15_shuffle.safetensors")
    for names, words in [
        ([*plain, "lora_controlnet"], "a Control-LoRA"),
        ([*plain, "task_embedding", "control_add_embedding.linear_1.bias"], "a union ControlNet"),
        ([*plain, "difference"], "its difference"),
        (["lllite_unet_input_blocks_4_1_transformer_blocks_0_attn1_to_q.down.0.weight"], "LLLite"),
        (["conv_in.weight", "body.0.block1.weight"], "a T2I adapter"),
        (["controlnet_x_embedder.weight", "controlnet_blocks.0.weight"], "a FLUX ControlNet"),
    ]:
        assert words in message(write_checkpoint(tmp_path / "other.safetensors", dict.fromkeys(names, [1])))


def test_a_real_controlnets_names_and_configuration_are_understood(tmp_path):
    model = write_checkpoint(tmp_path / "model.safetensors", checkpoint_shapes("sd1"), hollow=True)
    project = Project(tmp_path / "project", model, task="controlnet")
    shapes = toolkit("ControlNet-v1-SD", "control_model.")
    file = write_checkpoint(tmp_path / "canny.safetensors", shapes, hollow=True)
    inside = write_checkpoint(tmp_path / "inside.safetensors", checkpoint_shapes("sd1") | shapes, hollow=True)
    folder = shutil.copytree(shared_data("configs/controlnet-sd15-canny"), tmp_path / "folder")
    folder.chmod(0o755)
    with torch.device("meta"):
        real = ControlNetModel.from_config(ControlNetModel.load_config(folder))
    shapes = {name: list(value.shape) for name, value in real.state_dict().items()}
    write_checkpoint(folder / "diffusion_pytorch_model.safetensors", shapes, hollow=True)
    for start in ({}, *({"adapter__init_from": path} for path in (file, inside, folder))):
        assert project.check(**start)["adapter"]["parameters"] == real.num_parameters()
    assert facts_of(file)["controlnet"] == {"family": "sd1", "names": "LDM", "transformer_blocks": 7}
    assert facts_of(folder)["controlnet"] == {"family": "sd1", "names": "diffusers", "transformer_blocks": 7}


def early_parameter_dict(vectors):
    """Before PyTorch 1.12, it had no list of keys."""
    holder = torch.nn.ParameterDict({"*": torch.nn.Parameter(vectors)})
    del holder._keys
    return holder


@pytest.mark.parametrize("family", ["sd1", "sdxl"])
def test_embeddings_of_every_trainer_give_diffusers_text_states(tiny, tmp_path, family):
    pipeline, prompts = tiny(family).pipeline(), ["a zork on a beach", "zork"]
    vectors = [torch.randn(2, 32), torch.randn(2, 48)][: 2 if family == "sdxl" else 1]
    (tmp_path / "learned").mkdir()
    for own, suffix in zip(vectors, ("", "_2"), strict=False):
        parts = {name: getattr(pipeline, name + suffix) for name in ("tokenizer", "text_encoder")}
        parts["tokenizer"] = copy.deepcopy(parts["tokenizer"])
        setattr(pipeline, f"tokenizer{suffix}", parts["tokenizer"])
        pipeline.load_textual_inversion({"zork": own}, **parts)
        save_file({"zork": own}, tmp_path / "learned" / f"learned_embeds{suffix}.safetensors")
        # With the wrong id of the real files, transformers pools at the highest id, which is the new word's.
        getattr(parts["text_encoder"], "text_model", parts["text_encoder"]).eos_token_id = 49407
    expected = peer.encode(pipeline, pipeline.maybe_convert_prompt(prompts, pipeline.tokenizer))

    names = ["clip_l", "clip_g"] if family == "sdxl" else ["emb_params"]
    save_file(dict(zip(names, vectors, strict=True)), tmp_path / "zork.safetensors")
    paths = [tmp_path / "zork.safetensors", tmp_path / "learned"]
    if family == "sd1":
        for name, terms in (("new.pt", {"*": vectors[0]}), ("early.pt", early_parameter_dict(vectors[0]))):
            state = {"string_to_token": {"*": torch.tensor(265)}, "string_to_param": terms}
            torch.save(state | {"name": "zork", "step": None}, tmp_path / name)
            paths.append(tmp_path / name)
            assert facts_of(tmp_path / name)["embedding"]["token"] == "zork"
    for path in paths:
        request = {"model": tiny(family).file, "embedding": path, "token": "zork", "prompts": prompts}
        ours = probe("forward", peer.example_inputs(), **request)
        assert_close({name: ours[name] for name in expected}, expected)


def test_an_embedding_says_what_it_is_and_what_is_wrong_with_it(tiny, tmp_path):
    path, model = tmp_path / "learned_embeds.bin", tiny("sd1").file
    torch.save({"<cat-toy>": torch.randn(768)}, path)
    assert facts_of(path)["embedding"] == {
        "family": "sd1",
        "token": "<cat-toy>",
        "vectors": 1,
        "widths": [768],
    }
    sample = ["sample", "--prompt", "a", "--out", tmp_path / "a.png", "--model"]
    assert "is a textual inversion embedding" in refusal(*sample, path)
    assert "embedding, not a LoRA" in refusal(*sample, model, "--adapter", path)
    assert "768 wide, where this SD 1.x model needs 32" in refusal(*sample, model, "--embedding", path)
    assert "checkpoint, not an embedding" in refusal(*sample, model, "--embedding", model)
    for tensors, words in [
        ({"emb_params": torch.full((1, 32), torch.nan)}, "NaN"),
        ({"emb_params": torch.zeros(0, 32)}, "where an embedding has its vectors"),
        ({"emb_params": torch.zeros(76, 32)}, "room for 75"),
        ({"string_to_param": {"a": torch.zeros(1, 32), "b": torch.zeros(1, 32)}}, "several embeddings"),
    ]:
        torch.save(tensors, path)
        assert words in refusal(*sample, model, "--embedding", path)
