import argparse
import os
import sys
import tempfile
from pathlib import Path

from tests.bench import step, studio

PARTS = {"step": step.measure, "stalls": studio.measure_stalls, "window": studio.measure_overhead}


def main():
    parser = argparse.ArgumentParser(prog="./run bench")
    parser.add_argument("part", nargs="?", choices=PARTS, help="default: all")
    chosen = parser.parse_args().part
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {f"XDG_{kind}_HOME": scratch for kind in ("CACHE", "CONFIG", "DATA")}
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        project = step.full_size_project(Path(scratch))
        met = [measure(project) for name, measure in PARTS.items() if chosen in (None, name)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
