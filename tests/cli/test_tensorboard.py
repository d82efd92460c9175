"""Event files, as TensorBoard itself reads them."""

import html
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.plugin_util import markdown_to_safe_html

from tests.cli.test_rescue import loud_project, overflow_the_stream
from tests.support.programs import Project, events_of, halftune

STEP_TAGS = {
    "train/loss": "loss",
    "train/learning_rate": "learning_rate",
    "train/loss_scale": "scale",
    "train/gradient_norm": "gradient_norm",
    "speed/seconds": "seconds",
}


def folder_of(project):
    return project.output / "tensorboard" / "test"


def board_of(project):
    everything = event_accumulator.STORE_EVERYTHING_SIZE_GUIDANCE
    return event_accumulator.EventAccumulator(str(folder_of(project)), everything).Reload()


def steps_of(series):
    return [point.step for point in series]


def assert_scalars(board, tag, events, field):
    assert steps_of(board.Scalars(tag)) == [event["step"] for event in events]
    values = [point.value for point in board.Scalars(tag)]
    np.testing.assert_array_equal(values, np.float32([event[field] for event in events]))


def test_a_run_that_is_stopped_and_resumed_from_further_back_shows_each_step_once(tiny, tmp_path):
    project = Project(
        tmp_path,
        tiny("sd1").file,
        output__tensorboard=True,
        precision__base="fp32",
        checkpoint__every=3,
        validation__share=0.2,
        validation__every=3,
        preview__every=3,
        preview__prompts=["a café", "a café"],
        preview__width=80,
    )
    first = project.train("--stop-after", 7)
    assert steps_of(board_of(project).Scalars("train/loss")) == list(range(1, 8))
    written = list(folder_of(project).iterdir())
    project.train(status=2)
    assert list(folder_of(project).iterdir()) == written, "a run that is refused purges nothing"

    # As after a kill: the last checkpoints were never made, and the last record is torn.
    for step in (6, 7):
        project.checkpoint(step).unlink()
    written[0].write_bytes(written[0].read_bytes()[:-5])
    events = [event for event in first if event.get("step", 0) <= 3] + project.train("--resume")

    board = board_of(project)
    steps = events_of("step", events)
    assert [step["step"] for step in steps] == list(range(1, 10))
    for tag, field in STEP_TAGS.items():
        assert_scalars(board, tag, steps, field)
    assert [point.value * 2**30 for point in board.Scalars("memory/peak_gib")] == pytest.approx(
        [step["memory"]["peak"] for step in steps]
    )
    assert_scalars(board, "validation/loss", events_of("validation", events), "loss")
    for number in (1, 2):
        shown = board.Images(f"preview/{number}")
        previews = events_of("preview", events)[number - 1 :: 2]
        assert steps_of(shown) == [0, 3, 6, 9] and (shown[0].width, shown[0].height) == (80, 64)
        assert [one.encoded_image_string for one in shown] == [
            Path(one["path"]).read_bytes() for one in previews
        ]

    # The reader behind TensorBoard's pages purges by rules of its own.
    pages = plugin_event_accumulator.EventAccumulator(str(folder_of(project))).Reload()
    assert steps_of(pages.Tensors("train/loss")) == list(range(1, 10))
    assert pages.SummaryMetadata("preview/1").summary_description == "a café"


def test_a_rescue_replaces_the_steps_that_it_takes_again(tiny, tmp_path):
    project = loud_project(tiny, tmp_path, overflow_the_stream, train__steps=5, preview__every=5)
    events = project.train(output__tensorboard=True)
    (rescue,) = events_of("rescue", events)
    assert events_of("step", events[: events.index(rescue)])
    board = board_of(project)
    assert_scalars(board, "train/loss", events_of("step", events[events.index(rescue) :]), "loss")
    assert steps_of(board.Images("preview/1")) == [0, 5]


def test_a_queued_language_model_shows_its_perplexity_and_answers(text_project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    settings = {"train__steps": 2, "validation__share": 0.2, "preview__every": 2, "preview__prompts": ["猫?"]}
    halftune("queue", *text_project.arguments("add", output__tensorboard=True, **settings))
    halftune("queue", "run")
    board = board_of(text_project)
    assert steps_of(board.Scalars("speed/tokens_per_second")) == [1, 2]
    loss, perplexity = (board.Scalars(f"validation/{name}")[-1].value for name in ("loss", "perplexity"))
    assert perplexity == pytest.approx(np.exp(loss), rel=1e-5)
    assert list(board.PluginTagToContent("text")) == ["preview/1"]
    shown = board.Tensors("preview/1")[-1].tensor_proto.string_val[0].decode()

    shutil.rmtree(text_project.output)
    answer = events_of("preview", text_project.train(**settings))[-1]
    assert all(answer[part] in shown for part in ("prompt", "text", "base_text"))
    assert not (text_project.output / "tensorboard").exists()


@pytest.mark.parametrize("kind", ["project", "text_project"])
def test_a_prompt_is_shown_as_it_was_written(request, kind):
    project = request.getfixturevalue(kind)
    prompts = ["<think> *a* ![b](c.png) &amp;\n```\n# d\n````", "1. snake_case_", "a café, at night"]
    settings = {"preview__every": 1, "preview__prompts": prompts, "output__tensorboard": True}
    project.train(train__steps=1, **settings)
    pages = plugin_event_accumulator.EventAccumulator(str(folder_of(project))).Reload()
    for number, prompt in enumerate(prompts, 1):
        source = pages.SummaryMetadata(f"preview/{number}").summary_description
        shown = markdown_to_safe_html(
            source or pages.Tensors(f"preview/{number}")[0].tensor_proto.string_val[0]
        )
        assert prompt in html.unescape(re.sub("<.*?>", "", shown))
        assert set(re.findall(r"<(\w+)", shown)) <= {"h4", "p", "pre", "code"}


def test_a_folder_that_cannot_be_written_is_one_warning(project):
    project.output.mkdir()
    (project.output / "tensorboard").write_text("in the way")
    events = project.train(output__tensorboard=True, train__steps=3)
    (warning,) = (event for event in events_of("warning", events) if "TensorBoard" in event["message"])
    assert str(folder_of(project)) in warning["message"]
    assert (events[-1]["status"], events[-1]["step"]) == ("completed", 3)
