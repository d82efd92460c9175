"""What can happen to a run overnight loses nothing that was saved."""

import json
import os
import random
import shutil
import signal
import subprocess
import time

import pytest
from safetensors.torch import load_file

from tests.cli.test_options import VARIED
from tests.support.compare import assert_identical
from tests.support.programs import BIN, Project, events_of, wait_for, warnings_of

ENDLESS = {"train__steps": 100_000, "train__schedule": "constant"}


def rest_of(process):
    events = [json.loads(line) for line in process.stdout]
    process.wait()
    return events


def is_saving(project):
    folders = (project.output, project.output / "checkpoints")
    return any(
        name.endswith("partial") for folder in folders if folder.exists() for name in os.listdir(folder)
    )


def kill_at_random(project, process, luck):
    """Returns whether it died in the middle of writing a file."""
    moment = luck.choice(["start", "step", "step", "save", "save"])
    if moment == "start":
        time.sleep(luck.uniform(0, 0.6))
    else:
        started = wait_for(process, "started", 0)
        if moment == "step":
            time.sleep(luck.uniform(0, 0.15))
        else:
            wait_for(process, "step", started["step"] + 1)
            # The checkpoint is written first, and then the export.
            for wanted in [True, False, True][: luck.choice([1, 3])]:
                while is_saving(project) != wanted and process.poll() is None:
                    pass
    process.kill()
    return process.wait() == -signal.SIGKILL and moment == "save" and is_saving(project)


@pytest.mark.full
def test_fifty_kills_at_random_moments_and_every_resume_ends_as_the_straight_run(tiny, tmp_path):
    project = Project(
        tmp_path,
        tiny("sd1").file,
        train__steps=10,
        train__warmup_steps=2,
        precision__initial_scale=2**19,
        precision__growth_interval=3,
        checkpoint__every=1,
        checkpoint__keep=2,
        validation__share=0.2,
        validation__every=3,
        validation__timesteps=1,
        **VARIED,
    )
    project.train(output__name="straight")
    straight = load_file(project.checkpoint(10, "straight"))
    luck, kills, kills_in_saves, run = random.Random(4), 0, 0, 0
    while kills < 50 or kills_in_saves < 5:
        name = f"run{(run := run + 1)}"
        for _ in range(10):
            if project.checkpoint(10, name).exists():
                break
            with project.start("--resume", output__name=name) as process:
                kills_in_saves += kill_at_random(project, process, luck)
            assert process.returncode in (0, -signal.SIGKILL)
            kills += process.returncode != 0
        assert "damaged" not in warnings_of(project.train("--resume", output__name=name))
        assert_identical(load_file(project.checkpoint(10, name)), straight)
        assert_identical(project.exported(name), project.exported("straight"))
        for step in range(1, 11):
            assert_identical(project.exported(f"{name}-{step}"), project.exported(f"straight-{step}"))
        assert not is_saving(project) and run < 30
    print(f"{kills} kills in {run} runs, {kills_in_saves} of them during a save")


def test_the_clock_makes_checkpoints_and_keeps_the_last_two(project):
    settings = {"checkpoint__minutes": 1e-9, "checkpoint__every": 4}
    saves = events_of("checkpoint", project.train("--stop-after", 7, **settings))
    assert [(save["step"], save["export"] is None) for save in saves if save["step"] < 7] == [
        (step, step != 4) for step in range(1, 7)
    ]
    assert sorted((project.output / "checkpoints").iterdir()) == [
        project.checkpoint(step) for step in (4, 6, 7)
    ]
    project.checkpoint(7).unlink()
    assert events_of("started", project.train("--resume", **settings))[0]["step"] == 6
    project.train(output__name="straight")
    assert_identical(project.exported(), project.exported("straight"))
    assert not project.checkpoint(6).exists()


@pytest.mark.parametrize("harm", ["truncated", "overwritten"])
def test_a_model_file_that_is_harmed_stops_the_run_with_its_work_saved(project, tiny, harm):
    model = shutil.copy(tiny("sd1").file, project.folder / "model.safetensors")
    # In its own precision, a weight is read in place.
    settings = ENDLESS | {"model__path": model, "precision__base": "fp32"}
    with project.start(**settings) as process:
        wait_for(process, "step", 3)
        with model.open("r+b") as file:
            if harm == "truncated":
                file.truncate(1000)
            else:
                file.write(bytes(model.stat().st_size))
        finished = rest_of(process)[-1]
    assert process.returncode == 2 and "model.safetensors: was truncated or overwritten" in finished["error"]

    shutil.copy(tiny("sd1").file, model)
    settings["train__steps"] = finished["step"] + 2
    assert events_of("started", project.train("--resume", **settings))[0]["step"] == finished["step"]
    project.train(output__name="straight", **settings)
    assert_identical(project.exported(), project.exported("straight"))


def test_a_model_file_that_is_touched_or_deleted_does_no_harm(project, tiny):
    model = shutil.copy(tiny("sd1").file, project.folder / "model.safetensors")
    with project.start(model__path=model, train__steps=20, preview__every=20) as process:
        wait_for(process, "step", 1)
        model.touch()
        wait_for(process, "step", 3)
        model.unlink()
        assert rest_of(process)[-1]["status"] == "completed"


def warnings_after(project, harm, **settings):
    with project.start(**ENDLESS, **settings) as process:
        wait_for(process, "step", 1)
        harm()
        events = []
        while len(events_of("warning", events)) == 0 or events[-1]["event"] != "step":
            events.append(json.loads(process.stdout.readline()))
        process.terminate()
        assert rest_of(process)[-1]["status"] == "stopped"
    return warnings_of(events)


def test_a_deleted_image_trains_on_from_the_cache(project):
    assert "2.png: is gone" in warnings_after(project, (project.data / "2.png").unlink)
    assert "removed: 2.png" in warnings_of(project.train("--resume", "--stop-after", 1, **ENDLESS))


def test_a_deleted_image_that_has_no_cache_gets_a_stand_in(project):
    warnings = warnings_after(project, (project.data / "2.png").unlink, **VARIED)
    assert "2.png" in warnings and "stands in" in warnings


def test_a_dataset_that_vanishes_stops_the_run_with_its_work_saved(project):
    with project.start(**ENDLESS, **VARIED) as process:
        wait_for(process, "step", 2)
        shutil.rmtree(project.data)
        finished = rest_of(process)[-1]
    assert "Too many images are lost" in finished["error"]
    assert project.checkpoint(finished["step"]).exists()


@pytest.mark.parametrize("closed", ["by its reader", "from the start"])
def test_a_closed_stdout_does_not_end_the_run(project, closed):
    command = [BIN / "halftune", *project.arguments("train", "--json", checkpoint__every=1)]
    before = (lambda: os.close(1)) if closed == "from the start" else None
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=before
    ) as process:
        process.stdout.close()
        assert process.stderr.read().count("Standard output is closed") == 1
    assert process.returncode == 0
    project.train(output__name="straight")
    assert_identical(project.exported(), project.exported("straight"))


def test_a_second_ctrl_c_quits_at_once_and_the_last_checkpoint_is_whole(project):
    project.train("--stop-after", 2, train__accumulation=4096, dataset__repeats=1, **ENDLESS)
    earlier = project.checkpoint(2).read_bytes()
    # This step takes minutes.
    command = [
        BIN / "halftune",
        *project.arguments(
            "train", "--json", "--resume", train__accumulation=4096, dataset__repeats=1000, **ENDLESS
        ),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        wait_for(process, "started", 2)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        time.sleep(1.5)
        process.send_signal(signal.SIGINT)
        assert "Quit without saving" in process.stderr.read()
    assert process.returncode == 1
    assert project.checkpoint(2).read_bytes() == earlier
    assert project.train("--resume", train__accumulation=4096, train__steps=3)[-1]["status"] == "completed"
