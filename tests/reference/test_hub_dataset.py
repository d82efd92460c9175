"""A dataset as the hub serves it, a real model, and a template that resembles no built-in one."""

from pathlib import Path

import pyarrow
import pyarrow.parquet
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.support.tiny_language_models import TextProject, messages_of

CARD = """---
configs:
- config_name: default
  data_files:
  - split: train
    path: data/train-*
---
# Hives

Questions about a keeper's bees.
"""
CHATS = [messages_of([(f"How is hive {number}?", f"Buzz! Hive {number} hums along.")]) for number in range(4)]


def loss_of(model, tokenizer):
    losses = []
    for chat in CHATS:
        tokens = tokenizer.apply_chat_template(chat, return_assistant_tokens_mask=True, return_tensors="pt")
        labels = tokens["input_ids"].where(torch.as_tensor(tokens["assistant_masks"]).bool(), -100)
        with torch.no_grad():
            losses.append(model(tokens["input_ids"], labels=labels).loss.item())
    return sum(losses) / len(losses)


def test_parquet_shards_train_the_real_model_in_its_own_template_and_peft_sees_it(smollm, tmp_path):
    model, data = tmp_path / "model", tmp_path / "hives"
    model.mkdir()
    for file in smollm.iterdir():
        if file.is_file() and not file.name.startswith("chat_template"):
            (model / file.name).symlink_to(file)
    source = (Path(__file__).parent / "chat_templates" / "role_lines.jinja").read_text()
    (model / "chat_template.jinja").write_text(source)
    (data / "data").mkdir(parents=True)
    (data / "README.md").write_text(CARD)
    for shard in range(2):
        rows = [{"source": "apiary", "messages": chat} for chat in CHATS[2 * shard : 2 * shard + 2]]
        path = data / "data" / f"train-{shard:05}-of-00002.parquet"
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)

    project = TextProject(tmp_path / "project", model, data, train__steps=6, train__learning_rate=2e-3)
    tokenizer = AutoTokenizer.from_pretrained(model)
    report = project.check()
    assert (report["model"]["chat_template"], report["model"]["has_chat_template"]) == (None, True)
    assert report["warnings"] == []
    assert [text["text"] for text in report["texts"]] == tokenizer.apply_chat_template(CHATS, tokenize=False)
    project.train()

    base = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    before = loss_of(base, tokenizer)
    assert loss_of(PeftModel.from_pretrained(base, project.output / "test"), tokenizer) < before / 2
