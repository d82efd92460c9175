import json
import shutil
import signal

import pytest
from PIL import Image
from safetensors.torch import load_file

from tests.support.compare import assert_close, assert_identical
from tests.support.programs import (
    Project,
    events_of,
    halftune,
    metadata_of,
    refusal,
    wait_for,
    warnings_of,
)


@pytest.mark.parametrize("family, precision", [("sd1", "fp16"), ("sd2", "bf16"), ("sdxl", "fp16")])
def test_three_and_three_and_three_steps_equal_nine(tiny, tmp_path, monkeypatch, family, precision):
    project = Project(
        tmp_path,
        tiny(family).file,
        adapter__text_encoder=family == "sdxl",
        train__accumulation=2,
        train__threads=2,
        train__warmup_steps=2,
        precision__base=precision,
        precision__growth_interval=2,
        precision__initial_scale=2**18,
    )
    straight = project.train(output__name="straight")
    pieces = project.train("--stop-after", 3)
    assert pieces[-1] | {"export": ""} == {"event": "finished", "status": "stopped", "step": 3, "export": ""}
    pieces += project.train("--resume", "--stop-after", 6)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "an empty cache"))
    pieces += project.train("--resume")

    assert_identical(project.exported(), project.exported("straight"))
    for field in ("step", "loss", "scale", "skipped"):
        assert [step[field] for step in events_of("step", pieces)] == [
            step[field] for step in events_of("step", straight)
        ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops(project, number):
    with project.start(train__steps=100_000, train__schedule="constant") as process:
        wait_for(process, "step", 2)
        process.send_signal(number)
        finished = wait_for(process, "finished", 2)
    assert (process.returncode, finished["status"]) == (0, "stopped")
    assert load_file(finished["export"])

    settings = {"train__steps": finished["step"] + 2, "train__schedule": "constant"}
    assert events_of("step", project.train("--resume", **settings))[0]["step"] == finished["step"] + 1
    project.train(output__name="straight", **settings)
    assert_identical(project.exported(), project.exported("straight"))


def test_signals_save_and_preview_now_and_the_folder_is_locked(project):
    with project.start(train__steps=100_000, checkpoint__every=0) as process:
        try:
            wait_for(process, "step", 1)
            process.send_signal(signal.SIGUSR1)
            assert project.checkpoint(wait_for(process, "checkpoint", 1)["step"]).exists()
            process.send_signal(signal.SIGUSR2)
            wait_for(process, "preview", 1)
            assert "another run is using" in refusal(*project.arguments("train", "--resume"))
        finally:
            process.kill()


def test_an_overflow_skips_the_step_and_halves_the_scale(project):
    events = project.train(train__steps=16, precision__initial_scale=2**28, checkpoint__every=1)
    steps = events_of("step", events)
    assert (steps[0]["skipped"], steps[0]["scale"], steps[0]["gradient_norm"]) == (True, 2**27, None)
    for before, step in zip(steps, steps[1:], strict=False):
        assert step["scale"] == before["scale"] / (2 if step["skipped"] else 1)
    assert_identical(load_file(project.checkpoint(1)), load_file(project.checkpoint(2)))

    applied = [step for step in steps if not step["skipped"]]
    assert applied[0]["learning_rate"] == 1e-3, "the schedule waits for applied updates"
    record = json.loads(metadata_of(project.checkpoint(16))["halftune.checkpoint"])
    assert (record["step"], record["updates"]) == (16, len(applied))


def test_a_run_that_learned_nothing_is_no_success(project):
    finished = project.train(train__steps=2, precision__initial_scale=2**30, status=1)[-1]
    assert (finished["status"], finished["export"]) == ("failed", None)
    assert not (project.output / "test.safetensors").exists()


def test_how_a_batch_is_split_does_not_matter(project):
    project.train(train__batch_size=4, precision__base="fp32", output__name="whole")
    project.train(train__accumulation=4, precision__base="fp32", train__recompute="on")
    assert_close(project.exported(), project.exported("whole"))


def test_a_resume_reuses_the_plan_and_records_changes_to_it(project):
    project.train("--stop-after", 2, train__threads=2, train__recompute="on")
    (started,) = events_of("started", project.train("--resume", "--stop-after", 4))
    assert (started["threads"], started["recompute"]) == (2, True)
    assert "precision.base" in warnings_of(project.train("--resume", precision__base="bf16"))
    plans = json.loads(metadata_of(project.checkpoint(9))["halftune.checkpoint"])["run"]["plans"]
    assert [(entry["after_step"], entry["plan"]["precision"]["unet"]["storage"]) for entry in plans] == [
        (0, "fp16"),
        (4, "bf16"),
    ]
    assert [entry["plan"]["recompute"] for entry in plans] == [True, False]


def test_a_resume_says_what_changed(project, tiny):
    project.train("--stop-after", 2)
    assert "adapter.rank from 4 to 8" in refusal(*project.arguments("train", "--resume", adapter__rank=8))
    assert "is not the model" in refusal(
        *project.arguments("train", "--resume", model__path=tiny("sd2").file)
    )
    assert "past its 1 steps" in refusal(*project.arguments("train", "--resume", train__steps=1))
    (project.data / "0.txt").write_text("another caption")
    (project.data / "1.png").rename(project.data / "renamed.png")
    (project.data / "1.txt").rename(project.data / "renamed.txt")
    (project.data / "2.png").unlink()
    for name in ("3.png", "new.png"):
        Image.effect_noise((64, 64), 50).save(project.data / name)
    changes = "(added: new.png; edited: 3.png; new caption: 0.png; removed: 2.png)"
    assert changes in warnings_of(project.train("--resume"))


def test_a_new_run_keeps_an_earlier_one_and_a_finished_run_extends(project):
    project.train(train__steps=2)
    before = project.exported()
    assert "--resume" in refusal(*project.arguments("train"))
    assert_identical(project.exported(), before)
    assert project.train("--resume", train__steps=4)[-1]["step"] == 4


def test_a_resume_with_no_checkpoint_keeps_the_exports_of_an_earlier_run(project):
    project.train("--stop-after", 2)
    shutil.rmtree(project.output / "checkpoints")
    assert "already holds results" in refusal(*project.arguments("train", "--resume"))


def test_a_stop_after_the_last_step_still_gives_the_adapter(project):
    with project.start(train__steps=2, preview__every=2, preview__steps=100) as process:
        wait_for(process, "step", 2)
        process.terminate()
        assert wait_for(process, "finished", 2)["status"] == "completed"
    assert project.exported()


def test_a_damaged_checkpoint_gives_way_to_the_one_before(project):
    project.train(checkpoint__every=3, output__name="straight")
    project.train("--stop-after", 6, checkpoint__every=3)
    content = bytearray(project.checkpoint(6).read_bytes())
    content[-1000] ^= 1
    project.checkpoint(6).write_bytes(content)
    assert halftune("export", project.file).stdout.endswith("test-3.safetensors\n")
    assert halftune("export", project.file, "--step", 6).stdout.endswith("test-6.safetensors\n")
    assert "damaged" in warnings_of(project.train("--resume", checkpoint__every=4))
    assert not project.checkpoint(6).exists()
    assert_identical(project.exported(), project.exported("straight"))


def test_the_cache_is_reused_repaired_and_capped(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def entries():
        return {path: path.stat().st_ino for path in (tmp_path / "cache").rglob("*.safetensors")}

    project.train(output__name="cold")
    cold = entries()
    damaged = next(iter(cold))
    damaged.write_bytes(damaged.read_bytes()[:-4] + b"\0\1\2\3")
    shutil.copytree(project.data, tmp_path / "moved")
    project.train(dataset__path=tmp_path / "moved")
    assert [path for path, inode in entries().items() if cold.get(path) != inode] == [damaged]
    assert_identical(project.exported(), project.exported("cold"))

    project.train(output__name="smaller", train__steps=1, train__resolution=32, cache__limit_gib=1e-5)
    assert len(entries()) == len(cold) and entries().keys() != cold.keys()
