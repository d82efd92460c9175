"""The commands, on language models: what they print, and what they refuse."""

import json
import shutil

import pytest
from safetensors.torch import load_file, save_file

from tests.support.compare import assert_identical
from tests.support.hub_server import Hub
from tests.support.programs import events_of, halftune, refusal
from tests.support.tiny_language_models import STORY, TextProject, edit_json


def test_init_check_and_train_a_folder_of_text(tiny_text, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "story.md").write_text(STORY * 3)
    model = tiny_text("llama3").folder
    assert (
        "1 example and Llama"
        in halftune("init", tmp_path, "--model", model, "--data", tmp_path / "notes").stdout
    )
    written = (tmp_path / "project.toml").read_text()
    assert "sequence_length = 512" in written and "resolution" not in written and "trigger" not in written

    chunks = [
        "--set",
        "train.sequence_length=32",
        "--set",
        "dataset.overlap=4",
        "--set",
        "dataset.prefix=Log:",
    ]
    report = json.loads(halftune("check", tmp_path, "--json", *chunks).stdout)
    assert (report["model"]["family"], report["images"], report["warnings"]) == ("llama", [], [])
    assert all(text["text"].startswith("<|begin_of_text|>Log:") for text in report["texts"])
    assert "".join(part for text in report["texts"] for part in text["trained"]) == STORY * 3 + "<|eot_id|>"
    assert "no known chat template" in halftune("check", tmp_path).stdout
    printed = halftune("train", tmp_path, "--set", "train.steps=8", "--set", "preview.max_tokens=4").stdout
    assert "tokens/s" in printed and "tuned:" in printed
    assert (tmp_path / "output" / tmp_path.name / "adapter_config.json").exists()


def test_repeats_packing_and_targets_shape_the_run(text_project):
    def shape(**settings):
        report = text_project.check(**settings)
        return report["steps_per_epoch"], report["adapter"]["modules"]

    assert shape() == (6, 21)
    assert shape(dataset__repeats=3, adapter__targets="attention") == (18, 12)
    assert shape(train__pack=True, adapter__targets=["model.layers.1.mlp.*"]) == (1, 3)
    plan = text_project.check(**{"precision.overrides.model.layers.1": "bf16"})["precision"]
    assert {rule["module"]: rule["storage"] for rule in plan} == {"model": "fp16", "model.layers.1": "bf16"}


def test_a_layer_of_another_precision_trains(text_project):
    wide = ("self_attn.k_proj", "mlp.up_proj", "input_layernorm")
    events = text_project.train(**{f"precision.overrides.model.layers.1.{layer}": "bf16" for layer in wide})
    assert not any(step["skipped"] for step in events_of("step", events))


def test_settings_of_the_other_kind_of_model_are_named(text_project, project):
    idle = {"train__resolution": 512, "preview__top_p": 0.5, "preview__seed": 7}
    assert text_project.check(train__sequence_length=600, **idle)["warnings"] == [
        "train.resolution has no effect on a language model.",
        "preview.top_p has no effect without a preview.temperature.",
        "preview.seed has no effect without a preview.temperature.",
        "train.sequence_length is above the 512 tokens that the model was made for.",
    ]
    assert "train.pack has no effect on a diffusion model." in project.check(train__pack=True)["warnings"]
    assert "Use peft or gguf" in refusal(*text_project.arguments("check", output__format="kohya"))
    assert "Use kohya or diffusers" in refusal(*project.arguments("check", output__format="gguf"))
    assert "output.name" in refusal(*text_project.arguments("check", output__name="checkpoints"))


@pytest.mark.parametrize(
    "change, named",
    [
        ({"model_type": "gemma2", "architectures": ["Gemma2ForCausalLM"]}, "Gemma2ForCausalLM"),
        ({"model_type": "qwen3_moe"}, "qwen3_moe"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"quantization_config": {"quant_method": "gptq"}}, "gptq"),
        ({"rope_scaling": {"rope_type": "longrope"}}, "longrope"),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, "original_max_position_embeddings"),
        ({"hidden_act": "gelu"}, "gelu"),
        ({"num_key_value_heads": 3}, "key heads"),
        ({"hidden_size": "wide"}, "config.json"),
        ({"num_attention_heads": 0}, "num_attention_heads"),
        ({"num_hidden_layers": 4}, "model.layers.3"),
        ({"tie_word_embeddings": False}, "lm_head.weight"),
    ],
)
def test_a_model_that_cannot_be_trained_is_refused_by_name(tiny_text, text_project, tmp_path, change, named):
    folder = tiny_text("smollm").copy_to(tmp_path / "model").folder
    edit_json(folder / "config.json", **change)
    assert named in refusal(*text_project.arguments("check", model__path=folder))


def test_the_configuration_of_transformers_5_means_the_same(tiny_text, tmp_path):
    model = tiny_text("llama3")
    later = model.copy_to(tmp_path / "later").folder
    config = json.loads((later / "config.json").read_text())
    config["rope_parameters"] = config.pop("rope_scaling") | {"rope_theta": config.pop("rope_theta")}
    (later / "config.json").write_text(json.dumps(config))
    project = TextProject(tmp_path, model.folder, model__chat_template="llama3", train__steps=2)
    project.train()
    project.train(model__path=later, output__name="later")
    assert_identical(project.exported(), project.exported("later"))


def test_missing_parts_and_bad_records_are_named(tiny_text, text_project, tmp_path):
    sharded = tiny_text("qwen3").copy_to(tmp_path / "model").folder
    shard = sorted(sharded.glob("model-*"))[1]
    shard.unlink()
    assert shard.name in refusal(*text_project.arguments("train", model__path=sharded))
    assert "model.chat_template" in refusal(
        *text_project.arguments("train", model__path=tiny_text("mistral").folder)
    )
    with text_project.data.open("a") as file:
        file.write('{"messages": [\n')
    message = refusal(*text_project.arguments("train"))
    assert "chats.jsonl" in message and "line 7" in message
    assert not text_project.output.exists()


@pytest.mark.parametrize(
    "options, named",
    [
        ({"use_dora": True}, "is of the kind dora, and adapter.kind is lora"),
        ({"target_modules": ["q_proj", "embed_tokens"], "use_dora": True}, "embed_tokens"),
    ],
)
def test_an_adapter_that_is_more_than_a_lora_is_refused(tiny_text, text_project, tmp_path, options, named):
    tiny_text("smollm").with_lora(**options).save_pretrained(tmp_path / "adapter")
    assert named in refusal(*text_project.arguments("check", adapter__init_from=tmp_path / "adapter"))


def test_a_foreign_or_broken_adapter_is_refused(tiny_text, text_project, tmp_path):
    def message():
        return refusal(*text_project.arguments("check", adapter__init_from=tmp_path))

    assert "is not a PEFT adapter" in message()
    tiny_text("mistral").with_lora().save_pretrained(tmp_path)
    assert "where this model needs" in message() and str(tiny_text("mistral").folder) in message()
    assert "is a PEFT adapter, not a model" in refusal(*text_project.arguments("check", model__path=tmp_path))
    weights = tmp_path / "adapter_model.safetensors"
    save_file(dict(list(load_file(weights).items())[1:]), weights)
    assert "is missing or empty" in message()
    save_file({}, weights)
    assert "holds no tensors" in message()


def test_export_writes_any_step_in_either_format(text_project, tmp_path):
    text_project.train(checkpoint__every=2, checkpoint__keep=2)
    export = text_project.arguments("export")
    assert halftune(*export, "--format", "gguf").stdout.strip() == str(text_project.output / "test-9.gguf")
    for step in (2, 8):
        assert text_project.checkpoint(step).exists() == (step == 8)
        halftune(*export, "--step", step, "--out", tmp_path / "copy")
        assert_identical(
            load_file(tmp_path / "copy" / "adapter_model.safetensors"), text_project.exported(f"test-{step}")
        )
    assert "was deleted" in refusal(*export, "--step", 2, "--format", "gguf")
    assert "must be a folder" in refusal(*export, "--out", tmp_path / "one.safetensors")
    assert "must end in .gguf" in refusal(*export, "--format", "gguf", "--out", tmp_path / "one")
    assert "peft or gguf" in refusal(*export, "--format", "kohya")

    facts = json.loads(halftune("inspect", tmp_path / "copy", "--json").stdout)
    assert facts["lora"] == {"modules": 21, "ranks": [4], "alphas": [4]}
    gguf = json.loads(halftune("inspect", text_project.output / "test-9.gguf", "--json").stdout)
    assert (gguf["kind"], gguf["lora"]) == ("a GGUF adapter", facts["lora"])
    assert (
        json.loads(halftune("inspect", text_project.model, "--json").stdout)["model"]["chat_template"]
        == "chatml"
    )
    shutil.rmtree(text_project.output / "checkpoints")
    assert "already holds results" in refusal(*text_project.arguments("train", output__format="gguf"))


def test_an_export_spares_folders_that_hold_other_files(tiny_text, text_project, tmp_path):
    model = tiny_text("smollm").copy_to(tmp_path / "models" / "smol").folder
    beside = {"output__dir": tmp_path / "models", "output__name": "smol"}
    for task, flags in (("lora", []), ("full", []), ("full", ["--resume"])):
        assert "already holds" in refusal(*text_project.arguments("train", *flags, task=task, **beside))
    text_project.train(train__steps=2, model__chat_template="alpaca", output__name="first")
    text_project.train(train__steps=2)
    assert "a folder of its own" in refusal(*text_project.arguments("export", "--out", model))
    first = text_project.output / "first"
    start = {"adapter__init_from": first / "adapter_model.safetensors"}
    assert "inputs" in refusal(*text_project.arguments("export", "--out", first, **start))
    assert (first / "chat_template.jinja").exists()
    (first / ".git").mkdir()
    (first / ".git" / "HEAD").write_text("mine")
    halftune(*text_project.arguments("export", "--out", first))
    assert not (first / "chat_template.jinja").exists() and (first / ".git" / "HEAD").exists()
    (first / "chat_template.jinja").write_text("stale")
    text_project.checkpoint(2).unlink()
    halftune(*text_project.arguments("export", "--step", 2, "--out", first))
    assert not (first / "chat_template.jinja").exists()


def test_a_gguf_that_outlives_its_checkpoint_is_given_only_in_its_own_dtype(text_project, tmp_path):
    own = {"output__format": "gguf", "output__dtype": "bf16"}
    text_project.train(train__steps=2, **own)
    text_project.checkpoint(2).unlink()
    export = ["export", "--step", 2, "--out", tmp_path / "copy.gguf"]
    assert "format and dtype" in refusal(*text_project.arguments(*export, output__format="gguf"))
    halftune(*text_project.arguments(*export, **own))
    exported = text_project.output / "test-2.gguf"
    assert (tmp_path / "copy.gguf").read_bytes() == exported.read_bytes()
    exported.write_bytes(exported.read_bytes()[:100])
    assert "truncated" in refusal(*text_project.arguments(*export, **own))


def test_a_continued_adapter_keeps_its_template_even_once_it_is_gone(text_project):
    text_project.train(train__steps=2, model__chat_template="alpaca", output__name="first")
    start = {"adapter__init_from": text_project.output / "first"}
    assert "### Response:" in text_project.check(**start)["texts"][0]["text"]
    text_project.train(output__name="straight", **start)
    text_project.train("--stop-after", 3, **start)
    shutil.rmtree(text_project.output / "first")
    assert events_of("warning", text_project.train("--resume", **start)) == []
    assert_identical(text_project.exported(), text_project.exported("straight"))
    assert "### Response:" in (text_project.output / "test" / "chat_template.jinja").read_text()


def test_an_adapters_template_is_merged_as_it_is_but_not_a_changed_tokenizer(tiny_text, tmp_path):
    model, adapter, strange = tiny_text("smollm"), tmp_path / "adapter", "{{ messages[0].content }}:"
    model.with_lora(bias="all").save_pretrained(adapter)
    model.tokenizer.save_pretrained(adapter)
    (adapter / "chat_template.jinja").write_text(strange)
    both = ["--model", model.folder, "--adapter", adapter]
    halftune("merge", *both, "--out", tmp_path / "merged")
    assert (tmp_path / "merged" / "chat_template.jinja").read_text() == strange
    message = refusal("sample", *both, "--prompt", "Hi")
    assert "--chat-template" in message and "--chat off" in message
    for file in (adapter / "tokenizer.json", adapter / "tokenizer_config.json"):
        file.write_text(file.read_text().replace("<file_sep>", "<|end|>"))
    assert "<|end|> where the model's has <file_sep>" in refusal("merge", *both, "--out", tmp_path / "other")


def test_idle_keys_and_lone_questions_are_warned_of(text_project):
    with text_project.data.open("a") as file:
        file.write(json.dumps({"conversations": [{"from": "human", "value": "Anyone?"}]}) + "\n")
    lone, idle = text_project.check(dataset__overlap=3)["warnings"]
    assert "chats.jsonl line 7" in lone
    assert idle == "dataset.overlap has no effect without plain text."


def test_a_checkpoint_beside_some_config_is_no_language_model(tiny, project, tmp_path):
    shutil.copy(tiny("sd1").file, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text('{"lr": 1}')
    assert project.check(model__path=tmp_path / "model.safetensors")["model"]["family"] == "sd1"


def test_merge_never_writes_over_anything(tiny, text_project, tmp_path):
    text_project.train(train__steps=2)
    merge = ["merge", "--adapter", text_project.output / "test", "--model"]
    assert "already exists" in refusal(*merge, text_project.model, "--out", text_project.model)
    assert "does not fit this SD 1.x" in refusal(*merge, tiny("sd1").file, "--out", tmp_path / "out" / "new")
    flags = ["--out", tmp_path / "out" / "new", "--dtype", "fp16", "--strength", 1e12]
    assert "is not finite" in halftune(*merge, text_project.model, *flags, status=1).stderr
    assert list((tmp_path / "out").iterdir()) == []


def test_sample_draws_by_its_seed_and_checks_its_flags(tiny_text, tmp_path):
    sample = ["sample", "--model", tiny_text("qwen2").folder, "--prompt", "Hi", "--max-tokens", 12]

    def text(*flags):
        return halftune(*sample, *flags).stdout

    warm = ["--temperature", 1.5]
    assert text(*warm, "--seed", 1) == text(*warm, "--seed", 1) != text(*warm, "--seed", 2)
    assert text(*warm, "--top-p", 1e-6) == text() != text("--chat", "off")
    assert text("--out", tmp_path / "answer.txt") == (tmp_path / "answer.txt").read_text()
    assert "--steps has no effect" in halftune(*sample, "--steps", 3).stderr
    assert "--top-p must be" in refusal(*sample, "--top-p", 2)
    assert "must end in .txt" in refusal(*sample, "--out", tmp_path / "answer.png")
    assert "has no chat template" in refusal(
        "sample", "--model", tiny_text("mistral").folder, "--prompt", "Hi", "--chat", "on"
    )


def test_a_hub_id_fetches_shards_and_tokenizer_but_no_refused_weights(tiny_text, tmp_path, monkeypatch):
    hub = Hub()
    monkeypatch.delenv("HF_HUB_OFFLINE")
    for name, value in {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path / "home"),
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    try:
        files = hub.add_folder("org/qwen", tiny_text("qwen3").folder)
        wanted = set(files)
        files["pytorch_model.bin"] = files["onnx/model.onnx"] = b"unwanted"
        hub.repositories["org/gpt"] = files | {"config.json": b'{"model_type": "gpt2"}'}
        project = TextProject(tmp_path / "project", "org/qwen", train__steps=2)
        project.train()
        assert {request.file for request in hub.downloads()} == wanted
        config = json.loads((project.output / "test" / "adapter_config.json").read_text())
        assert config["base_model_name_or_path"] == "org/qwen"

        hub.requests.clear()
        assert "gpt2" in refusal(*project.arguments("check", model__path="org/gpt"))
        assert {request.file for request in hub.downloads()} == {"config.json"}
    finally:
        hub.close()
