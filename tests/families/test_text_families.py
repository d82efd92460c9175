"""Each recent language model, from its hub id to a merged folder, and the relatives that are refused."""

import json
import tomllib

import pytest
import torch
import transformers
from peft import PeftModel

from tests.reference.test_text_exports import their_logits
from tests.support.compare import assert_close, relative_error
from tests.support.programs import events_of, halftune, refusal
from tests.support.tiny_language_models import MULTIMODAL_KINDS, STORY, write_records

RECENT = [*(decoder for decoder, *_ in MULTIMODAL_KINDS.values()), *MULTIMODAL_KINDS]


@pytest.fixture
def stories(tmp_path):
    return write_records(tmp_path / "stories.jsonl", [{"text": STORY}, {"text": STORY[:40]}])


@pytest.mark.parametrize("kind", RECENT)
def test_a_new_project_of_a_hub_id_trains_continues_and_merges(hub, tiny_text, stories, tmp_path, kind):
    model, output = tiny_text(kind), tmp_path / "new" / "output"
    hub.add_folder("org/small", model.folder)
    halftune("init", "new", "--model", "org/small", "--data", stories)
    settings = tomllib.loads((tmp_path / "new" / "project.toml").read_text())
    assert (settings["model"]["path"], settings["precision"]["base"]) == ("org/small", "bf16")

    def first_loss(*own):
        short = ["train.steps=2", "train.batch_size=2", "train.warmup_steps=0", "train.learning_rate=0.003"]
        flags = [word for key in [*short, "preview.every=0", *own] for word in ("--set", key)]
        lines = halftune("train", "new", "--json", *flags).stdout.splitlines()
        return events_of("step", map(json.loads, lines))[0]["loss"]

    assert first_loss() > first_loss(f"adapter.init_from={output / 'new'}", "output.name=more") + 0.1
    halftune("merge", "--model", "org/small", "--adapter", output / "more", "--out", "merged")
    expected = their_logits(PeftModel.from_pretrained(model.load(), output / "more"))
    assert relative_error(expected["logits"], their_logits(model.load())["logits"]) > 0.05
    assert_close(their_logits(model.auto.from_pretrained(tmp_path / "merged", dtype=torch.float32)), expected)


@pytest.mark.parametrize(("kind", "usual"), [("gemma4", "bf16"), ("smollm", "fp16")])
def test_sample_takes_the_dtype_that_a_run_would(tiny_text, kind, usual):
    flags = ["--prompt", "The", "--chat", "off", "--temperature", 2, "--top-p", 1, "--max-tokens", 200]
    written = {
        dtype: halftune("sample", "--model", tiny_text(kind).folder, *flags, *precision).stdout
        for dtype, precision in {None: [], **{own: ["--precision", own] for own in ("fp16", "bf16")}}.items()
    }
    assert written["fp16"] != written["bf16"] and written[None] == written[usual]


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("qwen3_5_moe", {}),
        ("qwen3_moe", {}),
        ("gemma4", {"text_config": {"enable_moe_block": True, "num_experts": 8}}),
        ("mixtral", {}),
        ("gpt_oss", {}),
        ("llama4", {}),
        ("deepseek_v3", {}),
    ],
)
def test_a_mixture_of_experts_is_refused_before_its_weights_are_fetched(hub, stories, architecture, changes):
    config = transformers.AutoConfig.for_model(architecture, **changes).to_json_string().encode()
    hub.repositories["org/large"] = {
        "config.json": config,
        "tokenizer.json": b"{}",
        "model.safetensors": b"0",
    }
    message = refusal("init", "new", "--model", "org/large", "--data", stories)
    assert f'is a mixture of experts, of the type "{architecture}"' in message
    assert {request.file for request in hub.downloads()} == {"config.json"}
