"""What every family must do, whichever it is."""

import pytest
import torch

from tests.families.table import FAMILIES, LARGER_RELATIVES
from tests.simulated.test_memory_planner import assert_forecast_holds
from tests.simulated.test_offload import assert_only_memory_differs
from tests.support.compare import FP32_TOLERANCE, assert_close, assert_identical, relative_error
from tests.support.programs import events_of, halftune, probe

every_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)


@pytest.fixture
def model(family, request):
    return family.model(request)


def test_the_table_has_a_row_for_each_family_of_the_registry():
    assert sorted([*(family.name for family in FAMILIES), *LARGER_RELATIVES]) == sorted(probe("families"))


@every_family
def test_it_computes_what_its_reference_does(family, model, tmp_path):
    assert_close(family.ours(model), family.theirs(model))
    family.assert_generates_alike(model, tmp_path)


@every_family
def test_it_resumes_exactly_and_its_reference_loads_its_exports(family, model, tmp_path):
    project = family.project(model, tmp_path)
    settings = {"train__steps": 3, "train__learning_rate": 1e-2, "precision__initial_scale": 1}
    assert project.check()["model"]["family"] == family.name
    project.train(output__name="straight", **settings)
    project.train("--stop-after", 1, **settings)
    project.train("--resume", **settings)
    assert_identical(project.exported(), project.exported("straight"))

    ours = family.ours(model, checkpoint=project.checkpoint(3))
    assert all(relative_error(ours[name], bare) > 0.01 for name, bare in family.ours(model).items())
    for file_format in family.formats:
        path = halftune(*project.arguments("export", "--format", file_format)).stdout.strip()
        assert_close(ours, family.theirs(model, path))


@every_family
def test_most_of_it_is_quantised_and_computes_nearly_the_same(family, model, tmp_path):
    project, losses = family.project(model, tmp_path), {}
    for base in ("fp16", "int8", "nf4"):
        events = project.train("--stop-after", 1, precision__base=base, output__name=base)
        frozen = [state for state in events_of("started", events)[0]["modules"] if not state["trainable"]]
        stored = sum(state["parameters"] for state in frozen if state["storage"] == base)
        # A small language model's embeddings are half of it.
        assert stored > 0.4 * sum(state["parameters"] for state in frozen)
        losses[base] = events_of("step", events)[0]["loss"]
    assert len(set(losses.values())) == 3
    assert losses["int8"] == pytest.approx(losses["fp16"], rel=0.01)
    assert losses["nf4"] == pytest.approx(losses["fp16"], rel=0.1)


@every_family
def test_offloading_changes_only_its_memory(family, model, gpu, tmp_path):
    assert_only_memory_differs(gpu, family.project(model, tmp_path), train__recompute="on")


@every_family
def test_its_forecast_holds(family, model, gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert_forecast_holds(family.project(model, tmp_path, large=True), gpu, precision__initial_scale=1)


@every_family
def test_its_steps_are_replayed_and_agree_with_the_plain_path(family, model, gpu, tmp_path):
    project = family.project(model, tmp_path)
    settings = {"train__steps": 5, "precision__base": "fp32", "train__schedule": "constant"}
    moments = []
    for fast in ("off", "auto"):
        gpu.plug_in()
        project.train(train__fast=fast, output__name=fast, **settings)
        stored = project.stored(5, "optimizer/", fast)
        moments.append(
            torch.cat([stored[name].flatten() for name in sorted(stored) if name.endswith(".mean")])
        )
    assert gpu.steps()[3].replays >= 2 and gpu.steps()[3].waits == []
    assert relative_error(*moments) < FP32_TOLERANCE
