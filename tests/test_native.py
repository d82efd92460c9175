"""Runs the GoogleTest programs, and reports each of their tests."""

import json
import subprocess

import pytest

from tests.support.display import virtual_display
from tests.support.likeness import dinov2_if_any
from tests.support.programs import BIN, ROOT

CORE_PROGRAMS = ["test-files", "test-project", "test-data", "test-history", "test-import", "test-engine"]
THREADED_PROGRAMS = ["test-files", "test-history"]  # the worker, the queue and the history
ON_THE_GPU = "OnTheGpu.*"  # tests/simulated runs these of the studio's
WITHOUT_OPENGL = "WithoutOpenGL.*"
GIVEN_A_MODEL = "FlowModel.*:EditingModel.*"
OTHER_FLOW_KINDS = ["z_image", "krea2", "anima", "qwen_image", "flux3"]
STUDIO_SHARDS = 8


def run_googletest(command, tmp_path, subtests, environment=None):
    report = tmp_path / "report.json"
    result = subprocess.run(
        [*command, f"--gtest_output=json:{report}"], env=environment, capture_output=True, text=True
    )
    assert report.exists(), result.stdout + result.stderr
    suites = json.loads(report.read_text())["testsuites"]
    assert suites != []
    for suite in suites:
        for case in suite["testsuite"]:
            with subtests.test(f"{suite['name']}.{case['name']}"):
                if case["result"] == "SKIPPED":
                    pytest.skip(f"{case['name']} needs ../shared/data, a download or another CPU")
                assert [failure["failure"] for failure in case.get("failures", [])] == []
    assert result.returncode == 0


@pytest.mark.parametrize("program", CORE_PROGRAMS)
def test_googletest(program, tmp_path, subtests):
    run_googletest([BIN / program], tmp_path, subtests)


@pytest.mark.parametrize("shard", range(STUDIO_SHARDS))
def test_studio(shard, tiny_captioner, tmp_path, subtests):
    share = {"GTEST_TOTAL_SHARDS": str(STUDIO_SHARDS), "GTEST_SHARD_INDEX": str(shard)}
    command = [BIN / "test-studio", f"--gtest_filter=-{WITHOUT_OPENGL}:{ON_THE_GPU}:{GIVEN_A_MODEL}"]
    models = {"LIKENESS_MODEL": str(dinov2_if_any() or ""), "CAPTIONER": str(tiny_captioner("tagger"))}
    with virtual_display() as environment:
        run_googletest(command, tmp_path, subtests, environment | share | models)


@pytest.mark.parametrize(
    "kind", ["klein", *(pytest.param(kind, marks=pytest.mark.full) for kind in OTHER_FLOW_KINDS)]
)
def test_studio_with_a_flow_model(kind, tiny_flow, tmp_path, subtests):
    model = tiny_flow(kind)
    files = {"TRANSFORMER": model.file, "TEXT_ENCODER": model.text_encoder_file, "VAE": model.vae_file}
    if kind == "qwen_image":
        project = model.project(tmp_path / "first", train__steps=1, model__training_adapter="none")
        project.train()
        files["TRAINING_ADAPTER"] = project.output / "test.safetensors"
    command = [BIN / "test-studio", f"--gtest_filter={GIVEN_A_MODEL if kind == 'klein' else 'FlowModel.*'}"]
    with virtual_display() as environment:
        run_googletest(command, tmp_path, subtests, environment | files)


def test_studio_without_opengl(tmp_path, subtests):
    with virtual_display(opengl=False) as environment:
        run_googletest(
            [BIN / "test-studio", f"--gtest_filter={WITHOUT_OPENGL}"], tmp_path, subtests, environment
        )


def assert_passes_as_built_by(preset, program):
    result = subprocess.run([ROOT / "build" / preset / "bin" / program], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]


@pytest.mark.full
@pytest.mark.parametrize("program", CORE_PROGRAMS)
def test_under_the_address_and_undefined_sanitizers(program, tmp_path, monkeypatch):
    # x265 leaks, and only the tests use it, to write HEIC files. Fontconfig never frees its settings.
    (tmp_path / "leaks").write_text("leak:libx265.so\nleak:libfontconfig.so\n")
    monkeypatch.setenv("LSAN_OPTIONS", f"suppressions={tmp_path / 'leaks'}")
    assert_passes_as_built_by("sanitize", program)


@pytest.mark.full
@pytest.mark.parametrize("program", THREADED_PROGRAMS)
def test_under_the_thread_sanitizer(program, monkeypatch):
    # It cannot see GLib's locks, which libvips draws under, and its own memory counts as resident.
    monkeypatch.setenv("GTEST_FILTER", "-ContactSheet.*:*NeverResident*")
    assert_passes_as_built_by("sanitize-threads", program)


def gpu_check(*arguments, status=0):
    result = subprocess.run([BIN / "halftune-gpu-check", *arguments], capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_gpu_check_passes_on_a_cpu():
    assert "No GPU was checked" in gpu_check("cpu")


@pytest.mark.parametrize("part", ["tasks", "savers", "attention", "fast", "rules", "fit", "speed"])
def test_gpu_check_passes_on_the_simulated_gpu(gpu, part):
    output = gpu_check(part)
    assert output.endswith("Passed.\n") and "\nskip" not in output
    # Only the check of running out of memory may give way.
    assert output.count("fast one failed") == (output.count("too little memory") if part == "rules" else 0)


@pytest.mark.full
def test_gpu_check_fails_where_the_fast_path_gives_way(gpu):
    gpu.plug_in(broken="adamw")
    output = gpu_check("fast", status=1)
    assert "\nFAIL  AdamW: its result" in output and "\nok    Prodigy" in output


def test_gpu_check_goes_on_after_a_check_that_throws(gpu):
    gpu.plug_in(cap=1 << 20)
    output = gpu_check("attention", "speed", status=1)
    assert output.count("\nFAIL  causal attention") == 3 and "it does not fit this GPU" in output
    assert output.endswith("FAILED in attention.\n")


def test_gpu_check_refuses_what_it_cannot_check():
    assert "nor a part (tasks, savers" in gpu_check("everything", status=2)
    assert "cannot be used" in gpu_check("cuda", status=2)
