"""Language models in fp16, on weights that overflow it where the real ones do."""

import fnmatch

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.families.test_overflow import mean_gradients
from tests.simulated.test_tasks_on_the_gpu import figures
from tests.support.compare import relative_error
from tests.support.programs import events_of, probe, warnings_of
from tests.support.tiny_language_models import TextProject

# The product of the gate and the values, which the next norm makes small again.
LOUD_PRODUCT = {"*.0.mlp.gate_proj.weight": 300, "*.0.mlp.up_proj.weight": 300}
# The kind, factors for its tensors, each of which still fits fp16, and the blocks that must be rescued.
CASES = {
    "the sum": ("gemma3", {"*.post_feedforward_layernorm.weight": 5e4}, None),
    "a product": ("gemma4", LOUD_PRODUCT, "model.layers.0"),
    # With Gemma 4's unscaled scores, fp16 moves a random model's gradients by 1% to 6% without any overflow.
    "shared keys": ("gemma4", {"*.1.self_attn.k_proj.weight": 4e4, "*.q_norm.weight": 0.2}, "model.layers.1"),
    # A norm of so small an input has a steep slope.
    "a gradient": (
        "gemma4",
        {
            "*.0.mlp.down_proj.weight": 1e-3,
            "*.0.post_feedforward_layernorm.weight": 4e4,
            "*.0.layer_scalar": 1,
        },
        "model.layers.0",
    ),
    "after a delta-net": ("qwen3_5", LOUD_PRODUCT, "model.layers.0"),
    "a delta-net": ("qwen3_5", {"*.0.linear_attn.in_proj_qkv.weight": 4e4}, "model.layers.0"),
    "plain layers": ("ministral3", LOUD_PRODUCT, "model.layers.0"),
}


def overflowing_model(tiny_text, folder, case):
    kind, factors, _ = CASES[case]
    model = tiny_text(kind).copy_to(folder)
    tensors = load_file(folder / "model.safetensors")
    for pattern, factor in factors.items():
        names = fnmatch.filter(tensors, pattern)
        assert names
        for name in names:
            tensors[name] = tensors[name] * factor
            assert tensors[name].half().isfinite().all()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    assert not model.load(torch.half)(torch.arange(60)[None]).logits.isfinite().all() or case == "a gradient"
    return model


@pytest.mark.parametrize("case", CASES)
def test_it_trains_as_in_fp32(tiny_text, case, gpu, tmp_path):
    model = overflowing_model(tiny_text, tmp_path / "model", case)
    settings = {"model__chat_template": "chatml", "train__steps": 4, "train__learning_rate": 1e-5}
    project = TextProject(tmp_path / "project", model.folder, **settings)
    wide = project.train(precision__base="fp32", output__name="wide")
    events = project.train(precision__base="fp16", precision__initial_scale=64)

    rescues = events_of("rescue", events)
    assert [rescue["module"] for rescue in rescues] == [block for block in CASES[case][2:] if block]
    assert events[-1]["status"] == "completed" and "skipped" not in warnings_of(events)
    since = events[events.index(rescues[0]) :] if rescues else events
    assert relative_error(*(figures(run, "step", "loss") for run in (since, wide))) < 1e-3
    assert relative_error(*(mean_gradients(project, name) for name in ("test", "wide"))) < 0.02


@pytest.mark.parametrize("case", ["the sum", "a product", "after a delta-net", "plain layers"])
def test_it_generates_with_no_rescue(tiny_text, case, tmp_path):
    model, ids = overflowing_model(tiny_text, tmp_path / "model", case), torch.arange(100, 160)
    ours = probe("cached", {"ids": ids}, "llama-probe", model=model.folder, precision="fp16")
    assert relative_error(ours["logits"], model.load()(ids[None]).logits[0, 29:].detach()) < 0.01
