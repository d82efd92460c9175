"""Texts of any lengths are replayed in a few shapes, and so is the step that writes a token."""

import pytest

from tests.simulated.test_tasks_on_the_gpu import exported, figures
from tests.support.compare import FP32_TOLERANCE, relative_error
from tests.support.programs import events_of, halftune, warnings_of
from tests.support.tiny_language_models import STORY, TextProject

STEPS = 8
QUIET = {"train__steps": STEPS, "preview__every": 0, "validation__share": 0, "adapter__dropout": 0.2}


def assert_only_replays(gpu):
    """A new shape would be checked, which waits. Each step is queued in the period before its own."""
    assert [(step.replays, step.waits) for step in gpu.steps()[1:-1]] == [(3, [])] * (STEPS - 2)


@pytest.mark.parametrize(
    ("kind", "own"),
    [
        ("smollm", {"train__batch_size": 1}),
        ("mistral", {"train__batch_size": 4, "model__chat_template": "chatml"}),
        ("qwen3", {"train__batch_size": 2, "train__pack": True}),
        ("qwen3_5", {"train__batch_size": 2, "train__pack": True}),
        ("gemma4", {"train__batch_size": 3, "model__chat_template": "chatml", "train__recompute": "on"}),
        ("gemma4_unified", {"train__batch_size": 1, "model__chat_template": "chatml"}),
        ("ministral3", {"train__batch_size": 3, "model__chat_template": "chatml"}),
    ],
)
def test_padding_gives_one_shape_and_changes_no_result(tiny_text, tmp_path, gpu, kind, own):
    project = TextProject(tmp_path / "text", tiny_text(kind).folder)
    settings = QUIET | own | {"precision__base": "fp32"}
    padded = project.train(**settings)
    assert "plain path" not in warnings_of(padded)
    assert_only_replays(gpu)
    plain = project.train(train__fast="off", output__name="plain", **settings)
    for field in ("loss", "gradient_norm"):
        assert relative_error(*(figures(run, "step", field) for run in (padded, plain))) < FP32_TOLERANCE
    assert relative_error(exported(padded), exported(plain)) < FP32_TOLERANCE
    counts = [[step["tokens"] for step in events_of("step", run)] for run in (padded, plain)]
    assert counts[0] == counts[1]


def test_turing_replays_packed_texts_without_flash_attention(text_project, gpu):
    settings = QUIET | {"train__batch_size": 3, "precision__base": "fp16", "precision__initial_scale": 256}
    with_flash = text_project.train(output__name="flash", **settings)
    gpu.plug_in(broken="flash")
    without = text_project.train(**settings)
    assert "plain path" not in warnings_of(without)
    assert_only_replays(gpu)
    assert relative_error(*(figures(run, "step", "gradient_norm") for run in (without, with_flash))) < 2**-8


def test_each_token_is_one_replay_and_one_wait(text_project, gpu):
    adapter = text_project.train(**QUIET | {"train__steps": 2})[-1]["export"]
    counts = []
    for tokens in (4, 14):
        gpu.plug_in()
        halftune(
            *("sample", "--model", text_project.model, "--adapter", adapter, "--prompt", "The lamp"),
            *("--precision", "bf16", "--max-tokens", tokens),
        )
        (period,) = gpu.periods()
        counts.append((period.replays, len(period.waits), period.launches))
    replays, waits, launches = ((more - fewer) / 10 for fewer, more in zip(*counts, strict=True))
    assert (replays, waits) == (1, 1)
    assert launches < 100


@pytest.mark.parametrize("kind", ["qwen3_5", "gemma3", "gemma4", "ministral3"])
def test_replayed_tokens_are_those_of_the_cpu(tiny_text, gpu, kind):
    flags = ["--model", tiny_text(kind).folder, "--prompt", STORY, "--chat", "off", "--precision", "fp32"]
    flags += ["--temperature", 0, "--max-tokens", 12]
    written = halftune("sample", *flags).stdout
    assert gpu.periods()[0].replays >= 9
    gpu.unplug()
    assert written == halftune("sample", *flags).stdout


def test_a_full_fine_tune_previews_its_base_from_the_host(text_project, gpu):
    settings = {"task": "full", "precision__base": "fp32", "train__steps": 3, "preview__every": 3}
    on_gpu = text_project.train(**settings)
    assert "plain path" not in warnings_of(on_gpu)
    gpu.unplug()
    on_cpu = text_project.train(output__name="cpu", **settings)
    answers = [events_of("preview", run)[-1]["base_text"] for run in (on_gpu, on_cpu)]
    assert answers[0] == answers[1] != ""
