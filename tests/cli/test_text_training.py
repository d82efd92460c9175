"""A language model's run keeps the rules of any other, and rules out other text trainers' faults."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.support.compare import assert_close, assert_identical
from tests.support.programs import events_of, halftune, refusal, wait_for, warnings_of
from tests.support.tiny_language_models import STORY, TextProject, edit_json, write_records

BUSY = {
    "adapter__dropout": 0.1,
    "train__batch_size": 2,
    "train__sequence_length": 64,
    "train__warmup_steps": 2,
    "precision__growth_interval": 2,
    "validation__share": 0.2,
    "validation__every": 2,
}


@pytest.mark.parametrize(
    "settings",
    [{}, {"precision__base": "bf16", "train__pack": True}, {"train__recompute": "on", "train__threads": 2}],
    ids=str,
)
def test_nine_steps_equal_three_times_three(text_project, settings):
    settings = BUSY | settings
    straight = text_project.train(output__name="straight", **settings)
    steps = []
    for stop in (3, 6, 9):
        events = text_project.train("--resume", "--stop-after", stop, **settings)
        steps += events_of("step", events)
    assert [step["loss"] for step in steps] == [step["loss"] for step in events_of("step", straight)]
    assert_identical(load_file(text_project.checkpoint(9)), load_file(text_project.checkpoint(9, "straight")))
    assert_identical(text_project.exported(), text_project.exported("straight"))
    live = {state["trainable"]: state["storage"] for state in events_of("started", events)[0]["modules"]}
    assert live == {True: "fp32", False: settings.get("precision__base", "fp16")}


def test_a_killed_run_resumes_to_the_same_adapter(text_project):
    settings = {"train__steps": 40, "checkpoint__every": 1, **BUSY}
    text_project.train(output__name="straight", **settings)
    for step in (3, 11, 20):
        with text_project.start("--resume", **settings) as process:
            wait_for(process, "step", step)
            process.kill()
    text_project.train("--resume", **settings)
    assert_identical(text_project.exported(), text_project.exported("straight"))
    assert not list(text_project.output.rglob("*partial*"))


def test_a_preview_shows_base_beside_tuned_and_changes_nothing(text_project):
    plain = text_project.train(output__name="plain", train__learning_rate=0.02)
    watched = text_project.train(preview__every=1, preview__temperature=0.8, train__learning_rate=0.02)
    assert_identical(text_project.exported(), text_project.exported("plain"))
    live = [[step["memory"]["allocated"] for step in events_of("step", run)] for run in (plain, watched)]
    assert live[0] == live[1]

    first, *_, last = events_of("preview", watched)
    assert first["prompt"] == "Who keeps the lamp?"
    assert first["text"] == first["base_text"] == last["base_text"] != last["text"]
    with open(last["path"], newline="") as file:
        assert file.read().endswith(last["text"] + "\n")
    flags = ["--prompt", last["prompt"], "--max-tokens", 6, "--temperature", 0.8]
    model = ["--model", text_project.model, "--adapter", text_project.output / "test"]
    assert halftune("sample", *model, *flags).stdout.split() == last["text"].split()


def first_gradients(project, name, **settings):
    """After one update, Adam's mean is a tenth of the gradient."""
    (step,) = events_of("step", project.train(output__name=name, train__steps=1, **settings))
    means = project.stored(1, "optimizer/", name)
    return step, {key: mean for key, mean in means.items() if key.endswith(".up.mean")}


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_texts_of_3_and_300_tokens_give_one_gradient_batched_or_accumulated(tiny_text, tmp_path, dropout):
    data = write_records(tmp_path / "texts.jsonl", [{"text": "12"}, {"text": "7" * 299}])
    settings = {"precision__base": "fp32", "train__clip_norm": 0, "adapter__dropout": dropout}
    project = TextProject(tmp_path, tiny_text("smollm").folder, data, **settings)
    assert [text["tokens"] for text in project.check()["texts"]] == [3, 300]
    _, batched = first_gradients(project, "batched", train__batch_size=2)
    _, accumulated = first_gradients(project, "accumulated", train__accumulation=2)
    assert len(batched) == 21
    assert_close(accumulated, batched)


def test_dropout_changes_the_gradient_and_recompute_does_not(text_project):
    settings = {"precision__base": "fp32", "adapter__dropout": 0.3}
    _, dropped = first_gradients(text_project, "dropped", **settings)
    assert_close(first_gradients(text_project, "again", train__recompute="on", **settings)[1], dropped)
    _, whole = first_gradients(text_project, "whole", precision__base="fp32")
    assert not any(torch.allclose(whole[name], dropped[name]) for name in whole)


def test_the_end_of_text_keeps_its_label_when_it_is_the_pad_too(tiny_text, tmp_path):
    model = tiny_text("smollm")
    assert model.tokenizer.pad_token_id == model.tokenizer.eos_token_id
    data = write_records(tmp_path / "texts.jsonl", [{"text": "7"}, {"text": STORY}])
    project = TextProject(tmp_path, model.folder, data, train__batch_size=2, precision__base="fp32")
    assert project.check()["texts"][0]["trained"] == [model.tokenizer.eos_token]
    ids = [
        torch.tensor([[*model.tokenizer(text).input_ids, model.tokenizer.eos_token_id]])
        for text in ("7", STORY)
    ]
    sums = [model.load()(row, labels=row).loss.item() * (row.numel() - 1) for row in ids]
    step, _ = first_gradients(project, "test")
    assert step["loss"] == pytest.approx(sum(sums) / (ids[1].numel() - 1 + 1), rel=1e-5)


@pytest.mark.parametrize("safe", [True, False], ids=["safetensors", "bin"])
def test_an_imported_adapter_is_trainable_though_its_config_froze_it(tiny_text, text_project, tmp_path, safe):
    theirs = tiny_text("smollm").with_lora(target_modules=["q_proj", "v_proj"]).half()
    theirs.save_pretrained(tmp_path / "downloaded", safe_serialization=safe)
    assert json.loads((tmp_path / "downloaded" / "adapter_config.json").read_text())["inference_mode"] is True
    settings = {"adapter__init_from": tmp_path / "downloaded", "adapter__targets": ["q_proj", "v_proj"]}
    text_project.train("--stop-after", 4, **settings)
    shutil.rmtree(tmp_path / "downloaded")
    text_project.train("--resume", **settings)
    before = {
        name.replace(".default", ""): value for name, value in theirs.state_dict().items() if "lora_" in name
    }
    after = text_project.exported()
    assert after.keys() == before.keys()
    assert all(0 < (after[name] - before[name]).abs().max() < 0.01 for name in before)


def loud_copy(model, folder, factors):
    copy = model.copy_to(folder)
    tensors = load_file(folder / "model.safetensors")
    for name, factor in factors.items():
        tensors[f"model.layers.1.mlp.{name}.weight"] *= factor
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return copy.folder


def test_a_block_that_overflows_fp16_is_rescued(tiny_text, tmp_path):
    model = loud_copy(tiny_text("smollm"), tmp_path / "model", {"gate_proj": 300, "up_proj": 300})
    project = TextProject(tmp_path / "project", model)
    events = project.train()
    (rescue,) = events_of("rescue", events)
    assert (rescue["moved"], events[-1]["status"]) == (["model.layers.1"], "completed")
    assert "precision bf16" in halftune("sample", "--model", model, "--prompt", "Hi", status=1).stderr


def test_a_diverged_adapter_is_no_success(text_project, tmp_path):
    """A random model has nothing to lose, so it first learns the conversations by heart."""
    text_project.train(train__steps=150, train__learning_rate=0.01, train__batch_size=6, adapter__rank=32)
    model = ["--model", text_project.model, "--adapter", text_project.output / "test"]
    assert halftune("sample", *model, "--prompt", "Who keeps the lamp?").stdout == "The keeper does.\n"
    halftune("merge", *model, "--out", tmp_path / "learned")
    settings = {"model__path": tmp_path / "learned", "output__name": "wild", "precision__base": "fp32"}
    last = text_project.train(status=1, train__learning_rate=1, **settings)[-1]
    assert "has diverged" in last["error"] and not (text_project.output / "wild").exists()


def test_a_resume_tells_of_changed_texts_and_refuses_another_model(tiny_text, text_project):
    text_project.train("--stop-after", 2)
    with text_project.data.open("a") as file:
        file.write(json.dumps({"instruction": "Sing.", "output": "La la."}) + "\n")
    assert "edited: chats.jsonl" in warnings_of(text_project.train("--resume", "--stop-after", 4))
    other = text_project.arguments("train", "--resume", model__path=tiny_text("qwen2").folder)
    assert "is not the model that this run was trained on" in refusal(*other)
    assert "train.pack" in refusal(*text_project.arguments("train", "--resume", train__pack=True))


def test_a_sum_beyond_fp16_needs_no_rescue(tiny_text, tmp_path):
    """Each block adds 30,000, which fits fp16. Real models come close to this."""
    model = tiny_text("biased").copy_to(tmp_path / "model")
    tensors = load_file(model.folder / "model.safetensors")
    for block in range(3):
        tensors[f"model.layers.{block}.mlp.down_proj.bias"][0] = 30_000
    save_file(tensors, model.folder / "model.safetensors", {"format": "pt"})
    edit_json(model.folder / "config.json", max_position_embeddings=512)
    events = TextProject(tmp_path / "project", model.folder, model__chat_template="alpaca").train()
    assert events_of("rescue", events) == [] and not any(
        step["skipped"] for step in events_of("step", events)
    )
