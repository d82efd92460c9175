"""What a run makes of conversations: their length, their system message, their date and their end."""

import datetime
import json
import struct

import pytest

from tests.support.programs import events_of, halftune, warnings_of
from tests.support.tiny_language_models import (
    CHATS,
    STORY,
    TextProject,
    edit_json,
    messages_of,
    write_records,
)


def test_the_default_length_fits_the_longest_conversation(tiny_text, tmp_path):
    model = tiny_text("smollm").copy_to(tmp_path / "model").folder
    edit_json(model / "config.json", max_position_embeddings=4096)
    chats = [[("Hi", "Hello")], [("Go on.", STORY * 60)], [("Hi", "Hello"), ("And on.", STORY * 400)]]
    data = write_records(tmp_path / "chats.jsonl", ({"messages": messages_of(chat)} for chat in chats))
    halftune("init", tmp_path / "project", "--model", model, "--data", data)
    report = json.loads(halftune("check", tmp_path / "project", "--json").stdout)
    assert 1024 < report["texts"][1]["tokens"] < 4096
    assert [text["trained"] for text in report["texts"]] == [
        [reply + "<|im_end|>"] for reply in ("Hello", STORY * 60, "Hello")
    ]
    (cut,) = report["warnings"]
    assert "end at the last whole reply" in cut and "chats.jsonl line 3." in cut


def test_a_run_that_left_conversations_out_resumes_with_room_for_them(text_project):
    assert "chats.jsonl line 4" in warnings_of(
        text_project.train("--stop-after", 2, train__sequence_length=64)
    )
    events = text_project.train("--resume")
    assert "train.sequence_length from 64" in warnings_of(events) and "line 4" not in warnings_of(events)
    assert events_of("step", events)[-1]["step"] == 9


@pytest.mark.parametrize("in_records", [True, False])
def test_previews_use_the_system_message_of_the_data(tiny_text, tmp_path, in_records):
    model, system = tiny_text("smollm").folder, "Answer as the keeper of the lamp."
    settings = {"preview__every": 1, "preview__prompts": ["Who?"], "train__steps": 1}
    if in_records:
        chats = ({"messages": [{"role": "system", "content": system}, *messages_of(chat)]} for chat in CHATS)
        settings["data"] = write_records(tmp_path / "own.jsonl", chats)
    else:
        settings["dataset__system"] = system
    project = TextProject(tmp_path, model, **settings)
    assert all(text["text"].startswith("<|im_start|>system\n" + system) for text in project.check()["texts"])
    preview = events_of("preview", project.train())[-1]
    sample = ["sample", "--model", model, "--prompt", "Who?", "--max-tokens", 6]
    assert preview["base_text"] == halftune(*sample, "--system", system).stdout.removesuffix("\n")
    assert preview["base_text"] != halftune(*sample).stdout.removesuffix("\n")


def test_a_run_keeps_the_day_that_its_template_first_told(tiny_text, tmp_path):
    model = tiny_text("smollm").copy_to(tmp_path / "model").folder
    source = json.loads((model / "tokenizer_config.json").read_text())["chat_template"]
    (model / "chat_template.jinja").write_text(
        "{{ strftime_now('%Y-%m-%d') if strftime_now is defined else 'No clock. ' }}" + source
    )
    project = TextProject(tmp_path / "project", model)
    before = datetime.date.today().isoformat()
    project.train("--stop-after", 1)
    day = project.check()["texts"][0]["text"][:10]
    assert day in (before, datetime.date.today().isoformat())

    def told_after(old, new):
        stored = project.checkpoint(1).read_bytes()
        end = 8 + struct.unpack("<Q", stored[:8])[0]
        project.checkpoint(1).write_bytes(stored[:end].replace(old.encode(), new.encode()) + stored[end:])
        return project.check()["texts"][0]["text"][:10]

    assert told_after(day, "2020-02-29") == "2020-02-29"
    # As in a checkpoint of release 0.1.0.
    assert told_after("chat_day", "unknown_") == "No clock. "


def test_a_base_model_learns_to_stop_at_its_own_end_of_text(tiny_text, tmp_path):
    base = tiny_text("qwen2").copy_to(tmp_path / "base")
    edit_json(base.folder / "tokenizer_config.json", eos_token="<|endoftext|>")
    for name in ("config.json", "generation_config.json"):
        edit_json(base.folder / name, eos_token_id=base.tokenizer.pad_token_id)
    chat = messages_of([("Hi", "Hello"), ("Bye", "Farewell")])
    data = write_records(tmp_path / "chats.jsonl", [{"messages": chat}])
    report = TextProject(tmp_path / "project", base.folder, data).check()
    assert report["warnings"] == []
    for text, reply in zip(report["texts"], (1, 3), strict=True):
        prompt = base.tokenizer.apply_chat_template(chat[:reply], add_generation_prompt=True, tokenize=False)
        assert text["trained"] == [chat[reply]["content"] + "<|endoftext|>"]
        assert text["text"] == prompt + text["trained"][0]
