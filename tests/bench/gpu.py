"""Halftune beside the libraries on a GPU. It reads no file, and needs of Halftune only the GPU check."""

import argparse
import functools
import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Model:
    name: str  # among the GPU check's
    small_name: str
    peer: str
    variant: str
    size: int  # in pixels a side, or in tokens


SDXL = Model("SDXL at 1024 px", "a small UNet", "unet", "sdxl", 1024)
SD15 = Model("SD 1.5 at 512 px", "a small UNet", "unet", "sd1", 512)
KLEIN = Model("FLUX.2 klein 4B at 1024 px", "a small FLUX.2 klein 4B", "klein", "", 1024)
Z_IMAGE = Model("Z-Image at 1024 px", "a small Z-Image", "z-image", "", 1024)
LLAMA_1B = Model("Llama 3.2 1B at 1,024 tokens", "a small Llama", "llama", "1B", 1024)
LLAMA_8B = Model("Llama 3 8B at 1,024 tokens", "a small Llama", "llama", "8B", 1024)

COMPILED, REPLAYED, OWN = "the compiled peer", "the replayed peer", "our usual step"


@dataclass
class Row:
    model: Model
    against: str | None  # None: the target is in tokens a second
    target: float
    settings: dict = field(default_factory=dict)
    memory_target: float | None = None


# The targets are for an H100.
ROWS = {
    "sdxl": Row(SDXL, REPLAYED, 0.85, memory_target=1),
    "sd15": Row(SD15, COMPILED, 0.15),
    "klein": Row(KLEIN, COMPILED, 0.85),
    "klein-8bit": Row(KLEIN, COMPILED, 0.65, {"matmul": "8bit"}),
    "z-image": Row(Z_IMAGE, COMPILED, 0.85),
    "z-image-8bit": Row(Z_IMAGE, COMPILED, 0.65, {"matmul": "8bit"}),
    "llama-1b": Row(LLAMA_1B, REPLAYED, 0.9),
    "llama-8b": Row(LLAMA_8B, REPLAYED, 0.95),
    **{f"llama-{base}": Row(LLAMA_8B, OWN, 1.25, {"base": base}) for base in ("nf4", "int8", "fp8")},
    "sdxl-nf4": Row(SDXL, OWN, 1.25, {"base": "nf4"}),
    **{name: Row(SDXL, OWN, 1.1, {"optimizer": name}) for name in ("adamw8bit", "adafactor", "prodigy")},
    "buckets": Row(SDXL, OWN, 1.1, {"buckets": 5}),
    "crops": Row(SDXL, OWN, 1.1, {"random_crop": True}),
    "generation": Row(LLAMA_8B, None, 130, {"generates": True}),
}


def last_answer(output, status):
    try:
        return json.loads(output.splitlines()[-1])
    except (IndexError, ValueError):
        return {"failed": f"it ended with status {status}"}


class Sides:
    """Measures each piece of work once. An answer has `seconds`, or why it `failed` or was `skipped`."""

    def __init__(self, simulated):
        self._simulated = simulated
        self._steps = 1 if simulated else 20
        self._peer = None
        self._ours, self.theirs = functools.cache(self._run_ours), functools.cache(self._ask_peer)

    def ours(self, model, settings):
        name = model.small_name if self._simulated else model.name
        return self._ours(json.dumps({"model": name, "steps": self._steps, **settings}))

    def _run_ours(self, request):
        folder, environment = ROOT / "build" / "gpu-check", dict(os.environ)
        if self._simulated:
            folder = ROOT / "build"
            # The loader splits LD_PRELOAD at spaces, which the checkout's path may have.
            paths = filter(None, [str(folder / "lib"), os.getenv("LD_LIBRARY_PATH")])
            environment |= {"LD_PRELOAD": "simulated-gpu.so", "LD_LIBRARY_PATH": ":".join(paths)}
        command = [folder / "bin" / "halftune-gpu-check", "measure", request]
        result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
        return last_answer(result.stdout, result.returncode)

    def _ask_peer(self, model, replayed):
        """One process answers until it fails, since its imports are slow."""
        if self._peer is None:
            command = [sys.executable, "-m", "tests.bench.gpu_peer", "cpu" if self._simulated else "cuda"]
            self._peer = subprocess.Popen(
                command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        size = 64 if self._simulated else model.size
        request = {"kind": model.peer, "variant": model.variant, "size": size, "replayed": replayed}
        print(json.dumps(request | {"steps": self._steps}), file=self._peer.stdin, flush=True)
        line = self._peer.stdout.readline()
        answer = last_answer(line, self._peer.poll() if line else self._peer.wait())
        if "seconds" not in answer:
            self.close()
        return answer

    def close(self):
        if self._peer is not None:
            self._peer.communicate()
            self._peer = None


def figures(answer):
    if "seconds" not in answer:
        return "; ".join(f"{outcome}: {answer[outcome]}" for outcome in answer.keys() & {"failed", "skipped"})
    memory = f", {answer['peak'] / 2**30:.2f} GiB" if answer["peak"] else ""
    return f"{1000 * answer['seconds']:.1f} ms{memory}"


def comparison(row, ours, other):
    """In words, and whether it meets the targets."""
    if row.against is None:
        speed = 1 / ours["seconds"]
        return f"{speed:.0f} tokens a second (at least {row.target})", speed >= row.target
    time = ours["seconds"] / other["seconds"]
    words, met = f"time {time:.2f} (at most {row.target})", time <= row.target
    if other["peak"]:
        memory = ours["peak"] / other["peak"]
        words += f", memory {memory:.2f}"
        if row.memory_target is not None:
            words, met = f"{words} (at most {row.memory_target})", met and memory <= row.memory_target
    return words, met


def run_row(name, sides, judged):
    """Prints the row, and returns its outcome."""
    row = ROWS[name]
    ours = sides.ours(row.model, row.settings)
    answers = {"Halftune": ours}
    if row.against == OWN:
        answers[OWN] = sides.ours(row.model, {})
    elif row.against is not None:
        answers[row.against] = sides.theirs(row.model, row.against == REPLAYED)
    other = answers.get(row.against, ours)
    words = ""
    if any("failed" in answer for answer in answers.values()):
        outcome = "failed"
    elif any("skipped" in answer for answer in answers.values()):
        outcome = "skipped"
    elif judged and ours["trained"] != other["trained"]:
        outcome, words = "failed", f"one side trains {ours['trained']} values, and one {other['trained']}"
    else:
        words, met = comparison(row, ours, other)
        outcome = "ran" if not judged else "met" if met else "missed"
    print(f"{outcome:<9}{name:<14}{words}".rstrip())
    for side, answer in answers.items():
        print(f"{'':<23}{side}: {figures(answer)}")
        for warning in answer.get("warnings", []):
            print(f"{'':<25}{warning}")
    sys.stdout.flush()
    return outcome


def run_rows(names, sides, judged):
    """Returns the exit status."""
    outcomes = {}
    for name in names:
        outcomes.setdefault(run_row(name, sides, judged), []).append(name)
    for outcome, rows in outcomes.items():
        print(f"{outcome.capitalize()}: {', '.join(rows)}")
    return 1 if outcomes.keys() & {"missed", "failed"} else 0


def main():
    parser = argparse.ArgumentParser(prog="./run bench gpu", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; default: all")
    parser.add_argument("--simulated", action="store_true", help="small models, with no GPU and no verdict")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"{unknown[0]} is no row. Choose from {', '.join(ROWS)}.")
    if arguments.simulated:
        print("No GPU is measured: small models run on the simulated one, and the peer's on the CPU.")
    sides = Sides(arguments.simulated)
    try:
        return run_rows(arguments.rows or ROWS, sides, judged=not arguments.simulated)
    finally:
        sides.close()


if __name__ == "__main__":
    sys.exit(main())
