"""ControlNets, embeddings and whole models keep the promises that LoRAs do."""

import math
import shutil
import signal

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from tests.cli.test_five_rules import live_modules
from tests.cli.test_rescue import LOUD, loud_project, overflow_the_stream
from tests.support.compare import assert_identical, relative_error
from tests.support.programs import Project, events_of, refusal, wait_for, warnings_of
from tests.support.tiny_tasks import (
    TOKEN,
    class_dataset,
    draw_class_pictures,
    draw_controls,
    save_embedding,
    slow,
    stored,
    used_controlnet,
)

WEIGHTS = "diffusion_pytorch_model.safetensors"


def start_for(model, task, folder):
    if task == "embedding":
        return save_embedding(folder / "start.safetensors", model.family, vectors=3)
    used_controlnet(model.pipeline().unet).save_pretrained(folder / "start")
    return folder / "start"


def trained(project, step, name="test"):
    return stored(project.checkpoint(step, name))


def column(events, field):
    return [step[field] for step in events_of("step", events)]


# Which modules train, and which are frozen.
CASES = {
    "controlnet": ("sdxl", {"controlnet"}, {"unet"}),
    "embedding": ("sdxl", {"text_encoder", "text_encoder_2"}, {"unet", "text_encoder", "text_encoder_2"}),
    "full": ("sd1", {"unet", "text_encoder"}, set()),
    "lora": ("sd2", {"unet"}, {"unet"}),
}


@pytest.mark.parametrize("task", ["controlnet", "embedding", slow("full"), slow("lora")])
def test_three_times_three_watched_steps_equal_nine_though_the_start_is_deleted(tiny, tmp_path, task):
    family, trainable, frozen = CASES[task]
    project = Project(
        tmp_path,
        tiny(family).file,
        task=task,
        dataset__trigger=TOKEN,
        dataset__flip=True,
        train__learning_rate=2e-4,
        train__warmup_steps=2,
        precision__growth_interval=2,
        precision__initial_scale=2**18,
    )
    if task in ("controlnet", "embedding"):
        settings = {"adapter__init_from": start_for(tiny(family), task, tmp_path)}
    else:
        settings = class_dataset(draw_class_pictures(tmp_path / "class"))
        settings["adapter__text_encoder"] = task == "full"
    straight = project.train(output__name="straight", **settings)
    assert set(column(straight, "skipped")) == {True, False}

    settings["preview__every"] = 3
    pieces = project.train("--stop-after", 3, **settings)
    assert column(pieces, "memory")[-1]["allocated"] == column(straight, "memory")[2]["allocated"]
    if start := settings.get("adapter__init_from"):
        shutil.rmtree(start) if start.is_dir() else start.unlink()
    pieces += project.train("--resume", "--stop-after", 6, **settings)
    last = project.train("--resume", **settings)
    pieces += last

    assert [event["step"] for event in events_of("preview", pieces)] == [0, 3, 6, 9]
    assert_identical(*(load_file(project.checkpoint(9, name)) for name in ("test", "straight")))
    for field in ("step", "loss", "scale", "skipped"):
        assert column(pieces, field) == column(straight, field)
    assert {tensor.dtype for tensor in load_file(project.checkpoint(9)).values()} == {torch.float32}
    assert live_modules(last) == {(module, True): "fp32" for module in trainable} | {
        (module, False): "fp16" for module in frozen
    }
    assert last[-1]["status"] == "completed"


def test_a_controlnet_trains_in_fp32_beside_an_fp16_unet_and_an_fp32_vae(tiny, tmp_path):
    def overflow_fp16(pipeline):
        for half in (pipeline.vae.encoder, pipeline.vae.decoder):
            half.conv_in.bias += 60_000
            half.conv_in.weight *= 30_000

    project = loud_project(tiny, tmp_path, overflow_fp16, "sdxl", task="controlnet", preview__every=3)
    plan = {rule["module"]: rule["storage"] for rule in project.check()["precision"]}
    assert (plan["unet"], plan["vae"]) == ("fp16", "fp32")
    events = project.train(
        train__steps=3, train__clip_norm=1e-3, checkpoint__every=1, precision__initial_scale=256
    )
    assert live_modules(events) == {("controlnet", True): "fp32", ("unet", False): "fp16"}
    assert [Image.open(event["path"]).size for event in events_of("preview", events)] == [(128, 64)] * 2
    # After one update, Adam's mean is a tenth of the clipped gradient.
    means = [mean.flatten() for mean in stored(project.checkpoint(1), "optimizer/", ".mean").values()]
    assert column(events, "gradient_norm")[0] > 1e-2
    assert 10 * torch.cat(means).double().norm().item() == pytest.approx(1e-3, rel=1e-3)


def test_an_imported_fp16_controlnet_is_trainable_throughout(tiny, project, tmp_path):
    used_controlnet(tiny("sd1").pipeline().unet).half().save_pretrained(tmp_path / "half")
    settings = {"train__steps": 2, "train__weight_decay": 0, "precision__base": "bf16"}
    events = project.train(task="controlnet", adapter__init_from=tmp_path / "half" / WEIGHTS, **settings)
    before, after = load_file(tmp_path / "half" / WEIGHTS), load_file(f"{events[-1]['export']}/{WEIGHTS}")
    assert before.keys() == after.keys()
    assert [name for name in before if torch.equal(before[name].float(), after[name])] == []


@pytest.mark.parametrize("task", [slow("controlnet"), "embedding", slow("full")])
def test_validation_follows_what_trains_and_disturbs_nothing(project, task):
    settings = {"task": task, "train__steps": 4, "validation__share": 0.2, "validation__timesteps": 2}
    settings["precision__base"] = "bf16"
    often = events_of("validation", project.train(validation__every=2, **settings))
    assert [event["step"] for event in often] == [0, 2, 4]
    assert len({event["loss"] for event in often}) == 3
    seldom = events_of("validation", project.train(output__name="seldom", **settings))
    assert [event["loss"] for event in seldom] == [event["loss"] for event in often[::2]]
    assert_identical(trained(project, 4), trained(project, 4, "seldom"))


def assert_rescued_like_fp32(project, module):
    events = project.train("--stop-after", 4)
    (rescue,) = events_of("rescue", events)
    assert rescue["module"] == module
    events = events[events.index(rescue) :] + project.train("--resume")
    assert len(events_of("rescue", events)) == 1 and events[-1]["status"] == "completed"
    wide = project.train(precision__base="fp32", output__name="wide")
    assert not any(column(events, "skipped"))
    assert relative_error(*(torch.tensor(column(run, "loss")) for run in (events, wide))) < 0.01
    return rescue


RESCUED = {"train__steps": 5, "train__learning_rate": 1e-5, "precision__initial_scale": 256}


def test_an_overflow_inside_a_controlnet_is_rescued(tiny, tmp_path):
    pipeline = tiny("sd1").pipeline()
    pipeline.unet = used_controlnet(pipeline.unet)
    with torch.no_grad():
        overflow_the_stream(pipeline)
        for name, parameter in pipeline.unet.named_parameters():
            if name.startswith(("controlnet_down_blocks", "controlnet_mid_block")):
                parameter /= 40_000
    pipeline.unet.save_pretrained(tmp_path / "loud")
    project = Project(
        tmp_path, tiny("sd1").file, task="controlnet", adapter__init_from=tmp_path / "loud", **RESCUED
    )
    rescue = assert_rescued_like_fp32(project, LOUD.replace("unet", "controlnet"))
    assert all(module.startswith("controlnet.") for module in rescue["moved"])


@pytest.mark.full
def test_an_overflow_inside_a_unet_that_trains_is_rescued(tiny, tmp_path):
    assert_rescued_like_fp32(loud_project(tiny, tmp_path, overflow_the_stream, task="full", **RESCUED), LOUD)


@pytest.mark.full
def test_a_new_controlnet_and_the_unet_that_it_copies_are_rescued_together(tiny, tmp_path):
    project = loud_project(tiny, tmp_path, overflow_the_stream, task="controlnet", **RESCUED)
    assert LOUD in assert_rescued_like_fp32(project, LOUD.replace("unet", "controlnet"))["moved"]


@pytest.mark.parametrize("task", ["controlnet", "full"])
def test_a_run_that_diverges_is_no_success(demo_project, task):
    events = demo_project.train(task=task, train__learning_rate=1, train__steps=12, status=1)
    assert "has diverged" in events[-1]["error"]
    # An overflow that stays inside a ControlNet may be its own nature, so it is rescued first.
    assert task == "controlnet" or events_of("rescue", events) == []
    assert not any((demo_project.output / name).exists() for name in ("test", "test.safetensors"))


@pytest.mark.parametrize("task", ["controlnet", slow("embedding"), slow("full")])
def test_a_run_that_changes_nothing_is_no_success(project, task):
    settings = {"train__steps": 2, "precision__base": "bf16", "output__dtype": "fp16"}
    events = project.train(task=task, train__learning_rate=1e-20, status=1, **settings)
    assert "is still" in events[-1]["error"]


def test_a_setting_that_is_said_to_be_idle_is_idle(project):
    settings = {"task": "embedding", "train__steps": 2, "precision__base": "bf16"}
    project.train(output__name="plain", **settings)
    idle = {"train__text_encoder_learning_rate": 0.05, "adapter__dropout": 0.5, "adapter__text_encoder": True}
    warnings = warnings_of(project.train(**settings, **idle))
    assert all(f"{key.replace('__', '.')} has no effect on the task embedding" in warnings for key in idle)
    assert_identical(project.exported(), project.exported("plain"))


@pytest.mark.parametrize("task", [slow("controlnet"), "embedding"])
def test_a_start_that_does_not_fit_is_refused_by_name(tiny, project, tmp_path, task):
    other_family = start_for(tiny("sdxl"), task, tmp_path)
    cut = tmp_path / "cut.safetensors"
    cut.write_bytes(tiny("sd1").file.read_bytes()[:100_000])
    for start in (other_family, tiny("sd1").file, cut, tmp_path / "absent"):
        assert str(start) in refusal(*project.arguments("check", task=task, adapter__init_from=start))
    assert str(other_family) in refusal(
        *project.arguments("train", task=task, adapter__init_from=other_family)
    )
    assert not list(project.output.rglob("*.*"))


@pytest.mark.full
def test_a_damaged_controlnet_is_refused_with_the_tensor_named(tiny, project, tmp_path):
    file = start_for(tiny("sd1"), "controlnet", tmp_path) / WEIGHTS
    tensors, name = load_file(file), "mid_block.resnets.0.conv1.bias"
    arguments = project.arguments("train", task="controlnet", adapter__init_from=file.parent)
    save_file(tensors | {name: tensors[name] * math.nan}, file)
    assert f"{name} holds NaN" in refusal(*arguments)
    save_file({key: tensor for key, tensor in tensors.items() if key != name}, file)
    assert f"{name} is missing" in refusal(*arguments)


def test_a_language_model_takes_no_other_task(text_project):
    for task in ("controlnet", "embedding"):
        assert f"task: {task} is for diffusion models" in refusal(*text_project.arguments("train", task=task))


@pytest.mark.full
def test_a_resume_keeps_its_task(project):
    project.train("--stop-after", 1, task="embedding")
    assert "task" in refusal(*project.arguments("train", "--resume", task="full"))
    assert "embedding.vectors" in refusal(
        *project.arguments("train", "--resume", task="embedding", embedding__vectors=2)
    )


@pytest.mark.full
def test_an_image_without_a_fitting_control_is_named_and_left_out(project, tmp_path):
    controls = draw_controls(tmp_path / "controls")
    (controls / "1.png").unlink()
    Image.new("RGB", (64, 64)).save(controls / "2.png")
    report = project.check(task="controlnet", dataset__controls=controls)
    assert [image["path"][-5:] for image in report["images"]] == ["0.png", "3.png", "4.png"]
    assert "no control for 1.png" in str(report["warnings"])
    assert f"{controls / '2.png'}: is 64x64" in str(report["warnings"])

    absent = tmp_path / "absent"
    for key in ("dataset__controls", "preview__controls"):
        for command in ("check", "train"):
            arguments = project.arguments(command, task="controlnet", preview__every=1, **{key: absent})
            assert str(absent) in refusal(*arguments)


def test_controls_that_vanish_in_mid_run_lose_nothing(project, tmp_path):
    controls = draw_controls(tmp_path / "controls")
    kept = shutil.copytree(controls, tmp_path / "kept")
    settings = {"task": "controlnet", "dataset__controls": controls, "precision__base": "bf16"}
    with project.start(train__steps=100_000, checkpoint__every=0, **settings) as process:
        try:
            wait_for(process, "step", 1)
            (controls / "1.png").unlink()
            warning = next(line for line in process.stdout if "stands in" in line)
            assert str(controls / "1.png") in warning
            wait_for(process, "step", 1)
            shutil.rmtree(controls)
            step = wait_for(process, "checkpoint", 1)["step"]
            assert "Too many images are lost" in wait_for(process, "finished", 0)["error"]
        except BaseException:
            process.send_signal(signal.SIGKILL)
            raise
    assert process.returncode == 2
    kept.rename(controls)
    assert column(project.train("--resume", train__steps=step + 1, **settings), "step") == [step + 1]


def test_an_embedding_keeps_its_vectors_when_a_resume_drops_init_from(tiny, tmp_path):
    project = Project(tmp_path, tiny("sd1").file, task="embedding", dataset__trigger=TOKEN, train__steps=2)
    start = start_for(tiny("sd1"), "embedding", tmp_path)
    project.train(adapter__init_from=start, output__name="straight")
    project.train("--stop-after", 1, adapter__init_from=start)
    project.train("--resume")
    assert_identical(project.exported(), project.exported("straight"))


def test_a_controlnets_folders_lose_nothing(tiny, tmp_path):
    start = start_for(tiny("sd1"), "controlnet", tmp_path)
    settings = {"adapter__init_from": start / WEIGHTS, "checkpoint__every": 1, "checkpoint__keep": 2}
    project = Project(tmp_path, tiny("sd1").file, task="controlnet", train__steps=4, **settings)
    project.train("--stop-after", 2)
    assert "holds one of the project's inputs" in refusal(*project.arguments("export", "--out", start))

    (project.output / "test-1" / WEIGHTS).unlink()
    project.train("--resume")
    assert [project.checkpoint(step).exists() for step in (1, 2)] == [True, False]

    (project.output / "test" / "notes.txt").write_text("mine")
    assert "notes.txt" in refusal(*project.arguments("check"))


def test_a_folder_in_a_whole_models_way_is_found_before_step_1(project):
    settings = {"task": "full", "output__format": "diffusers", "output__dir": project.folder}
    assert "no part of an export" in refusal(*project.arguments("check", output__name="pictures", **settings))


def test_the_best_step_is_not_chosen_between_live_weights_and_their_average(project):
    settings = {"validation__share": 0.2, "validation__timesteps": 1, "train__steps": 2}
    project.train("--stop-after", 1, **settings)
    assert "best step starts anew" in warnings_of(project.train("--resume", train__ema_decay=0.9, **settings))
