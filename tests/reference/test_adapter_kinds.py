"""The kinds of adapter, against LyCORIS, PEFT and the formulas by which ComfyUI reads a file."""

import json
import re
import shutil

import pytest
import torch
from diffusers import UNet2DConditionModel
from lycoris.modules.locon import LoConModule
from lycoris.modules.loha import LohaModule
from lycoris.modules.lokr import LokrModule
from peft import LoHaConfig, LoKrConfig, LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from tests.cli.test_text_training import loud_copy
from tests.reference import peer
from tests.reference.test_language_models import LOSS_SCALE, our_results, random_texts, their_results
from tests.reference.test_text_exports import our_logits, their_logits
from tests.simulated.test_memory_planner import assert_forecast_holds
from tests.simulated.test_offload import assert_only_memory_differs
from tests.support.compare import assert_close, assert_identical, relative_error
from tests.support.programs import Project, draw_pictures, events_of, halftune, metadata_of, probe, refusal
from tests.support.tiny_language_models import PROJECTIONS, TextProject

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

KINDS = ["dora", "lokr", "loha"]
LYCORIS = {
    "dora": (LoConModule, {"weight_decompose": True, "wd_on_out": False}),
    "dora-rows": (LoConModule, {"weight_decompose": True, "wd_on_out": True}),
    # At this rank, the narrow layers have two whole factors, which nothing scales.
    "lokr": (LokrModule, {"lora_dim": 4}),
    "lokr-split-twice": (LokrModule, {"factor": 16, "decompose_both": True, "lora_dim": 1}),
    "loha": (LohaModule, {}),
}
ENDS = ["embed_tokens", "lm_head", "v_proj"]
PEFT = {
    "lora-on-both-ends": (LoraConfig, {"lora_alpha": 6, "target_modules": ENDS}),
    "dora": (LoraConfig, {"use_dora": True, "lora_alpha": 6}),
    # PEFT does scale whole factors.
    "lokr": (LoKrConfig, {"alpha": 6, "rank_pattern": {"up_proj": 9}}),
    "lokr-split-twice": (LoKrConfig, {"alpha": 6, "decompose_factor": 16, "decompose_both": True}),
    "loha": (LoHaConfig, {"alpha": 6}),
}


def layers_of(pipeline):
    """By our path, with kohya's name."""
    for part, network in peer.trained_parts(pipeline).items():
        for name, layer in network.named_modules():
            if re.fullmatch(peer.UNET_TARGETS if part == "unet" else peer.TEXT_TARGETS, name):
                path = peer.our_name(part, name)
                yield path, "lora_" + path.replace("text_encoder", "te").replace(".", "_"), layer


def add_lycoris(pipeline, case, file, **more):
    """With no tensor at its first values. Returns the parameters under our names."""
    torch.manual_seed(1)
    kind, options = LYCORIS[case]
    saved, parameters = {}, {}
    for path, kohya, layer in list(layers_of(pipeline)):
        module = kind(kohya, layer, **{"lora_dim": 3, "alpha": 2} | options | more)
        module.apply_to()
        for name, parameter in module.named_parameters():
            parameter.data += 0.05 * torch.randn_like(parameter)
            ours = re.sub(r"lora_|lokr_|\.weight", "", name).replace("dora_scale", "column_magnitude")
            parameters[f"{path}.{ours}"] = parameter
        saved |= {f"{kohya}.{name}": value.contiguous() for name, value in module.state_dict().items()}
    save_file(saved, file)
    return parameters


def comfy_weight(weight, own, strength=1.0):
    """What ComfyUI makes of a layer's tensors."""

    def matrix(name):
        return own[name] if name in own else own[name + "_a"] @ own[name + "_b"]

    if "lora_up.weight" in own:
        change, rank = (
            own["lora_up.weight"].flatten(1) @ own["lora_down.weight"].flatten(1),
            "lora_down.weight",
        )
    elif "hada_w1_a" in own:
        change, rank = matrix("hada_w1") * matrix("hada_w2"), "hada_w1_b"
    else:
        change = torch.kron(matrix("lokr_w1"), matrix("lokr_w2").flatten(1))
        rank = "lokr_w2_b" if "lokr_w2_b" in own else "lokr_w1_b"
    merged = weight + change.view_as(weight) * (own["alpha"] / len(own[rank]) if rank in own else 1)
    if "dora_scale" in own:
        scale, of_rows = own["dora_scale"], len(own["dora_scale"]) == len(weight)
        axes = [axis for axis in range(weight.dim()) if axis != (0 if of_rows else 1)]
        merged *= scale / (
            torch.linalg.vector_norm(weight if of_rows else merged, dim=axes, keepdim=True) + 1e-7
        )
    return weight + strength * (merged - weight)


def as_comfy_loads(model, file, strength=1.0):
    pipeline, tensors = model.pipeline(), load_file(file)
    for _, kohya, layer in layers_of(pipeline):
        names = [name for name in tensors if name.startswith(kohya + ".")]
        if own := {name.split(".", 1)[1]: tensors.pop(name).float() for name in names}:
            layer.weight.data = comfy_weight(layer.weight.data, own, strength)
    assert not tensors
    return pipeline


def our_outputs(model, **request):
    return probe("forward", peer.example_inputs(), model=model.file, prompts=peer.PROMPTS, **request)


def their_outputs(pipeline, loss_scale=None):
    return peer.forward_and_backward(pipeline, peer.example_inputs(), peer.PROMPTS, loss_scale)


def small_project(model, folder, **settings):
    draw_pictures(folder / "pictures", [(32, 32, "a ball"), (32, 32, "a kite")])
    usual = {"train__resolution": 32, "train__steps": 4, "train__learning_rate": 1e-2, "adapter__alpha": 3}
    return Project(folder, model.file, folder / "pictures", **usual | settings)


@pytest.mark.parametrize("case", LYCORIS)
def test_outputs_and_gradients_are_those_of_lycoris(tiny, tmp_path, case):
    model, file = tiny("sd1"), tmp_path / "adapter.safetensors"
    pipeline = model.pipeline()
    parameters = add_lycoris(pipeline, case, file)
    expected = their_outputs(pipeline, loss_scale=1)
    assert relative_error(expected["prediction"], their_outputs(model.pipeline())["prediction"]) > 0.005
    if case == "dora-rows":
        # It is never trained in this form.
        assert_close(our_outputs(model, adapter=file), expected)
        return
    for name, parameter in parameters.items():
        expected[name] = parameter.grad.flatten() if name.endswith("magnitude") else parameter.grad
    ours = our_outputs(model, adapter=file, loss_scale=1)
    assert_close(ours, expected)
    assert_identical(our_outputs(model, adapter=file, loss_scale=1, recompute=True), ours)


@pytest.mark.parametrize("kind", KINDS)
def test_an_image_run_exports_what_it_trained_and_resumes(tiny, tmp_path, kind):
    model = tiny("sd1")
    settings = {"adapter__targets": "all", "adapter__text_encoder": True, "adapter__dropout": 0.1}
    project = small_project(model, tmp_path, adapter__kind=kind, train__ema_decay=0.5, **settings)
    project.train(output__ema=False)
    file = project.output / "test.safetensors"
    for strength in (1, 0.5):
        trained = our_outputs(model, checkpoint=project.checkpoint(4), strength=strength)
        loaded = as_comfy_loads(model, file, strength)
        assert_close(their_outputs(loaded), trained)
    assert relative_error(trained["prediction"], their_outputs(model.pipeline())["prediction"]) > 0.01
    assert_close(our_outputs(model, adapter=file, strength=0.5), trained)

    halftune(
        "merge", "--model", model.file, "--adapter", file, "--strength", 0.5, "--out", tmp_path / "merged"
    )
    merged = UNet2DConditionModel.from_pretrained(tmp_path / "merged" / "unet")
    assert_close(merged.state_dict(), loaded.unet.state_dict())

    project.train("--stop-after", 2, output__name="parts")
    assert "adapter.kind" in refusal(
        *project.arguments("train", "--resume", output__name="parts", adapter__kind="lora")
    )
    project.train("--resume", output__name="parts")
    for part in ("trainable/", "ema/"):
        assert_identical(project.stored(4, part, "parts"), project.stored(4, part))

    assert json.loads(halftune("inspect", file, "--json").stdout)["adapter_kind"] == kind
    assert metadata_of(file)["ss_network_module"] == "lycoris.kohya"
    halftune("import", file, tmp_path / "imported")
    assert f'kind = "{kind}"' in (tmp_path / "imported" / "project.toml").read_text()
    for command in (["train"], ["export", "--format", "diffusers"]):
        assert "Use kohya" in refusal(*project.arguments(*command, output__format="diffusers"))


@pytest.mark.parametrize("case", ["dora-rows", "lokr-split-twice"])
def test_a_file_from_lycoris_is_continued_as_it_was_meant(tiny, tmp_path, case):
    model, start = tiny("sd1"), tmp_path / "start.safetensors"
    pipeline = model.pipeline()
    add_lycoris(pipeline, case, start)
    project = small_project(model, tmp_path, adapter__init_from=start, train__steps=1)
    assert f"is of the kind {case[:4]}" in refusal(*project.arguments("train"))
    project.train(adapter__kind=case[:4], train__learning_rate=1e-9)
    file, meant = project.output / "test.safetensors", their_outputs(pipeline)
    assert_close(their_outputs(as_comfy_loads(model, file)), meant)
    assert_close(our_outputs(model, adapter=file), meant)


@pytest.mark.parametrize(
    "more, named", [({"use_tucker": True}, "Tucker"), ({"weight_decompose": True}, "LoKr with DoRA")]
)
def test_a_file_of_a_kind_that_is_lacking_is_refused_by_name(tiny, tmp_path, more, named):
    model, file = tiny("sd1"), tmp_path / "adapter.safetensors"
    add_lycoris(model.pipeline(), "lokr", file, lora_dim=1, **more)
    assert named in refusal("merge", "--model", model.file, "--adapter", file, "--out", tmp_path / "merged")


def test_trained_norms_are_refused_by_name(tiny, tmp_path):
    model, file = tiny("sd1"), tmp_path / "adapter.safetensors"
    add_lycoris(model.pipeline(), "lokr", file, lora_dim=1)
    save_file(load_file(file) | {"lora_unet_conv_norm_out.w_norm": torch.zeros(32)}, file)
    assert "train_norm" in refusal(
        "merge", "--model", model.file, "--adapter", file, "--out", tmp_path / "merged"
    )


@pytest.mark.parametrize("kind", KINDS)
def test_an_untrained_result_is_refused(text_project, kind):
    tiny_steps = {"train__learning_rate": 1e-12, "train__steps": 1, "output__dtype": "fp16"}
    result = halftune(*text_project.arguments("train", adapter__kind=kind, **tiny_steps), status=1)
    assert "all zeros" in result.stderr


def with_peft(model, case, dtype=torch.float32, **more):
    """With no tensor at its first values. Returns the model, and its parameters under our names."""
    torch.manual_seed(1)
    config, options = PEFT[case]
    usual = {"r": 3, "target_modules": PROJECTIONS, "task_type": "CAUSAL_LM"}
    adapted, parameters = get_peft_model(model.load(dtype), config(**usual | options | more)), {}
    names = {"lora_A": "down", "lora_B": "up", "lora_magnitude_vector": "row_magnitude"}
    names |= {"lora_embedding_A": "up", "lora_embedding_B": "down"}
    for name, parameter in adapted.named_parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
            path, own = name.removeprefix("base_model.model.").split(".default")[0].rsplit(".", 1)
            parameters[f"{path}.{names.get(own, own.removeprefix('lokr_'))}"] = parameter
    return adapted, parameters


@pytest.mark.parametrize("case", PEFT)
def test_logits_and_gradients_are_those_of_peft(tiny_text, tmp_path, case):
    model, texts = tiny_text("biased"), random_texts(0)
    theirs, parameters = with_peft(model, case)
    theirs.save_pretrained(tmp_path)
    expected = {name: value for name, value in their_results(theirs, texts).items() if "." not in name}
    for name, parameter in parameters.items():
        expected[name] = (parameter.grad.T if "embed_tokens" in name else parameter.grad) / LOSS_SCALE
    assert_close(our_results(model, tmp_path, texts), expected)
    for precision, bound in (("fp16", 0.02), ("bf16", 0.15)):
        half = our_results(model, tmp_path, texts, precision=precision)
        assert max(relative_error(half[name], expected[name]) for name in expected) < bound


@pytest.mark.parametrize(
    "settings",
    [
        # This model's head is its embeddings.
        {"adapter__targets": ENDS, "adapter__dropout": 0.1},
        {"adapter__kind": "dora"},
        {"adapter__kind": "loha"},
        # PEFT makes 20 the side of w1 where LyCORIS would not, and the narrow layers' factors are whole.
        {"adapter__kind": "lokr", "adapter__factor": 20, "adapter__rank": 3},
        {"adapter__kind": "lokr", "adapter__rank": 5},
    ],
    ids=str,
)
def test_peft_gives_a_text_export_our_logits(tiny_text, tmp_path, settings):
    model = tiny_text("smollm")
    project = TextProject(tmp_path, model.folder, adapter__alpha=7, train__learning_rate=1e-2, **settings)
    assert "Use peft" in refusal(*project.arguments("train", output__format="gguf"))
    assert not list(project.output.rglob("*.checkpoint"))
    project.train("--stop-after", 1, train__steps=3)
    project.train("--resume", train__steps=3, preview__every=3)
    assert "Use peft" in refusal(*project.arguments("export", "--format", "gguf"))
    ours, folder = our_logits(model.folder, checkpoint=project.checkpoint(3)), project.output / "test"
    assert relative_error(ours["logits"], their_logits(model.load())["logits"]) > 0.01
    assert_close(their_logits(PeftModel.from_pretrained(model.load(), folder)), ours)
    assert_close(our_logits(model.folder, adapter=folder), ours)
    halftune("merge", "--model", model.folder, "--adapter", folder, "--out", tmp_path / "merged")
    assert_close(their_logits(AutoModelForCausalLM.from_pretrained(tmp_path / "merged")), ours)


@pytest.mark.parametrize("kind", KINDS)
def test_two_processes_are_rescued_and_end_as_one_does(tiny_text, tmp_path, kind):
    model = loud_copy(tiny_text("smollm"), tmp_path / "model", {"gate_proj": 300, "up_proj": 300})
    project = TextProject(tmp_path / "project", model, adapter__kind=kind, train__steps=5)
    (rescue,) = events_of("rescue", project.train("--processes", 2))
    assert rescue["moved"] == ["model.layers.1"]
    project.train(train__accumulation=2, output__name="one")
    assert_close(project.stored(5), project.stored(5, name="one"))


def test_a_doras_magnitudes_stay_fp32_in_an_export_that_outlives_its_checkpoint(text_project, tmp_path):
    settings = {"adapter__kind": "dora", "output__dtype": "bf16", "train__steps": 1}
    text_project.train(**settings)
    text_project.checkpoint(1).unlink()
    halftune(*text_project.arguments("export", "--step", 1, "--out", tmp_path / "copy", **settings))
    for name, tensor in load_file(tmp_path / "copy" / "adapter_model.safetensors").items():
        assert tensor.dtype == (torch.float32 if "magnitude" in name else torch.bfloat16)


def test_only_a_lora_adapts_the_ends_and_only_if_they_are_named(text_project):
    assert text_project.check(adapter__targets=["*"])["adapter"]["modules"] == 21
    assert text_project.check(adapter__targets=["*", "lm_head"])["adapter"]["modules"] == 22
    assert "only by a LoRA" in refusal(
        *text_project.arguments("check", adapter__targets=ENDS, adapter__kind="dora")
    )


def test_the_forecast_holds_for_the_ends(gpu, text_project):
    assert_forecast_holds(
        text_project, gpu, adapter__targets=ENDS, train__steps=3, precision__initial_scale=1
    )


def test_a_continued_lokr_must_be_shaped_as_its_new_layers(tiny_text, text_project, tmp_path):
    start = tmp_path / "start"
    with_peft(tiny_text("smollm"), "lokr", decompose_factor=2, target_modules=["q_proj"])[0].save_pretrained(
        start
    )
    settings = {"adapter__kind": "lokr", "adapter__init_from": start}
    assert "adapter.factor" in refusal(*text_project.arguments("train", **settings))
    text_project.check(adapter__factor=2, **settings)


@pytest.mark.parametrize("kind", KINDS)
def test_a_quantised_base_may_be_offloaded_and_no_step_waits_more(gpu, text_project, kind):
    settings = {"precision__base": "nf4", "train__recompute": "off", "adapter__dropout": 0.1}
    assert_only_memory_differs(gpu, text_project, **settings)
    waits = gpu.steps()[1].waits
    for folder in ("on", "off"):
        shutil.rmtree(text_project.folder / folder)
    assert_only_memory_differs(gpu, text_project, adapter__kind=kind, **settings)
    assert len(gpu.steps()[1].waits) == len(waits)


@pytest.mark.parametrize("kind", KINDS)
def test_the_forecast_holds(gpu, tiny, tmp_path, kind):
    settings = {"train__resolution": 128, "precision__initial_scale": 1, "adapter__targets": "all"}
    assert_forecast_holds(small_project(tiny("sd1"), tmp_path, adapter__kind=kind, **settings), gpu)
