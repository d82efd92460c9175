"""The flow-matching families from each kind of file, against diffusers on the weights that it stands for."""

import copy

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.reference.test_flow_models import PROMPTS, example_inputs
from tests.support.compare import DTYPES, assert_close, assert_identical
from tests.support.flow_kinds import BASE_KINDS
from tests.support.programs import events_of, probe, refusal
from tests.support.quantised_files import FP8, GGUF_TYPES, as_bytes, quantised, write_gguf
from tests.support.tiny_flow_models import native_tensors

FORMS = [
    "convrot",
    "gguf",
    *(pytest.param(form, marks=pytest.mark.full) for form in ("bf16", "fp16", "old", "new")),
]


def write_form(model, form):
    """Beside the model's own file. Returns the path, and the native tensors that it stands for."""
    tensors, path = load_file(model.file), model.file.with_name(form)
    if form == "gguf":
        matrices = [
            name for name, tensor in tensors.items() if tensor.dim() == 2 and tensor.shape[1] % 256 == 0
        ]
        types = {name: GGUF_TYPES[1 + index % (len(GGUF_TYPES) - 1)] for index, name in enumerate(matrices)}
        return path, write_gguf(path, tensors, lambda name: types.get(name, "F32"))
    if form in DTYPES:
        stored = meant = {name: tensor.to(DTYPES[form]) for name, tensor in tensors.items()}
    else:
        stored, meant = quantised(tensors, form, group=256)
        stored |= {"scaled_fp8": torch.zeros(2).to(FP8)} if form == "old" else {}
    save_file(tensors | stored, path)
    return path, tensors | meant


def with_weights(model, native):
    """A copy whose networks have those native tensors. Numbered values show where each one goes."""
    model = copy.copy(model)
    model.networks = copy.deepcopy(model.networks)
    parameters = [parameter for network in model.networks.values() for parameter in network.parameters()]
    count = 0
    for parameter in parameters:
        parameter.data = torch.arange(count, count := count + parameter.numel()).view_as(parameter)
    values = torch.empty(count)
    for name, places in native_tensors(model.kind, model.networks).items():
        values[places] = native[name].float()
    for parameter in parameters:
        parameter.data = values[parameter.data]
    return model


@pytest.mark.parametrize("kind", BASE_KINDS)
@pytest.mark.parametrize("form", FORMS)
def test_its_prediction_is_that_of_the_weights_that_the_file_stands_for(tiny_flow, kind, form):
    path, meant = write_form(tiny_flow(kind), form)
    model = with_weights(tiny_flow(kind), meant)
    inputs = example_inputs(model, 1)
    theirs = model.predict(model.pipeline(), PROMPTS[0], inputs["latents"], inputs["timesteps"].item())
    ours = probe("forward", inputs, model=path, prompts=PROMPTS[:1])
    path.unlink()
    assert_close({"prediction": ours["prediction"]}, {"prediction": theirs})


@pytest.mark.parametrize("form", ["new", "gguf"])
def test_a_quantised_file_trains_as_its_weights_do(tiny_flow, form, gpu, tmp_path):
    model = tiny_flow("z_image")
    path, meant = write_form(model, form)
    save_file(meant, plain := path.with_name("plain"))
    project = model.project(tmp_path, train__steps=2, precision__initial_scale=1, train__offload="on")
    gpu.plug_in()
    for base in ("fp16", "nf4"):
        for file in (path, plain):
            project.train(model__path=file, precision__base=base, output__name=base + file.name)
        assert_identical(project.exported(base + path.name), project.exported(base + plain.name))


def test_unknown_quantisations_and_cut_files_are_refused_by_name(tiny_flow, tmp_path):
    model = tiny_flow("klein")
    project, path = model.project(tmp_path), model.file.with_name("odd")
    tensors, layer = load_file(model.file), "single_blocks.0.linear1"

    def message():
        return refusal(*project.arguments("train", model__path=path))

    for name in ("nvfp4", "mxfp8", "convrot_w4a4"):
        save_file(tensors | {f"{layer}.comfy_quant": as_bytes({"format": name})}, path)
        assert f"{path}: the tensor {layer}.weight is quantised to {name}" in message()
    save_file(tensors | {f"{layer}.weight": tensors[f"{layer}.weight"].to(torch.int8)}, path)
    assert "is quantised to I8" in message()
    write_gguf(path, tensors, lambda name: "TQ1_0" if name == f"{layer}.weight" else "F32")
    assert f"{path}: the tensor {layer}.weight is of GGUF's type TQ1_0" in message()
    for form in ("new", "gguf"):
        whole = write_form(model, form)[0].read_bytes()
        for size in (100, len(whole) - 100):
            path.write_bytes(whole[:size])
            assert f"{path}: is truncated" in message()
    assert not project.output.exists()


def test_the_text_fusion_of_krea_2_is_offloaded_but_never_quantised(tiny_flow, gpu, tmp_path):
    gpu.plug_in()
    project = tiny_flow("krea2").project(
        tmp_path, precision__base="nf4", precision__compute="fp16", train__offload="on"
    )
    states = events_of("blocks", project.train("--stop-after", 1))[0]["blocks"]
    forms = {
        (state["module"].split(".")[1], state["storage"]) for state in states if state["device"] == "cpu"
    }
    assert forms == {("text_fusion", "fp16"), ("transformer_blocks", "nf4")}
