import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.bench import captions, flow, generation, launch, perplexity, scale, step, studio, text
from tests.bench.features import report

PARTS = {
    "step": lambda folder: step.measure(step.SD15, folder),
    "sdxl": lambda folder: step.measure(step.SDXL, folder),
    "recompute": lambda folder: step.measure(step.SDXL_RECOMPUTING, folder),
    "klein": lambda folder: flow.measure(flow.KLEIN_4B, folder, bf16=True),
    "klein-fp32": lambda folder: flow.measure(flow.KLEIN_4B, folder, bf16=False),
    "anima": lambda folder: flow.measure(flow.ANIMA_2B, folder, bf16=True),
    "anima-fp32": lambda folder: flow.measure(flow.ANIMA_2B, folder, bf16=False),
    "launch": launch.measure,
    **{name: partial(text.measure, name) for name in text.SIZES},
    **{f"{name}-dpo": partial(text.measure, name, preference=True) for name in text.SIZES},
    **{f"{name}-chat": partial(generation.measure, name) for name in generation.SIZES},
    "captions": captions.measure,
    "perplexity": perplexity.measure,
    "stalls": lambda folder: studio.measure_stalls(step.full_size_project(folder)),
    "window": studio.measure_overhead,
    "pictures": scale.measure_pictures,
    "features": report.measure,
    "memory": scale.measure_memory,
}


def main():
    parser = argparse.ArgumentParser(prog="./run bench", epilog="On a GPU: ./run bench gpu [ROW...]")
    parser.add_argument("part", nargs="?", choices=PARTS, help="default: all")
    parser.add_argument("groups", nargs="*", help=f"of features; default: {', '.join(report.GROUPS)}")
    arguments = parser.parse_args()
    chosen = arguments.part
    if arguments.groups and chosen != "features":
        parser.error("only features has groups")
    PARTS["features"] = partial(report.measure, chosen=arguments.groups)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {f"XDG_{kind}_HOME": scratch for kind in ("CACHE", "CONFIG", "DATA")}
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        met = [measure(Path(scratch)) for name, measure in PARTS.items() if chosen in (None, name)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
