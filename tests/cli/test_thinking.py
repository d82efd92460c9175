"""A model is asked to think, or not to, as its conversations taught it."""

import shutil

import pytest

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


def test_a_template_with_no_such_switch_is_named(text_project):
    assert "has no such switch" in str(text_project.check(model__enable_thinking="on")["warnings"])
