"""The set-up of ./run, on a bare machine and after an interruption."""

import hashlib
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.packaging.stand_ins import Machine
from tests.support.programs import ROOT

PRELUDE = """set -euo pipefail; shopt -s inherit_errexit; ROOT="$HOME/my checkout"
source "$ROOT/packaging/setup.sh"; source "$ROOT/packaging/build.sh"
"""


class Checkout(Machine):
    def __init__(self, folder):
        super().__init__(folder)
        self.root = self.home / "my checkout"
        shutil.copytree(ROOT / "packaging", self.root / "packaging")
        self.version = self.shell("echo $TORCH_VERSION").stdout.strip()
        self.venv = self.home / ".cache/halftune" / f"venv-torch-{self.version}"
        self.stand_in("id", "echo 0")
        self.stand_in("dpkg-query", "echo 'cmake installed'; echo 'mold half-installed'")
        self.stand_in("dpkg")
        self.stand_in("apt-get")

    def shell(self, script, **options):
        return self.run(self.path / "bash", "-c", PRELUDE + script, "run", **options)


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_root_installs_what_is_missing_without_sudo(checkout):
    said = checkout.shell("install_packages cmake mold g++").stderr
    (install,) = checkout.calls("apt-get install")
    assert install.endswith(" mold g++") and "cmake" not in install and "MB" in said


def test_another_user_goes_through_sudo_or_is_told_what_root_must_run(checkout):
    checkout.stand_in("id", "echo 1000")
    said = checkout.shell("install_packages cmake mold", status=1).stderr
    assert "apt-get install --no-install-recommends mold" in said and not checkout.calls("apt-get")
    checkout.stand_in("sudo", '"$@"')
    checkout.shell("install_packages cmake mold")
    assert checkout.calls("sudo")[-1].endswith(" mold")


@pytest.mark.parametrize("remedy", ["--configure", "--fix-broken"])
def test_an_interrupted_dpkg_is_finished_first(checkout, remedy):
    mend = f'[[ $* != *{remedy}* ]] || touch "$HOME/mended"; '
    checkout.stand_in("dpkg", mend + '[[ -e $HOME/mended ]] || echo "mold is half installed"')
    checkout.stand_in("apt-get", mend + "[[ $1 == update || -e $HOME/mended ]]")
    checkout.shell("install_packages mold")
    assert checkout.calls()[-1].endswith(" mold")


def test_a_failed_download_is_made_again_and_a_whole_one_is_not(checkout):
    (checkout.home / "offline").touch()
    assert "run this again" in checkout.shell("install_libtorch", status=1).stderr
    (checkout.home / "offline").unlink()
    for _ in range(2):
        checkout.shell("install_libtorch")
    assert len(checkout.calls(f"torch=={checkout.version}")) == 2 and len(checkout.calls("-m venv")) == 1
    assert (checkout.root / ".deps/torch/lib/libtorch_cpu.so").exists()
    assert not (checkout.venv / "scratch").exists()


@pytest.mark.parametrize(
    ("gpus", "build"),
    [
        ("580.65.06, 8.6", ""),
        ("535.247.01, 8.6", "+cu126"),
        ("580.65.06, 8.9\\n580.65.06, 6.1", "+cu126"),
        ("570.133.07, 12.0", "+cu128"),
        ("470.256.02, 8.6", ""),
        ("NVIDIA-SMI has failed", ""),
    ],
)
def test_the_libtorch_is_one_that_the_driver_and_gpu_can_run(checkout, gpus, build):
    checkout.stand_in("nvidia-smi", f"echo -e '{gpus}'")
    for _ in range(2):
        checkout.shell("install_libtorch")
    (download,) = checkout.calls("torch==")
    assert f"torch=={checkout.version}{build}" in download.split()


def test_the_libtorch_is_replaced_only_when_it_cannot_run(checkout):
    for gpu, downloads in (("580.1, 8.6", 1), ("550.1, 8.6", 2), ("580.1, 8.6", 2), ("580.1, 12.0", 3)):
        checkout.stand_in("nvidia-smi", f"echo '{gpu}'")
        checkout.shell("install_libtorch")
        assert len(checkout.calls("torch==")) == downloads
    assert checkout.calls("torch==")[-1].endswith(f"torch=={checkout.version} --force-reinstall")


def test_a_half_made_environment_is_made_again_but_a_download_is_never_cleared(checkout):
    (checkout.venv / "bin").mkdir(parents=True)
    (checkout.venv / "bin/pip").touch(0o755)
    checkout.shell("install_libtorch")
    (checkout.venv / "bin/python").unlink()
    assert "Remove that folder" in checkout.shell("pip list", status=1).stderr
    assert (checkout.root / ".deps/torch/lib/libtorch_cpu.so").exists()


def test_a_damaged_vocabulary_is_not_taken_for_the_real_one(checkout):
    assert checkout.shell("has_clip_merges", status=1).stderr == ""
    checkout.venv.mkdir(parents=True)
    copy = shutil.copyfile(ROOT / ".deps/clip-merges.txt", checkout.venv / "clip-merges.txt")
    checkout.shell("has_clip_merges")
    os.truncate(copy, 1000)
    checkout.shell("has_clip_merges", status=1)


def test_a_vocabulary_from_the_hub_is_checked_and_the_build_goes_on_without_it(checkout, tmp_path):
    (checkout.venv / "bin").mkdir(parents=True)
    (checkout.venv / "bin/python").symlink_to(sys.executable)
    served = tmp_path / "hub" / checkout.shell("echo $T5_TOKENIZER").stdout.strip()
    served.parent.mkdir(parents=True)
    mirror = {"HF_ENDPOINT": (tmp_path / "hub").as_uri()}
    assert "going on without it" in checkout.shell("download_t5_tokenizer", **mirror).stderr
    served.write_text("{}")
    assert "not hold the expected" in checkout.shell("download_t5_tokenizer", **mirror).stderr
    checkout.shell("has_t5_tokenizer", status=1)
    shutil.copyfile(ROOT / ".deps/venv/t5-tokenizer/tokenizer.json", served)
    checkout.shell("download_t5_tokenizer; has_t5_tokenizer", **mirror)


def test_ggml_from_a_mirror_is_checked_and_the_build_goes_on_without_it(checkout, tmp_path):
    cmake = shutil.which("cmake")
    (checkout.path / "cmake").symlink_to(cmake)
    package = checkout.shell("echo $GGML_PACKAGE").stdout.strip()
    served = tmp_path / "channel" / "linux-64" / f"{package}.conda"
    for name in (served.parent, tmp_path / "lib", tmp_path / "info/licenses"):
        name.mkdir(parents=True)
    mirror = {"CONDA_FORGE_URL": (tmp_path / "channel").as_uri()}
    assert "going on without it" in checkout.shell("download_ggml", **mirror).stderr

    shutil.copyfile(ROOT / ".deps/venv/ggml/libggml-base.so", tmp_path / "lib/libggml-base.so.0")
    (tmp_path / "lib/libggml-base.so").symlink_to("libggml-base.so.0")
    (tmp_path / "info/licenses/LICENSE").write_text("MIT")
    with zipfile.ZipFile(served, "w") as archive:
        for part, folder in (("pkg", "lib"), ("info", "info")):
            name = f"{part}-{package}.tar.zst"
            subprocess.run([cmake, "-E", "tar", "cf", name, "--zstd", folder], cwd=tmp_path, check=True)
            archive.write(tmp_path / name, name)
    assert "did not give the expected" in " ".join(checkout.shell("download_ggml", **mirror).stderr.split())
    checkout.shell("has_ggml", status=1)
    pinned = hashlib.sha256(served.read_bytes()).hexdigest()
    checkout.shell(f"GGML_PACKAGE_SHA256={pinned}; download_ggml; has_ggml", **mirror)
    assert sorted(path.name for path in checkout.venv.rglob("*")) == ["LICENSE", "ggml", "libggml-base.so"]


def test_half_copied_headers_are_copied_again(checkout):
    checkout.stand_in("cp", 'touch "${@: -1}/xxhash.h"; exit 130')
    checkout.shell('mkdir "$DEPS"; copy_header_only_libraries', status=130)
    checkout.stand_in("cp", f'{shutil.which("cp")} "$@"')
    checkout.shell("copy_header_only_libraries")
    copy = checkout.root / ".deps/include"
    assert (copy / "xxhash.h").stat().st_size > 0 and (copy / "nlohmann/json.hpp").exists()


def test_a_half_configured_folder_is_configured_again(checkout):
    (checkout.root / "build").mkdir()
    checkout.stand_in("cmake", "[[ $* != *TORCH=interrupted* ]]")
    for torch, status in (("usual", 0), ("interrupted", 1), ("usual", 0), ("usual", 0)):
        checkout.shell(f'TORCH={torch}; configure release "$ROOT/build"', status=status)
    assert len(checkout.calls("TORCH=usual")) == 2


@pytest.mark.full
def test_the_real_pip_finishes_a_half_installed_wheel(checkout):
    record = f"torch-{checkout.version}.dist-info"
    files = {
        f"{record}/METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {checkout.version}\n",
        f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{record}/RECORD": "",
        "torch/lib/libtorch_cpu.so": "whole",
    }
    with zipfile.ZipFile(checkout.home / f"torch-{checkout.version}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    real = {"PATH": os.environ["PATH"], "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": checkout.home.as_uri()}
    checkout.shell("install_libtorch", **real)

    torch = (checkout.root / ".deps/torch").resolve()
    (torch / "lib/libtorch_cpu.so").write_text("wh")
    (torch.parent / record / "INSTALLER").unlink()
    (checkout.venv / "done-torch").unlink()
    checkout.shell("install_libtorch", **real)
    assert (torch / "lib/libtorch_cpu.so").read_text() == "whole"
