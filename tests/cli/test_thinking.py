"""A model is asked to think, or not to, as its conversations taught it."""

import shutil

import pytest

from tests.support.pairs import pair_project
from tests.support.programs import ROOT, events_of, halftune
from tests.support.tiny_language_models import CHATS, TextProject, messages_of, write_records


@pytest.fixture
def thinker(tiny_text, tmp_path):
    """Its template thinks unless it is told not to."""
    folder = tiny_text("qwen3_5").copy_to(tmp_path / "model").folder
    shutil.copy(ROOT / "tests/reference/chat_templates/effort.jinja", folder / "chat_template.jinja")
    return folder


@pytest.mark.parametrize(
    ("thought", "setting", "learned"), [("", "auto", "off"), ("Hm.", "auto", "on"), ("Hm.", "off", "off")]
)
def test_previews_and_samples_think_as_the_run_did(thinker, tmp_path, thought, setting, learned):
    records = ({"messages": messages_of(chat), "reasoning": thought} for chat in CHATS)
    data = write_records(tmp_path / "chats.jsonl", records)
    project = TextProject(tmp_path, thinker, data, train__steps=2, model__enable_thinking=setting)
    text = project.check()["texts"][0]["text"]
    assert ("Think hard." in text) == ("Hm." in text) == (learned == "on")

    preview = events_of("preview", project.train(preview__prompts=["Hi"], preview__every=2))[-1]["text"]
    flags = ["--adapter", project.output / "test", "--prompt", "Hi", "--max-tokens", 6, "--precision", "fp32"]
    samples = {
        choice: halftune("sample", "--model", thinker, *flags, "--enable-thinking", choice).stdout.strip()
        for choice in ("auto", "on", "off")
    }
    assert samples["on"] != samples["off"]
    assert preview == samples["auto"] == samples[learned]
    merged = halftune("merge", "--model", thinker, *flags[:2], "--out", tmp_path / "merged")
    assert ("--think=false" in merged.stderr) == (learned == "off")


def test_both_replies_of_a_pair_follow_one_prompt_though_only_one_reasons(thinker, tmp_path):
    replies = {"chosen": "A gem.", "rejected": "<think>Hm.</think>Dust."}
    (pair,) = pair_project(tmp_path, thinker, [{"prompt": "In the box?"} | replies]).check()["texts"]
    assert "Think hard." in pair["text"] and pair["trained"] == ["\n</think>\n\nA gem.<|im_end|>\n"]
    assert pair["rejected"].startswith("Hm.\n</think>\n\nDust.")


def test_a_template_with_no_such_switch_is_named(text_project):
    assert "has no such switch" in str(text_project.check(model__enable_thinking="on")["warnings"])
