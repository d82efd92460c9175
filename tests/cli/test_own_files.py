"""A run owns its files: no other run, move, deletion or full disk takes them from it."""

import json
import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from tests.support.compare import assert_identical
from tests.support.programs import (
    draw_pictures,
    events_of,
    halftune,
    metadata_of,
    refusal,
    wait_for,
    warnings_of,
)

ENDLESS = {"train__steps": 100_000, "train__schedule": "constant"}
KINDS = {
    "lora": ("project", {}),
    "embedding": ("project", {"task": "embedding", "dataset__trigger": "sks"}),
    "controlnet": ("project", {"task": "controlnet"}),
    "full": ("project", {"task": "full", "output__format": "diffusers"}),
    "peft": ("text_project", {}),
    "gguf": ("text_project", {"output__format": "gguf"}),
}


def contents(path):
    path = Path(path)
    files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
    return {file: file.read_bytes() for file in files}


def holds_all(earlier):
    return all(file.read_bytes() == content for file, content in earlier.items())


@contextmanager
def running(project, *flags, **settings):
    with project.start(*flags, **settings) as process:
        try:
            yield process
        finally:
            process.kill()


def rest_of(process):
    events = [json.loads(line) for line in process.stdout]
    process.wait()
    return events


def next_of(kind, process):
    return next(event for event in map(json.loads, process.stdout) if event["event"] == kind)


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_named_like_a_step_of_another_shares_no_file_with_it(request, kind):
    fixture, settings = KINDS[kind]
    project = request.getfixturevalue(fixture)
    settings = settings | {"checkpoint__every": 1, "train__steps": 2}
    project.train(output__name="test-2", **settings)
    shutil.rmtree(project.output / "checkpoints")
    first = contents(project.output)

    events = project.train("--stop-after", 1, **settings) + project.train("--resume", **settings)
    exports = [Path(event["export"]) for event in [*events_of("checkpoint", events), events[-1]]]
    extension = exports[-1].suffix
    assert [path.name for path in exports] == [stem + extension for stem in ("test-1", "test.step2", "test")]
    assert holds_all(first)
    second = contents(project.output)

    events = project.train(output__name="test-1", **settings)
    assert Path(events[-1]["export"]).name == "test-1.result" + extension
    assert "is not this run's" in warnings_of(events) and holds_all(second)
    assert "already holds results" in refusal(*project.arguments("train", output__name="test-1", **settings))


def test_the_name_of_a_result_is_kept_for_a_run_that_is_under_way(project):
    project.train("--stop-after", 1, output__name="test-2", train__steps=2)
    project.train(train__steps=5, checkpoint__every=1, checkpoint__keep=2)
    finished = project.train("--resume", output__name="test-2", train__steps=2)[-1]
    assert finished["export"] == str(project.output / "test-2.safetensors")
    assert not project.checkpoint(2).exists()
    assert halftune("export", project.file, "--step", 2).stdout.endswith("/test.step2.safetensors\n")


def test_an_export_of_another_kind_replaces_no_other_runs(project):
    project.train(train__steps=1, output__name="test-fp16")
    earlier = contents(project.output)
    project.train(train__steps=1)
    exported = halftune(*project.arguments("export", output__dtype="fp16")).stdout
    assert exported.endswith("/test-fp16.step1.safetensors\n") and holds_all(earlier)


def test_peft_adapters_that_do_not_name_their_run_are_told_apart(text_project):
    def forget_names():
        for file in text_project.output.glob("*/adapter_model.safetensors"):
            metadata = metadata_of(file)
            metadata.pop("modelspec.title", None)
            save_file(load_file(file), file, metadata)

    settings = {"checkpoint__every": 1, "train__steps": 2}
    text_project.train("--stop-after", 1, **settings)
    text_project.train(output__name="test-2", **settings)
    forget_names()
    earlier = contents(text_project.output)
    assert text_project.train("--resume", **settings)[-1]["export"] == str(text_project.output / "test")
    assert text_project.train(output__name="test-1", **settings)[-1]["export"].endswith("/test-1.result")
    assert holds_all(earlier)
    extended = text_project.train("--resume", output__name="test-2", train__steps=3)[-1]
    assert extended["export"] == str(text_project.output / "test-2")


def test_an_export_to_a_chosen_name_is_never_of_an_earlier_step(project):
    project.train(train__steps=2, checkpoint__every=1)
    project.checkpoint(2).write_bytes(project.checkpoint(2).read_bytes()[:-9])
    out = project.folder / "out.safetensors"
    halftune("export", project.file, "--out", out)
    assert_identical(load_file(out), project.exported("test-2"))
    out.unlink()
    assert "step 2 was deleted or is damaged" in refusal(
        "export", project.file, "--format", "diffusers", "--out", out
    )
    (project.output / "test-2.safetensors").unlink()
    assert "test-000002.checkpoint: is damaged" in refusal("export", project.file, "--out", out)
    assert not out.exists()
    assert "is damaged, so the checkpoint before it" in halftune("export", project.file).stderr


def test_a_checkpoint_that_cannot_be_read_stays_and_the_cause_is_given(project):
    project.train("--stop-after", 2, checkpoint__every=1)
    # Permissions do not stop root. A link to a disk that is not mounted stops anyone.
    away = project.checkpoint(2).rename(project.folder / "away")
    project.checkpoint(2).symlink_to(project.folder / "back")
    for command in (("train", "--resume"), ("export",)):
        message = refusal(*project.arguments(*command))
        assert "No such file or directory" in message and "damaged" not in message
    away.rename(project.folder / "back")
    assert events_of("started", project.train("--resume"))[0]["step"] == 2


@pytest.mark.parametrize("fixture", ["project", "text_project"])
def test_previews_that_a_kill_cut_off_are_drawn_on_resume(request, fixture):
    project = request.getfixturevalue(fixture)
    settings = {"preview__every": 2, "preview__prompts": ["a ball", "a kite"], "train__steps": 3}
    last = Path(events_of("preview", project.train("--stop-after", 2, **settings))[-1]["path"])
    drawn = contents(last)
    assert not events_of("preview", project.train("--resume", "--stop-after", 2, **settings))
    last.unlink()
    project.train("--resume", **settings)
    assert holds_all(drawn)


def test_a_deleted_output_folder_stays_the_runs_and_is_saved_into_again(project):
    with running(project, checkpoint__every=0, **ENDLESS) as process:
        wait_for(process, "step", 1)
        process.send_signal(signal.SIGSTOP)
        shutil.rmtree(project.output)
        assert "another run is using" in refusal(*project.arguments("train"))
        process.send_signal(signal.SIGCONT)
        assert "has been deleted" in next_of("warning", process)["message"]
        assert Path(next_of("checkpoint", process)["path"]).exists()
        assert "another run is using" in refusal(*project.arguments("train", "--resume"))


@pytest.mark.parametrize("fixture", ["project", "text_project"])
def test_a_project_that_moves_takes_its_run_along(request, fixture, tmp_path):
    project = request.getfixturevalue(fixture)
    data = project.data.rename(tmp_path / project.data.name)
    settings = ENDLESS | {"dataset__path": data, "checkpoint__every": 1, "preview__every": 1}
    with running(project, **settings) as process:
        started = wait_for(process, "started", 0)
        wait_for(process, "step", 2)
        moved = project.folder.rename(tmp_path / "moved")
        assert "has been moved" in next_of("warning", process)["message"]
        wait_for(process, "preview", wait_for(process, "step", 0)["step"])
        process.terminate()
        finished = rest_of(process)[-1]
    assert not project.folder.exists()
    assert Path(finished["export"]).parent == moved / "output"
    steps = range(1, finished["step"] + 1)
    assert (
        len(list(moved.glob("output/checkpoints/*"))) == len(list(moved.glob("output/test-*"))) == len(steps)
    )

    project.file = moved / "project.toml"
    (resumed,) = events_of("started", project.train("--resume", "--stop-after", 1, **settings))
    assert (resumed["step"], resumed["run_id"]) == (finished["step"], started["run_id"])
    shutil.rmtree(moved / "output")
    (anew,) = events_of("started", project.train("--stop-after", 1, **settings))
    assert anew["run_id"] != started["run_id"]


def test_a_folder_in_the_trash_counts_as_deleted(project, tmp_path):
    trash = tmp_path / "Trash" / "files"
    trash.mkdir(parents=True)
    with running(project, checkpoint__every=0, **ENDLESS) as process:
        wait_for(process, "step", 1)
        project.output.rename(trash / "output")
        assert Path(next_of("checkpoint", process)["path"]).parent.parent == project.output


def leave_room(process, size):
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_full_disk_pauses_the_run_until_there_is_room(project):
    settings = ENDLESS | {"checkpoint__every": 3}
    with running(project, **settings) as process:
        first = Path(wait_for(process, "checkpoint", 3)["path"])
        earlier = contents(first)
        leave_room(process, first.stat().st_size * 2 // 3)
        pause = next_of("pause", process)
        assert (
            pause["paused"] and "could not be saved" in pause["problem"] and "Free some" in pause["problem"]
        )
        assert str(project.output / "checkpoints") in pause["problem"] and holds_all(earlier)
        leave_room(process, resource.RLIM_INFINITY)
        assert next_of("pause", process) == {"event": "pause", "paused": False}
        saved = next_of("checkpoint", process)
        assert f"Step {saved['step']} " in pause["problem"] and Path(saved["export"]).exists()

        leave_room(process, first.stat().st_size * 2 // 3)
        next_of("pause", process)
        process.terminate()
        failed = rest_of(process)[-1]
        assert process.returncode == 1 and "could not be saved" in failed["error"]
    project.train("--resume", "--stop-after", failed["step"], **settings)
    project.train("--stop-after", failed["step"], output__name="straight", **settings)
    assert_identical(project.stored(failed["step"]), project.stored(failed["step"], name="straight"))


@pytest.mark.parametrize("then", ["room", "SIGTERM"])
def test_ctrl_c_on_a_full_disk_waits_for_room(project, then):
    with running(project, checkpoint__every=0, **ENDLESS) as process:
        wait_for(process, "step", 1)
        leave_room(process, 1000)
        process.send_signal(signal.SIGINT)
        assert "could not be saved" in next_of("pause", process)["problem"]
        if then == "SIGTERM":
            process.terminate()
        else:
            leave_room(process, resource.RLIM_INFINITY)
        finished = next_of("finished", process)
    assert finished["status"] == ("stopped" if then == "room" else "failed")
    assert project.checkpoint(finished["step"]).exists() == (then == "room")


def test_the_best_step_and_the_last_are_both_written_and_named(project):
    settings = {
        "validation__share": 0.2,
        "validation__every": 1,
        "validation__timesteps": 1,
        "checkpoint__every": 100,
        "checkpoint__keep": 2,
        "train__learning_rate": 0.08,
        "train__schedule": "constant",
    }
    events = project.train(**settings)
    losses = {event["step"]: event["loss"] for event in events_of("validation", events)[1:]}
    finished, best = events[-1], min(losses, key=losses.get)
    assert finished["best_step"] == best < finished["step"]
    assert finished["export"] == str(project.output / "test.safetensors")
    assert metadata_of(finished["best_export"])["ss_steps"] == str(best)

    weights = load_file(finished["best_export"])
    Path(finished["best_export"]).unlink()
    lines = halftune(*project.arguments("train", "--resume", **settings)).stdout.splitlines()
    assert any(line.endswith(f"step {best}: {finished['best_export']}") for line in lines)
    assert lines[-1].endswith("test.safetensors")
    assert_identical(load_file(finished["best_export"]), weights)


def test_a_project_never_resumes_the_run_of_the_one_beside_it(project, tmp_path):
    project.train(train__steps=1)
    before = contents(project.output)
    draw_pictures(tmp_path / "dogs", [(72, 72, "a dog")])
    project.file = Path(shutil.copy(project.file, project.folder / "dog.toml"))
    other = project.arguments("train", "--resume", dataset__0__path=tmp_path / "dogs")
    assert "belongs to another project" in refusal(*other)
    assert contents(project.output) == before
    assert project.train("--resume", train__steps=2)[-1]["step"] == 2, "a renamed file keeps its run"
