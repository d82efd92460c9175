"""model.training_adapter: a frozen LoRA that is on in every loss, and in no image or export."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.cli.test_hub import hub  # noqa: F401
from tests.simulated.test_memory_planner import assert_forecast_holds
from tests.simulated.test_offload import assert_only_memory_differs
from tests.support.compare import assert_identical, relative_error
from tests.support.programs import Project, events_of, halftune, refusal
from tests.support.tiny_tasks import class_dataset, slow

EXACT = {"precision__base": "fp32", "train__steps": 2}


@dataclass
class Assistant:
    file: Path
    merged: Path  # the model with it added


@pytest.fixture(scope="module")
def assistant(tiny, tmp_path_factory):
    """Of a high rank, on the convolutions too."""
    folder = tmp_path_factory.mktemp("assistant")
    project = Project(folder, tiny("sd1").file, adapter__targets="all", adapter__rank=32, adapter__alpha=8)
    project.train(train__seed=5, train__learning_rate=5e-3, **EXACT)
    file, merged = project.output / "test.safetensors", folder / "merged.safetensors"
    halftune("merge", "--model", project.model, "--adapter", file, "--dtype", "fp32", "--out", merged)
    return Assistant(file, merged)


def losses(events):
    return torch.tensor([event["loss"] for event in events if event["event"] in ("step", "validation")])


@pytest.mark.parametrize("kind", ["lora", slow("dora"), slow("lokr"), slow("loha")])
def test_it_trains_as_if_it_were_merged_and_is_not_exported(project, assistant, kind):
    settings = EXACT | {"adapter__kind": kind, "validation__share": 0.2, "validation__timesteps": 1}
    ours = losses(project.train(model__training_adapter=assistant.file, **settings))
    merged = losses(project.train(model__path=assistant.merged, output__name="merged", **settings))
    bare = losses(project.train(output__name="bare", **settings))
    assert len(ours) > 2 and relative_error(bare, merged) > 1e-2
    assert project.exported().keys() == project.exported("bare").keys()
    if kind == "dora":
        # Its norms are those of the weights that it is exported for, so only its start is the same.
        assert relative_error(ours[:1], merged[:1]) < 1e-4
        return
    assert relative_error(ours, merged) < 1e-4
    joined = [
        torch.cat([t.flatten() for t in project.exported(name).values()]) for name in ("test", "merged")
    ]
    assert relative_error(*joined) < 1e-4


def test_it_is_off_in_previews_and_regularization_images(project, assistant, tmp_path):
    images = {}
    for name, file in (("with", assistant.file), ("without", "none")):
        settings = class_dataset(tmp_path / name, generate=1, trigger="a toy") | {"preview__every": 5}
        events = project.train(model__training_adapter=file, output__name=name, train__steps=1, **settings)
        first = events_of("preview", events)[0]
        assert first["step"] == 0
        images[name] = [path.read_bytes() for path in (Path(first["path"]), *(tmp_path / name).glob("*.png"))]
    assert len(images["with"]) == 2 and images["with"] == images["without"]


def test_a_resume_needs_the_same_one_wherever_it_lies(project, assistant, tmp_path):
    settings = {"model__training_adapter": assistant.file, "train__steps": 3}
    project.train(output__name="straight", **settings)
    project.train("--stop-after", 1, **settings)
    other = tmp_path / "other.safetensors"
    save_file({key: tensor * 2 for key, tensor in load_file(assistant.file).items()}, other)
    for file in ("none", other):
        message = refusal(
            *project.arguments("train", "--resume", model__training_adapter=file, train__steps=3)
        )
        assert "model.training_adapter: is not the one" in message and assistant.file.name in message
    shutil.copy(assistant.file, other)
    project.train("--resume", **settings | {"model__training_adapter": other})
    assert_identical(project.exported(), project.exported("straight"))


@pytest.mark.full
def test_every_process_has_it(project, assistant):
    settings = EXACT | {"train__buckets": False}
    ours = project.train("--processes", 2, model__training_adapter=assistant.file, **settings)
    merged = project.train("--processes", 2, model__path=assistant.merged, output__name="merged", **settings)
    assert relative_error(losses(ours), losses(merged)) < 1e-4


@pytest.mark.full
def test_it_works_on_a_quantised_and_offloaded_base(project, assistant, gpu):
    settings = {"model__training_adapter": assistant.file, "precision__base": "int8"}
    ours, merged, bare = (
        losses(project.train("--stop-after", 1, output__name=f"run{index}", **own))
        for index, own in enumerate([settings, EXACT | {"model__path": assistant.merged}, EXACT])
    )
    assert relative_error(ours, merged) < 0.2 * relative_error(bare, merged)
    assert_only_memory_differs(gpu, project, train__recompute="on", **settings)


def test_the_forecast_counts_it(project, assistant, gpu):
    settings = {"model__training_adapter": assistant.file, "precision__initial_scale": 1}
    assert_forecast_holds(project, gpu, **settings)
    # The fast path keeps half-precision copies too.
    with_it, without = (project.check(train__fast="off", **own)["memory"] for own in (settings, {}))
    more = with_it["training"] - without["training"]
    assert more == pytest.approx(assistant.file.stat().st_size, rel=0.2)


@pytest.mark.full
def test_it_comes_from_the_hub(project, assistant, hub):  # noqa: F811
    data = assistant.file.read_bytes()
    hub.repositories["org/named"] = {"v2.safetensors": data, "v1.safetensors": b"unwanted"}
    hub.repositories["org/usual"] = {"pytorch_lora_weights.safetensors": data}
    for index, name in enumerate([assistant.file, "org/named/v2.safetensors", "org/usual"]):
        project.train(model__training_adapter=name, output__name=f"run{index}", train__steps=1)
        assert_identical(project.exported(f"run{index}"), project.exported("run0"))
    assert "name one file" in refusal(*project.arguments("check", model__training_adapter="org/named"))


def test_one_that_cannot_serve_is_refused(project, assistant, tmp_path):
    project.train(output__name="text", adapter__text_encoder=True, train__steps=1)
    project.train(output__name="loha", adapter__kind="loha", train__steps=1)
    tensors = load_file(assistant.file)
    tensors[next(key for key in tensors if "lora_up" in key)][0] = torch.nan
    save_file(tensors, tmp_path / "nan.safetensors")
    for file, reason in [
        (project.output / "text.safetensors", "also changes how text is encoded"),
        (project.output / "loha.safetensors", "takes a plain LoRA"),
        (tmp_path / "nan.safetensors", "NaN"),
        (tmp_path / "absent.safetensors", "absent.safetensors"),
        (project.model, "not a LoRA"),
    ]:
        assert reason in refusal(*project.arguments("train", model__training_adapter=file))
    assert not project.checkpoint(1).exists()
