"""The simulated GPU's own promises, and the programs that are not the command line on it."""

import os

from tests.support.display import virtual_display
from tests.support.programs import BIN, events_of, refusal
from tests.test_native import ON_THE_GPU, run_googletest


def test_googletest(gpu, tmp_path, subtests):
    run_googletest([BIN / "test-gpu"], tmp_path, subtests)


def test_the_studio(gpu, tmp_path, subtests):
    gpu.unplug()
    with virtual_display() as environment:
        gpu.plug_in(capacity=6 << 30)
        command = [BIN / "test-studio", f"--gtest_filter={ON_THE_GPU}"]
        run_googletest(command, tmp_path, subtests, os.environ | environment)
    assert len(gpu.steps()) == 6


def test_steps_report_the_memory_of_the_gpu(text_project, gpu):
    gpu.plug_in(capacity=6 << 30)
    memories = [step["memory"] for step in events_of("step", text_project.train(train__steps=2))]
    assert [(memory["kind"], memory["total"]) for memory in memories] == [("vram", 6 << 30)] * 2
    assert [memory["allocated"] for memory in memories] == [step.live for step in gpu.steps()]
    assert memories[-1]["peak"] == max(step.peak for step in gpu.steps())


def test_a_cap_holds_from_its_step_on(text_project, gpu):
    gpu.plug_in(cap=1, cap_after=2)
    events = text_project.train(status=1)
    assert [step["step"] for step in events_of("step", events)] == [1, 2]
    assert "GPU memory" in events[-1]["error"]
    assert gpu.periods()[2].refusals > 0


def test_a_gpu_that_is_not_there_is_refused(project, gpu):
    assert "cuda:0" in refusal(*project.arguments("check", train__device="cuda:1"))
