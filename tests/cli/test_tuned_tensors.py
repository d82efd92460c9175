"""What checking and resuming make of tasks that tune whole tensors."""

from tests.support.compare import assert_identical

EMBEDDING = {"task": "embedding", "dataset__trigger": "zork thing"}


def storage(report):
    return {rule["module"]: rule["storage"] for rule in report["precision"]}


def test_check_shows_fp32_only_for_a_component_that_is_tuned_whole(project):
    full = project.check(task="full")
    assert storage(full) == {"unet": "fp32", "text_encoder": "fp16", "vae": "fp32"}
    assert storage(project.check(**EMBEDDING)) == {"unet": "fp16", "text_encoder": "fp16", "vae": "fp32"}
    started = next(event for event in project.train("--stop-after", 0, task="full") if "layers" in event)
    assert full["adapter"]["modules"] == len(started["layers"]) > 100


def test_the_disk_estimate_covers_a_run_with_an_average(project):
    settings = {"task": "full", "train__steps": 1, "train__ema_decay": 0.9}
    report = project.check(**settings)
    plain = project.check(**settings | {"train__ema_decay": 0})
    project.train(**settings)
    written = sum(path.stat().st_size for path in project.output.rglob("*") if path.is_file())
    assert written <= report["disk"]["output"]
    assert report["disk"]["output"] - plain["disk"]["output"] >= 4 * report["adapter"]["parameters"]


def test_an_embedding_resumes_exactly_and_ignores_the_rates_of_other_tasks(project):
    settings = EMBEDDING | {"train__steps": 4}
    project.train(output__name="straight", **settings)
    settings |= {"train__text_encoder_learning_rate": 0.5, "train__lora_plus": 16}
    project.train("--stop-after", 2, **settings)
    project.train("--resume", **settings)
    assert_identical(project.stored(4, ""), project.stored(4, "", "straight"))
