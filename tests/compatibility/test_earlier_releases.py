"""What a release stored opens and resumes, and what it printed is still printed."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.compatibility.release import (
    RELEASES,
    STOPPED_AT,
    events_from,
    fields_by_event,
    flags_by_command,
    weights_in,
)
from tests.support.compare import assert_identical, relative_error
from tests.support.pairs import pair_project
from tests.support.programs import events_of, halftune, warnings_of

each_version = pytest.mark.parametrize("version", sorted(path.name for path in RELEASES.iterdir()))
each_project = pytest.mark.parametrize(
    ("version", "name"), sorted((path.parts[-3], path.name) for path in RELEASES.glob("*/projects/*"))
)
each_history = pytest.mark.parametrize(
    ("version", "history"), sorted((path.parts[-3], path.name) for path in RELEASES.glob("*/histories/*"))
)
# Another CPU rounds fp16 differently: without AVX2, losses differ by up to 1e-4 and the movement by 3e-3.
LOSS_TOLERANCE = 2e-3
MOVEMENT_TOLERANCE = 3e-2


def as_vector(export):
    tensors = load_file(weights_in(Path(export)))
    return torch.cat([tensors[name].flatten() for name in sorted(tensors)])


def assert_ends_as_a_straight_run(release, name, events):
    recorded = release.expected("runs")[name]
    assert events_of("started", events)[0]["step"] == STOPPED_AT
    assert warnings_of(events) == ""
    assert events[-1]["status"] == "completed"
    losses = [event["loss"] for event in events_of("step", events)]
    assert losses == pytest.approx(recorded["losses"], rel=LOSS_TOLERANCE)
    start = as_vector(recorded["export"])
    end = as_vector(release.folder / "expected" / f"{name}.safetensors")
    assert relative_error(as_vector(events[-1]["export"]) - start, end - start) < MOVEMENT_TOLERANCE


def assert_still_holds(now, then, where):
    """Objects may have gained fields."""
    if isinstance(then, dict):
        assert then.keys() <= now.keys(), where
        for key, value in then.items():
            assert_still_holds(now[key], value, f"{where}: {key}")
    elif isinstance(then, list):
        for item_now, item_then in zip(now, then, strict=True):
            assert_still_holds(item_now, item_then, where)
    else:
        assert now == then, where


def assert_none_is_lost(now, then):
    assert [
        (key, name) for key, names in then.items() for name in names if name not in now.get(key, [])
    ] == []


@each_project
def test_a_project_exports_and_resumes_its_checkpoint(release, name):
    stored = Path(release.expected("runs")[name]["export"])
    # Out of the way, or it would only be copied.
    moved = stored.rename(release.folder / stored.name)
    again = halftune("export", release.project(name), "--step", STOPPED_AT).stdout.strip()
    assert_identical(load_file(weights_in(Path(again))), load_file(weights_in(moved)))
    assert_ends_as_a_straight_run(release, name, events_from("train", release.project(name), "--resume"))


@each_project
def test_a_project_trains_anew_with_every_event_and_field(release, name):
    events = events_from(
        "train", release.project(name), "--stop-after", STOPPED_AT, "--set", "output.name=new"
    )
    assert_none_is_lost(fields_by_event(events), release.expected("runs")[name]["fields"])


@each_version
def test_a_project_that_was_moved_keeps_its_record(release, version):
    # As it was recorded, the history names a folder that is not the working copy's.
    shutil.copy(max((RELEASES / version / "histories").iterdir()), release.history)
    before = events_from("runs", "list")[0]["runs"]
    halftune("train", release.project("lora"), "--resume")
    assert len(events_from("runs", "list")[0]["runs"]) == len(before)
    assert events_from("runs", "show", 1)[0]["status"] == "completed"


@each_version
def test_every_command_and_flag_remains(release):
    recorded = release.expected("flags")
    assert "--resume" in recorded["train"] and "--csv" in recorded["runs show"]
    assert_none_is_lost(flags_by_command(), recorded)


@each_version
def test_the_history_gives_the_same_answers(release):
    for command, answer in release.expected("answers").items():
        assert_still_holds(events_from(*command.split())[0], answer, command)


@each_history
def test_a_history_resumes_its_run_and_its_queue(release, history, tmp_path):
    release.use_history(history)
    assert_still_holds(events_from("runs", "show", 1)[0], release.expected("answers")["runs show 1"], "run 1")
    assert_ends_as_a_straight_run(release, "lora", events_from("runs", "resume", 1))
    halftune("runs", "show", 1, "--csv", tmp_path / "steps.csv")
    assert [row.split(",")[0] for row in (tmp_path / "steps.csv").read_text().split()] == ["step", *"123456"]
    assert [run["name"] for run in events_from("runs", "list")[0]["runs"]].count("lora") == 1
    halftune("queue", "run")
    assert [job["status"] for job in events_from("queue", "list")[0]["jobs"]] == ["completed"]


@each_history
def test_a_history_takes_the_margins_of_a_new_run_and_gives_its_old_runs_none(release, history, tmp_path):
    release.use_history(history)
    project = pair_project(tmp_path, release.folder / "models" / "llama", model__chat_template="chatml")
    events = project.train(train__steps=2, validation__share=0.3)
    new, *old = events_from("runs", "list")[0]["runs"]
    assert new["margin"] == events_of("validation", events)[-1]["margin"] != 0
    assert {(run["margin"], run["win_rate"]) for run in old} == {(None, None)}
    halftune("runs", "show", new["id"], "--csv", tmp_path / "steps.csv")
    last = (tmp_path / "steps.csv").read_text().split()[-1].split(",")
    assert float(last[-4]) == events_of("step", events)[-1]["margin"]
