"""Steps that are replayed as graphs equal eager ones, and whatever fails on the fast path gives way."""

import pytest
import torch

from tests.support.compare import FP32_TOLERANCE, relative_error
from tests.support.programs import draw_pictures, events_of, warnings_of

FIGURES = ("loss", "gradient_norm", "learning_rate", "scale", "skipped")
# The scale doubles at every other step, until a step overflows.
EVENTFUL = {
    "precision__base": "fp16",
    "precision__initial_scale": 2**14,
    "precision__growth_interval": 2,
    "train__steps": 20,
    "train__warmup_steps": 3,
    "train__accumulation": 2,
    "train__ema_decay": 0.9,
    "adapter__dropout": 0.1,
    "preview__every": 9,
    "validation__share": 0.2,
    "validation__every": 13,
}


def figures(events):
    steps = [[step[name] for name in FIGURES] for step in events_of("step", events)]
    inspections = [(one["step"], one["gradient"], one["update"]) for one in events_of("inspection", events)]
    return steps, inspections, [one["loss"] for one in events_of("validation", events)]


def state(project, step, name):
    tensors = project.stored(step, "", name)
    return torch.cat([tensors[key].flatten().float() for key in sorted(tensors)])


@pytest.mark.parametrize("medium", ["images", "text"])
def test_replayed_steps_equal_eager_ones_through_everything_that_a_run_meets(request, gpu, medium):
    project = request.getfixturevalue("project" if medium == "images" else "text_project")
    settings = EVENTFUL | ({"validation__timesteps": 1} if medium == "images" else {"train__pack": True})
    replayed = project.train("--stop-after", 11, **settings) + project.train("--resume", **settings)
    assert sum(step.replays for step in gpu.steps()) > 4 * 15
    gpu.plug_in(broken="capture")
    eager = project.train(output__name="eager", **settings)
    assert sum(step.replays for step in gpu.steps()) == 0

    skipped = [step["skipped"] for step in events_of("step", eager)]
    assert True in skipped[skipped.index(False) :]
    assert figures(replayed) == figures(eager)
    assert state(project, 20, "test").equal(state(project, 20, "eager"))


@pytest.mark.parametrize(
    ("broken", "part"),
    [("gating", "for gating,"), ("kernels", "gating"), ("capture", "graphs"), ("replay", "graphs")],
)
def test_what_is_wrong_on_purpose_is_caught_and_the_run_goes_on_by_the_plain_path(project, gpu, broken, part):
    settings = {"train__steps": 4, "precision__base": "fp32"}
    plain = project.train(train__fast="off", output__name="plain", **settings)
    assert sum(step.replays for step in gpu.steps()) == 0
    gpu.plug_in(broken=broken)
    events = project.train(**settings)
    assert "plain path" in warnings_of(events) and part in warnings_of(events)
    assert "plain path" not in warnings_of(plain)
    assert relative_error(state(project, 4, "test"), state(project, 4, "plain")) < FP32_TOLERANCE


def test_a_kernel_that_makes_the_gpu_fault_is_left_out_and_the_run_goes_on(
    project, gpu, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    gpu.plug_in(broken="gating faults")
    events = project.train(train__steps=2, precision__initial_scale=1)
    assert "for gating," in warnings_of(events) and "fault" in warnings_of(events)
    assert events[-1]["status"] == "completed" and gpu.steps()[-1].replays > 0


def test_a_step_that_overflows_costs_no_wait_and_no_further_pass(text_project, gpu):
    settings = {"precision__base": "fp16", "precision__initial_scale": 2**14, "precision__growth_interval": 1}
    settings |= {"train__steps": 16, "train__pack": True, "train__batch_size": 8}
    skipped = [step["skipped"] for step in events_of("step", text_project.train(**settings))]
    assert skipped[4:-1].count(True) >= 2
    later = gpu.steps()[3:-2]
    assert {step.replays for step in later} == {later[0].replays}
    assert all(set(step.waits) <= {"an event"} for step in later)


def test_a_run_whose_graphs_lose_their_room_goes_on_without_them(project, gpu):
    settings = {
        "train__steps": 3000,
        "precision__base": "fp32",
        "adapter__rank": 32,
        "adapter__targets": "all",
    }
    settings |= {"train__buckets": False, "dataset__exclude": ["4.png"]}
    project.train("--stop-after", 8, output__name="roomy", **settings)
    gradients = sum(tensor.nbytes for tensor in project.stored(8, name="roomy").values())
    gpu.plug_in(cap=gpu.steps()[4].peak - gradients // 2, cap_after=4)
    events = project.train("--stop-after", 8, **settings)
    assert "too little memory" in warnings_of(events) and not events_of("memory_plan", events)
    assert gpu.steps()[-2].replays == 0
    assert state(project, 8, "test").equal(state(project, 8, "roomy"))


def test_shapes_that_never_come_again_are_not_recorded_for_long(tiny_flow, gpu, tmp_path):
    draw_pictures(tmp_path / "data", [(64, 64, "a ball " + "and so on " * count) for count in range(28)])
    project = tiny_flow("krea2").project(tmp_path, tmp_path / "data", train__steps=28, precision__base="fp32")
    assert project.train()[-1]["status"] == "completed"
    replays = [step.replays for step in gpu.steps()]
    assert all(replays[:20]) and not any(replays[-3:])
