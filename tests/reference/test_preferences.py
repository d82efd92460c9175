"""The tokens, loss, rewards and gradients of the task dpo, against TRL's DPOTrainer."""

import copy
import math

import pytest
import torch
from datasets import Dataset
from trl import DPOConfig, DPOTrainer

from tests.support.compare import FP32_TOLERANCE, assert_close
from tests.support.pairs import chat_pairs, pair_project
from tests.support.programs import events_of
from tests.support.tiny_language_models import CHATML, lora_parameters

BETA, RATE = 0.3, 1e-3
FIGURES = {
    "margin": "rewards/margins",
    "win_rate": "rewards/accuracies",
    "chosen_reward": "rewards/chosen",
    "rejected_reward": "rewards/rejected",
}
# In the third and fourth, a reply's first letters join the prompt's last.
TEXTS = [
    {"prompt": "The lighthouse keeper climbs the", "chosen": " stairs each night.", "rejected": " lamp."},
    {"prompt": "猫 and all,", "chosen": " and lights the great lamp.", "rejected": " and sleeps."},
    {"prompt": "The great ", "chosen": "lamp is lit.", "rejected": "猫 is late."},
    {"prompt": "The boats are load", "chosen": "ed.", "rejected": ", and late."},
]
FORMS = {
    "messages": list(chat_pairs()),
    "whole conversations": [
        {side: pair["prompt"] + pair[side] for side in ("chosen", "rejected")} for pair in chat_pairs()
    ],
    "texts": TEXTS,
    "whole texts": [{side: pair["prompt"] + pair[side] for side in ("chosen", "rejected")} for pair in TEXTS],
}


class Peer:
    """TRL on all the pairs at once. Its reference is the adapter as it is given."""

    def __init__(self, model, adapted, records, folder):
        tokenizer = copy.deepcopy(model.tokenizer)
        tokenizer.pad_token, tokenizer.chat_template = tokenizer.eos_token, CHATML
        self.options = DPOConfig(
            folder, beta=BETA, use_cpu=True, bf16=False, gradient_checkpointing=False, report_to=[]
        )
        self.trainer = DPOTrainer(
            adapted, args=self.options, train_dataset=Dataset.from_list(records), processing_class=tokenizer
        )
        self.model = adapted.train()
        self.parameters = lora_parameters(adapted)
        self.batch = self.trainer.data_collator(list(self.trainer.train_dataset))

    def results_at(self, values):
        for name, parameter in self.parameters.items():
            parameter.data, parameter.grad = values[name].clone(), None
        loss = self.trainer.compute_loss(self.model, self.batch)
        loss.backward()
        measured = self.trainer._metrics["train"]
        figures = {ours: torch.tensor(measured[theirs][-1]) for ours, theirs in FIGURES.items()}
        return figures | {name: own.grad for name, own in self.parameters.items()} | {"loss": loss.detach()}


def second_step(project, name="test", **settings):
    """The adapter before it, and its figures and gradients. With no momentum, AdamW's state has those."""
    steps = events_of("step", project.train(output__name=name, **settings))
    assert steps[0]["loss"] == pytest.approx(math.log(2), abs=1e-6) and steps[0]["margin"] == 0
    state = project.stored(2, "optimizer/", name)
    values = project.stored(1, name=name)
    results = {key: torch.tensor(float(steps[1][key])) for key in [*FIGURES, "loss"]}
    return values, results | {key: state[f"{key}.mean"] for key in values}, steps[1]["tokens"]


def project_for(model, folder, records, **settings):
    own = {
        "train__steps": 2,
        "train__batch_size": 2,
        "train__accumulation": 3,
        "train__learning_rate": RATE,
        "train__schedule": "constant",
        "train__beta1": 0,
        "train__clip_norm": 0,
        "train__dpo_beta": BETA,
        "adapter__alpha": 8,
        "checkpoint__every": 1,
        "precision__base": "fp32",
    }
    return pair_project(folder / "project", model.folder, records, **own | settings)


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        ("smollm", "messages"),
        ("qwen2", "whole conversations"),
        ("llama3", "texts"),
        ("smollm", "whole texts"),
        ("qwen3_5", "messages"),
        ("gemma3", "texts"),
        ("gemma4", "texts"),
        ("ministral3", "texts"),
    ],
)
def test_a_continued_adapter_is_measured_against_its_start(tiny_text, tmp_path, kind, form):
    model = tiny_text(kind)
    adapted = model.with_lora()
    adapted.save_pretrained(tmp_path / "start")
    peer = Peer(model, adapted, FORMS[form], tmp_path)
    project = project_for(
        model, tmp_path, FORMS[form], adapter__init_from=tmp_path / "start", dataset__chat="off"
    )
    values, ours, tokens = second_step(project, train__pack=kind in ("qwen2", "qwen3_5", "gemma4"))
    theirs = peer.results_at(values)
    assert theirs["margin"] > 0.1
    assert_close(ours, theirs)
    assert tokens == peer.batch["attention_mask"].sum()
    scored = sum(text["trained_tokens"] for text in project.check()["texts"])
    assert scored == peer.batch["completion_mask"].sum()


def test_a_new_adapter_is_measured_against_the_model(tiny_text, tmp_path):
    model = tiny_text("smollm")
    adapted = model.with_lora()
    for name, parameter in lora_parameters(adapted).items():
        parameter.data *= name.endswith(".down")
    peer = Peer(model, adapted, FORMS["messages"], tmp_path)
    project = project_for(model, tmp_path, FORMS["messages"])
    values, ours, _ = second_step(project)
    assert_close(ours, peer.results_at(values))
    assert project.stored(2, "reference/") == {}


def test_validation_gives_the_figures_of_the_held_out_pairs(tiny_text, tmp_path):
    model, records = tiny_text("smollm"), FORMS["messages"]
    adapted = model.with_lora()
    adapted.save_pretrained(tmp_path / "start")
    project = project_for(
        model, tmp_path, records, adapter__init_from=tmp_path / "start", validation__share=0.5
    )
    held_out = [records[text["line"] - 1] for text in project.check()["texts"] if text["held_out"]]
    first, *_, last = events_of("validation", project.train(train__learning_rate=0.01))
    assert (first["loss"], first["margin"]) == (pytest.approx(math.log(2)), 0) and "perplexity" not in first
    theirs = Peer(model, adapted, held_out, tmp_path).results_at(project.stored(2))
    for key in [*FIGURES, "loss"]:
        assert last[key] == pytest.approx(theirs[key].item(), rel=FP32_TOLERANCE), key
