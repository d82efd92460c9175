"""What the owner of an old driver or GPU is told, with a mock of NVIDIA's libraries."""

import os

import pytest

from tests.support.programs import BIN, ROOT, halftune, refusal, warnings_of

TORCH = ROOT / ".deps" / "torch"

pytestmark = pytest.mark.skipif(
    "__version__ = '2.11.0+cu130'" not in "".join(path.read_text() for path in TORCH.glob("version.py")),
    reason="the messages are those of the LibTorch that ./run installs",
)


@pytest.fixture
def machine(monkeypatch):
    def install(*capabilities, cuda_version=13000, release="580.65.06", start_error=0):
        folders = [str(BIN.parent / "mock-driver"), *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
        monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(filter(None, folders)))
        monkeypatch.setenv("MOCK_GPUS", "".join(f"{capability:03}" for capability in capabilities))
        monkeypatch.setenv("MOCK_CUDA_VERSION", str(cuda_version))
        monkeypatch.setenv("MOCK_RELEASE", release)
        monkeypatch.setenv("MOCK_START_ERROR", str(start_error))

    return install


def sample_arguments(tiny, project, *flags):
    out = project.folder / "sample.png"
    return ["sample", "--model", tiny("sd1").file, "--prompt", "a kite", "--out", out, *flags]


def test_an_old_driver_is_named_wherever_the_cpu_stands_in(machine, project, tiny):
    machine(86, cuda_version=12040, release="550.54.14")
    small = ["--steps", 1, "--width", 64, "--height", 64]
    for message in (
        " ".join(project.check()["warnings"]),
        warnings_of(project.train("--stop-after", 1)),
        halftune(*sample_arguments(tiny, project, *small)).stderr,
    ):
        assert "The CPU is used" in message
        assert "driver 550.54.14 is too old: it offers CUDA 12.4" in message
        assert "run halftune-fetch-libtorch, or ./run" in message


def test_an_old_driver_is_refused_when_the_gpu_is_asked_for(machine, project):
    machine(86, cuda_version=12040, release="")
    assert "the NVIDIA driver is too old" in refusal(*project.arguments("train", train__device="cuda"))
    assert not project.output.exists()


def test_a_gpu_older_than_turing_is_refused(machine, project, tiny):
    machine(61)
    for arguments in (
        project.arguments("check"),
        project.arguments("train"),
        sample_arguments(tiny, project),
    ):
        message = refusal(*arguments)
        assert "cuda:0 cannot be used: the Mock 61 (compute capability 6.1) is older than Turing" in message
        assert "Fetch the LibTorch for CUDA 12.6" in message
    assert not project.output.exists()
    assert "Turing" not in " ".join(project.check(train__device="cpu")["warnings"])


def test_bf16_is_refused_before_ampere_by_the_key_that_asks_for_it(machine, project, tiny):
    machine(86, 75)
    second = {"train__device": "cuda:1"}
    for key, arguments in {
        "precision.base": sample_arguments(tiny, project, "--device", "cuda:1", "--precision", "bf16"),
        "precision.compute": project.arguments(
            "train", precision__base="nf4", precision__compute="bf16", **second
        ),
        "vae in precision.overrides": project.arguments("check", precision__overrides__vae="bf16", **second),
    }.items():
        assert f"{key} is bf16, which the Mock 75 (compute capability 7.5) lacks" in refusal(*arguments)


def test_fp8_products_are_refused_before_ada(machine, project):
    machine(86)
    message = refusal(*project.arguments("train", precision__base="fp8", precision__matmul="8bit"))
    assert "which the Mock 86 (compute capability 8.6) cannot multiply: that came with Ada" in message


@pytest.mark.parametrize(("capability", "dtype"), [(75, "fp16"), (86, "bf16")])
def test_a_flow_model_takes_bf16_where_the_gpu_has_it(machine, gpu, tiny_flow, tmp_path, capability, dtype):
    machine(capability)
    project = tiny_flow("anima").project(tmp_path / "project", precision__base="int8")
    computes = {rule["module"]: rule["compute"] for rule in project.check()["precision"]}
    assert computes["transformer"] == dtype


@pytest.mark.parametrize(
    ("start_error", "message"),
    [(100, "shows no GPU"), (803, "Restart the machine"), (999, "mock trouble (error 999)"), (34, None)],
)
def test_a_driver_that_does_not_start(machine, project, start_error, message):
    machine(86, start_error=start_error)
    warnings = [warning for warning in project.check()["warnings"] if "NVIDIA" in warning]
    assert [message in warning for warning in warnings] == ([True] if message else [])
