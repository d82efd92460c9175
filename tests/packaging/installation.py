"""An installed Halftune, as a user who has fetched no LibTorch meets it."""

import json
import os
import subprocess

from tests.support.programs import ROOT, events_of

TORCH = (ROOT / ".deps/torch").resolve()


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Installation:
    def __init__(self, prefix):
        self.prefix = prefix
        self.bin = prefix / "bin"
        self.torch_version = (prefix / "share/halftune-resources/libtorch-version").read_text().strip()

    def run(self, program, *arguments, status=0, **variables):
        environment = os.environ | {"HALFTUNE_TORCH": str(TORCH)} | variables
        for name in ("DISPLAY", "WAYLAND_DISPLAY"):
            environment[name] = variables.get(name, "")
        command = [self.bin / program, *map(str, arguments)]
        result = subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def trains_the_demo(self, folder):
        flags = ["--headless", "--json", "--set", "train.steps=2", "--set", "preview.every=0"]
        events = [
            json.loads(line) for line in self.run("halftune", "demo", folder, *flags).stdout.splitlines()
        ]
        return len(events_of("step", events)) == 2 and os.path.exists(events[-1]["export"])

    def files(self):
        return [path for path in self.prefix.rglob("*") if not path.is_dir()]

    def binaries(self):
        return [*self.prefix.glob("libexec/halftune/*"), *self.prefix.glob("lib/halftune/*")]
