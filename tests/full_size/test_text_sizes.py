"""Language models with vocabularies of 250,000 tokens, at their real sizes and 2,048 tokens."""

import pytest
import torch
import transformers

from tests.bench.text_models import CONFIGS
from tests.full_size.test_flow_sizes import assert_run_keeps
from tests.support.memory import GIB
from tests.support.random_files import write_checkpoint
from tests.support.tiny_language_models import STORY, TextProject, write_records
from tests.support.tiny_tokenizers import write_tokenizer

FOUR = {"hidden_size": 2560, "intermediate_size": 10240}
QWEN_SMALL = {key: value for key, value in CONFIGS["qwen"].items() if key != "model_type"}
SMOLLM = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
    "max_position_embeddings": 8192,
}
# Its architecture, how it differs from that one's defaults, and its billions of parameters.
MODELS = {
    "qwen3.5-4b": ("qwen3_5_text", FOUR | {"intermediate_size": 9216, "tie_word_embeddings": True}, 4.2),
    "qwen3.5-0.8b": ("qwen3_5_text", QWEN_SMALL | {"tie_word_embeddings": True}, 0.75),
    "smollm2-135m": ("llama", SMOLLM | {"tie_word_embeddings": True}, 0.13),
    "qwen3.5-9b": ("qwen3_5_text", {}, 8.9),
    "gemma3-4b": ("gemma3_text", FOUR | {"num_hidden_layers": 34, "sliding_window": 1024}, 3.8),
    "gemma4-e4b": (
        "gemma4_text",
        FOUR
        | {
            "num_hidden_layers": 42,
            "num_key_value_heads": 2,
            "num_kv_shared_layers": 18,
            "final_logit_softcapping": 30.0,
        },
        7.4,
    ),
}
every_promise = pytest.mark.parametrize(
    ("name", "base", "gib", "offload"),
    [
        ("qwen3.5-4b", "int8", 7, "off"),
        ("qwen3.5-9b", "nf4", 11, "off"),
        ("qwen3.5-9b", "nf4", 7, "auto"),
        ("gemma3-4b", "int8", 7, "off"),
        ("gemma4-e4b", "int8", 7, "off"),
    ],
)


def hollow_project(folder, name, base, offload):
    architecture, sizes, _ = MODELS[name]
    config = transformers.AutoConfig.for_model(architecture, **sizes)
    with torch.device("meta"):
        tensors = transformers.AutoModelForCausalLM.from_config(config).state_dict()
    if config.tie_word_embeddings:
        del tensors["lm_head.weight"]
    model = write_tokenizer("qwen", folder / "model")
    config.save_pretrained(model)
    shapes = {name: list(tensor.shape) for name, tensor in tensors.items()}
    write_checkpoint(model / "model.safetensors", shapes, hollow=True, dtype="BF16")
    story = write_records(folder / "story.jsonl", [{"text": STORY * 200}])
    settings = {"adapter__rank": 16, "train__sequence_length": 2048, "preview__every": 100}
    return TextProject(
        folder / "project", model, story, precision__base=base, train__offload=offload, **settings
    )


@every_promise
def test_the_forecast_keeps_the_promise(tmp_path, gpu, name, base, gib, offload):
    gpu.plug_in(capacity=gib * GIB)
    project = hollow_project(tmp_path, name, base, offload)
    for compute in ("bf16", "fp16"):
        report = project.check(precision__compute=compute)
        assert report["warnings"] == [] and report["model"]["parameters"] > MODELS[name][2] * 1e9
        print(report["memory"])
        assert max(report["memory"][phase] for phase in ("training", "preview")) <= gib * GIB


@pytest.mark.full
@pytest.mark.xdist_group("large")
@every_promise
def test_a_run_keeps_the_promise(cold_starts, tmp_path, gpu, name, base, gib, offload):
    gpu.plug_in(capacity=gib * GIB, dry=True)
    project = hollow_project(tmp_path, name, base, offload)
    assert_run_keeps(gib, project.start("--stop-after", 1, precision__compute="bf16", preview__every=1), gpu)
