"""Preference tuning as a user meets it. Its arithmetic is compared with TRL's in tests/reference."""

import csv
import json
import math
import shutil
import tomllib

import pyarrow
import pyarrow.parquet
import pytest

from tests.cli.test_tensorboard import board_of
from tests.cli.test_text_training import loud_copy
from tests.support.compare import FP32_TOLERANCE, assert_close, assert_identical
from tests.support.pairs import chat_pairs, pair_project
from tests.support.programs import events_of, halftune, refusal, warnings_of
from tests.support.tiny_language_models import edit_json, write_records

LN2 = pytest.approx(math.log(2), abs=1e-6)
FIGURES = ("margin", "win_rate", "chosen_reward", "rejected_reward")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def pairs(tiny_text, tmp_path):
    return pair_project(tmp_path / "pairs", tiny_text("smollm").folder, train__batch_size=2)


def scores_anew(events):
    return any("reference" in event["activity"] for event in events_of("progress", events))


def curves(events):
    return [[step[key] for key in ("loss", *FIGURES)] for step in events_of("step", events)]


@pytest.mark.parametrize(
    ("kind", "base"), [("lora", "nf4"), ("dora", "nf4"), ("lokr", "bf16"), ("loha", "fp16"), ("lora", "int8")]
)
def test_every_kind_of_adapter_begins_at_ln_2_and_learns(pairs, kind, base):
    settings = {"adapter__kind": kind, "precision__base": base, "precision__initial_scale": 64}
    events = pairs.train(train__steps=12, train__learning_rate=5e-3, train__ema_decay=0.5, **settings)
    steps = events_of("step", events)
    assert (steps[0]["loss"], steps[0]["margin"]) == (LN2, 0)
    assert all(step["win_rate"] == 1 and step["margin"] > 0 for step in steps[-3:])
    assert pairs.exported() and warnings_of(events) == ""


def test_a_resume_needs_neither_the_first_adapter_nor_the_cache(pairs, tiny_text, tmp_path, cache):
    tiny_text("smollm").with_lora().save_pretrained(tmp_path / "start")
    settings = {"adapter__init_from": tmp_path / "start", "adapter__dropout": 0.1, "dataset__repeats": 2}
    straight = pairs.train(output__name="straight", **settings)
    parts = pairs.train("--stop-after", 2, **settings)
    shutil.rmtree(tmp_path / "start")
    for stop, changes in ((4, {}), (9, {"adapter__init_from": ""})):
        shutil.rmtree(cache)
        parts += pairs.train("--resume", "--stop-after", stop, **settings | changes)
    assert curves(parts) == curves(straight)
    assert_identical(pairs.exported(), pairs.exported("straight"))


def test_scores_are_cached_by_all_that_changes_them(pairs, tiny_text, tmp_path):
    def first_step(name, **settings):
        events = pairs.train(train__steps=3, precision__initial_scale=64, output__name=name, **settings)
        assert events_of("step", events)[0]["loss"] == LN2, name
        return events

    assert scores_anew(first_step("first"))
    assert not scores_anew(first_step("again", train__dpo_beta=0.5, adapter__rank=2))
    tiny_text("smollm").with_lora().save_pretrained(tmp_path / "start")
    louder = loud_copy(tiny_text("smollm"), tmp_path / "louder", {"up_proj": 2})
    turned = tiny_text("smollm").copy_to(tmp_path / "turned").folder
    edit_json(turned / "config.json", rms_norm_eps=0.01)
    changes = [
        {"precision__base": "bf16"},
        {"precision__base": "nf4"},
        {"adapter__init_from": tmp_path / "start"},
        {"model__path": louder},
        {"model__path": turned},
        {"dataset__system": "Be brief."},
    ]
    for index, change in enumerate(changes):
        assert scores_anew(first_step(f"changed-{index}", **change)), change


def test_a_short_run_scores_only_the_pairs_that_it_meets(tiny_text, tmp_path):
    records = [{"prompt": f"Box {n}?", "chosen": "A gem.", "rejected": "Dust."} for n in range(200)]
    events = pair_project(tmp_path, tiny_text("smollm").folder, records).train(train__steps=4)
    assert {event["total"] for event in events_of("progress", events) if scores_anew([event])} == {3}


def test_two_processes_train_as_one_that_accumulates(pairs):
    settings = {"precision__base": "fp32", "train__steps": 5}
    alone = pairs.train(train__accumulation=2, output__name="alone", **settings)
    shared = pairs.train("--processes", 2, **settings)
    assert sum(curves(shared), []) == pytest.approx(sum(curves(alone), []), abs=FP32_TOLERANCE)
    assert_close(pairs.exported(), pairs.exported("alone"))


@pytest.mark.parametrize("processes", [1, 2])
def test_a_rescue_scores_the_reference_again(tiny_text, tmp_path, processes):
    model = loud_copy(tiny_text("smollm"), tmp_path / "model", {"gate_proj": 300, "up_proj": 300})
    events = pair_project(tmp_path / "project", model).train(
        "--processes", processes, precision__initial_scale=8
    )
    (rescue,) = events_of("rescue", events)
    after = events[events.index(rescue) :]
    assert (rescue["step"], rescue["moved"]) == (0, ["model.layers.1"]) and scores_anew(after)
    assert events_of("step", after)[0]["loss"] == LN2 and events[-1]["status"] == "completed"


def test_init_chooses_the_task_from_the_records(tiny_text, tmp_path):
    def created(name, data, *flags):
        arguments = ("init", tmp_path / name, "--model", tiny_text("smollm").folder, "--data", data, *flags)
        return halftune(*arguments), tomllib.loads((tmp_path / name / "project.toml").read_text())

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(chat_pairs())), tmp_path / "pairs.parquet")
    said, prefers = created("prefers", tmp_path / "pairs.parquet")
    assert (prefers["task"], prefers["train"]["dpo_beta"]) == ("dpo", 0.1)
    assert "for 6 pairs" in said.stdout and said.stderr == ""
    report = halftune("check", tmp_path / "prefers").stdout
    assert 'Chosen     "The keeper does.<|im_end|>' in report and 'Rejected   "Nobody.<|im_end|>' in report

    said, imitates = created("imitates", tmp_path / "pairs.parquet", "--task", "lora")
    assert imitates["task"] == "lora" and "dpo_beta" not in imitates["train"]
    assert imitates["train"]["learning_rate"] > prefers["train"]["learning_rate"]
    assert "Use the task dpo" in said.stderr
    mixed = write_records(tmp_path / "mixed.jsonl", [*chat_pairs(), {"prompt": "Hi", "response": "Hello"}])
    assert created("mixed", mixed)[1]["task"] == "lora"


def test_other_data_and_models_are_refused_before_step_1(text_project, project):
    assert 'line 1: has no "chosen"' in refusal(*text_project.arguments("train", task="dpo"))
    assert "dpo is for language models" in refusal(*project.arguments("train", task="dpo"))


def test_the_console_the_history_and_tensorboard_show_the_margin(pairs, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    settings = {"validation__share": 0.3, "output__tensorboard": True, "preview__every": 9}
    events = pairs.train(precision__base="fp32", **settings)
    step, validation = events_of("step", events)[-1], events_of("validation", events)[-1]
    assert [preview["step"] for preview in events_of("preview", events)] == [0, 9]
    board = board_of(pairs)
    halftune("runs", "show", 1, "--csv", tmp_path / "steps.csv")
    row = list(csv.DictReader((tmp_path / "steps.csv").open()))[-1]
    shown = json.loads(halftune("runs", "show", 1, "--json").stdout)
    for key in FIGURES:
        assert board.Scalars(f"train/{key}")[-1].value == pytest.approx(step[key]) == float(row[key])
        assert board.Scalars(f"validation/{key}")[-1].value == pytest.approx(validation[key])
        assert shown["validation"][-1][key] == validation[key]
    assert (shown["margin"], shown["win_rate"]) == (validation["margin"], validation["win_rate"])

    words = f"margin {validation['margin']:.3f}, chosen wins {validation['win_rate']:.0%}"
    assert words in halftune("runs", "show", 1).stdout
    said = halftune(
        *pairs.arguments("train", precision__base="fp32", output__name="again", **settings)
    ).stdout
    assert words in said and "1/9 loss 0.6931 margin 0.00 wins 0%" in said
    halftune(*pairs.arguments("export", "--format", "gguf", "--out", tmp_path / "adapter.gguf"))


THINGS = [
    "bread",
    "rain",
    "moon",
    "piano",
    "river",
    "clock",
    "bees",
    "snow",
    "glass",
    "train",
    "salt",
    "owl",
    "wind",
    "tea",
    "rope",
    "sand",
]


def test_smollm_comes_to_prefer_the_same_manner_in_pairs_that_it_never_saw(smollm, tmp_path):
    records = [
        {
            "prompt": [{"role": "user", "content": f"Can you tell me about {thing}?"}],
            "chosen": [
                {"role": "assistant", "content": [f"Gladly! I love {thing}.", "With pleasure!"][n % 2]}
            ],
            "rejected": [
                {"role": "assistant", "content": [f"No. Look {thing} up.", "I will not.", "No."][n % 3]}
            ],
        }
        for n, thing in enumerate(THINGS)
    ]
    settings = {"train__steps": 6, "train__batch_size": 2, "train__learning_rate": 2e-4, "adapter__rank": 16}
    project = pair_project(tmp_path, smollm, records, dataset__system="Answer.", **settings)
    events = project.train(validation__share=0.25, validation__every=3)
    assert not any(step["skipped"] for step in events_of("step", events))
    before, halfway, after = events_of("validation", events)
    print(before, halfway, after)
    assert 0 == before["margin"] < halfway["margin"] < after["margin"] and after["win_rate"] == 1
