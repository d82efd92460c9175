"""The flow-matching models at their real sizes: their tensor lists, and their memory."""

import itertools
import json
import os

import pytest

from tests.full_size.flow_files import MODELS, full_size_project, parts_of
from tests.support.memory import GIB, assert_near
from tests.support.programs import draw_pictures, events_of, refusal, warnings_of

QUANTISED = [
    "flux2-klein-4b-fp8",
    "z-image-fp8-scaled-old",
    "krea2-int8-convrot",
    "qwen-image-2.1-int8-convrot",
]
# The base, and the GiB with no offloading and with every saver.
PROMISES = {
    "anima": ("bf16", 7, 3.5),
    "flux2-klein-4b": ("int8", 7, 3.5),
    "z-image": ("int8", 11, 5),
    "qwen-image-2.1": ("int8", 11, 5),
    "flux3-klein-base": ("int8", 11, 5),
    "flux2-klein-9b": ("int8", 14.5, 7),
    "krea2": ("nf4", 14.5, 7),
}
every_promise = pytest.mark.parametrize("name", PROMISES)


def promised(name, every_saver, compute="bf16"):
    base, *sizes = next(promise for start, promise in PROMISES.items() if name.startswith(start))
    savers = {"train__offload": "on", "train__recompute": "on"} if every_saver else {"train__offload": "off"}
    precision = (
        {"precision__base": compute}
        if base == "bf16"
        else {"precision__base": base, "precision__compute": compute}
    )
    return sizes[every_saver], savers | precision


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    "name",
    ["flux3-klein", *QUANTISED, "krea2.gguf", *(slow(f"{name}.gguf") for name in MODELS if name != "krea2")],
)
def test_every_tensor_of_the_other_files_is_accounted_for(tmp_path, gpu, name):
    gpu.plug_in(capacity=48 * GIB)
    report = full_size_project(tmp_path, name).check(preview__every=0)
    assert (report["model"]["family"], report["warnings"]) == (parts_of(name)[0], [])


@every_promise
@pytest.mark.parametrize(
    ("every_saver", "compute"), [(False, "bf16"), (True, "fp16"), slow(False, "fp16"), slow(True, "bf16")]
)
def test_every_tensor_is_accounted_for_and_the_forecast_keeps_the_promise(
    tmp_path, gpu, name, every_saver, compute
):
    gib, settings = promised(name, every_saver, compute)
    gpu.plug_in(capacity=gib * GIB)
    report = full_size_project(tmp_path, name).check(**settings)
    assert (report["model"]["family"], report["warnings"]) == (parts_of(name)[0], [])
    assert max(report["memory"][phase] for phase in ("training", "preview", "caching")) <= gib * GIB


def test_a_model_that_does_not_fit_is_refused_with_what_would(tmp_path, gpu):
    gpu.plug_in(capacity=16 * GIB)
    project = full_size_project(tmp_path, "flux2-klein-9b")
    message = refusal(*project.arguments("check", precision__base="bf16", train__offload="off"))
    assert 'precision.base = "int8" with precision.compute = "bf16"' in message
    assert "train.resolution" not in message


@pytest.mark.full
@pytest.mark.xdist_group("large")
@pytest.mark.parametrize(
    ("name", "every_saver"),
    [
        *itertools.product(PROMISES, (False, True)),
        ("krea2-int8-convrot", False),
        ("krea2.gguf", False),
        ("z-image-fp8-scaled-old", False),
    ],
)
def test_a_run_keeps_the_promise(cold_starts, tmp_path, gpu, monkeypatch, name, every_saver):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    gib, settings = promised(name, every_saver)
    gpu.plug_in(capacity=gib * GIB, dry=True)
    assert_run_keeps(gib, full_size_project(tmp_path, name).start("--stop-after", 1, **settings), gpu)


def assert_run_keeps(gib, process, gpu):
    events = [json.loads(line) for line in process.stdout]
    resident = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
    assert events[-1]["status"] == "stopped" and "CPU" not in warnings_of(events)
    assert [event["step"] for event in events_of("preview", events)] == [0, 1]
    assert gpu.peak() <= gib * GIB and not any(period.refusals for period in gpu.periods())
    (started,) = events_of("started", events)
    offloaded = sum(state["bytes"] for state in started["modules"] if state["device"] == "cpu")
    print(
        f"the GPU {gpu.peak() / GIB:.2f} GiB; the host {resident / GIB:.2f}, {offloaded / GIB:.2f} offloaded"
    )
    assert_near(started["forecast_bytes"], gpu.peak())
    assert resident <= offloaded + 4 * GIB


@pytest.mark.parametrize(
    ("kind", "base"), [("krea2", "nf4"), slow("qwen_image", "int8"), slow("klein", "bf16")]
)
def test_a_dry_run_allocates_what_a_real_one_does(tiny_flow, tmp_path, gpu, monkeypatch, kind, base):
    draw_pictures(tmp_path / "data", [(256, 256, "a ball")])
    project = tiny_flow(kind).project(tmp_path, tmp_path / "data", train__resolution=256, preview__every=1)
    peaks = []
    for dry in (None, True):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / f"cache-{dry}"))
        gpu.plug_in(dry=dry)
        project.train(
            "--stop-after", 2, precision__base=base, precision__compute="bf16", output__name=f"dry-{dry}"
        )
        peaks.append([period.peak for period in gpu.periods()])
    assert peaks[1] == pytest.approx(peaks[0], rel=0.01)


def with_many_long_captions(folder, name):
    """Enough of them, and of steps, to fill a pass of the text encoder."""
    project = full_size_project(folder, name)
    for caption in project.data.glob("*.txt"):
        caption.write_text(", ".join(f"the thing number {number}" for number in range(60)))
    return project, {"dataset__shuffle_tags": True, "train__steps": 100}


@pytest.mark.full
@every_promise
@pytest.mark.parametrize("every_saver", [False, True])
def test_the_forecast_keeps_the_promise_with_captions_that_vary(tmp_path, gpu, name, every_saver):
    gib, settings = promised(name, every_saver, "fp16")
    gpu.plug_in(capacity=gib * GIB)
    project, varied = with_many_long_captions(tmp_path, name)
    memory = project.check(**settings, **varied)["memory"]
    assert max(memory[phase] for phase in ("training", "preview", "caching")) <= gib * GIB


@pytest.mark.full
@pytest.mark.xdist_group("large")
def test_a_run_keeps_the_promise_with_captions_that_vary(cold_starts, tmp_path, gpu, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    gib, settings = promised("qwen-image-2.1", every_saver=True, compute="fp16")
    gpu.plug_in(capacity=gib * GIB, dry=True)
    project, varied = with_many_long_captions(tmp_path, "qwen-image-2.1")
    assert_run_keeps(gib, project.start("--stop-after", 1, **settings, **varied), gpu)
