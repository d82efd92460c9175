"""A machine whose package managers are shell scripts that note their calls, with a space in its home."""

import shutil
import subprocess

REAL_TOOLS = (
    "awk bash cat cp cut dirname env flock ln mkdir mv nproc readlink realpath rm sed sha256sum touch"
)

# The environment's pip installs an empty LibTorch, unless the file `offline` is in the home.
PYTHON = r"""
case "$2 $3" in
  "venv --clear")
    rm -rf "$4" && mkdir -p "$4/bin" && cp "$0" "$4/bin/python" && cp "$0" "$4/bin/pip" ;;
  "pip --disable-pip-version-check")
    torch="$(dirname "$0")/../lib/python3.11/site-packages/torch"
    mkdir -p "$torch/lib" && touch "$torch/lib/libtorch_cpu.so" "$TMPDIR/download"
    if [[ $* =~ pyarrow==([0-9]+) ]]; then
      mkdir -p "$torch/../pyarrow" && touch "$torch/../pyarrow/libparquet.so.${BASH_REMATCH[1]}00"
    fi
    [[ ! -e $HOME/offline ]] ;;
esac
"""


class Machine:
    def __init__(self, folder):
        self.home = folder / "my home"
        self.path = folder / "path"
        for made in (self.home, self.path):
            made.mkdir()
        for tool in REAL_TOOLS.split():
            (self.path / tool).symlink_to(shutil.which(tool))
        (self.home / "calls").touch()
        self.stand_in("python3", PYTHON)

    def stand_in(self, name, script=""):
        program = self.path / name
        program.unlink(missing_ok=True)
        program.write_text(f'#!/bin/bash\necho "{name} $*" >>"$HOME/calls"\n{script}\n')
        program.chmod(0o755)

    def calls(self, containing=""):
        return [call for call in (self.home / "calls").read_text().splitlines() if containing in call]

    def run(self, *command, status=0, **variables):
        environment = {"HOME": self.home, "PATH": self.path} | variables
        result = subprocess.run(command, env=environment, cwd=self.home, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result
