"""What cmake --install gives, once it has been moved to a path with a space."""

import gzip
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.packaging.installation import TORCH, Installation, output_of
from tests.packaging.stand_ins import Machine
from tests.support.gguf_models import tensors_of
from tests.support.programs import BIN, ROOT, events_of, halftune

# cmake --install writes its manifest into the build folder.
pytestmark = [pytest.mark.full, pytest.mark.xdist_group("installing")]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", ROOT / "build", "--prefix", folder / "first place")
    return Installation((folder / "first place").rename(folder / "my programs"))


def stand_in_libtorch(folder, major, minor):
    header = folder / "include/torch/headeronly/version.h"
    header.parent.mkdir(parents=True)
    header.write_text(f"#define TORCH_VERSION_MAJOR {major}\n#define TORCH_VERSION_MINOR {minor}\n")
    (folder / "lib").mkdir()
    (folder / "lib/libtorch_cpu.so").touch()
    return str(folder)


def test_the_demo_trains(installed, tmp_path):
    assert installed.trains_the_demo(tmp_path / "my demo")


def test_several_processes_and_the_queue_start_their_children(installed, project, tmp_path):
    flags = project.arguments("train", "--json", "--processes", 2, train__steps=1)
    events = [json.loads(line) for line in installed.run("halftune", *flags).stdout.splitlines()]
    assert events_of("finished", events)[0]["status"] == "completed"

    own_queue = {"XDG_DATA_HOME": str(tmp_path / "data")}
    job = project.arguments("add", train__steps=1, output__name="queued")
    installed.run("halftune", "queue", *job, **own_queue)
    installed.run("halftune", "queue", "run", **own_queue)
    assert project.exported("queued") != {}


def test_no_installed_folder_holds_the_history(installed, project):
    # As when the prefix is ~/.local.
    shipped = set((installed.prefix / "share").iterdir())
    installed.run("halftune", "queue", "add", project.file, XDG_DATA_HOME=str(installed.prefix / "share"))
    (history,) = installed.prefix.rglob("history.sqlite")
    assert shipped.isdisjoint(history.parents)
    shutil.rmtree(history.parent)


def test_the_sentencepiece_reader_is_found(installed, tiny_text):
    flags = ["--model", tiny_text("llama2").folder, "--prompt", "Hi", "--max-tokens", 3, "--seed", 1]
    assert installed.run("halftune", "sample", *flags).stdout == halftune("sample", *flags).stdout


def test_ggml_is_found(installed, tiny_text, tmp_path):
    installed.run("halftune", "merge", "--model", tiny_text("smollm").folder, "--out", tmp_path / "a.gguf")
    assert "Q5_0" in {tensor.tensor_type.name for tensor in tensors_of(tmp_path / "a.gguf").values()}


def test_arrow_is_found_or_the_command_that_fetches_it_is_named(installed, text_project, tmp_path):
    packed = tmp_path / "chats.jsonl.gz"
    packed.write_bytes(gzip.compress(text_project.data.read_bytes()))
    check = text_project.arguments("check", dataset__path=packed)
    installed.run("halftune", *check)

    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/lib").symlink_to(TORCH / "lib")
    alone = {"HALFTUNE_TORCH": str(tmp_path / "torch"), "XDG_CACHE_HOME": str(tmp_path)}
    assert "Run halftune-fetch-libtorch" in installed.run("halftune", *check, status=2, **alone).stderr
    installed.run("halftune", *text_project.arguments("check"), **alone)


def test_nothing_points_to_the_checkout(installed):
    assert [path for path in installed.files() if path.is_symlink()] == []
    for path in installed.files():
        assert not any(f"{folder}/".encode() in path.read_bytes() for folder in (ROOT, TORCH)), path
    assert {path.name for path in (BIN.parent / "lib/halftune").iterdir()} < {
        path.name for path in installed.binaries()
    }
    for binary in installed.binaries():
        assert not re.search("RPATH|RUNPATH", output_of("readelf", "--dynamic", binary))


def test_only_the_studio_needs_qt_and_its_notice_needs_no_libtorch(installed):
    def needs(program):
        return output_of("readelf", "--dynamic", installed.prefix / "libexec/halftune" / program)

    assert "Qt" in needs("halftune-studio") and "Qt" not in needs("halftune")
    assert "torch" in needs("halftune") and "torch" not in needs("halftune-notice")


def test_a_link_to_the_launcher_works(installed, tmp_path):
    (tmp_path / "ht").symlink_to(installed.bin / "halftune")
    assert installed.run(tmp_path / "ht", "--version").stdout == halftune("--version").stdout


@pytest.mark.parametrize("program", ["halftune", "halftune-studio"])
def test_without_libtorch_the_command_that_fetches_it_is_named(installed, program):
    said = installed.run(program, status=1, HALFTUNE_TORCH="").stderr
    assert f"LibTorch {installed.torch_version}" in said and "shared libraries" not in said
    assert "Usage: halftune-fetch-libtorch" in output_of("bash", "-c", said.splitlines()[-1] + " --help")


def test_a_studio_with_no_terminal_says_so_in_a_window(installed, tmp_path):
    for folder in ("bin", "share/halftune-resources"):
        shutil.copytree(
            installed.prefix / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*demo", "icons")
        )
    notice = tmp_path / "libexec/halftune/halftune-notice"
    notice.parent.mkdir(parents=True)
    notice.write_text('#!/bin/sh\necho "$1"\n')
    notice.chmod(0o755)
    for program, shown in (("halftune-studio", True), ("halftune", False)):
        result = Installation(tmp_path).run(program, status=1, HALFTUNE_TORCH="", DISPLAY="none")
        assert ("halftune-fetch-libtorch" in result.stdout) == shown


def test_an_unusable_libtorch_is_refused(installed, tmp_path):
    def refusal(torch):
        return installed.run("halftune", status=1, HALFTUNE_TORCH=str(torch)).stderr

    assert "holds lib/libtorch_cpu.so" in refusal(tmp_path)
    assert "another release" in refusal(stand_in_libtorch(tmp_path / "old", 2, 1))
    (tmp_path / "part/lib").mkdir(parents=True)
    (tmp_path / "part/lib/libtorch_cpu.so").symlink_to(TORCH / "lib/libtorch_cpu.so")
    assert re.search("libraries are missing: .*libc10.so", refusal(tmp_path / "part"))


def test_libtorch_is_fetched_once_into_the_users_cache(installed, tmp_path):
    machine = Machine(tmp_path)
    fetch = installed.bin / "halftune-fetch-libtorch"
    assert str(TORCH) in machine.run(fetch, HALFTUNE_TORCH=TORCH).stderr and machine.calls() == []
    machine.run(fetch, "--now", status=2)
    for _ in range(2):
        assert f"ready in {machine.home}/.cache/halftune" in machine.run(fetch).stderr
    assert len(machine.calls(f"torch=={installed.torch_version}")) == 1
    assert len(machine.calls("pyarrow==")) == 1


def test_the_launcher_finds_the_fetched_libtorch(installed, tmp_path):
    fetched = tmp_path / "halftune" / f"venv-torch-{installed.torch_version}"
    (fetched / "lib/python3.11/site-packages").mkdir(parents=True)
    (fetched / "lib/python3.11/site-packages/torch").symlink_to(TORCH)
    variables = {"HALFTUNE_TORCH": "", "XDG_CACHE_HOME": str(tmp_path)}
    installed.run("halftune", "--version", status=1, **variables)
    (fetched / "done-torch").touch()
    installed.run("halftune", "--version", **variables)


def test_the_man_page_has_the_flags_of_the_help(installed):
    page = installed.prefix / "share/man/man1/halftune.1.gz"
    rendered = subprocess.run(
        ["man", "--warnings", "--local-file", page], env=os.environ | {"MANWIDTH": "80"}, capture_output=True
    )
    assert rendered.returncode == 0 and rendered.stderr == b""
    sections = gzip.decompress(page.read_bytes()).decode().replace("\\-", "-").split('.SS "\\&halftune ')
    for command in ("train", "sample", "queue add"):
        (section,) = [section for section in sections if section.startswith(command + " ")]
        in_help = set(re.findall(r"^  (--[a-z-]+)", halftune(*command.split(), "--help").stdout, re.M))
        assert set(re.findall(r'^\.B "\\&(--[a-z-]+)', section, re.M)) == in_help != set()


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("halftune i", "init import inspect"),
        ("halftune queue r", "run remove retry"),
        ("halftune train my-dog --r", "--resume"),
        ("halftune init my-dog --goal ", "character style object"),
        ("halftune init my-dog --model ", ""),
        ("halftune train ", ""),
    ],
)
def test_completion(installed, line, offered):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _halftune; echo "${COMPREPLY[@]}"'
    completion = installed.prefix / "share/bash-completion/completions/halftune"
    assert sorted(output_of("bash", "-c", script, completion, *line.split(" ")).split()) == sorted(
        offered.split()
    )


def test_the_desktop_finds_the_studio(installed):
    share = installed.prefix / "share"
    entry = share / "applications/halftune-studio.desktop"
    assert output_of("desktop-file-validate", entry) == ""
    keys = dict(line.split("=") for line in entry.read_text().splitlines()[1:])
    assert (installed.bin / keys["Exec"].split()[0]).exists()
    assert (share / f"icons/hicolor/scalable/apps/{keys['Icon']}.svg").exists()
    (metainfo,) = (share / "metainfo").iterdir()
    assert entry.name in metainfo.read_text()
    output_of("appstreamcli", "validate", "--no-net", metainfo)


def test_each_work_that_is_shipped_has_its_notice(installed):
    docs = installed.prefix / "share/doc/halftune"
    if not list(TORCH.parent.glob("nvidia_nccl*")) or not Path("/etc/debian_version").exists():
        pytest.skip("the notices come from Debian's packages and PyTorch's wheels")
    listed = re.findall(r"^  ([a-z0-9-]+)  ", (docs / "copyright").read_text(), re.M)
    assert sorted(listed) == sorted(path.stem for path in (docs / "notices").iterdir())
    assert "GNU GENERAL PUBLIC LICENSE" in (docs / "LICENSE").read_text()
