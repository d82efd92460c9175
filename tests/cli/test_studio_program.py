import json
import os
import shutil
import subprocess
import time

from tests.support.display import virtual_display
from tests.support.programs import BIN, ROOT, eventually, halftune

STUDIO = BIN / "halftune-studio"


def has_taken_a_step(folder):
    runs = json.loads(halftune("runs", "list", "--json", "--search", folder).stdout)["runs"]
    return any(run["step"] > 0 for run in runs)


def test_with_no_display_it_points_to_the_command_line():
    result = subprocess.run([STUDIO], env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert result.returncode == 1 and "halftune --help" in result.stderr


def test_a_wrong_flag_is_bad_input():
    result = subprocess.run([STUDIO, "--fast"], capture_output=True, text=True)
    assert result.returncode == 2 and "Usage" in result.stderr


def test_logging_out_saves_the_run(tmp_path):
    folder = tmp_path / "demo"
    shutil.copytree(ROOT / "resources" / "demo", folder)
    with virtual_display() as environment:
        studio = subprocess.Popen(
            [STUDIO, "--demo", folder], env=environment | {"XDG_CONFIG_HOME": str(tmp_path)}
        )
        # Before the first step there is nothing to save.
        eventually(lambda: has_taken_a_step(folder))
        for _ in range(2):
            studio.terminate()
            time.sleep(0.01)
        assert studio.wait() == 0
    assert "stopped" in halftune("runs", "list", "--search", folder).stdout
    assert len(list((folder / "output" / "checkpoints").iterdir())) == 1
