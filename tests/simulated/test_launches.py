"""What a step of a full-size model asks of the GPU, counted on the dry simulated one."""

from tests.full_size.test_memory_forecasts import picture_project
from tests.support.memory import GIB
from tests.support.programs import warnings_of


def test_an_sdxl_step_has_few_launches_and_never_waits(tmp_path, gpu):
    gpu.plug_in(capacity=24 * GIB, dry=True)
    project = picture_project(tmp_path, "sdxl", 1024, hollow=True)
    events = project.train("--stop-after", 3, train__steps=1000, preview__every=0)
    assert "plain path" not in warnings_of(events)
    # Each period queues the step after its own.
    step = gpu.steps()[1]
    print(f"{step.launches} launches")
    assert step.replays > 0 and step.waits == []
    # Each of the 70 blocks has seven products.
    assert 70 * 7 < step.launches <= 5500
