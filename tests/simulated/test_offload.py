"""Blocks that wait in host memory, on the simulated GPU."""

from pathlib import Path

import pytest

from tests.support.compare import assert_identical
from tests.support.programs import events_of


def assert_only_memory_differs(gpu, project, **settings):
    runs, steps = {}, {}
    for offload in ("off", "on"):
        # Offloaded steps are eager, so the others must be too.
        gpu.plug_in(broken="capture")
        output = {"output__dir": project.folder / offload, "train__offload": offload}
        runs[offload] = project.train(train__steps=3, preview__every=2, **output, **settings)
        steps[offload] = gpu.steps()
    results = []
    for offload, events in runs.items():
        project.output = project.folder / offload
        previews = [Path(preview["path"]).read_bytes() for preview in events_of("preview", events)]
        results.append((project.stored(3), previews))
    assert_identical(results[0][0], results[1][0])
    assert results[0][1] == results[1][1] != []

    states = events_of("started", runs["on"])[0]["modules"]
    on_host = sum(state["bytes"] for state in states if state["device"] == "cpu")
    for kept, offloaded in zip(steps["off"], steps["on"], strict=True):
        # The GPU rounds each tensor up.
        assert kept.live - offloaded.live >= on_host > 0, "no block stays after a step or a preview"
        # A model of two blocks has both on the GPU at times.
        assert offloaded.peak <= kept.peak
    assert steps["on"][1].peak < steps["off"][1].peak
    assert len(steps["on"][1].waits) <= len(steps["off"][1].waits)


@pytest.mark.parametrize(("base", "recompute"), [("fp16", "off"), ("nf4", "on")])
def test_an_offloaded_decoder_gives_the_same_adapter_and_texts(gpu, text_project, base, recompute):
    assert_only_memory_differs(gpu, text_project, precision__base=base, train__recompute=recompute)


@pytest.mark.parametrize(
    "settings",
    [
        {"train__recompute": "on", "adapter__text_encoder": True},
        pytest.param(
            {"train__recompute": "off", "precision__base": "int8", "task": "controlnet"},
            marks=pytest.mark.full,
        ),
    ],
    ids=str,
)
def test_an_offloaded_unet_gives_the_same_result_and_images(gpu, project, settings):
    assert_only_memory_differs(gpu, project, **settings)


@pytest.mark.parametrize("medium", [pytest.param("project", marks=pytest.mark.full), "text_project"])
def test_a_run_that_runs_out_in_mid_run_offloads_and_ends_the_same(gpu, request, medium):
    project = request.getfixturevalue(medium)
    settings = {"train__steps": 4, "train__recompute": "on", "precision__base": "int8"}
    # Graphs are given up first, so the cap must be too low for eager steps.
    gpu.plug_in(broken="capture")
    project.train(output__name="roomy", **settings)
    gpu.plug_in(cap=max(step.peak for step in gpu.steps()[1:]) - 1, cap_after=1)
    events = project.train(**settings)
    assert any(period.refusals for period in gpu.periods())
    assert gpu.steps()[-1].live < gpu.steps()[0].live
    assert events[-1]["status"] == "completed"
    assert_identical(project.stored(4), project.stored(4, name="roomy"))
