"""Likeness, copies and the suggested step, with the real DINOv2."""

import json
import shutil
from pathlib import Path
from statistics import mean

import pytest
import torch

from tests.support.likeness import DINOV2, dinov2_folder, install_dinov2
from tests.support.memory import assert_near, resident_peak
from tests.support.programs import ROOT, Project, events_of, halftune, warnings_of

DEMO = ROOT / "resources" / "demo"
SUGGESTION = ("suggested_step", "suggested_export", "reason", "trust")


@pytest.fixture
def dinov2(monkeypatch, tmp_path):
    return install_dinov2(monkeypatch, tmp_path / "hub")


@pytest.fixture
def robot(tmp_path):
    """Four steps on three of the demo's images, with a preview and a checkpoint at every second."""
    (tmp_path / "pictures").mkdir()
    for file in DEMO.glob("pictures/0[1-3]-*"):
        shutil.copy(file, tmp_path / "pictures")
    return Project(
        tmp_path,
        DEMO / "base.safetensors",
        tmp_path / "pictures",
        train__steps=4,
        preview__every=2,
        checkpoint__every=2,
        preview__prompts=["robot in a meadow"],
    )


def scores_of(events):
    return {event["step"]: event.get("likeness") for event in events_of("preview", events)}


def demo_events(folder, *settings):
    flags = [word for setting in settings for word in ("--set", setting)]
    lines = halftune("demo", folder, "--headless", "--json", *flags).stdout.splitlines()
    return [json.loads(line) for line in lines]


def likeness_by_step(events):
    previews = events_of("preview", events)
    steps = sorted({event["step"] for event in previews})
    return {step: mean(event["likeness"] for event in previews if event["step"] == step) for step in steps}


def test_likeness_rises_as_the_demo_learns_its_subject(dinov2, tmp_path):
    prompts = 'preview.prompts=["sks robot in a meadow", "sks robot in the snow"]'
    events = demo_events(tmp_path / "demo", "train.steps=150", "preview.every=150", prompts)
    likeness = likeness_by_step(events)
    print(likeness)
    assert likeness[150] > likeness[0] + 0.15
    assert not any(event["copy"] for event in events_of("preview", events))
    assert events[-1]["suggested_step"] == 150
    assert f"({likeness[150]:.2f}, from {likeness[0]:.2f} before training)" in events[-1]["reason"]


@pytest.mark.full
def test_the_whole_demo_suggests_a_step_that_has_learned_the_subject(dinov2, tmp_path):
    events = demo_events(tmp_path / "demo")
    likeness = likeness_by_step(events)
    print(likeness, events[-1], warnings_of(events))
    assert likeness[0] < likeness[50] < likeness[300]
    assert likeness[0] + 0.2 < likeness[150] < likeness[300]
    assert likeness[events[-1]["suggested_step"]] > max(likeness.values()) - 0.02


def test_scores_change_no_weight_and_survive_a_resume(dinov2, robot):
    plain = robot.train(preview__score="off", output__name="plain")
    assert set(scores_of(plain).values()) == {None} and "suggested_step" not in plain[-1]
    whole = robot.train(output__name="whole")
    first = robot.train("--stop-after", 2)
    rest = robot.train("--resume")
    for name in ("whole", "test"):
        torch.testing.assert_close(robot.stored(4, "", name), robot.stored(4, "", "plain"), rtol=0, atol=0)
        torch.testing.assert_close(robot.exported(name), robot.exported("plain"), rtol=0, atol=0)

    assert scores_of(first) | scores_of(rest) == scores_of(whole) and None not in scores_of(whole).values()
    assert first[-1]["suggested_step"] == events_of("suggestion", rest)[0]["suggested_step"] == 2
    assert events_of("suggestion", rest)[0]["reason"] == first[-1]["reason"]
    for field in ("suggested_step", "reason", "trust"):
        assert rest[-1][field] == whole[-1][field] == events_of("suggestion", rest)[-1][field]
    assert Path(rest[-1]["suggested_export"]).is_file()

    run = json.loads(halftune("runs", "list", "--json").stdout)["runs"][0]
    shown = json.loads(halftune("runs", "show", run["id"], "--json").stdout)
    assert [shown[field] for field in SUGGESTION] == [rest[-1][field] for field in SUGGESTION]
    assert shown["likeness"] == max(scores_of(whole)[step] for step in (2, 4))


def test_a_training_image_given_as_a_preview_is_a_copy(dinov2, robot):
    stopped = robot.train("--stop-after", 2)
    assert "copy" not in warnings_of(stopped)
    shutil.copy(robot.data / "02-beach.png", events_of("preview", stopped)[-1]["path"])
    shown = halftune(*robot.arguments("train", "--resume"))
    assert f"Preview 1 of step 2 is nearly a copy of {robot.data / '02-beach.png'}" in shown.stderr
    assert "Suggested: step 2" in shown.stdout and "it too nearly copies a training image" in shown.stdout
    assert '"robot in a meadow"  likeness 0.' in shown.stdout


def test_other_prompts_are_not_compared_with_the_earlier_ones(dinov2, robot):
    robot.train("--stop-after", 2)
    events = robot.train("--resume", preview__prompts=["a cat"])
    assert "compared only from here on" in warnings_of(events)
    assert [event["suggested_step"] for event in events_of("suggestion", events)] == [4]
    assert "before training" not in events[-1]["reason"] and "No other saved step" in events[-1]["trust"]


def test_auto_downloads_nothing_and_on_fetches_the_model(hub, robot):
    assert set(scores_of(robot.train(output__name="auto")).values()) == {None}
    assert hub.requests == []
    lacking = robot.train(preview__score="on", output__name="lacking")
    assert warnings_of(lacking).count("Previews are not scored") == 1 and lacking[-1]["status"] == "completed"
    hub.add_folder(DINOV2, dinov2_folder())
    assert None not in scores_of(robot.train(preview__score="on")).values()


@pytest.mark.parametrize("damage", ["cut", "nan"])
def test_a_damaged_model_ends_only_the_scores(dinov2, robot, damage):
    weights = dinov2 / "model.safetensors"
    content = weights.read_bytes()
    weights.unlink()
    weights.write_bytes(content[:-4096] + (b"\xff" * 4096 if damage == "nan" else b""))
    events = robot.train()
    assert events[-1]["status"] == "completed" and scores_of(events) == {0: None, 2: None, 4: None}
    assert warnings_of(events).count("Previews are not scored") == 1 and "dinov2" in warnings_of(events)


def test_scores_take_none_of_a_gpus_memory(dinov2, robot, gpu):
    def peaks(score):
        events = robot.train(preview__score=score, output__name=score, train__steps=2)
        assert (scores_of(events)[2] is None) == (score == "off")
        return gpu.peak(), events_of("started", events)[0]["forecast_bytes"]

    assert peaks("on") == peaks("off")


def test_the_forecast_of_a_cpu_run_counts_the_scores(dinov2, robot, cold_starts):
    plain, scored = (robot.check(preview__score=score)["memory"]["peak"] for score in ("off", "on"))
    assert_near(scored, resident_peak(robot))
    events = robot.train(train__memory_limit_gib=(plain + scored) / 2 / 2**30, output__name="tight")
    assert "not scored, since that would take" in warnings_of(events)
    assert scores_of(events) == {0: None, 2: None, 4: None}


def test_without_scores_the_validation_loss_decides(robot):
    events = robot.train(validation__share=0.34, preview__every=0, train__learning_rate=4e-3)
    assert events[-1]["suggested_step"] == events[-1]["best_step"] > 0
    assert events[-1]["suggested_export"] == events[-1]["best_export"]
    assert "lowest validation loss" in events[-1]["reason"]
