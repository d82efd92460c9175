"""Runs clang-tidy on each target's unity source, skipping those that passed with the same content.

Usage: tidy.py BUILD_FOLDER CACHE_FOLDER JOBS [--full]

Only --full runs the static analyser, which takes most of the time.
"""

import hashlib
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = "clang-tidy-22"
PROJECT_INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: list[str]
    analysed: bool

    @property
    def target(self) -> str:
        return self.source.stem.removeprefix("UnifiedSource-")

    @property
    def left_out_checks(self) -> list[str]:
        # The path analyser takes too long inside LibTorch's headers and GoogleTest's macros.
        too_slow = self.target.startswith("test") or any("torch/csrc" in flag for flag in self.flags)
        if too_slow or not self.analysed:
            return ["--checks=-clang-analyzer-*"]
        # It cannot see that Qt's parents and connections own what they are given.
        if "-DQT_NO_KEYWORDS" in self.flags:
            return ["--checks=-clang-analyzer-cplusplus.NewDeleteLeaks"]
        return []


def read_units(build: Path, full: bool) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if any(generated in entry["file"] for generated in ("cmake_pch", "/mocs_", "/embedded_")):
            continue
        words = shlex.split(entry["command"])
        flags = words[1 : words.index("-o")]
        # GCC's precompiled header means nothing to clang. Without it, missing includes show too.
        if "-include" in flags:
            del flags[flags.index("-include") : flags.index("-include") + 2]
        units.append(Unit(Path(entry["file"]).resolve(), flags, full))
    return units


def included_files(source: Path, seen: set[Path]) -> set[Path]:
    for name in PROJECT_INCLUDE.findall(source.read_text()):
        for path in ((base / name).resolve() for base in (source.parent, ROOT / "core", ROOT)):
            if path.is_file() and path not in seen:
                seen.add(path)
                included_files(path, seen)
    return seen


def content_key(unit: Unit, tidy_version: str) -> str:
    digest = hashlib.sha256(
        f"{tidy_version} {unit.flags} {unit.left_out_checks}".replace(str(ROOT), "").encode()
    )
    for path in [
        ROOT / ".clang-tidy",
        unit.source,
        *sorted(included_files(unit.source, set())),
    ]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def passes(unit: Unit, cache: Path, tidy_version: str) -> bool:
    stamp = cache / content_key(unit, tidy_version)
    if stamp.exists():
        return True
    command = [
        TIDY,
        "--quiet",
        f"--config-file={ROOT / '.clang-tidy'}",
        *unit.left_out_checks,
        str(unit.source),
        "--",
        *unit.flags,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"clang-tidy: {unit.target} FAILED\n{result.stdout or result.stderr}", flush=True)
        return False
    print(f"clang-tidy: {unit.target} passed", flush=True)
    stamp.touch()
    return True


def main(build: Path, cache: Path, jobs: int, full: bool) -> int:
    cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.run([TIDY, "--version"], capture_output=True, text=True, check=True).stdout.split(
        "\n"
    )[0]
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(lambda unit: passes(unit, cache, version), read_units(build, full)))
    print(f"clang-tidy: {sum(results)} of {len(results)} targets are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4:] == ["--full"]))
