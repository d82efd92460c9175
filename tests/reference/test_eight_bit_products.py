"""What eight-bit products cost a real model, whose activations have outliers. `-s` shows the figures."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.bench.perplexity import prose
from tests.support.compare import relative_error
from tests.support.programs import probe
from tests.support.real_model import smollm_folder
from tests.support.tiny_language_models import PROJECTIONS, lora_parameters

TEXTS, TOKENS = 8, 512


@pytest.mark.full
def test_they_cost_smollm_about_as_much_as_quantising_its_weights(tmp_path):
    folder = smollm_folder()
    if folder is None:
        pytest.skip("SmolLM2 cannot be downloaded")
    torch.manual_seed(0)
    config = LoraConfig(r=16, lora_alpha=16, target_modules=PROJECTIONS, task_type="CAUSAL_LM")
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(folder), config)
    for name, parameter in lora_parameters(model).items():
        if name.endswith(".up"):
            parameter.data.normal_(std=0.01)
    model.save_pretrained(tmp_path)
    ids = torch.tensor(AutoTokenizer.from_pretrained(folder)(prose()).input_ids[: TEXTS * TOKENS])
    inputs = {"ids": ids, "chosen": torch.arange(len(ids)).view(TEXTS, TOKENS)[:, :-1].flatten()}
    request = {"model": folder, "adapter": tmp_path, "lengths": [TOKENS] * TEXTS, "loss_scale": 1024}
    request |= {"precision": "fp16", "logits": False}

    def step(base, matmul="half"):
        gradients = probe("whole", inputs, "llama-probe", base=base, matmul=matmul, **request)
        return gradients.pop("losses").mean().item(), gradients

    def cost(title, ours, reference):
        errors = torch.tensor([relative_error(ours[1][name], own) for name, own in reference[1].items()])
        rise = ours[0] - reference[0]
        print(f"{title}: loss {ours[0]:.4f} ({rise:+.4f})", end=", ")
        print(f"gradients {errors.median():.1%} (worst {errors.max():.1%})")
        return rise, errors.median().item()

    exact = step("fp16")
    for base in ("int8", "fp8"):
        half = step(base)
        _, of_weights = cost(f"{base} against fp16", half, exact)
        rise, of_products = cost(f"{base}, 8bit against half", step(base, "8bit"), half)
        assert abs(rise) < 0.02
        assert 0 < of_products < 2 * of_weights
