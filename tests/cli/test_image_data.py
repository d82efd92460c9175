"""What a folder of images holds, followed into training."""

import shutil
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.compare import assert_identical
from tests.support.programs import BIN, Project, draw_pictures


def captioned(tiny, folder, caption, **settings):
    draw_pictures(folder / "data", [(64, 64, caption)])
    return Project(folder, tiny("sd1").file, folder / "data", dataset__trigger="sks", **settings)


def test_a_wildcard_is_drawn_at_each_step_and_resumes_bit_for_bit(tiny, tmp_path):
    project = captioned(tiny, tmp_path / "wild", "a {red|blue} [trigger]", train__steps=6)
    assert [image["caption"] for image in project.check()["images"]] == ["a red sks"]
    project.train(output__name="straight")
    project.train("--stop-after", 3)
    project.train("--resume")
    assert_identical(project.exported(), project.exported("straight"))

    fixed = captioned(tiny, tmp_path / "fixed", "a red sks", train__steps=6)
    fixed.train()
    assert any(not tensor.equal(fixed.exported()[name]) for name, tensor in project.exported().items())


def test_controls_from_a_table_train_as_those_from_a_folder(tiny, tmp_path):
    data = tmp_path / "data"
    draw_pictures(data / "images", [(64, 64, "a ball"), (64, 64, "a kite")])
    (data / "guides").mkdir()
    for own, other in ("01", "10"):
        shutil.copy(data / "images" / f"{other}.png", data / "guides" / f"{own}.png")
    project = Project(tmp_path / "project", tiny("sd1").file, data, task="controlnet", train__steps=2)
    project.train(dataset__controls=data / "guides", output__name="folder")
    rows = [f"images/{number}.png,guides/{number}.png" for number in range(2)]
    (data / "metadata.csv").write_text("\n".join(["file_name,conditioning_image", *rows]))
    project.train()
    assert_identical(project.stored(2), project.stored(2, name="folder"))


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_cold_cache_never_waits_for_the_disk(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    trace = ["strace", "-fy", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o", tmp_path / "syncs"]
    command = [BIN / "halftune", *project.arguments("train", train__steps=1)]
    subprocess.run([*trace, *command], check=True, capture_output=True)
    syncs = (tmp_path / "syncs").read_text()
    assert len(list((tmp_path / "cache").rglob("*.safetensors"))) >= 10
    assert str(project.output) in syncs and "/encoded" not in syncs


def test_captions_come_from_a_parquet_table(tiny, tmp_path):
    project = captioned(tiny, tmp_path, "")
    pq.write_table(pa.table({"file_name": ["0.png"], "text": ["a kite"]}), project.data / "metadata.parquet")
    report = project.check()
    assert ([image["caption"] for image in report["images"]], report["warnings"]) == (["sks, a kite"], [])
