"""The .deb and the archive of ./run package."""

import functools
import os
import re

import pytest

from tests.packaging.installation import Installation, output_of
from tests.support.programs import ROOT

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("installing")]


@pytest.fixture(scope="module")
def packages():
    # The tests' own cache folder would cost a second compilation.
    environment = {name: value for name, value in os.environ.items() if name != "XDG_CACHE_HOME"}
    made = output_of(ROOT / "run", "package", env=environment).splitlines()
    return {path.rpartition(".")[2]: path for path in made}


def field(packages, name):
    return {
        package.split()[0] for package in output_of("dpkg-deb", "--field", packages["deb"], name).split(",")
    }


def test_the_archive_trains_anywhere_and_lists_its_system_packages(packages, tmp_path):
    prefix = tmp_path / "my programs"
    prefix.mkdir()
    output_of("tar", "--extract", "--strip-components=1", "--file", packages["gz"], "--directory", prefix)
    assert Installation(prefix).trains_the_demo(tmp_path / "demo")
    listed = re.findall(
        "apt-get install (.+)", (prefix / "share/doc/halftune/system-packages.txt").read_text()
    )
    assert [set(line.split()) for line in listed] == [
        field(packages, "Depends"),
        field(packages, "Recommends"),
    ]


def test_the_deb_trains(packages, tmp_path):
    output_of("dpkg-deb", "--extract", packages["deb"], tmp_path / "root")
    assert [path.name for path in (tmp_path / "root").iterdir()] == ["usr"]
    assert Installation(tmp_path / "root/usr").trains_the_demo(tmp_path / "demo")


def test_the_deb_trains_a_flow_model_captions_and_writes_a_gguf(
    packages, tmp_path, tiny_flow, tiny_text, tiny_captioner
):
    output_of("dpkg-deb", "--extract", packages["deb"], tmp_path / "root")
    run = functools.partial(Installation(tmp_path / "root/usr").run, "halftune")
    project = tiny_flow("klein").project(tmp_path / "project", train__steps=2)
    (project.data / "0.txt").unlink()
    run("caption", project.data, "--model", tiny_captioner("tagger"))
    assert (project.data / "0.txt").read_text()
    run(*project.arguments("train"))
    assert any(tensor.any() for name, tensor in project.exported().items() if "lora_up" in name)
    run("merge", "--model", tiny_text("smollm").folder, "--out", tmp_path / "model.gguf")
    assert (tmp_path / "model.gguf").read_bytes().startswith(b"GGUF")
    assert "Passed" in run("gpu-check", "--model", tiny_text("smollm").folder).stdout


def test_the_deb_needs_qt_only_for_the_studio(packages):
    depends, recommends = (" ".join(field(packages, name)) for name in ("Depends", "Recommends"))
    assert (
        all(name in depends for name in ("libvips", "libsentencepiece", "python3-venv"))
        and "qt" not in depends
    )
    assert all(
        name in recommends for name in ("libqt6widgets", "libqt6svg", "libqcustomplot", "qt6-qpa-plugins")
    )
